"""Follows windows on the variables through slices, products and sums, up to a cell's gates."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.operand_order import transposes
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.variables import GraphVariable

ADDS = op_kinds.SUMS - {"Sub"}
# With constants for their other operands, these make up a hard sigmoid.
_SQUASHING = {
    *op_kinds.ACTIVATIONS,
    *op_kinds.PRODUCTS,
    *ADDS,
    "Minimum",
    "Maximum",
    "ClipByValue",
}
_MAX_WINDOWS = 4  # two kernels and two biases


class Window(NamedTuple):
    """Some rows of a variable, from one column on. A vector has one row."""

    variable: GraphVariable
    row: int
    rows: int
    column: int
    is_transposed: bool = False
    operand: TensorId | None = None  # the data that it multiplies; None for a bias


class Sum(NamedTuple):
    """A tensor that is a sum of windows of one width, or an activation of such a sum."""

    width: int
    windows: tuple[Window, ...]
    constant: float = 0.0
    others: tuple[TensorId, ...] = ()  # further data that is added, such as a peephole's
    activation: tuple[str, ...] = ()
    is_complement: bool = False  # it is 1 minus all that

    @property
    def place(self) -> frozenset[Window]:
        """The same for one gate at each step in time."""
        return frozenset(window._replace(operand=None) for window in self.windows)


def sums_of_windows(forward: ForwardPass) -> dict[TensorId, Sum]:
    sums: dict[TensorId, Sum] = {}
    for name, node in forward.nodes.items():
        variable = forward.variables.get(name)
        if variable and len(variable.shape) in (1, 2) and min(variable.shape) > 0:
            rows = variable.shape[0] if variable.shape[1:] else 1
            sums[node.tensor] = Sum(variable.shape[-1], (Window(variable, 0, rows, 0),))
        elif not sums.keys().isdisjoint(node.inputs):
            results = _results(forward, node, [sums.get(each) for each in node.inputs])
            sums.update({TensorId(name, n): each for n, each in enumerate(results) if each})
    return sums


def _results(forward: ForwardPass, node: Node, operands: list[Sum | None]) -> Sequence[Sum | None]:
    """One for each output of the node."""
    first = next(filter(None, operands))
    numbers = [each.numbers or () for each in forward.operands(node)]
    scalars = [each[0] for each in numbers if len(each) == 1]
    is_a_weight = node.name in forward.weights
    if node.op in op_kinds.SPLITS or node.op in ("Slice", "StridedSlice"):
        return _parts(node, first, numbers, is_a_weight)
    if node.op == "Transpose" and is_a_weight:
        return [_transposed(first)]
    if node.op in op_kinds.MATRIX_PRODUCTS:
        kernel = operands[1] if node.inputs[1].node in forward.weights else None
        if not kernel or is_a_weight or kernel.windows[1:] or transposes(forward, node, 0):
            return []
        kernel = _transposed(kernel) if transposes(forward, node, 1) else kernel
        return [Sum(kernel.width, (kernel.windows[0]._replace(operand=node.inputs[0]),))]
    if node.op in ADDS and not any(each and each.activation for each in operands):
        return [_added(forward, node, operands, scalars)]
    if node.op == "Sub" and operands[0] and not operands[1] and not first.activation:
        return [_added(forward, node, operands, [-each for each in scalars])]  # as in a layer norm
    if node.op == "Sub" and numbers[0] == (1.0,) and first.activation:
        return [first._replace(is_complement=not first.is_complement)]
    if node.op in _SQUASHING and len(scalars) == len(operands) - 1 and not is_a_weight:
        return [first._replace(activation=(*first.activation, node.op))]
    return []


def _added(
    forward: ForwardPass, node: Node, operands: list[Sum | None], scalars: list[float]
) -> Sum | None:
    sums = list(filter(None, operands))
    others = [t for t, each in zip(node.inputs, operands) if not each and forward.is_data(t)]
    windows = tuple(window for each in sums for window in each.windows)
    is_known = len(sums) + len(others) + len(scalars) == len(operands)
    if not is_known or len(windows) > _MAX_WINDOWS or len({each.width for each in sums}) > 1:
        return None
    constant = sum(scalars) + sum(each.constant for each in sums)
    return Sum(sums[0].width, windows, constant, (*others, *(t for s in sums for t in s.others)))


def _transposed(matrix: Sum) -> Sum:
    variable, row, rows, column, is_transposed, _ = matrix.windows[0]
    return Sum(rows, (Window(variable, column, matrix.width, row, not is_transposed),))


def _parts(
    node: Node, whole: Sum, numbers: Sequence[Sequence[float]], is_a_weight: bool
) -> list[Sum | None]:
    """The outputs of a split or a slice. Only a weight is followed along its rows."""
    rows = whole.windows[0].rows if is_a_weight else 1
    if node.op in op_kinds.SPLITS:
        axis = node.attribute("axis") or 0
        if node.op != "Unpack":
            axis = next(iter(numbers[0 if node.op == "Split" else 2]), None)
        along_rows = axis in (0, -2) and rows > 1
        if not along_rows and (node.op == "Unpack" or (axis == 0 and not is_a_weight)):
            return []
        ranges = _split_ranges(node, rows if along_rows else whole.width, numbers)
        return [_cut(whole, each, along_rows) for each in ranges]
    bounds = slice_bounds(node, numbers)
    if bounds and rows > 1:
        whole, bounds = _cut(whole, range(rows)[bounds[0]], True), bounds[1:] or [slice(None)]
    elif len(bounds) == 1 and not is_a_weight:
        return []
    return [_cut(whole, range(whole.width)[bounds[-1]], False)] if bounds else []


def part_count(split: Node) -> int:
    return int(str(split.attribute("num_split") or split.attribute("num")))


def _split_ranges(node: Node, size: int, numbers: Sequence[Sequence[float]]) -> list[range]:
    count = part_count(node)
    sizes = list(map(int, numbers[1])) if node.op == "SplitV" else [size // count] * count
    sizes = [size - sum(sizes) - 1 if each == -1 else each for each in sizes]
    return [range(sum(sizes[:n]), sum(sizes[: n + 1])) for n in range(len(sizes))]


def slice_bounds(node: Node, numbers: Sequence[Sequence[float]]) -> list[slice]:
    """One for each axis that it names. It is empty if they are computed, or have strides."""
    starts, ends, *strides = ([int(n) for n in each] for each in numbers[1:])
    if node.op == "Slice":
        return [slice(start, None if n == -1 else start + n) for start, n in zip(starts, ends)]
    if set(strides[0]) != {1} or node.attribute("new_axis_mask"):
        return []

    def is_open(mask: str, axis: int) -> bool:
        masks = (int(str(node.attribute(key) or 0)) for key in (mask, "ellipsis_mask"))
        return any(each >> axis & 1 for each in masks)

    return [
        slice(None if is_open("begin_mask", n) else start, None if is_open("end_mask", n) else end)
        for n, (start, end) in enumerate(zip(starts, ends))
    ]


def _cut(whole: Sum, part: range, along_rows: bool) -> Sum:
    if along_rows:
        windows = (w._replace(row=w.row + part.start, rows=len(part)) for w in whole.windows)
        return whole._replace(windows=tuple(windows))
    windows = (w._replace(column=w.column + part.start) for w in whole.windows)
    return whole._replace(width=len(part), windows=tuple(windows))
