"""All that can be known of a comparison before anything runs."""

from __future__ import annotations

from typing import Container, Iterable, Mapping

import numpy as np

from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.cuts import Cut, Cuts
from tf1_restore.tools.compare.handovers import Handovers
from tf1_restore.tools.compare.inputs import Inputs
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET, LayerPair, Layers, Models
from tf1_restore.tools.compare.tails import Tail


class Correspondence:
    def __init__(
        self,
        models: Models,
        origins: Mapping[str, str],
        reshaped: Container[str],
        sample: Mapping[str, np.ndarray],
    ) -> None:
        self.models, self.origins = models, origins
        self.layers = Layers(models, origins, reshaped)
        self.cuts = Cuts(models, self.layers)
        self.in_scope = [cut for cut in self.cuts.all if not self._is_out_of_scope(cut)]
        uncut = [each for each in self.layers.pairs if each not in self.cuts.with_an_exit]
        beyond = [[self._inputs_around(layer, side) for side in SIDES] for layer in uncut]
        self.handovers = [Handovers(models[s], s, self.layers, self.cuts.at[s]) for s in SIDES]
        # Such as a mask that only the pooling takes.
        beyond.append(
            [self._inputs_of([each.tensor for each in self.handovers[s].all], s) for s in SIDES]
        )
        # The source runs up to every cut, to give the values for those that are out of scope too.
        needed = [
            _unique([self._inputs_of([c.refs[s] for c in cuts], s), *(each[s] for each in beyond)])
            for s, cuts in ((SOURCE, self.cuts.all), (TARGET, self.in_scope))
        ]
        self.tails = [self._tail(side, set(needed[side])) for side in SIDES]
        meetings = [[region.inputs for region in cut.regions] for cut in self.in_scope]
        self.inputs = Inputs(models, needed, [*meetings, *beyond])
        self.inputs.take(sample)

    def watched(self, side: int) -> list[Ref]:
        return [*self.cuts.at[side], *self.tails[side].tensors]

    def _is_out_of_scope(self, cut: Cut) -> bool:
        """Behind a new layer, or at the start of a model that is a later part of the source."""
        foreign = [
            any(node.name in self.layers.foreign[side] for node in cut.regions[side].nodes)
            for side in SIDES
        ]
        old, new = (
            {self.models[side].declared_shape(ref)[1:] for ref in cut.regions[side].inputs}
            for side in SIDES
        )
        begins_later = foreign[SOURCE] and not cut.regions[TARGET].starts and old.isdisjoint(new)
        return foreign[TARGET] or begins_later

    def _inputs_of(self, tensors: Iterable[Ref], side: int) -> list[Ref]:
        model, starts = self.models[side], self.cuts.at[side]
        return _unique(model.needs(ref, starts).inputs for ref in tensors)

    def _inputs_around(self, layer: LayerPair, side: int) -> list[Ref]:
        """All that a layer's loop reads, such as its first state and the sequences' lengths."""
        model, stack = self.models[side], sorted(layer.sites(side))
        found, seen = [], set(stack)
        while stack:
            name = stack.pop()
            if model.runs_once(name):
                found.append(model.needs((name, 0), self.cuts.at[side]).inputs)
            else:
                further = [user for user in model.users.get(name, ()) if user not in seen]
                seen.update(further)
                stack += further
        return _unique(found)

    def _tail(self, side: int, inputs: set[Ref]) -> Tail:
        between = {node.name for cut in self.in_scope for node in cut.regions[side].nodes}
        before, foreign = self.layers.before[side], self.layers.foreign[side]
        return Tail(self.models[side], self.cuts.at[side], between, before, foreign, inputs)


def _unique(groups: Iterable[Iterable[Ref]]) -> list[Ref]:
    return list(dict.fromkeys(ref for group in groups for ref in group))
