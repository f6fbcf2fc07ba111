"""What it takes to serve a training graph: its outputs, the inputs they need, and the switches."""

from __future__ import annotations

from typing import Container, Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import Constant
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.inference.outputs import Output, OutputRanker
from tf1_restore.graph.inference.switches import training_switches
from tf1_restore.graph.nodes import Node, TensorId, const
from tf1_restore.graph.variables import GraphVariable
from tf1_restore.graph.walking import walk

_MAX_CHOSEN = 3
_MARGIN = 4  # of the score, within which a further output goes with the best
_CONTROL = -1  # the output that a control input waits for


class Needs(NamedTuple):
    """What must be fed or pinned for some outputs, each in the graph's order."""

    placeholders: list[TensorId]
    from_pipelines: list[TensorId]  # they must become placeholders
    switches: list[str]


class Serving:
    """Looks at a training graph as it would run with its switches set for inference."""

    def __init__(self, graph: Graph, variables: Mapping[str, GraphVariable]) -> None:
        self.switches = training_switches(ForwardPass(graph, variables))
        self._graph = graph.copy()
        for name, value in self.switches.items():
            self._graph.put(const(name, Constant(graph.nodes[name].dtype, (), (value,))))
        self._forward = ForwardPass(self._graph, variables)
        self._batch_splits = {node.name for node in self._forward if self._splits_the_batch(node)}

    def outputs(self, unsaved: Container[str]) -> list[Output]:
        """Best first. `unsaved` has the nodes of the variables that no checkpoint holds."""
        ranked = OutputRanker(self._graph, self._forward, unsaved).ranked()
        # A graph with no weights, or of lone numbers, has only its last tensors to offer.
        last = (node for node in reversed(list(self._graph)) if not self._graph.users(node))
        return ranked or [Output(node.tensor, 0) for node in last if self._is_computed(node)]

    def chosen(self, ranked: Sequence[Output]) -> list[TensorId]:
        """The best, those nearly as good that cost no further input, and every other head.

        A head is left out where a chosen output is made of it with no further weight. So is one
        that needs a further input but no further weight, since it is a term of the loss.
        """
        chosen = [
            each.tensor
            for each in ranked[:_MAX_CHOSEN]
            if each.score > ranked[0].score - _MARGIN
            if self._inputs([each.tensor]) <= self._inputs([ranked[0].tensor])
        ]
        chosen = [each for n, each in enumerate(chosen) if not self._is_a_tower(each, chosen[:n])]
        behind = [self._behind(each) for each in chosen]
        for head in (each.tensor for each in ranked if each.feeds_a_loss):
            own, variables = self._behind(head), self._forward.variables.keys()
            is_covered = any(own <= each and variables.isdisjoint(each - own) for each in behind)
            adds_a_weight = not variables.isdisjoint(own.difference(*behind))
            is_covered = is_covered or self._is_a_tower(head, chosen)
            if not is_covered and (adds_a_weight or self._inputs([head]) <= self._inputs(chosen)):
                chosen.append(head)
                behind.append(own)
        return chosen

    def _is_a_tower(self, output: TensorId, others: Sequence[TensorId]) -> bool:
        """Whether it is one of the others over again, for another part of the batch."""

        def variables(tensor: TensorId) -> set[str]:
            return self._behind(tensor) & self._forward.variables.keys()

        def parts(tensor: TensorId) -> set[TensorId]:
            return {each for each in self._inputs([tensor]) if each.node in self._batch_splits}

        return bool(self._batch_splits and parts(output)) and any(
            parts(each) and parts(each) != parts(output) and variables(each) == variables(output)
            for each in others
        )

    def _behind(self, tensor: TensorId) -> set[str]:
        return self._forward.ancestors([self._forward.origin(tensor).node])

    def _inputs(self, outputs: Iterable[TensorId]) -> set[TensorId]:
        needs = self.needs(outputs)
        return {*needs.placeholders, *needs.from_pipelines}

    def needs(self, outputs: Iterable[TensorId]) -> Needs:
        """Outputs that read just one part of a split batch take that part as their input."""
        outputs = list(outputs)
        reached = self._reached(outputs, ())
        towers = {name for name in self._batch_splits if len(reached.get(name, ())) == 1}
        reached = self._reached(outputs, towers) if towers else reached
        needs = Needs([], [], [])
        for node in (node for node in self._graph if node.name in reached):
            if node.name in self.switches:
                needs.switches.append(node.name)
            elif node.name in towers or self._is_from_a_pipeline(node):
                read = sorted(set(reached[node.name]) - {_CONTROL})
                needs.from_pipelines.extend(TensorId(node.name, output) for output in read)
            elif node.op.startswith("Placeholder"):
                needs.placeholders.append(node.tensor)
        return needs

    def _reached(self, outputs: Sequence[TensorId], ends: Container[str]) -> dict[str, list[int]]:
        """The nodes that the outputs need, each with the numbers of its outputs that they do."""

        def earlier(tensor: TensorId) -> list[TensorId]:
            node = self._graph.nodes.get(tensor.node)
            if node is None or node.op in op_kinds.INPUTS or node.name in ends:
                return []
            return [*node.inputs, *(TensorId(name, _CONTROL) for name in node.controls)]

        reached: dict[str, list[int]] = {}
        for name, output in walk(outputs, earlier):
            reached.setdefault(name, []).append(output)
        return reached

    def _splits_the_batch(self, node: Node) -> bool:
        """As a trainer does for its towers, before any layer."""
        forward = self._forward
        if node.op != "Split" or node.name not in forward.activations:
            return False
        is_along_the_batch = forward.operands(node)[0].numbers == (0,)
        earlier = (each.name for each in walk([node], forward.operands))
        return is_along_the_batch and not any(name in forward.variables for name in earlier)

    def _is_computed(self, node: Node) -> bool:
        forward = self._forward
        name = forward.origin(node.tensor).node
        has_a_value = name in forward.activations or name in forward.weights
        is_given = name in forward.variables or name in forward.inputs
        return has_a_value and not is_given and forward.nodes[name].op not in op_kinds.INPUTS

    def _is_from_a_pipeline(self, node: Node) -> bool:
        """That includes a placeholder whose default comes from one."""
        sources: Iterable[Node] = [node]
        if node.op == "PlaceholderWithDefault" and node.name in self._forward.nodes:
            sources = walk([self._forward.nodes[node.name]], self._forward.operands)
        return any(each.op in op_kinds.INPUTS and "Placeholder" not in each.op for each in sources)
