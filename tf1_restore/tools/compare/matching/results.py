"""Finds what one model does with the shared layers' results, where no pair of tensors follows."""

from __future__ import annotations

from typing import Container, Iterator, NamedTuple

from tf1_restore.core.index import is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.inference.losses import TrainingSetup, measures_an_error
from tf1_restore.graph.nodes import TensorId
from tf1_restore.graph.walking import walk
from tf1_restore.tools.compare.matching.boundaries import applications
from tf1_restore.tools.compare.matching.layers import MatchedLayers, SharedLayer
from tf1_restore.tools.compare.model import ComparedModel

# With a loss, they show that an unread tensor is there to judge the model.
_IN_A_METRIC = ("Log", "LogSoftmax", "ArgMax")


class LayerResult(NamedTuple):
    """A tensor of floats that comes from shared layers alone, and leaves them."""

    tensor: TensorId
    layer: SharedLayer  # the last one before it
    taken_as: TensorId  # the same after any reshaping, so its last axis is what a head sees at once


class LayerResults:
    """Where the shared layers of one model hand their results over.

    Attributes:
        to_heads: To a layer that the other model lacks.
        to_a_loss: To a loss or a metric.
        all: Those, and the results that are left for the caller to fetch.
    """

    def __init__(
        self, model: ComparedModel, side: int, layers: MatchedLayers, paired: Container[TensorId]
    ) -> None:
        self._model, self._paired = model, paired
        self._before, self._unshared = layers.before[side], layers.unshared_at[side]
        self.to_heads = [
            result
            for head in layers.unshared[side]
            for entry, _, _ in applications(model, head)
            if entry
            for result in self._features(entry.tensor, head.sites[0])
        ]
        forward, setup = model.forward, TrainingSetup(model.forward)
        judged = (
            n
            for n in forward
            if setup.is_model(n) and not all(map(setup.is_model, forward.users(n)))
        )
        self.to_a_loss = self._results([node.tensor for node in judged])
        ends = [each for n in model.flat if n.name in model.ends for each in model.outputs(n)]
        to_the_caller = [each for each in self._results(ends) if not self._is_a_metric(each.tensor)]
        self.all = [*self.to_heads, *self.to_a_loss, *to_the_caller]

    def _results(self, tensors: list[TensorId]) -> list[LayerResult]:
        results = filter(self._is_a_result, tensors)
        return [LayerResult(each, self._before[each.node], each) for each in results]

    def _is_a_result(self, tensor: TensorId) -> bool:
        model = self._model
        if tensor.node not in self._before or not model.can_watch(tensor):
            return False
        nodes = model.region(tensor, self._paired).nodes
        return is_float(model.dtype(tensor)) and not any(n.name in self._unshared for n in nodes)

    def _features(self, entry: TensorId, site: str) -> Iterator[LayerResult]:
        """The shared layers' results in a head's input, without what the head mixes in itself."""
        model = self._model

        def data_of(tensor: TensorId) -> list[TensorId]:
            return list(filter(model.is_data, model.computed_from(tensor)))

        def is_a_feature(tensor: TensorId) -> bool:
            joins = model.node(tensor).op in op_kinds.CONCATS
            is_mixed = joins and any(name not in self._before for name, _ in data_of(tensor))
            return not is_mixed and self._is_a_result(tensor)

        def earlier(tensor: TensorId) -> list[TensorId]:
            is_shared = tensor.node in self._before and tensor.node not in self._unshared
            goes_on = is_shared and tensor not in self._paired and not is_a_feature(tensor)
            return data_of(tensor) if goes_on else []

        for tensor in filter(is_a_feature, walk([entry], earlier)):
            taken = filter(model.is_data, model.flat.nodes[site].inputs if tensor == entry else ())
            yield LayerResult(tensor, self._before[tensor.node], next(taken, tensor))

    def _is_a_metric(self, tensor: TensorId) -> bool:
        model = self._model
        return model.declared_shape(tensor) == () or any(
            node.op in _IN_A_METRIC or measures_an_error(model.flat, node)
            for node in model.region(tensor, self._paired).nodes
        )


class Remainder(NamedTuple):
    """What one model computes from the shared layers beyond the paired tensors."""

    tensors: dict[TensorId, SharedLayer]  # each with the last layer before it
    ends: dict[TensorId, SharedLayer]  # those that nothing consumes; a paired tensor may be one
    passed_on: set[TensorId]  # those that a loss or a later layer takes


def remainder_of(
    model: ComparedModel,
    side: int,
    layers: MatchedLayers,
    paired: Container[TensorId],
    between_pairs: Container[str],
    inputs: Container[TensorId],
) -> Remainder:
    """`inputs` are those that the layers need. Any other, such as a label, leads to a loss."""
    remainder, before = Remainder({}, {}, set()), layers.before[side]
    ordered = sorted(model.flat, key=model.position)
    outside: set[TensorId] = set()  # what needs a label, or a layer that is not shared
    for node in ordered:
        for tensor in model.outputs(node):
            sources = model.computed_from(tensor) if node.op == "IdentityN" else node.inputs
            is_a_statistic = tensor.output > 0 and node.op in op_kinds.FUSED_NORMS
            is_foreign = node.name in layers.unshared_at[side] or model.is_input(tensor)
            leaves = is_a_statistic or is_foreign or not outside.isdisjoint(sources)
            layer = before.get(sources[0].node if node.op == "IdentityN" else node.name)
            if leaves and tensor not in paired and tensor not in inputs:
                outside.add(tensor)
            elif layer and model.is_data(tensor) and model.can_watch(tensor):
                if node.name in model.ends and model.declared_shape(tensor) != ():
                    remainder.ends[tensor] = layer
                if node.name not in between_pairs and tensor not in paired:
                    remainder.tensors[tensor] = layer
    leading_to_an_end = {tensor.node for tensor in remainder.ends}
    for node in reversed(ordered):
        for tensor in model.value_inputs(node):
            if node.name in leading_to_an_end and before.get(tensor.node) is before.get(node.name):
                leading_to_an_end.add(tensor.node)
            else:
                remainder.passed_on.add(tensor)
    return remainder
