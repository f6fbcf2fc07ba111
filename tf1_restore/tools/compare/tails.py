"""Finds what each model does with the data beyond its cuts: its outputs, and the ways to them."""

from __future__ import annotations

from typing import Container, Mapping

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.layer_pairs import LayerPair
from tf1_restore.tools.compare.models.model import PreparedModel


class Tail:
    def __init__(
        self,
        model: PreparedModel,
        cuts: Container[Ref],
        between_cuts: Container[str],
        before: Mapping[str, LayerPair],
        foreign: Container[str],
        inputs: Container[Ref],
    ) -> None:
        """`inputs` are those that the layers need. Any other, such as a label, leads to a loss."""
        self.tensors: dict[Ref, LayerPair] = {}  # each with the last layer before it
        self.ends: dict[Ref, LayerPair] = {}  # what nothing consumes; a cut may be one too
        outside: set[Ref] = set()  # what needs a label, or a layer that is out of scope
        ordered = sorted(model.nodes, key=model.positions.__getitem__)
        for name in ordered:
            node = model.nodes[name]
            for ref in model.outputs(name):
                sources = (
                    node.inputs[ref[1] : ref[1] + 1] if node.op == "IdentityN" else node.inputs
                )
                # Beyond its result, a fused norm gives statistics and scratch space.
                spare = ref[1] > 0 and node.op in op_kinds.FUSED_NORMS
                leaves = (
                    spare or name in foreign or model.is_input(ref) or outside.intersection(sources)
                )
                layer = before.get(sources[0][0] if node.op == "IdentityN" else name)
                if leaves and ref not in cuts and ref not in inputs:
                    outside.add(ref)
                elif layer and model.is_data(ref) and model.can_watch(ref):
                    if name in model.before.ends and model.declared_shape(ref) != ():
                        self.ends[ref] = layer
                    if name not in between_cuts and ref not in cuts:
                        self.tensors[ref] = layer
        # What goes on to something other than its own layer's outputs: a loss, or a later layer.
        self.onward: set[Ref] = set()
        to_an_end = {name for name, _ in self.ends}
        for name in reversed(ordered):
            for ref in model.operands(model.nodes[name]):
                if name in to_an_end and before.get(ref[0]) is before.get(name):
                    to_an_end.add(ref[0])
                else:
                    self.onward.add(ref)
