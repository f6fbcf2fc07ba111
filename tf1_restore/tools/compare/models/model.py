"""A prepared graph, with what a comparison asks of it: its tensors, its inputs and its regions."""

from __future__ import annotations

from typing import Any, Callable, Container, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, Ref, listed
from tf1_restore.graph.flattening import flatten
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.session.compat import internals
from tf1_restore.session.importing.missing_ops import argument_types
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import canonical, node_name, output_number
from tf1_restore.storage.tensors.dtypes import REF_OFFSET, dtype_name, dtype_number
from tf1_restore.tools.compare.models.preparing import dataflow, in_v1_loops, prepare
from tf1_restore.tools.compare.models.sides import Side
from tf1_restore.tools.editing.graph_editing import become
from tf1_restore.tools.editing.side_effects import unsafe_nodes

_WATCHABLE = frozenset("float16 bfloat16 float32 float64 int8 uint8 int16 int32 int64 bool".split())


class Region(NamedTuple):
    """What a tensor is computed from, back to some chosen tensors and the inputs."""

    nodes: list[Node]
    starts: list[Ref]  # the chosen tensors that it reaches
    inputs: list[Ref]


def tensor_name(ref: Ref) -> str:
    return f"{ref[0]}:{ref[1]}"


def ref_of(reference: str) -> Ref:
    return node_name(reference), output_number(reference)


class PreparedModel:
    def __init__(
        self,
        side: Side,
        word: str,
        sample: Mapping[str, np.ndarray],
        kept: Iterable[str] = (),
        keeps_dropout: bool = False,
    ) -> None:
        """`word` says in a message which model is meant. `kept` has nodes that must stay."""
        self.side, self.word = side, word
        self.before = prepare(side, sample, kept, keeps_dropout)
        self.raw = graph_nodes.by_name(side.graph_def)
        self._looped = in_v1_loops(side.graph_def)
        graph = dataflow(side)
        self.forward = ForwardPass(graph)
        self.nodes = {node.name: node for node in flatten(graph)}
        self.positions: dict[str, float] = {name: n for n, name in enumerate(self.nodes)}
        self.users: dict[str, list[str]] = {}
        for node in self.nodes.values():
            for name, _ in node.inputs:
                self.users.setdefault(name, []).append(node.name)
        self._ports: dict[str, Ref] = {}
        self._inputs = {name for name, node in self.raw.items() if self._is_input(node, sample)}
        self.blocked = {
            name: f"{name} {word} is a {op}, which is never run"
            for name, op in unsafe_nodes(side.graph_def).items()
            if name not in self._inputs
        }
        for name in self.raw:
            owner, missing, op = name.partition("/missing_op_")
            if missing:
                self.blocked[name] = f"{owner} {word} needs the op {op.rpartition('_')[0]}"

    def is_input(self, ref: Ref) -> bool:
        return ref[0] in self._inputs

    def is_data(self, ref: Ref) -> bool:
        origin = self.forward.origin(self._ports.get(ref[0], ref))
        return origin[0] in self.forward.activations

    def runs_once(self, name: str) -> bool:
        return name in self.raw and name not in self._looped

    def dtype(self, ref: Ref) -> str:
        """Of a tensor outside any function."""
        node = self.raw[ref[0]]
        definition = internals.op_definition(node.op)
        groups = argument_types(node, definition, definition.output_arg) if definition else []
        types = [number for group in groups for number in group]
        return dtype_name(types[ref[1]] % REF_OFFSET) if ref[1] < len(types) else ""

    def can_watch(self, ref: Ref) -> bool:
        if not self.runs_once(ref[0]) or ref[0] in self.blocked:
            return False
        op = self.raw[ref[0]].op
        is_a_flow = op.startswith("TensorArray") and not any(
            word in op for word in ("Read", "Gather", "Concat")
        )
        return not is_a_flow and not op.endswith("Switch") and self.dtype(ref) in _WATCHABLE

    def declared_shape(self, ref: Ref) -> Shape:
        node = self.nodes[ref[0]]
        if node.op.startswith("Placeholder"):
            shapes: tuple[Any, ...] = (node.attribute("shape"),)
        else:
            shapes = listed(node, "_output_shapes") or listed(node, "output_shapes")
        shape = shapes[ref[1]] if ref[1] < len(shapes) else None
        return ANY_SHAPE if shape is None else shape

    def operands(self, node: Node) -> list[Ref]:
        """Those whose values count, with what a loop's state becomes."""
        if node.op in op_kinds.BLIND:
            return []
        return [*node.inputs, *([node.next_value] if node.next_value else [])]

    def value_users(self, name: str) -> list[str]:
        return [u for u in self.users.get(name, ()) if self.nodes[u].op not in op_kinds.BLIND]

    def outputs(self, name: str) -> list[Ref]:
        """The first, and any other that is read or handed on."""
        node = self.nodes[name]
        if node.op == "IdentityN":
            return [(name, number) for number in range(len(node.inputs))]
        read = (ref for user in self.users.get(name, ()) for ref in self.nodes[user].inputs)
        return sorted({(name, 0), *(ref for ref in read if ref[0] == name)})

    def reached_from(self, starts: Iterable[Ref]) -> set[Ref]:
        stack = list(starts)
        reached = set(stack)
        while stack:
            ref = stack.pop()
            outputs = (each for user in self.value_users(ref[0]) for each in self.outputs(user))
            further = [e for e in outputs if e not in reached and ref in self.values_behind(e)]
            reached.update(further)
            stack += further
        return reached

    def region(self, end: Ref, starts: Container[Ref]) -> Region:
        return self._walk(end, starts, self.values_behind)

    def needs(self, end: Ref, starts: Container[Ref]) -> Region:
        """Like `region`, with all that has to run: also for a shape, or to enter a branch."""

        def behind(ref: Ref) -> Iterable[Ref]:
            return () if ref[0] in self.blocked else map(ref_of, self.raw[ref[0]].input)

        return self._walk(end, starts, behind)

    def port(self, ref: Ref, readers: Iterable[str]) -> Ref:
        """A new tensor of the same value, which only these nodes read."""
        name, dtype = f"{ref[0]}/port_{len(self._ports)}", self.dtype(ref)
        raw = self.raw[name] = self.side.graph_def.node.add(name=name)
        become(raw, "Identity", [tensor_name(ref)], T=dtype_number(dtype))
        shape = self.declared_shape(ref)
        self.nodes[name] = Node(name, "Identity", (ref,), {"_output_shapes": (shape,)}.get)
        self.positions[name], self._ports[name] = self.positions[ref[0]] + 0.5, ref
        self.users[name] = [each for each in readers if each in self.raw]
        self.users[ref[0]] = [*(u for u in self.users[ref[0]] if u not in self.users[name]), name]
        for reader in self.users[name]:
            node, inputs = self.nodes[reader], self.raw[reader].input
            swapped = tuple((name, 0) if each == ref else each for each in node.inputs)
            self.nodes[reader] = node._replace(inputs=swapped)
            for position, each in enumerate(inputs):
                if each[0] != "^" and canonical(each) == tensor_name(ref):
                    inputs[position] = name
        return name, 0

    def values_behind(self, ref: Ref) -> Sequence[Ref]:
        node = self.nodes[ref[0]]
        return node.inputs[ref[1] : ref[1] + 1] if node.op == "IdentityN" else self.operands(node)

    def _walk(
        self, end: Ref, starts: Container[Ref], behind: Callable[[Ref], Iterable[Ref]]
    ) -> Region:
        region, nodes, seen, stack = Region([], [], []), {}, set(), [end]
        while stack:
            ref = stack.pop()
            if ref in seen or ref[0] not in self.nodes:
                continue
            seen.add(ref)
            if ref != end and ref in starts:
                region.starts.append(ref)
            elif self.is_input(ref):
                region.inputs.append(ref)
            else:
                nodes[ref[0]] = self.nodes[ref[0]]
                stack += reversed(list(behind(ref)))
        region.nodes.extend(sorted(nodes.values(), key=lambda node: self.positions[node.name]))
        return region

    def _is_input(self, node: Any, sample: Container[str]) -> bool:
        if not op_kinds.INPUT.match(node.op) or "/missing_op_" in node.name:
            return False
        if node.op != "PlaceholderWithDefault" or f"{node.name}:0" in sample:
            return True
        # Its default stands, unless that only holds the place of some data.
        default = self.forward.origin(ref_of(node.input[0]))[0]
        computed = default in self.forward.activations or default in self.forward.weights
        return not computed and len(self.declared_shape((node.name, 0))) > 1
