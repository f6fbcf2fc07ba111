"""Finds where the shared layers hand their results over: to a head, to a loss, or to the caller."""

from __future__ import annotations

import re
from typing import Container, Iterator, NamedTuple

from tf1_restore.core.index import is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, Ref
from tf1_restore.graph.inference.training_ops import TrainingOps
from tf1_restore.tools.compare.layer_pairs import LayerPair, Layers
from tf1_restore.tools.compare.models.boundaries import applications
from tf1_restore.tools.compare.models.model import PreparedModel

_OF_A_LOSS = re.compile(
    r"\w*CrossEntropy|CTCLoss|SquaredDifference|Log(1p|Softmax)?$|ArgMax|InTopK"
)
_JOINS = ("Concat", "ConcatV2")


class Handover(NamedTuple):
    tensor: Ref
    layer: LayerPair  # the last shared one before it
    taken_as: Ref  # the same after any reshaping, so its last axis is what a head sees at once


class Handovers:
    """Of one model. A head is any layer that the other model lacks."""

    def __init__(
        self, model: PreparedModel, side: int, layers: Layers, cuts: Container[Ref]
    ) -> None:
        self._model, self._cuts = model, cuts
        self._before, self._foreign = layers.before[side], layers.foreign[side]
        self.to_heads = [
            each
            for usages, normalizes in layers.heads[side]
            for entry, _, _ in applications(model, usages, normalizes)
            if entry
            for each in self._features(entry.tensor, usages[0].sites[0].name)
        ]
        forward, training = model.forward, TrainingOps(model.forward, ()).found
        self.to_a_loss = [
            each
            for name, node in forward.nodes.items()
            if name not in training and any(user.name in training for user in forward.users(node))
            for each in self._result((name, 0))
        ]
        self.to_the_caller = [
            each
            for name in model.nodes
            if name in model.before.ends
            for ref in model.outputs(name)
            for each in self._result(ref)
            if model.declared_shape(ref) != ()
            if not any(map(self._is_a_loss, model.region(ref, cuts).nodes))
        ]
        self.all = [*self.to_heads, *self.to_a_loss, *self.to_the_caller]

    def _features(self, entry: Ref, site: str) -> Iterator[Handover]:
        """What a head mixes in, from an input or a layer of its own, is left out."""
        model, stack, seen = self._model, [entry], {entry}
        while stack:
            ref = stack.pop()
            if ref[0] in self._foreign or ref[0] not in self._before:
                continue
            parts = list(filter(model.is_data, model.values_behind(ref)))
            is_mixed = model.nodes[ref[0]].op in _JOINS and any(
                name not in self._before for name, _ in parts
            )
            found = [] if is_mixed else self._result(ref)
            if found:
                operands = filter(model.is_data, model.nodes[site].inputs if ref == entry else ())
                yield found[0]._replace(taken_as=next(operands, ref))
            elif ref not in self._cuts:
                stack += [part for part in parts if part not in seen]
                seen.update(parts)

    def _result(self, ref: Ref) -> list[Handover]:
        """The tensor, if it is of floats and comes from shared layers alone."""
        model = self._model
        if ref[0] not in self._before or not model.can_watch(ref) or not is_float(model.dtype(ref)):
            return []
        if any(node.name in self._foreign for node in model.region(ref, self._cuts).nodes):
            return []
        return [Handover(ref, self._before[ref[0]], ref)]

    def _is_a_loss(self, node: Node) -> bool:
        """Whether the op measures an error. A mask or a gate is applied without any such op."""
        operands = (self._model.nodes[name].op for name, _ in node.inputs)
        return bool(_OF_A_LOSS.match(node.op)) or (
            node.op in op_kinds.SIGNLESS and "Sub" in operands
        )
