"""What each variable is used as, and at which ops its value meets the data."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from tf1_restore.core.string_enum import StringEnum
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import GraphVariable, Node, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass

# A penalty on all the weights says nothing about any one, and following it would be quadratic.
_MAX_MIXED = 32


class Use(StringEnum):
    """A variable that has several uses goes by the first."""

    TABLE = "table"
    CONVOLUTION = "convolution kernel"
    DEPTHWISE = "depthwise kernel"
    DECONVOLUTION = "transposed convolution kernel"
    MATRIX = "matrix"
    TRANSPOSED_MATRIX = "transposed matrix"
    VARIANCE = "variance"
    SCALE = "scale"
    MEAN = "mean"
    BIAS = "bias"
    OTHER = "parameter"


_RANKS = {use: rank for rank, use in enumerate(Use)}
KERNEL_USES = frozenset(use for use in Use if _RANKS[use] < _RANKS[Use.VARIANCE])
_NORM_INPUTS = (Use.OTHER, Use.SCALE, Use.BIAS, Use.MEAN, Use.VARIANCE)


class Route(NamedTuple):
    """What happens to a variable before it meets the data."""

    reduced: bool = False
    rooted: bool = False
    negated: bool = False
    transposed: bool = False
    positions: tuple[int, ...] = ()  # among other variables, at ops whose operands have an order
    activation: str = ""  # the last, as in tanh(a) * sigmoid(b)
    permuted: bool = False  # it has more than two axes, and they change places


class Usage(NamedTuple):
    variable: GraphVariable
    use: Use
    route: Route
    sites: tuple[Node, ...]


def usages(forward: ForwardPass) -> list[Usage]:
    """One for each variable that the forward pass uses."""
    carried: dict[str, dict[GraphVariable, Route]] = {}
    meetings: dict[GraphVariable, list[tuple[Use, Route, Node]]] = {}
    for name, node in forward.nodes.items():
        if name in forward.variables:
            carried[name] = {forward.variables[name]: Route()}
        elif name in forward.weights:
            carried[name] = _carry(node, carried, forward)
        elif name in forward.activations:
            for position, (source, _) in enumerate(node.inputs):
                for variable, route in carried.get(source, {}).items():
                    use, route = _use(node, position, route, forward)
                    meetings.setdefault(variable, []).append((use, route, node))
    found = []
    for variable, each in meetings.items():
        best = min((route.reduced, _RANKS[use]) for use, route, _ in each)
        chosen = [item for item in each if (item[1].reduced, _RANKS[item[0]]) == best]
        sites = {node.name: node for _, _, node in chosen}
        route = min(route for _, route, _ in chosen)
        found.append(Usage(variable, chosen[0][0], route, tuple(sites.values())))
    return found


def _carry(
    node: Node, carried: Mapping[str, Mapping[GraphVariable, Route]], forward: ForwardPass
) -> dict[GraphVariable, Route]:
    operands = [carried.get(name, {}) for name, _ in node.inputs]
    count = len({variable for operand in operands for variable in operand})
    routes: dict[GraphVariable, Route] = {}
    flips = node.op == "Transpose" and swaps_last_axes(node, forward)
    for position, operand in enumerate(operands if count <= _MAX_MIXED else ()):
        ordered = count > 1 and node.op in op_kinds.ORDERED
        place = (position_among_values(node, position),) if ordered else ()
        for variable, before in operand.items():
            route = Route(
                before.reduced or node.op in op_kinds.REDUCTIONS,
                before.rooted or node.op in op_kinds.ROOTS,
                before.negated != (node.op == "Neg" or (node.op == "Sub" and position == 1)),
                before.transposed != flips,
                (*before.positions, *place)[-4:],
                op_kinds.ACTIVATIONS.get(node.op, before.activation),
                before.permuted or (node.op == "Transpose" and len(variable.shape) > 2),
            )
            routes[variable] = min(route, routes.get(variable, route))
    return routes


def _use(node: Node, position: int, route: Route, forward: ForwardPass) -> tuple[Use, Route]:
    op, family = node.op, op_kinds.KERNELS.get(node.op)
    if family == "matrix":
        return _matrix_use(node, position, route, forward), route
    if family:
        return Use[family.upper()], route
    if op in op_kinds.CELLS and position in op_kinds.CELLS[op]:
        return Use.MATRIX if position == op_kinds.CELLS[op][0] else Use.BIAS, route
    if op in op_kinds.FUSED_NORMS and position < len(_NORM_INPUTS):
        return _NORM_INPUTS[position], route
    if op in op_kinds.SUMS or op in op_kinds.PRODUCTS:
        if route.rooted:
            return Use.VARIANCE, route
        if op in op_kinds.PRODUCTS:
            return Use.SCALE, route
        return Use.MEAN if route.negated != (op == "Sub" and position == 1) else Use.BIAS, route
    return Use.OTHER, route._replace(
        positions=(*route.positions, position_among_values(node, position))
    )


def _matrix_use(node: Node, position: int, route: Route, forward: ForwardPass) -> Use:
    """A plain matrix is summed over its first axis, as in `x @ w`."""
    if any(operand.op == "OneHot" for operand in forward.operands(node)):
        return Use.TABLE
    if node.op == "Einsum":
        terms, result = equation(node)
        flipped = (
            position < len(terms) and terms[position][:1] in result and len(terms[position]) == 2
        )
    else:
        keys = op_kinds.TRANSPOSING[min(position, 1)]
        flipped = any(map(node.attribute, keys)) != (position == 0)
    return Use.TRANSPOSED_MATRIX if flipped != route.transposed else Use.MATRIX


def equation(node: Node) -> tuple[list[str], str]:
    left, _, result = str(node.attribute("equation")).replace(" ", "").partition("->")
    return left.split(","), result


def swaps_last_axes(transpose: Node, forward: ForwardPass) -> bool:
    order = numbers_in(forward.operands(transpose)[-1]) if transpose.inputs else None
    return order is None or (len(order) > 1 and order[-1] == len(order) - 2)


def position_among_values(node: Node, position: int) -> int:
    return position - (node.op == "Concat")  # its axis comes first, and ConcatV2's last
