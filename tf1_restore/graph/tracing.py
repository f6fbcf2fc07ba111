"""Follows the data through the forward pass, to find which layer feeds which."""

from __future__ import annotations

from typing import Dict, Iterable, Mapping, Sequence

from tf1_restore.core.index import ANY_SHAPE
from tf1_restore.graph import op_kinds
from tf1_restore.graph.companions import find_companions
from tf1_restore.graph.dataflow import Dataflow, Node, Ref, listed, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.grouping import group_into_layers
from tf1_restore.graph.layers import COPY, Companion, DataInput, Layer, Link, Member, Structure
from tf1_restore.graph.operand_order import operand_places, path_behind
from tf1_restore.graph.uses import Usage, Use, usages

# For a tensor, the nearest places that it comes from, by their numbers in `_Tracer._places`.
_Flow = Dict[int, Link]

_DIRECT = Link((), ())
_MAX_STEPS = 3  # of a link; a long chain of ops must not make a long description
_USE_ORDER = list(Use)


def read_structure(graph: Dataflow) -> Structure:
    forward = ForwardPass(graph)
    companions = find_companions(forward)
    copies = {name for name, companion in companions.items() if companion.kind == COPY}
    layers = [
        _layer(group, normalizes, all(usage.variable.name in copies for usage in group))
        for group, normalizes in group_into_layers(forward, usages(forward))
    ]
    return _Tracer(forward, layers).run(companions)


def _layer(group: Sequence[Usage], normalizes: bool, is_copy: bool) -> Layer:
    def rank(usage: Usage) -> tuple[object, ...]:
        return _USE_ORDER.index(usage.use), -len(usage.variable.shape), usage.route, usage.variable

    ordered = sorted(group, key=rank)
    settings = {
        (key, tuple(n for n in listed(site, key) if n != 1))
        for site in ordered[0].sites
        for key in ("strides", "dilations")
    }
    return Layer(
        tuple(Member(*usage.variable, usage.use, usage.route) for usage in ordered),
        tuple({site.name: None for usage in ordered for site in usage.sites}),
        normalizes,
        is_copy,
        tuple(sorted(setting for setting in settings if setting[1])),
    )


class _Tracer:
    def __init__(self, forward: ForwardPass, layers: Iterable[Layer]) -> None:
        self._forward = forward
        self._layers_at: dict[str, list[Layer]] = {}
        for layer in layers:
            for name in layer.nodes:
                self._layers_at.setdefault(name, []).append(layer)
        self._places: list[Layer | DataInput | Node] = []  # a node is a loop's state
        self._earlier: list[int] = []  # for each place, a bit for each place that leads to it
        self._flows: dict[str, _Flow] = {}
        self._recurrences: list[tuple[Node, Layer]] = []
        self._input_flows: dict[Ref, _Flow] = {}

    def run(self, companions: Mapping[str, Companion]) -> Structure:
        forward, inputs = self._forward, set(self._forward.inputs)
        for name, node in forward.nodes.items():
            if name in forward.activations and name not in inputs:
                flow = self._through(node, [self._flow(ref, inputs) for ref in node.inputs])
                if node.next_value:
                    flow = {**flow, self._new_place(node, 0): _DIRECT}
                layers = self._layers_at.get(name)
                if layers or name not in forward.consumers:
                    self._record_paths(flow)
                self._flows[name] = self._enter(layers, flow) if layers else flow
        for state, layer in self._recurrences:
            for place, link in self._flows.get(
                forward.origin(state.next_value or ("", 0))[0], {}
            ).items():
                _connect(self._places[place], layer, link)
        layers = list(dict.fromkeys(each for each in self._places if isinstance(each, Layer)))
        # The gradient of a square doubles its operand, which leads nowhere else and is no output.
        read = forward.consumers.keys() | forward.read_backward
        ends = (name for name in self._flows if name not in read)
        return Structure(
            tuple(layers),
            tuple(dict.fromkeys(each for layer in layers for each in layer.inputs)),
            tuple(name for name in ends if any(map(self._is_layer, self._flows[name]))),
            companions,
            forward,
        )

    def _record_paths(self, flow: _Flow) -> None:
        """Only where a path ends, because until then an op may reverse its last step."""
        for place, (path, _) in flow.items():
            layer = self._places[place]
            if isinstance(layer, Layer):
                layer.paths.update(path[: n + 1] for n in range(len(path)))

    def _is_layer(self, place: int) -> bool:
        return isinstance(self._places[place], Layer)

    def _new_place(self, place: Layer | DataInput | Node, earlier: int) -> int:
        self._places.append(place)
        self._earlier.append(earlier)
        return len(self._places) - 1

    def _flow(self, ref: Ref, inputs: set[str]) -> _Flow:
        name, output = ref
        node = self._forward.nodes[name]
        if name in inputs:
            if ref not in self._input_flows:
                self._input_flows[ref] = {self._new_place(_input(node, output), 0): _DIRECT}
            return self._input_flows[ref]
        flow = self._flows.get(name, {})
        if node.op in op_kinds.SPLITS:
            return {place: _with_step(link, ("part", output)) for place, link in flow.items()}
        return flow

    def _enter(self, layers: Sequence[Layer], flow: _Flow) -> _Flow:
        earlier = 0
        for place, link in flow.items():
            earlier |= self._earlier[place] | 1 << place
            source = self._places[place]
            for layer in layers:
                if isinstance(source, DataInput):
                    layer.inputs.setdefault(source, set()).add(link)
                elif isinstance(source, Node):
                    self._recurrences.append((source, layer))
                elif source not in layers:
                    _connect(source, layer, link)
        return {self._new_place(layer, earlier): _DIRECT for layer in layers}

    def _through(self, node: Node, operands: list[_Flow]) -> _Flow:
        operands = [self._behind(node, position, flow) for position, flow in enumerate(operands)]
        filled = [flow for flow in operands if flow]
        flow = self._joined(node, operands) if filled[1:] else filled[0] if filled else {}
        activation = op_kinds.ACTIVATIONS.get(node.op)
        for place, link in flow.items() if activation else ():
            layer = self._places[place]
            if activation and isinstance(layer, Layer) and not link.ops:
                layer.activations.add(activation)
        op = activation or self._resampling(node)
        if op is None:
            return flow
        return {at: Link(link.path, (*link.ops, op)[:_MAX_STEPS]) for at, link in flow.items()}

    def _behind(self, node: Node, position: int, flow: _Flow) -> _Flow:
        return {
            place: Link(path_behind(node, position, link.path, self._forward), link.ops)
            if link.path
            else link
            for place, link in flow.items()
        }

    def _resampling(self, node: Node) -> str | None:
        kind = op_kinds.RESAMPLING.get(node.op)
        if kind in ("slice", "dilation") and node.inputs[1:]:  # its start, or its rate
            return f"{kind} {numbers_in(self._forward.operands(node)[1])}"
        return kind

    def _joined(self, node: Node, operands: list[_Flow]) -> _Flow:
        superseded = 0
        for flow in operands:
            for place in flow:
                superseded |= self._earlier[place]
        kind = op_kinds.ORDERED.get(node.op)
        positions = operand_places(node) if kind else [0] * len(operands)
        arrivals: dict[int, list[tuple[int, Link]]] = {}
        for position, flow in zip(positions, operands):
            for place, link in flow.items():
                if not superseded >> place & 1:
                    arrivals.setdefault(place, []).append((position, link))
        # A rate or a mask may be an input in one spelling, and a constant in another.
        counted = [at for at in arrivals if kind in ("product", "concat") or self._is_layer(at)]
        ordered = len({position for at in counted for position, _ in arrivals[at]}) > 1
        joined = {}
        for place, each in arrivals.items():
            joined[place] = link = _common([link for _, link in each])
            has_a_sign = kind == "difference" and kind in dict(link.path[-1:])
            if kind and ordered and len(each) == 1 and not has_a_sign:
                joined[place] = _with_step(link, (kind, each[0][0]))
        return joined


def _connect(source: object, layer: Layer, link: Link) -> None:
    if isinstance(source, Layer) and source is not layer:
        layer.before.setdefault(source, set()).add(link)
        source.after[layer] = layer.before[source]


def _with_step(link: Link, step: tuple[str, int]) -> Link:
    return Link((*link.path, step)[:_MAX_STEPS], link.ops)


def _common(links: list[Link]) -> Link:
    """For a value that arrives in several ways, as in x * sigmoid(x)."""
    if not links[1:]:
        return links[0]
    shared = 0
    for steps in zip(*(link.path for link in links)):
        if len(set(steps)) > 1:
            break
        shared += 1
    return Link(links[0].path[:shared], max(link.ops for link in links))


def _input(node: Node, output: int) -> DataInput:
    dtype, shape = node.attribute("dtype"), node.attribute("shape")
    known = isinstance(shape, tuple) and shape != ANY_SHAPE
    return DataInput(
        f"{node.name}:{output}",
        dtype if isinstance(dtype, str) else None,
        tuple(map(int, shape)) if known and isinstance(shape, tuple) else None,
    )
