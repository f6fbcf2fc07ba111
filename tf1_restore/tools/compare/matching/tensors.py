"""Pairs the tensors that should hold the same values in both models: layers' inputs and outputs.

The target is fed the source's value at each pair. So the pairs divide both models into regions
that are tested apart, and a difference does not spread.
"""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass, field
from typing import Sequence

from tf1_restore.graph.nodes import TensorId
from tf1_restore.tools.compare.matching.boundaries import LayerEntry, applications
from tf1_restore.tools.compare.matching.layers import MatchedLayers, SharedLayer
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, Models, Region


class Place(enum.Enum):
    """Where a pair of tensors lies in relation to its layer."""

    ENTRY = enum.auto()
    EXIT = enum.auto()
    BEYOND = enum.auto()  # after the last layer, where tensors are paired by their values


@dataclass(eq=False)
class TensorPair:
    layer: SharedLayer
    place: Place
    tensors: tuple[TensorId, TensorId]
    regions: Sequence[Region] = ()  # on each side, back to the pairs before it
    after: list[TensorPair] = field(default_factory=list)  # the next pairs in the target
    # The same place in each application of the layer. The source may apply it in another order.
    alike: list[TensorPair] = field(default_factory=list)


class MatchedTensors:
    """The pairs of tensors at the entries and exits of the shared layers.

    Attributes:
        all: In the order of the target's data.
        at: For each side, the pair that each tensor belongs to.
        with_an_exit: The layers whose outputs are paired. A loop's are not.
    """

    def __init__(self, models: Models, layers: MatchedLayers) -> None:
        self.at: tuple[dict[TensorId, TensorPair], dict[TensorId, TensorPair]] = ({}, {})
        entries: list[tuple[SharedLayer, LayerEntry, LayerEntry]] = []
        # A converted layer is tested with its neighbours, from the pairs before it to those after.
        for layer in (
            x for x in layers.shared if x.groups[SOURCE].usages and x not in layers.converted
        ):
            for old, new in zip(*map(applications, models, layer.groups)):
                if old.exit and new.exit:
                    self._add(layer, Place.EXIT, (old.exit, new.exit))
                if old.entry and new.entry and old.is_recurrent == new.is_recurrent:
                    follows = layers.before[TARGET].get(new.entry.tensor.node)
                    entries += (
                        [(layer, old.entry, new.entry)] if follows not in layers.converted else []
                    )
        self.with_an_exit = {pair.layer for pair in self.at[TARGET].values()}
        self._add_entries(models, entries)
        positions = models[TARGET].positions
        self.all = sorted(self.at[TARGET].values(), key=lambda p: positions[p.tensors[TARGET].node])
        alike: dict[tuple[SharedLayer, Place], list[TensorPair]] = {}
        for pair in self.all:
            pair.regions = [models[s].region(pair.tensors[s], self.at[s]) for s in SIDES]
            pair.alike = alike.setdefault((pair.layer, pair.place), [])
            pair.alike.append(pair)
            for start in pair.regions[TARGET].starts:
                self.at[TARGET][start].after.append(pair)

    def _add(self, layer: SharedLayer, place: Place, tensors: tuple[TensorId, TensorId]) -> None:
        if tensors[TARGET] not in self.at[TARGET]:
            pair = self.at[TARGET][tensors[TARGET]] = TensorPair(layer, place, tensors)
            self.at[SOURCE].setdefault(tensors[SOURCE], pair)

    def _add_entries(
        self, models: Models, entries: list[tuple[SharedLayer, LayerEntry, LayerEntry]]
    ) -> None:
        """A tensor with two counterparts gets an alias for each layer that reads it."""
        exits = {pair.tensors for pair in self.at[TARGET].values()}
        pairs = exits | {(old.tensor, new.tensor) for _, old, new in entries}
        counts = [Counter(tensors[side] for tensors in pairs) for side in SIDES]
        for layer, *both in entries:
            if (both[SOURCE].tensor, both[TARGET].tensor) not in exits:
                old, new = (
                    models[side].add_alias(*entry)
                    if counts[side][entry.tensor] > 1
                    else entry.tensor
                    for side, entry in enumerate(both)
                )
                self._add(layer, Place.ENTRY, (old, new))
