"""Checks that a new head takes the features that the old head took.

A head is a layer that the other model lacks. It has nothing to be compared with, but another
pooling in front of it changes what the restored layers are used for.
"""

from __future__ import annotations

from typing import Iterator, Sequence

from tf1_restore.core.results.comparison import Verdict
from tf1_restore.tools.compare.findings.counterparts import Counterparts, EndFinding
from tf1_restore.tools.compare.matching.correspondence import Correspondence
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.matching.results import LayerResult
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET


class Heads:
    def __init__(self, both: Correspondence, lookup: Counterparts) -> None:
        self._both, self._lookup = both, lookup

    def after(self, layer: SharedLayer, is_last: bool) -> Iterator[EndFinding]:
        """A finding for each of the layer's results that a new head takes, if there is one."""
        lookup, features = self._lookup, self._features(layer, is_last)
        if not all(features):
            return
        for side in SIDES:
            reason = lookup.why_unusable(side, (each.tensor for each in features[side]))
            if reason:
                yield EndFinding.not_compared(layer, reason)
                return
        olds, news = ([e for e in features[s] if lookup.is_usable(s, e.tensor)] for s in SIDES)
        if olds:
            yield from filter(None, (self._judge(layer, olds, new) for new in news))

    def _judge(
        self, layer: SharedLayer, olds: Sequence[LayerResult], new: LayerResult
    ) -> EndFinding | None:
        lookup, pairs = self._lookup, [(old.tensor, new.tensor) for old in olds]
        same = next(filter(lookup.agree, pairs), None)
        if same:
            return lookup.finding(layer, Verdict.AGREES, same)
        if any(self._one_goes_further(old, new) for old in olds):
            return None
        replaced = next((old for old in olds if self._are_of_a_kind(old, new)), None)
        if replaced:
            return lookup.finding(layer, Verdict.DIFFERS, (replaced.tensor, new.tensor))
        if any(lookup.find(side, pair[side]) for pair in pairs for side in SIDES):
            return None
        reason = f"it leads to {olds[0].tensor} there, and in another way to {new.tensor} here"
        return EndFinding.not_compared(layer, reason)

    def _features(self, layer: SharedLayer, is_last: bool) -> list[list[LayerResult]]:
        """What each model's heads take from the layer. Where one has none, its outputs stand in."""
        results, lookup = self._both.results, self._lookup
        heads = [self._of_layer(side, layer, results[side].to_heads) for side in SIDES]
        if all(heads) or not any(heads):
            return heads
        if is_last:
            return [heads[s] or self._of_layer(s, layer, results[s].all) for s in SIDES]
        # The new head may have moved here from a later layer.
        still_served = {each.layer for each in results[TARGET].to_heads}
        usable = (each for each in heads[TARGET] if lookup.is_usable(TARGET, each.tensor))
        return [
            [each for each in results[SOURCE].to_heads if each.layer not in still_served],
            [each for each in usable if not lookup.find(TARGET, each.tensor)],
        ]

    def _of_layer(
        self, side: int, layer: SharedLayer, results: Sequence[LayerResult]
    ) -> list[LayerResult]:
        """The layer's own, without what a later shared layer takes too, which is judged there."""
        both = self._both

        def ends_here(result: LayerResult) -> bool:
            pair = both.pairs.at[side].get(result.tensor)
            if pair is None:
                return result.tensor in both.remainders[side].tensors
            return not any(later in both.in_scope for later in pair.after)

        return [each for each in results if each.layer is layer and ends_here(each)]

    def _one_goes_further(self, old: LayerResult, new: LayerResult) -> bool:
        """Whether one is an output that lies on the other's way. Two heads must take the same."""
        old_is_for_a_head = old in self._both.results[SOURCE].to_heads
        new_is_for_a_head = new in self._both.results[TARGET].to_heads
        if old_is_for_a_head and new_is_for_a_head:
            return False
        if not new_is_for_a_head and self._lookup.has_a_counterpart(TARGET, new.tensor):
            return True
        return self._lookup.has_a_counterpart(SOURCE, old.tensor)

    def _are_of_a_kind(self, *both: LayerResult) -> bool:
        """A head for each example does not replace one for each position, or the reverse."""
        old, new = (
            run.values.get(each.taken_as, run.values[each.tensor])
            for run, each in zip(self._lookup.runs, both)
        )
        return old.size // old.shape[-1] == new.size // new.shape[-1] or old.size == new.size
