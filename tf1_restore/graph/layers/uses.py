"""What each variable is used as, and at which ops its value meets the data."""

from __future__ import annotations

from typing import Iterable, Mapping, NamedTuple

from tf1_restore.core.string_enum import StringEnum
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.operand_order import (
    einsum_terms,
    is_subtracted,
    operand_place,
    transposes,
)
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.variables import GraphVariable

# A penalty on all the weights says nothing about any one, and following it would be quadratic.
_MAX_MIXED = 32


class Use(StringEnum):
    """What a variable does to the data. One that has several uses goes by the first."""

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
    """How the forward pass uses one variable."""

    variable: GraphVariable
    use: Use
    route: Route
    sites: tuple[Node, ...]  # the ops at which it meets the data


def kernel_first(members: Iterable[Usage]) -> list[Usage]:
    """The variables of a layer, in an order that does not depend on how the graph was built."""
    return sorted(
        members, key=lambda u: (_RANKS[u.use], -len(u.variable.shape), u.route, u.variable)
    )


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
    return [_main_usage(variable, each) for variable, each in meetings.items()]


def _main_usage(variable: GraphVariable, meetings: list[tuple[Use, Route, Node]]) -> Usage:
    """A use of the variable itself comes before one of its sum, as in a penalty."""
    _, _, main = min((route.reduced, _RANKS[use], use) for use, route, _ in meetings)
    route = min(route for use, route, _ in meetings if use is main)
    sites = (n for use, each, n in meetings if use is main and each.reduced == route.reduced)
    return Usage(variable, main, route, tuple(dict.fromkeys(sites)))


def _carry(
    node: Node, carried: Mapping[str, Mapping[GraphVariable, Route]], forward: ForwardPass
) -> dict[GraphVariable, Route]:
    """The variables in the result of an op on weights, each with its route so far."""
    operands = [carried.get(name, {}) for name, _ in node.inputs]
    count = len({variable for operand in operands for variable in operand})
    routes: dict[GraphVariable, Route] = {}
    flips = node.op == "Transpose" and transposes(forward, node, 0)
    for position, operand in enumerate(operands if count <= _MAX_MIXED else ()):
        ordered = count > 1 and node.op in op_kinds.ORDERED
        place = (operand_place(node, position),) if ordered else ()
        for variable, before in operand.items():
            route = Route(
                before.reduced or node.op in op_kinds.REDUCTIONS,
                before.rooted or node.op in op_kinds.ROOTS,
                before.negated != is_subtracted(node, position),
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
    if op == "GRUBlockCell" and position > 1:
        return Use.MATRIX if position < 4 else Use.BIAS, route
    if op in op_kinds.FUSED_NORMS and position < len(_NORM_INPUTS):
        return _NORM_INPUTS[position], route
    if op in op_kinds.SUMS or op in op_kinds.PRODUCTS:
        if route.rooted:
            return Use.VARIANCE, route
        if op in op_kinds.PRODUCTS:
            return Use.SCALE, route
        return Use.MEAN if route.negated != is_subtracted(node, position) else Use.BIAS, route
    return Use.OTHER, route._replace(positions=(*route.positions, operand_place(node, position)))


def _matrix_use(node: Node, position: int, route: Route, forward: ForwardPass) -> Use:
    """A plain matrix is summed over its first axis, as in `x @ w`."""
    if any(operand.op == "OneHot" for operand in forward.operands(node)):
        return Use.TABLE
    if node.op == "Einsum":
        terms, result = einsum_terms(node)
        flipped = (
            position < len(terms) and terms[position][:1] in result and len(terms[position]) == 2
        )
    else:
        flipped = transposes(forward, node, position) != (position == 0)
    return Use.TRANSPOSED_MATRIX if flipped != route.transposed else Use.MATRIX
