"""Words the problems of a matching, each with its next step."""

from __future__ import annotations

from typing import Container, Sequence

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import BUILD_A_GRAPH, counted, did_you_mean, first_few, fold
from tf1_restore.planning.fixes.layouts import (
    offer_layout,
    offer_to_carry,
    offer_transposes,
    shapes_of,
    transposable,
)
from tf1_restore.planning.fixes.other_pairings import suggest_pairing_or_renames
from tf1_restore.planning.fixes.suggestions import suggest_exclude
from tf1_restore.planning.fixes.towers import suggest_parts
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.roles.classify import OTHER_SHADOWS

_SKIPPED_LINES = 4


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
        ProblemKind.MISSING,
        f"{counted(len(names), 'variable', 'is', 'are')} missing from the checkpoint:",
        f"{lead}\n{skip}" if lead else skip,
        tuple(names),
        details,
    )


def mismatched(matching: Matching) -> Problem:
    names, spell = tuple(matching.mismatched), matching.options.spell
    found = [name for name in names if name in matching.found]
    source, target = matching.source.entries, matching.target.entries
    layout = offer_layout(matching, names)  # which settles the axes, so it goes before the rest
    fixes = [layout] if layout else offer_transposes(matching)
    retyped = any(source[matching.found[name]].dtype != target[name].dtype for name in found)
    if retyped and not matching.options.settings["cast"]:
        fixes.append(f"To convert between numeric dtypes, add {spell('cast')}")
    transposed = {name for group in transposable(matching).values() for name in group}
    changed = [
        name
        for name in found
        if len(set(shapes_of(matching, name))) > 1
        and name not in transposed
        and name not in matching.target.followers
    ]
    patterns = suggest_exclude(matching) if changed else []
    if patterns:
        fixes.append(f"To train that layer afresh, add {spell('exclude', *patterns)}")
    if changed and not layout:
        fixes += filter(None, [offer_to_carry(matching, changed)])
    fixes.append(f"To leave every mismatch fresh, add {spell('on_mismatch', 'skip')}")
    return Problem(
        ProblemKind.MISMATCH,
        f"{counted(len(names), 'variable', 'differs', 'differ')} in shape or dtype:",
        "\n".join(fixes),
        names,
        tuple(f"{name}: {sides}" for name, sides in matching.mismatched.items()),
    )


def skipped(matchings: Sequence[Matching], claimed: Container[str]) -> list[Problem]:
    """One warning for all that `on_missing` and `on_mismatch` let pass, in every source."""
    unfit = {
        name: sides
        for matching in matchings
        for name, sides in matching.mismatched.items()
        if name not in claimed
    }
    absent: dict[str, None] = {}
    fixes = []
    for matching in matchings:
        names = [name for name in matching.missing if name not in claimed and name not in unfit]
        absent.update(dict.fromkeys(names))
        layout = offer_layout(matching, [*names, *matching.mismatched]) if names or unfit else ""
        fixes += [layout] if layout else offer_transposes(matching)
        if names and not layout and not _is_new_head(matching, names):
            fixes.append(_cure(matching, names))
    if not absent and not unfit:
        return []
    causes = ((absent, "missing from the source"), (unfit, "of another shape or dtype"))
    total = counted(len(matchings[0].target.entries), "variable")
    counts = " and ".join(
        f"{len(names):,} {cause}" if absent and unfit else cause for names, cause in causes if names
    )
    details = (
        *fold(absent, _SKIPPED_LINES),
        *(f"{it}: {unfit[it]}" if it in unfit else it for it in fold(unfit, _SKIPPED_LINES)),
    )
    return [
        Problem(
            ProblemKind.SKIPPED,
            f"Skipping {len(absent) + len(unfit):,} of {total}, {counts}:",
            "\n".join(dict.fromkeys(filter(None, fixes))) or "They are not restored.",
            (*absent, *unfit),
            details,
        )
    ]


def _is_new_head(matching: Matching, names: Sequence[str]) -> bool:
    """One layer is absent, and the source has more to spare. That is not worth a search."""
    source, used = matching.source, {*matching.found.values(), *matching.wanted.values()}
    spare = sum(
        source.classified[old].role == Role.WEIGHT and old not in used for old in source.leaders
    )
    one_layer = len(names) <= 2 and len({name.rpartition("/")[0] for name in names}) == 1
    return one_layer and spare > len(names)


def _cure(matching: Matching, names: Sequence[str]) -> str:
    return (
        offer_layout(matching, names)
        or suggest_parts(matching, names)
        or suggest_pairing_or_renames(matching, names)
    )


def nothing_restored(matching: Matching, claimed: Container[str]) -> Problem:
    names = [name for name in matching.missing if name not in claimed]
    if not matching.target.entries:
        fix = f"The graph has no variables. {BUILD_A_GRAPH}"
    elif names:
        fix = _why_missing(matching, names)
    elif matching.mismatched:
        fix = "Every selected variable differs in shape or dtype. Check the source."
    elif matching.indexed.is_target:
        fix = "Within one session, say what is copied where: rename={'online': 'target'}."
    else:
        fix = "The filters leave no variable that this source has. Widen them."
    return Problem(
        ProblemKind.EMPTY, f"Nothing would be restored from {matching.indexed.label}.", fix
    )


def _why_missing(matching: Matching, names: Sequence[str]) -> str:
    source, wanted = matching.source, matching.wanted[names[0]]
    if not matching.unaveraged.isdisjoint(names):
        return f"The source has no moving averages of these weights. {OTHER_SHADOWS}"
    if all(matching.target.classified[name].role in TRAINING_STATE for name in names):
        return "The source was saved without this training state, or with another optimizer."
    namesakes = [key for key, entry in source.entries.items() if entry.hints.alias == wanted]
    if len(namesakes) > 1:
        return f"Several keys go by {wanted}: {first_few(namesakes)}. Rename the key that you mean."
    suggestion = _cure(matching, names)
    if suggestion:
        return suggestion
    taken = set(matching.found.values())
    spare = [matching.renaming.new[old].name for old in source.leaders if old not in taken]
    if not spare:
        return ""
    spare_text = f"The source's other names are {', '.join(fold(list(dict.fromkeys(spare)), 4))}."
    return spare_text + (did_you_mean(wanted, spare[:2000]) if len(spare) > 4 else "")
