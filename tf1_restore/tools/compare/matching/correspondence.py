"""All that can be known of a comparison before anything runs."""

from __future__ import annotations

from typing import Container, Iterable, Mapping, Sequence

import numpy as np

from tf1_restore.graph.nodes import TensorId
from tf1_restore.graph.walking import walk
from tf1_restore.tools.compare.matching.inputs import MatchedInputs
from tf1_restore.tools.compare.matching.layers import MatchedLayers, SharedLayer
from tf1_restore.tools.compare.matching.results import LayerResults, Remainder, remainder_of
from tf1_restore.tools.compare.matching.tensors import MatchedTensors, TensorPair
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, Models


class Correspondence:
    """What corresponds in two models. The arguments are those of `MatchedLayers`, and the sample.

    Attributes:
        layers: The layers.
        pairs: The tensors at their entries and exits.
        in_scope: Those of the pairs that are tested, in order.
        results: For each side, where the shared layers hand their results over.
        remainders: For each side, what it computes beyond the pairs.
        inputs: The inputs.
    """

    def __init__(
        self,
        models: Models,
        origins: Mapping[str, str],
        reshaped: Container[str],
        converted: Mapping[str, Sequence[str]],
        sample: Mapping[TensorId, np.ndarray],
    ) -> None:
        self.models, self.origins = models, origins
        self.layers = MatchedLayers(models, origins, reshaped, converted)
        self.pairs = MatchedTensors(models, self.layers)
        self.in_scope = list(filter(self._is_in_scope, self.pairs.all))
        self.results = [LayerResults(models[s], s, self.layers, self.pairs.at[s]) for s in SIDES]
        # Inputs that no pair needs: those of a loop, or a mask that only the pooling takes.
        loops = (layer for layer in self.layers.shared if layer not in self.pairs.with_an_exit)
        further = [[self._inputs_of(s, self._around(layer, s)) for s in SIDES] for layer in loops]
        further.append([self._inputs_of(s, (r.tensor for r in self.results[s].all)) for s in SIDES])
        # The source runs up to every pair, to give the values for those that are out of scope too.
        needed = []
        for side, pairs in ((SOURCE, self.pairs.all), (TARGET, self.in_scope)):
            of_pairs = self._inputs_of(side, (pair.tensors[side] for pair in pairs))
            needed.append(_unique([of_pairs, *(each[side] for each in further)]))
        self.remainders = [self._remainder(side, set(needed[side])) for side in SIDES]
        of_each_pair = [[region.inputs for region in pair.regions] for pair in self.in_scope]
        self.inputs = MatchedInputs(models, needed, [*of_each_pair, *further], sample)

    def watched(self, side: int) -> list[TensorId]:
        return [*self.pairs.at[side], *self.remainders[side].tensors]

    def _is_in_scope(self, pair: TensorPair) -> bool:
        """False after a new layer, and at the start of a model that is the source's later part."""
        after_an_old_layer, after_a_new_layer = (
            any(node.name in self.layers.unshared_at[side] for node in pair.regions[side].nodes)
            for side in SIDES
        )
        old, new = (
            {self.models[side].declared_shape(each)[1:] for each in pair.regions[side].inputs}
            for side in SIDES
        )
        begins_later = (
            after_an_old_layer and not pair.regions[TARGET].starts and old.isdisjoint(new)
        )
        return not (after_a_new_layer or begins_later)

    def _inputs_of(self, side: int, tensors: Iterable[TensorId]) -> list[TensorId]:
        model, starts = self.models[side], self.pairs.at[side]
        return _unique(model.needs(tensor, starts).inputs for tensor in tensors)

    def _around(self, layer: SharedLayer, side: int) -> list[TensorId]:
        """The first tensors after a layer's loop. They need all that the loop reads."""
        model = self.models[side]
        sites = [model.flat.nodes[name] for name in sorted(layer.groups[side].sites)]
        later = walk(sites, lambda n: [] if model.runs_once(n.name) else model.flat.users(n))
        return [node.tensor for node in later if model.runs_once(node.name)]

    def _remainder(self, side: int, inputs: set[TensorId]) -> Remainder:
        between = {node.name for pair in self.in_scope for node in pair.regions[side].nodes}
        return remainder_of(
            self.models[side], side, self.layers, self.pairs.at[side], between, inputs
        )


def _unique(groups: Iterable[Iterable[TensorId]]) -> list[TensorId]:
    return list(dict.fromkeys(tensor for group in groups for tensor in group))
