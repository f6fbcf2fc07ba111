"""Offers `layout` or `transpose` for tensors that are stored with their axes in another order."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Sequence

from tf1_restore.core.index import without_ones
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.layers.uses import KERNEL_USES, Use
from tf1_restore.planning.filters.patterns import exact_pattern
from tf1_restore.planning.layouts.arrangements import across_a_flatten
from tf1_restore.planning.layouts.axes import (
    MATRIX_TRANSPOSE,
    Axes,
    axes_text,
    moves_axes,
    permuted,
    stored_order_text,
    transposes_into,
    unchanged,
)
from tf1_restore.planning.layouts.names import looks_like_torch
from tf1_restore.planning.matching import Matching, rematch
from tf1_restore.planning.meaning.derived import AxesBy

_MAX_PATTERNS = 4


def offer_layout(matching: Matching, unmet: Sequence[str]) -> str:
    """Offers `layout="torch"` for a source that has PyTorch's names. It is empty for any other."""
    if matching.is_torch or not looks_like_torch(matching.source.leaders):
        return ""
    settings = matching.options.settings.copy()
    settings["layout"] = "torch"
    trial = rematch(matching, replace(matching.options, settings=settings))
    if len(trial.assigned) + len(trial.with_axes_by(AxesBy.NOTHING)) < len(matching.assigned):
        return ""  # the user's own rules already do its work
    cured = sum(name in trial.assigned for name in unmet)
    reach = f" That would match {cured:,} of {len(unmet):,}." if cured else ""
    option = matching.options.spell("layout", "torch")
    return (
        f"The source has PyTorch's names, and so its axes.{reach} To translate both, add {option}"
    )


def offer_transposes(matching: Matching) -> list[str]:
    """Gives a line for each transpose that would make mismatched weights fit."""
    groups, lines = likely_transposes(matching), []
    has_channels_first = any(len(axes) > 2 for axes in groups)
    if has_channels_first and MATRIX_TRANSPOSE in groups:
        flattened = across_a_flatten(matching.target, groups[MATRIX_TRANSPOSE])
        groups[MATRIX_TRANSPOSE] = [n for n in groups[MATRIX_TRANSPOSE] if n not in flattened]
        if flattened:
            lines.append(
                f"{first_few(flattened)} meets a flattened image, whose channels the source has "
                "first. A transpose is right only once both models flatten alike."
            )
    for axes, names in groups.items():
        if not names:
            continue
        count = counted(len(names), "variable")
        lead = f"transpose {count} into shape"
        if not moves_axes(axes):
            lead = f"keep the axes of {count} as they are"
        if any(other != axes and set(names) & set(groups[other]) for other in groups):
            lead += f", if you know that the source stores {stored_order_text(axes)}"
        lines.append(f"To {lead}, add {transpose_option(matching, names, axes)}")
    return lines


def likely_transposes(matching: Matching) -> dict[Axes, list[str]]:
    """Groups the mismatched weights that a transpose would likely mend, by its axes."""
    target = matching.target
    shapes = {
        name: (matching.stored_shape(name), target.shape(name))
        for name in matching.mismatched
        if name in matching.found and name not in target.followers
    }
    # Where the bias differs too, the layer has other widths, which only happen to be the same two.
    resized_layers = {
        name.rpartition("/")[0]
        for name, (old, new) in shapes.items()
        if sorted(without_ones(old)) != sorted(without_ones(new))
    }
    fitting: dict[str, list[Axes]] = {}
    for name, (old, new) in shapes.items():
        was_moved = matching.is_torch and matching.conversions[name].shape != old
        if was_moved and without_ones(old) == without_ones(new):
            fitting[name] = [unchanged(len(old))]  # it was in TensorFlow's order all along
        elif name.rpartition("/")[0] not in resized_layers and _may_be_transposed(matching, name):
            fitting[name] = transposes_into(old, new)
    # One source stores its kernels in one way, so those that fit only one order settle the others.
    votes = Counter(axes for each in fitting.values() for axes in each)
    groups: dict[Axes, list[str]] = {}
    for name, each in fitting.items():
        for axes in each:
            if votes[axes] == max(votes[other] for other in each):
                groups.setdefault(axes, []).append(name)
    return groups


def _may_be_transposed(matching: Matching, name: str) -> bool:
    """Where both graphs show a kernel's use, only a matrix that one of them transposes may be."""
    return kernel_uses(matching, name) in (set(), {Use.MATRIX, Use.TRANSPOSED_MATRIX})


def kernel_uses(matching: Matching, name: str) -> set[Use]:
    """Gives what the two graphs use a variable and its tensor as, if both plainly show a kernel."""
    old = matching.source.place(matching.found[name])
    new = old and matching.target.place(name)
    members = (old.member, new.member) if old and new else ()
    is_plain = all(each.use in KERNEL_USES and not each.route.permuted for each in members)
    return {each.use for each in members} if is_plain else set()


def transpose_option(matching: Matching, names: Sequence[str], axes: Axes) -> str:
    """Writes the option that transposes these variables, in a few patterns."""
    is_long = len(names) > _MAX_PATTERNS
    for_all = _by_last_segment(matching, names, axes) if is_long else []
    patterns = for_all or [exact_pattern(name, matching.target) for name in names[:_MAX_PATTERNS]]
    # Without axes after it, a name's own "=" would be taken for the start of them.
    if axes != MATRIX_TRANSPOSE or "=" in "".join(patterns):
        patterns = [f"{pattern}={axes_text(axes)}" for pattern in patterns]
    option = matching.options.spell("transpose", *patterns)
    return f"{option}, and so on" if is_long and not for_all else option


def _by_last_segment(matching: Matching, names: Sequence[str], axes: Axes) -> list[str]:
    """Gives patterns such as `**/kernel`, if the transpose suits all that they would take."""
    leaves = dict.fromkeys(name.rpartition("/")[2] for name in names)
    is_plain = matching.options.settings["match"] == "auto" and all(map(str.isidentifier, leaves))
    if not is_plain or len(leaves) > _MAX_PATTERNS:
        return []
    meant = set(names)
    for name in matching.found:
        stored = matching.stored_shape(name)
        if len(stored) == len(axes) and not leaves.keys().isdisjoint(name.split("/")):
            is_adapted = name in matching.assigned and matching.assigned[name].steps
            if is_adapted and name not in meant:
                return []
            if permuted(stored, axes) != matching.target.shape(name):
                return []
    return [f"**/{leaf}" for leaf in leaves]
