"""Words the problems of a matching, each with its next step."""

from __future__ import annotations

from typing import Container, Sequence

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import BUILD_A_GRAPH, counted, did_you_mean, fold, printable
from tf1_restore.planning.fixes.renames import offer_renames
from tf1_restore.planning.fixes.resizing import offer_exclude, offer_to_carry
from tf1_restore.planning.fixes.towers import offer_parts
from tf1_restore.planning.fixes.transposes import likely_transposes, offer_layout, offer_transposes
from tf1_restore.planning.matching import Matching
from tf1_restore.planning.pairing.by_name import Lack
from tf1_restore.planning.roles.classify import OTHER_SHADOWS

_SKIPPED_LINES = 4
_MAX_COMPARED = 2000  # names that are searched for a near miss, which is slow


def missing(matching: Matching, names: Sequence[str]) -> Problem:
    """Gives the problem for variables that no source has."""
    remarks = {printable(name): matching.missing[name].remark for name in names}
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
    """Gives the problem for variables whose tensors have another shape or dtype."""
    names, spell = tuple(matching.mismatched), matching.options.spell
    found = [name for name in names if name in matching.found]
    source, target = matching.source.entries, matching.target.entries
    layout = offer_layout(matching, names)  # which settles the axes, so it goes before the rest
    fixes = [layout] if layout else offer_transposes(matching)
    retyped = any(source[matching.found[name]].dtype != target[name].dtype for name in found)
    if retyped and not matching.options.settings["cast"]:
        fixes.append(f"To convert between numeric dtypes, add {spell('cast')}")
    transposed = {name for group in likely_transposes(matching).values() for name in group}
    resized = [
        name
        for name in found
        if matching.is_resized(name) and name not in transposed
        if name not in matching.target.followers
    ]
    if resized:
        fixes.append(offer_exclude(matching))
    if resized and not layout:
        fixes.append(offer_to_carry(matching, resized))
    fixes.append(f"To leave every mismatch fresh, add {spell('on_mismatch', 'skip')}")
    return Problem(
        ProblemKind.MISMATCH,
        f"{counted(len(names), 'variable', 'differs', 'differ')} in shape or dtype:",
        "\n".join(filter(None, fixes)),
        names,
        tuple(f"{name}: {sides}" for name, sides in matching.mismatched.items()),
    )


def skipped(matchings: Sequence[Matching], claimed: Container[str]) -> list[Problem]:
    """Gives one warning for all that `on_missing` and `on_mismatch` let pass, in every source."""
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
            fixes.append(_offer_for_missing(matching, names))
    if not absent and not unfit:
        return []
    causes = ((absent, "missing from the source"), (unfit, "of another shape or dtype"))
    total = counted(len(matchings[0].target.entries), "variable")
    counts = " and ".join(
        f"{len(names):,} {cause}" if absent and unfit else cause for names, cause in causes if names
    )
    misfits = {printable(name): cause for name, cause in unfit.items()}
    details = (
        *fold(absent, _SKIPPED_LINES),
        *(f"{it}: {misfits[it]}" if it in misfits else it for it in fold(unfit, _SKIPPED_LINES)),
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
    """Tells whether one layer is absent, and the source has more unused weights than that.

    That is the usual reason to skip. A search would slow a sound restore, as it reads the graphs.
    """
    source, used = matching.source, {*matching.found.values(), *matching.asks_for.values()}
    unused = sum(source.role(old) == Role.WEIGHT and old not in used for old in source.leaders)
    one_layer = len(names) <= 2 and len({name.rpartition("/")[0] for name in names}) == 1
    return one_layer and unused > len(names)


def _offer_for_missing(matching: Matching, names: Sequence[str]) -> str:
    return (
        offer_layout(matching, names)
        or offer_parts(matching, names)
        or offer_renames(matching, names)
    )


def nothing_restored(matching: Matching, claimed: Container[str]) -> Problem:
    """Gives the problem for a source from which no variable takes a value."""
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
    """Gives the likely cause or an offer, or else lists the names that the source has instead."""
    source, wanted = matching.source, matching.asks_for[names[0]]
    if any(matching.missing[name].lack is Lack.AVERAGE for name in names):
        return f"The source has no moving averages of these weights. {OTHER_SHADOWS}"
    if all(matching.target.role(name) in TRAINING_STATE for name in names):
        return "The source was saved without this training state, or with another optimizer."
    offer = _offer_for_missing(matching, names)
    if offer:
        return offer
    taken = set(matching.found.values())
    unused = [matching.renamed.name_of(old) for old in source.leaders if old not in taken]
    if not unused:
        return ""
    listed = f"The source's other names are {', '.join(fold(list(dict.fromkeys(unused)), 4))}."
    return listed + (did_you_mean(wanted, unused[:_MAX_COMPARED]) if len(unused) > 4 else "")
