"""What each shape option, such as `transpose` or `vocabulary`, does to one tensor."""

from __future__ import annotations

from typing import Callable, Iterable

from tf1_restore.core.index import Entry, Shape, element_count, is_float
from tf1_restore.core.plan.rows import Step, StepKind
from tf1_restore.core.wording import shape_text
from tf1_restore.planning.layouts.axes import MATRIX_TRANSPOSE, Axes, reshape_step, transpose_step
from tf1_restore.planning.options import RULE_KINDS, ShapeRule


class UnfitError(Exception):
    """Says why a rule cannot be carried out on a variable that it names."""


def steps_for(rules: Iterable[ShapeRule], shape: Shape, target: Entry) -> dict[ShapeRule, Step]:
    """Gives the step of each rule that has something to do here, in the order of `RULE_KINDS`."""
    steps: dict[ShapeRule, Step] = {}
    for rule in sorted(rules, key=lambda rule: RULE_KINDS.index(rule.kind)):
        if min(target.shape, default=0) < 0:
            raise UnfitError(f"{rule.kind} needs a variable whose shape is known")
        step = _PLANNERS[rule.kind](rule, shape, target)
        if step is None:
            continue
        if any(earlier.kind == rule.kind for earlier in steps):
            raise UnfitError(f"two {rule.kind} rules name it")
        steps[rule] = step
        shape = step.shape
    return steps


def axes_for(rule: ShapeRule, shape: Shape) -> Axes | None:
    """Gives the axes by which a rule transposes a tensor of this shape.

    None for another kind of rule, and for another rank, such as a bias under the same scope.
    """
    axes = rule.axes or MATRIX_TRANSPOSE
    return axes if rule.kind == StepKind.TRANSPOSE and len(axes) == len(shape) else None


def _transpose(rule: ShapeRule, shape: Shape, target: Entry) -> Step | None:
    axes = axes_for(rule, shape)
    return transpose_step(shape, axes) if axes else None


def _reshape(rule: ShapeRule, shape: Shape, target: Entry) -> Step | None:
    if shape == target.shape or element_count(shape) != element_count(target.shape):
        return None
    return reshape_step(shape, target.shape)


def _input_channels(rule: ShapeRule, shape: Shape, target: Entry) -> Step | None:
    if len(shape) < 3 or len(shape) != len(target.shape) or shape[-2] == target.shape[-2]:
        return None
    if not (is_float(target.dtype) and shape[-2] and target.shape[-2]):
        raise UnfitError("input_channels needs a float kernel with at least one channel")
    summary = f"input channels adapted from {shape[-2]} to {target.shape[-2]}"
    return Step(StepKind.INPUT_CHANNELS, (*shape[:-2], target.shape[-2], shape[-1]), summary)


def _vocabulary(rule: ShapeRule, shape: Shape, target: Entry) -> Step:
    """Plans the move of each shared token's row, as runs of rows that stay together."""
    axis = _token_axis(rule, shape, target.shape)
    old_rows = {token: row for row, token in enumerate(rule.old_tokens)}
    runs: list[list[int]] = []  # each has its old start, its new start and its length
    for new_row, token in enumerate(rule.new_tokens):
        old_row = old_rows.get(token)
        if old_row is None:
            continue
        if runs and old_row - runs[-1][0] == new_row - runs[-1][1] == runs[-1][2]:
            runs[-1][2] += 1
        else:
            runs.append([old_row, new_row, 1])
    kept = sum(length for _, _, length in runs)
    if not kept:
        firsts = f"{rule.old_tokens[0]!r:.40} and {rule.new_tokens[0]!r:.40}"
        raise UnfitError(f"the two vocabularies share no token, and begin with {firsts}")
    summary = (
        f"vocabulary on axis {axis}: {kept:,} tokens kept, {len(rule.new_tokens) - kept:,} new, "
        f"{len(rule.old_tokens) - kept:,} dropped"
    )
    if target.shape[axis] > len(rule.new_tokens):
        summary += f", {target.shape[axis] - len(rule.new_tokens):,} extra rows fresh"
    after = (*shape[:axis], target.shape[axis], *shape[axis + 1 :])
    return Step(StepKind.VOCABULARY, after, summary, (axis,), tuple(map(tuple, runs)))


def _token_axis(rule: ShapeRule, old: Shape, new: Shape) -> int:
    """Finds the axis that the rule names, or the one whose sizes match both vocabularies."""
    tokens = (len(rule.old_tokens), len(rule.new_tokens))
    sizes = list(zip(old, new)) if len(old) == len(new) else []
    stated = f"the vocabularies have {tokens[0]:,} and {tokens[1]:,} tokens"
    if not all(lines[-1].strip() for lines in (rule.old_tokens, rule.new_tokens)):
        stated += ", with a last line that is only spaces"
    if rule.axes:
        axis = rule.axes[0] + (len(sizes) if rule.axes[0] < 0 else 0)
        if 0 <= axis < len(sizes) and all(n >= t for n, t in zip(sizes[axis], tokens)):
            return axis
        raise UnfitError(f"{stated}, which axis {rule.axes[0]} cannot hold")
    axes = [axis for axis, pair in enumerate(sizes) if pair == tokens]
    if len(axes) > 1:
        raise UnfitError(f"{stated}, which fits several axes; name the axis")
    if not axes:
        raise UnfitError(f"{stated}, which fits no axis; if there are extra rows, name the axis")
    return axes[0]


def _overlap(rule: ShapeRule, shape: Shape, target: Entry) -> Step | None:
    if shape == target.shape or len(shape) != len(target.shape):
        return None
    runs = tuple((0, 0, min(sizes)) for sizes in zip(shape, target.shape))
    summary = f"overlap copied from {shape_text(shape)} to {shape_text(target.shape)}"
    return Step(StepKind.OVERLAP, target.shape, summary, runs=runs)


_PLANNERS: dict[StepKind, Callable[[ShapeRule, Shape, Entry], Step | None]] = {
    StepKind.TRANSPOSE: _transpose,
    StepKind.RESHAPE: _reshape,
    StepKind.INPUT_CHANNELS: _input_channels,
    StepKind.VOCABULARY: _vocabulary,
    StepKind.OVERLAP: _overlap,
}
