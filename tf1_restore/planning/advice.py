"""Words the problems of a matching, each with its next step."""

from __future__ import annotations

from typing import Container, Sequence

from tf1_restore.planning.matching import Matching
from tf1_restore.planning.plan import Problem
from tf1_restore.planning.roles import OTHER_SHADOWS, TRAINING_STATE
from tf1_restore.planning.suggestions import suggest_exclude, suggest_renames
from tf1_restore.planning.text import counted, did_you_mean, first_few, fold


def missing(matching: Matching, names: Sequence[str]) -> Problem:
    remarks = matching.missing
    details = tuple(
        f"{line} ({remarks[line]})" if remarks.get(line) else line for line in fold(names, 10)
    )
    skip = (
        f"To leave them fresh, exclude them or add {matching.options.spell('on_missing', 'skip')}"
    )
    lead = _why_missing(matching, names)
    return Problem(
        "missing",
        f"{counted(len(names), 'variable', 'is', 'are')} missing from the checkpoint:",
        f"{lead}\n{skip}" if lead else skip,
        tuple(names),
        details,
    )


def mismatched(matching: Matching) -> Problem:
    names, spell = tuple(matching.mismatched), matching.options.spell
    pairs = [
        (matching.source.entries[matching.found[name]], matching.target.entries[name])
        for name in names
        if name in matching.found
    ]
    fixes = []
    if not matching.options.cast and any(old.dtype != new.dtype for old, new in pairs):
        fixes.append(f"To convert between numeric dtypes, add {spell('cast')}")
    if any(old.shape != new.shape for old, new in pairs):
        patterns = suggest_exclude(matching)
        if patterns:
            fixes.append(f"To train that layer afresh, add {spell('exclude', *patterns)}")
        kinds = ("overlap", "vocabulary", "input_channels", "transpose", "reshape")
        fixes.append(f"To carry values over, see --{spell.flag_name(kinds[0])}, ")
        fixes[-1] += ", ".join(kinds[1:-1]) + f" and {kinds[-1]}."
    fixes.append(f"To leave every mismatch fresh, add {spell('on_mismatch', 'skip')}")
    return Problem(
        "mismatch",
        f"{counted(len(names), 'variable', 'differs', 'differ')} in shape or dtype:",
        "\n".join(fixes),
        names,
        tuple(f"{name}: {sides}" for name, sides in matching.mismatched.items()),
    )


def nothing_restored(matching: Matching, claimed: Container[str]) -> Problem:
    names = [name for name in matching.missing if name not in claimed]
    if not matching.target.entries:
        fix = "The graph has no variables. Build the model first, in the graph that you pass."
    elif names:
        fix = _why_missing(matching, names)
    elif matching.mismatched:
        fix = "Every selected variable differs in shape or dtype. Check the source."
    elif matching.offer.is_target:
        fix = "Within one session, say what is copied where: rename={'online': 'target'}."
    else:
        fix = "The filters leave no variable that this source has. Widen them."
    return Problem("empty", f"Nothing would be restored from {matching.offer.label}.", fix)


def _why_missing(matching: Matching, names: Sequence[str]) -> str:
    source, wanted = matching.source, matching.wanted[names[0]]
    if any("no moving average" in matching.missing[name] for name in names):
        return f"The source has no moving averages of these weights. {OTHER_SHADOWS}"
    if all(matching.target.kin[name].role in TRAINING_STATE for name in names):
        return "The source was saved without this training state, or with another optimizer."
    namesakes = [key for key, entry in source.entries.items() if entry._hints.alias == wanted]
    if len(namesakes) > 1:
        return f"Several keys go by {wanted}: {first_few(namesakes)}. Rename the key that you mean."
    suggestion = suggest_renames(matching, names)
    if suggestion:
        return suggestion
    taken = set(matching.found.values())
    spare = [matching.renaming.new[old].name for old in source.leaders if old not in taken]
    if not spare:
        return ""
    spare_text = f"The source's other names are {', '.join(fold(list(dict.fromkeys(spare)), 4))}."
    return spare_text + (did_you_mean(wanted, spare[:2000]) if len(spare) > 4 else "")
