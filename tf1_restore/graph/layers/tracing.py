"""Follows the data through the forward pass, to find which layer feeds which."""

from __future__ import annotations

from typing import Container, Dict, Iterable, Sequence

from tf1_restore.core.index import ANY_SHAPE
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.cell_finding import find_cells
from tf1_restore.graph.layers.cells import Cell
from tf1_restore.graph.layers.companions import find_companions
from tf1_restore.graph.layers.gates import sums_of_windows
from tf1_restore.graph.layers.grouping import VariableGroup, group_into_layers
from tf1_restore.graph.layers.operand_order import negates, operand_place, transposes
from tf1_restore.graph.layers.split_gates import split_gates
from tf1_restore.graph.layers.structure import COPY, DataInput, Layer, Link, Member, Structure
from tf1_restore.graph.layers.uses import Usage, kernel_first
from tf1_restore.graph.nodes import Node, TensorId

# For a tensor, the nearest sources that it comes from, by their numbers in `_Tracer._sources`.
_Flow = Dict[int, Link]

_DIRECT = Link((), ())
_MAX_STEPS = 3  # of a link; a long chain of ops must not make a long description


def read_structure(forward: ForwardPass) -> Structure:
    companions = find_companions(forward)
    copies = {name for name, companion in companions.items() if companion.kind == COPY}
    sums = sums_of_windows(forward)
    cells, inner = find_cells(forward, sums)
    groups = _with_cells_joined(group_into_layers(forward), cells)
    layers = _Tracer(forward, [_layer(*each, copies) for each in groups], inner).connect()
    inputs = dict.fromkeys(each for layer in layers for each in layer.inputs)
    return Structure(tuple(layers), tuple(inputs), companions, split_gates(forward, sums), forward)


def _with_cells_joined(
    groups: Iterable[VariableGroup], cells: Iterable[Cell]
) -> list[tuple[VariableGroup, Cell | None]]:
    homes = {name: cell for cell in cells for name in cell.variables}
    others: list[tuple[VariableGroup, Cell | None]] = []
    by_cell: dict[Cell, list[Usage]] = {}
    for group in groups:
        cell = next((homes[name] for name in group.variables if name in homes), None)
        if cell:
            by_cell.setdefault(cell, []).extend(group.usages)
        else:
            others.append((group, None))
    return [*others, *((VariableGroup(kernel_first(u), False), c) for c, u in by_cell.items())]


def _layer(group: VariableGroup, cell: Cell | None, copies: set[str]) -> Layer:
    settings = {
        (key, tuple(n for n in site.listed(key) if n != 1))
        for site in group.usages[0].sites
        for key in ("strides", "dilations")
    }
    return Layer(
        tuple(Member(*usage.variable, usage.use, usage.route) for usage in group.usages),
        tuple(group.sites),
        group.normalizes,
        cell,
        copies.issuperset(group.variables),
        tuple(sorted(setting for setting in settings if setting[1])),
    )


class _Tracer:
    """Goes through the forward pass once, and carries along where each tensor comes from.

    A *source* is an input, a loop's state, or one application of a layer.
    """

    def __init__(
        self, forward: ForwardPass, layers: Iterable[Layer], inner: Container[str]
    ) -> None:
        """The `inner` nodes of cells leave no mark on a link, as each library has other ones."""
        self._forward, self._inner = forward, inner
        self._layers_at: dict[str, list[Layer]] = {}
        for layer in layers:
            for name in layer.nodes:
                self._layers_at.setdefault(name, []).append(layer)
        self._sources: list[Layer | DataInput | TensorId] = []  # a loop's state is its next value
        self._earlier: list[int] = []  # for each source, a bit for each source that leads to it
        self._flows: dict[str, _Flow] = {}
        self._input_flows: dict[TensorId, _Flow] = {}
        self._recurrences: list[tuple[TensorId, Layer]] = []

    def connect(self) -> list[Layer]:
        """Fills in the layers' links, and gives them in the order in which data reaches them."""
        forward = self._forward
        for name, node in forward.nodes.items():
            if name in forward.activations and name not in self._forward.inputs:
                operands = list(map(self._flow, node.inputs))
                self._record_paths(self._prediction(node, operands))
                flow = self._through(node, operands)
                if node.next_value:
                    flow = {**flow, self._new_source(forward.origin(node.next_value), 0): _DIRECT}
                layers = self._layers_at.get(name)
                if layers or not forward.users(node):
                    self._record_paths(flow)
                self._flows[name] = self._enter(layers, flow) if layers else flow
        for next_value, layer in self._recurrences:
            for number, link in self._flows.get(next_value.node, {}).items():
                _connect(self._sources[number], layer, link)
        return list(dict.fromkeys(each for each in self._sources if isinstance(each, Layer)))

    def _record_paths(self, flow: _Flow) -> None:
        """Records finished paths alone: a later `Neg` or `Transpose` could flip a last step."""
        for number, (path, _) in flow.items():
            layer = self._sources[number]
            if isinstance(layer, Layer):
                layer.paths.update(path[: n + 1] for n in range(len(path)))

    def _prediction(self, node: Node, operands: list[_Flow]) -> _Flow:
        """The operand that the node compares with a label, if any. The model's paths end there."""
        users = self._forward.users(node) if node.op == "Sub" else []
        is_an_error = node.op == "SquaredDifference" or any(
            u.op in op_kinds.SIGNLESS for u in users
        )
        of_layers = [flow for flow in operands if is_an_error and any(map(self._is_layer, flow))]
        return of_layers[0] if len(of_layers) == 1 else {}

    def _is_layer(self, number: int) -> bool:
        return isinstance(self._sources[number], Layer)

    def _new_source(self, source: Layer | DataInput | TensorId, earlier: int) -> int:
        self._sources.append(source)
        self._earlier.append(earlier)
        return len(self._sources) - 1

    def _flow(self, tensor: TensorId) -> _Flow:
        node = self._forward.nodes[tensor.node]
        if node.name in self._forward.inputs:
            if tensor not in self._input_flows:
                shape = None if node.shape == ANY_SHAPE else node.shape
                number = self._new_source(DataInput(str(tensor), node.dtype or None, shape), 0)
                self._input_flows[tensor] = {number: _DIRECT}
            return self._input_flows[tensor]
        flow = self._flows.get(node.name, {})
        if node.op in op_kinds.SPLITS and node.name not in self._inner:
            return {at: _with_step(link, ("part", tensor.output)) for at, link in flow.items()}
        return flow

    def _enter(self, layers: Sequence[Layer], flow: _Flow) -> _Flow:
        """Links the layers at a node to where its data comes from, and starts a flow from them."""
        earlier = 0
        for number, link in flow.items():
            earlier |= self._earlier[number] | 1 << number
            source = self._sources[number]
            for layer in layers:
                if isinstance(source, DataInput):
                    layer.inputs.setdefault(source, set()).add(link)
                elif isinstance(source, TensorId):
                    self._recurrences.append((source, layer))
                elif source not in layers:
                    _connect(source, layer, link)
        return {self._new_source(layer, earlier): _DIRECT for layer in layers}

    def _through(self, node: Node, operands: list[_Flow]) -> _Flow:
        """The flow of the node's result."""
        operands = [self._reordered(node, position, flow) for position, flow in enumerate(operands)]
        filled = [flow for flow in operands if flow]
        flow = self._joined(node, operands) if filled[1:] else filled[0] if filled else {}
        activation = op_kinds.ACTIVATIONS.get(node.op)
        for number, link in flow.items() if activation else ():
            layer = self._sources[number]
            if activation and isinstance(layer, Layer) and not link.ops:
                layer.activations.add(activation)
        op = activation or self._resampling(node)
        if op is None or node.name in self._inner:
            return flow
        return {at: Link(link.path, (*link.ops, op)[:_MAX_STEPS]) for at, link in flow.items()}

    def _reordered(self, node: Node, position: int, flow: _Flow) -> _Flow:
        """An operand's flow, once the node has reversed or lost each path's last step."""
        changed = {}
        for at, (path, ops) in flow.items():
            kind, operand = path[-1] if path else ("", 0)
            reverses = {"difference": negates, "product": transposes}.get(kind)
            if kind == "difference" and node.op in op_kinds.SIGNLESS:
                changed[at] = Link(path[:-1], ops)
            elif reverses and reverses(self._forward, node, position):
                changed[at] = Link((*path[:-1], (kind, 1 - operand)), ops)
        return {**flow, **changed} if changed else flow

    def _resampling(self, node: Node) -> str | None:
        kind = op_kinds.RESAMPLING.get(node.op)
        if kind in ("slice", "dilation") and node.inputs[1:]:  # its start, or its rate
            return f"{kind} {self._forward.operands(node)[1].numbers}"
        return kind

    def _joined(self, node: Node, operands: list[_Flow]) -> _Flow:
        """Merges several operands' flows. A source drops out if a later one comes from it."""
        superseded = 0
        for flow in operands:
            for number in flow:
                superseded |= self._earlier[number]
        kind = None if node.name in self._inner else op_kinds.ORDERED.get(node.op)
        arrivals: dict[int, list[tuple[int, Link]]] = {}
        for position, flow in enumerate(operands):
            for number, link in flow.items():
                if not superseded >> number & 1:
                    arrivals.setdefault(number, []).append((operand_place(node, position), link))
        # A rate or a mask may be an input in one model, and a constant in the other.
        counted = [at for at in arrivals if kind in ("product", "concat") or self._is_layer(at)]
        ordered = len({position for at in counted for position, _ in arrivals[at]}) > 1
        joined = {}
        for number, each in arrivals.items():
            joined[number] = link = _common([link for _, link in each])
            last_kind = link.path[-1][0] if link.path else ""
            # A second difference only keeps or flips the sign, which `_reordered` has done.
            repeats = kind == last_kind == "difference"
            if kind and ordered and len(each) == 1 and not repeats:
                joined[number] = _with_step(link, (kind, each[0][0]))
        return joined


def _connect(source: object, layer: Layer, link: Link) -> None:
    if isinstance(source, Layer) and source is not layer:
        layer.before.setdefault(source, set()).add(link)
        source.after[layer] = layer.before[source]


def _with_step(link: Link, step: tuple[str, int]) -> Link:
    return Link((*link.path, step)[:_MAX_STEPS], link.ops)


def _common(links: list[Link]) -> Link:
    """One link for a value that arrives in several ways, as in x * sigmoid(x)."""
    if not links[1:]:
        return links[0]
    shared = 0
    for steps in zip(*(link.path for link in links)):
        if len(set(steps)) > 1:
            break
        shared += 1
    return Link(links[0].path[:shared], max(link.ops for link in links))
