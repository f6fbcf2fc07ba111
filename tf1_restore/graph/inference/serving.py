"""What it takes to serve a training graph: its outputs, the inputs they need, and the switches."""

from __future__ import annotations

from typing import Container, Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Constant, Dataflow, Node, Ref
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.guards import Guards
from tf1_restore.graph.inference.outputs import Output, Outputs
from tf1_restore.graph.inference.switches import inference_settings

_CHOSEN = 3
_MARGIN = 4  # of the score, within which a further output goes with the best


class Needs(NamedTuple):
    placeholders: list[Ref]
    cuts: list[Ref]  # what a pipeline gives, and so must become a placeholder
    switches: list[str]


class Serving:
    def __init__(
        self, flow: Dataflow, controls: Mapping[str, Sequence[str]], unsaved: Container[str]
    ) -> None:
        """`controls` has each node's control inputs, and `unsaved` the variables with no value."""
        self._nodes, self._controls = {node.name: node for node in flow.nodes}, controls
        settings = inference_settings(ForwardPass(flow))
        self.switches = {name: value for name, value in settings.items() if name in self._nodes}
        self._flow = flow._replace(nodes=[self._pinned(node) for node in flow.nodes])
        self._forward, self._unsaved = ForwardPass(self._flow), unsaved

    def outputs(self) -> list[Output]:
        guards = Guards(self._flow.nodes, self._controls)
        ranked = Outputs(self._flow, self._forward, guards, self._unsaved).ranked()
        read = {name for node in self._flow.nodes for name, _ in node.inputs}
        last = ((name, 0) for name in reversed(list(self._nodes)) if name not in read)
        # A graph with no weights, or of lone numbers, has only its last tensors to offer.
        forward = self._forward
        computed = {
            name
            for name in (forward.activations | forward.weights) - forward.variables.keys()
            if not op_kinds.INPUT.match(forward.nodes[name].op)
        }
        return ranked or [Output(r, 0, False) for r in last if forward.origin(r)[0] in computed]

    def chosen(self, ranked: Sequence[Output]) -> list[Ref]:
        """The best, with those nearly as good that cost no further input and are not random."""
        needs = [self.needs([each.tensor]) for each in ranked[:_CHOSEN]]
        inputs = [{*each.placeholders, *each.cuts} for each in needs]
        return [
            each.tensor
            for each, own in zip(ranked, inputs)
            if own <= inputs[0] and each.score > ranked[0].score - _MARGIN
            if each is ranked[0] or not each.is_random
        ]

    def needs(self, outputs: Iterable[Ref]) -> Needs:
        found, stack = Needs([], [], []), list(outputs)
        seen = set(stack)
        while stack:
            ref = stack.pop()
            node = self._nodes.get(ref[0])
            if node is None:
                continue
            if node.name in self.switches:
                found.switches.append(node.name)
            elif self._is_from_a_pipeline(node):
                found.cuts.extend([ref] if ref[1] >= 0 else [])
            elif node.op.startswith("Placeholder"):
                found.placeholders.append((node.name, 0))
            else:
                controls = ((name, -1) for name in self._controls.get(node.name, ()))
                further = {*node.inputs, *controls} - seen
                stack += further
                seen |= further
        order = {name: number for number, name in enumerate(self._nodes)}
        placeholders, cuts = (
            sorted(set(refs), key=lambda r: (order[r[0]], r)) for refs in found[:2]
        )
        return Needs(placeholders, cuts, sorted(set(found.switches), key=order.__getitem__))

    def _is_from_a_pipeline(self, node: Node) -> bool:
        if node.op == "PlaceholderWithDefault":
            stack, seen = [node.name], {node.name}
            while stack:
                each = self._forward.nodes.get(stack.pop())
                if each and op_kinds.INPUT.match(each.op) and "Placeholder" not in each.op:
                    return True
                further = {name for name, _ in each.inputs} - seen if each else set()
                stack += further
                seen |= further
            return False
        return bool(op_kinds.INPUT.match(node.op)) and "Placeholder" not in node.op

    def _pinned(self, node: Node) -> Node:
        if node.name not in self.switches:
            return node
        value = Constant("float32", (), (float(self.switches[node.name]),))
        return Node(node.name, "Const", (), {"value": value}.get)
