"""The cuts: pairs of tensors, one in each model, that should hold the same values."""

from __future__ import annotations

import enum
from collections import Counter
from dataclasses import dataclass, field
from typing import Sequence

from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET, LayerPair, Layers, Models
from tf1_restore.tools.compare.models.boundaries import LayerEntry, applications
from tf1_restore.tools.compare.models.model import Region


class Place(enum.Enum):
    ENTRY = enum.auto()
    EXIT = enum.auto()
    END = enum.auto()  # beyond the last layer


@dataclass(eq=False)
class Cut:
    layer: LayerPair
    place: Place
    refs: tuple[Ref, Ref]
    regions: Sequence[Region] = ()  # back to the cuts before it
    after: list[Cut] = field(default_factory=list)  # the next cuts in the target
    # A layer that is applied several times may be applied in another order in the source.
    alike: list[Cut] = field(default_factory=list)


class Cuts:
    def __init__(self, models: Models, layers: Layers) -> None:
        self.at: tuple[dict[Ref, Cut], dict[Ref, Cut]] = ({}, {})
        entries: list[tuple[LayerPair, LayerEntry, LayerEntry]] = []
        for layer in layers.pairs:
            if not layer.usages[SOURCE]:
                continue
            both = (applications(models[s], layer.usages[s], layer.normalizes) for s in SIDES)
            for old, new in zip(*both):
                if old.exit and new.exit:
                    self._add(layer, Place.EXIT, (old.exit, new.exit))
                if old.entry and new.entry and old.is_recurrent == new.is_recurrent:
                    entries.append((layer, old.entry, new.entry))
        self.with_an_exit = {cut.layer for cut in self.at[TARGET].values()}
        self._add_entries(models, entries)
        positions = models[TARGET].positions
        self.all = sorted(self.at[TARGET].values(), key=lambda c: positions[c.refs[TARGET][0]])
        alike: dict[tuple[LayerPair, Place], list[Cut]] = {}
        for cut in self.all:
            cut.regions = [models[side].region(cut.refs[side], self.at[side]) for side in SIDES]
            cut.alike = alike.setdefault((cut.layer, cut.place), [])
            cut.alike.append(cut)
            for ref in cut.regions[TARGET].starts:
                self.at[TARGET][ref].after.append(cut)

    def _add(self, layer: LayerPair, place: Place, refs: tuple[Ref, Ref]) -> None:
        if refs[TARGET] not in self.at[TARGET]:
            cut = self.at[TARGET][refs[TARGET]] = Cut(layer, place, refs)
            self.at[SOURCE].setdefault(refs[SOURCE], cut)

    def _add_entries(
        self, models: Models, entries: list[tuple[LayerPair, LayerEntry, LayerEntry]]
    ) -> None:
        """A tensor with two counterparts is told apart by who reads it."""
        exits = {cut.refs for cut in self.at[TARGET].values()}
        pairs = exits | {(old.tensor, new.tensor) for _, old, new in entries}
        counts = [Counter(refs[side] for refs in pairs) for side in SIDES]
        for layer, *both in entries:
            if (both[SOURCE].tensor, both[TARGET].tensor) not in exits:
                old, new = (
                    models[side].port(*entry) if counts[side][entry.tensor] > 1 else entry.tensor
                    for side, entry in enumerate(both)
                )
                self._add(layer, Place.ENTRY, (old, new))
