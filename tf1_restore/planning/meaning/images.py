"""Reorders the features of a flattened image, and converts between dense and convolution."""

from __future__ import annotations

from typing import Sequence

from tf1_restore.core.index import element_count, without_ones
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import first_few
from tf1_restore.graph.layers.layouts import (
    CHANNELS,
    FEATURES,
    STEPS,
    Factor,
    Flattened,
    in_pytorch,
)
from tf1_restore.graph.layers.uses import Use
from tf1_restore.planning.graph_queries import FlatAxis, covers_its_input, flat_axes
from tf1_restore.planning.layouts.axes import MATRIX_TRANSPOSE, reshape_step
from tf1_restore.planning.meaning.derived import AxesBy, Derived, joined
from tf1_restore.planning.meaning.sides import Outcomes, Sides


def dense_layers_and_convolutions(sides: Sides) -> Outcomes:
    """A convolution that covers all its input is a dense layer, whose rows are its window's."""
    source, target = sides.source, sides.target
    for name, value in sides.open_values():
        tensor, shape = source.names[value.key], target.shape(name)
        stored = source.shape(tensor)
        ranks = sorted((len(stored), len(shape)))
        if value.shape == shape or ranks[0] != 2 or element_count(stored) != element_count(shape):
            continue
        if sides.is_torch:  # it has been transposed as a convolution's kernel
            is_due = len(shape) == 2 and stored[0] == shape[1] and bool(flat_axes(target, name))
            if is_due:
                matrix = Derived.of(source, tensor).reshaped(shape[::-1])
                matrix = matrix.transposed(MATRIX_TRANSPOSE).decided_by(AxesBy.RULE)
                yield name, matrix.explained("a convolution's kernel as a dense layer's")
        elif ranks[1] > 2 and stored[-1] == shape[-1] and source.place(tensor):
            ends = ((source, tensor), (target, name))
            dense, convolution = ends if len(stored) == 2 else ends[::-1]
            place = dense[0].place(dense[1])
            if place and place.member.use is Use.MATRIX and covers_its_input(*convolution):
                window = convolution[0].shape(convolution[1])[:-1]
                yield name, _between_dense_and_window(sides, name, value, window, flat_axes(*dense))


def _between_dense_and_window(
    sides: Sides, name: str, value: Derived, window: Sequence[int], dense: Sequence[FlatAxis]
) -> Derived:
    labels = (*range(len(window) - 1), CHANNELS)
    in_window = tuple(Factor(*each) for each in zip(labels, window) if each[1] > 1)
    flattened = next((each.stretch.factors for each in dense if each.is_input), in_window)
    orders = (flattened, in_window) if len(value.shape) == 2 else (in_window, flattened)
    matrix = value.reshaped((element_count(tuple(window)), value.shape[-1]))
    shape = sides.target.shape(name)
    result = (_reordered(matrix, 0, *orders) or matrix).reshaped(shape).decided_by(AxesBy.RULE)
    return result.explained(reshape_step(value.shape, shape).summary, since=value)


def reordered_features(sides: Sides) -> Outcomes:
    """PyTorch has the channels first in a flatten and a pixel shuffle. A graph shows its order."""
    if not (sides.reads_graphs or sides.may_have_cells or _may_flatten(sides)):
        return
    if not sides.is_torch and sides.source.why_no_graph():
        return
    doubtful = []
    for name, value in sides.open_values():
        fits = (
            len(value.shape) == len(sides.target.shape(name))
            and value.axes_by is not AxesBy.NOTHING
        )
        news = flat_axes(sides.target, name) if fits else []
        result: Derived | None = value
        changes = []
        for new, old in zip(news, _orders_in_the_source(sides, value, news)):
            before, result = result, result and _with_stretch_reordered(result, new, old)
            if result is not before:
                order = new.stretch.factors
                result = result if all(f.is_certain for f in order) or not sides.is_torch else None
                noun = "inputs" if new.is_input else "outputs"
                changes.append(f"{noun} from {_text(old)} to {_text(order)}")
        if result is None:
            doubtful.append(name)
        elif changes:
            yield name, result.explained("; ".join(changes)).decided_by(AxesBy.RULE)
    if doubtful:
        yield Problem(
            ProblemKind.LAYOUT,
            f"{first_few(doubtful)} meets a flattened image, whose values the source may have in "
            "another order. The graph does not show enough to convert it.",
            "Make both models flatten alike, or pass the reordered arrays as a dict in a Part.\n"
            "Where only the axes differ, give their order with "
            f"--{sides.findings.options.spell.flag_name('transpose')}, which settles it.",
            tuple(doubtful),
        )


def _may_flatten(sides: Sides) -> bool:
    """Tells from the shapes alone. A matrix as wide as the last convolution follows its pooling.

    A matrix may flatten a sequence if it is several times as wide as the one before it.
    """
    shapes = list(map(sides.target.shape, sides.values))
    channels = [shape[-1] for shape in shapes if len(without_ones(shape[:-2])) or len(shape) > 3]
    matrices = [shape for shape in shapes if len(shape) == 2]
    if channels:
        return any(rows != channels[-1] for rows, _ in matrices)
    widths = ((before[1], shape[0]) for before, shape in zip(matrices, matrices[1:]))
    return any(1 < features < rows and rows % features == 0 for features, rows in widths)


def _orders_in_the_source(
    sides: Sides, value: Derived, news: Sequence[FlatAxis]
) -> list[Flattened]:
    """Gives one for each of the model's flattened images, or none if the two do not correspond."""
    if sides.is_torch:
        return [in_pytorch(each.stretch.factors) for each in news]
    olds = flat_axes(sides.source, sides.source.names[value.key]) if news else []
    correspond = [each.is_input for each in olds] == [each.is_input for each in news]
    return [each.stretch.factors for each in olds] if correspond else []


def _with_stretch_reordered(value: Derived, new: FlatAxis, old: Flattened) -> Derived | None:
    """Gives the value itself if the orders agree, and None if they differ in an unknown way."""
    (start, length, factors), axis = new.stretch, new.axis
    end, size = start + length, value.shape[axis]
    if size < end:
        return value  # which does not fit anyway
    part = value.part(axis, start, length)
    moved = _reordered(part, axis, old, factors)
    if moved is None or moved is part:
        return moved and value
    parts = [value.part(axis, 0, start), moved, value.part(axis, end, size - end)]
    return joined([each for each in parts if each.shape[axis]], axis)


def _reordered(value: Derived, axis: int, old: Flattened, new: Flattened) -> Derived | None:
    """Gives the value itself if nothing has to move, and None if a size is not known."""
    shared = {each.label for each in old} & {each.label for each in new}
    olds, news = ([each.label for each in side if each.label in shared] for side in (old, new))
    if olds == news:
        return value
    if len(olds) > len(shared) or len(news) > len(shared):
        return None
    sizes = {each.label: each.size for each in (*old, *new) if each.size > 0}
    if FEATURES in shared and any(each.size not in (-1, sizes.get(each.label)) for each in old):
        return None
    groups = [[olds[0]]]  # axes that stay together count as one
    for label in olds[1:]:
        if news.index(label) == news.index(groups[-1][-1]) + 1:
            groups[-1].append(label)
        else:
            groups.append([label])
    known = [element_count(tuple(sizes.get(label, 0) for label in group)) for group in groups]
    total = element_count(tuple(filter(None, known)))
    if known.count(0) > 1 or value.shape[axis] % total:
        return None
    unfolded = tuple(size or value.shape[axis] // total for size in known)
    if element_count(unfolded) != value.shape[axis]:
        return None
    order = sorted(range(len(groups)), key=lambda n: news.index(groups[n][0]))
    rank = len(value.shape) + len(groups) - 1
    axes = (*range(axis), *(axis + n for n in order), *range(axis + len(groups), rank))
    shape = (*value.shape[:axis], *unfolded, *value.shape[axis + 1 :])
    return value.reshaped(shape).transposed(axes).reshaped(value.shape)


def _text(part: Flattened) -> str:
    spatial = sorted(each.label for each in part if each.label >= 0)
    letters = {STEPS: "T", FEATURES: "F", **dict(zip(spatial, "DHW"[-len(spatial) :]))}
    return ",".join(letters.get(each.label, "C") for each in part)
