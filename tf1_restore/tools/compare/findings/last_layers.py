"""Compares what follows the last shared layers, where no tensors are paired in advance.

One model may go further than the other: to a loss, to a new head, or from logits to probabilities.
That is no difference. The models differ if each has an output that the other lacks, if neither
feeds a loss or a head and one stops sooner, or if a new head gets other features than the old one.
"""

from __future__ import annotations

from typing import Iterator, List, Sequence

import numpy as np

from tf1_restore.core.results.comparison import Verdict
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import TensorId
from tf1_restore.tools.compare.experiment import Experiment
from tf1_restore.tools.compare.findings.counterparts import (
    READ_OUTS,
    BothTensors,
    Counterparts,
    EndFinding,
)
from tf1_restore.tools.compare.findings.heads import Heads
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.matching.tensors import Place
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET
from tf1_restore.tools.compare.running import Run
from tf1_restore.tools.sandbox import closeness

_BySide = Sequence[List[TensorId]]
_OUT_OF_A_LOOP = op_kinds.PASS_THROUGH | {
    "IdentityN",
    "Transpose",
    "TensorArrayGatherV3",
    "TensorListStack",
}


class LastLayers:
    """Judges the outputs after each shared layer, in one run of the target.

    A layer is *last* if no shared layer follows it. Any layer may have outputs of its own.

    Attributes:
        findings: What the outputs show about each layer.
        outputs: The target's outputs that the source has too, each with the source's tensor.
        notes: A sentence for each output that only one model has.
    """

    def __init__(self, experiment: Experiment, target: Run) -> None:
        self._both, self._lookup = experiment.both, Counterparts(experiment, target)
        self._heads = Heads(self._both, self._lookup)
        self.outputs: dict[TensorId, TensorId] = {}
        self.notes: list[str] = []
        followed = self._followed_layers()
        self.findings = [
            finding
            for layer in self._both.layers.shared
            for finding in self._judge(layer, is_last=layer not in followed)
        ]

    def _followed_layers(self) -> set[SharedLayer]:
        """Those whose results a tested pair of another layer is computed from."""
        pairs, layer_at = self._both.pairs.at[TARGET], self._both.layers.at[TARGET]
        followed = set()
        for pair in self._both.in_scope:
            region = pair.regions[TARGET]
            starts = (pairs[each] for each in region.starts)
            earlier = {each.layer for each in starts if each.place == Place.EXIT}
            earlier.update(layer_at[node.name] for node in region.nodes if node.name in layer_at)
            followed |= earlier - {pair.layer}
        return followed

    def _judge(self, layer: SharedLayer, is_last: bool) -> Iterator[EndFinding]:
        lookup, every = self._lookup, [self._ends(side, layer) for side in SIDES]
        ends = [[each for each in every[s] if lookup.is_usable(s, each)] for s in SIDES]
        unmatched = [[each for each in ends[s] if not lookup.find(s, each)] for s in SIDES]
        matched = {new: old for new in ends[TARGET] for old in [lookup.find(TARGET, new)] if old}
        self.outputs.update(matched)
        reason = lookup.why_unusable(TARGET, every[TARGET])
        if not reason and (unmatched[TARGET] or is_last):
            reason = lookup.why_unusable(SOURCE, every[SOURCE])
        if reason:
            yield EndFinding.not_compared(layer, reason)
            return

        floats = [[each for each in ends[s] if lookup.is_float(s, each)] for s in SIDES]
        differing = self._differing_outputs(layer, unmatched, floats, is_last)
        heads = [] if differing else list(self._heads.after(layer, is_last))
        differing = differing or next(
            (e.tensors for e in heads if e.verdict == Verdict.DIFFERS), None
        )
        if differing:
            yield lookup.finding(layer, Verdict.DIFFERS, differing)
            return

        yield from heads
        if is_last:
            yield from self._unmatched_prediction(layer, floats)
            self.notes += self._notes_on(layer, unmatched)
        if is_last and layer not in self._both.pairs.with_an_exit:
            yield self._by_any_result(layer)
        else:
            yield from (
                lookup.finding(layer, Verdict.AGREES, (matched[new], new)) for new in matched
            )

    def _ends(self, side: int, layer: SharedLayer) -> list[TensorId]:
        """The outputs whose last shared layer this is."""
        ends = [each for each, last in self._both.remainders[side].ends.items() if last is layer]
        if layer in self._both.pairs.with_an_exit:
            return ends
        # A loop hands out every state, wanted or not, and Keras builds one step outside it too.
        model, after = self._both.models[side], self._after(side, layer)
        sources = {each: self._lookup.made_from(side, each, _OUT_OF_A_LOOP)[-1] for each in ends}
        return [each for each in ends if each in after and model.runs_once(sources[each].node)]

    def _differing_outputs(
        self, layer: SharedLayer, unmatched: _BySide, floats: _BySide, is_last: bool
    ) -> BothTensors | None:
        """Two tensors that show that the models go different ways after the layer, if they do."""
        lookup = self._lookup
        pairs = [
            (old, new)
            for old in unmatched[SOURCE]
            for new in unmatched[TARGET]
            if lookup.is_float(SOURCE, old) == lookup.is_float(TARGET, new)
        ]
        # Each has an output that the other lacks, and the two are of one kind and size.
        for old, new in pairs:
            if lookup.value(SOURCE, old).size == lookup.value(TARGET, new).size:
                return old, new
        if not is_last:
            return None
        # Their sizes do not matter if the models have no output of floats in common.
        of_floats = [pair for pair in pairs if lookup.is_float(SOURCE, pair[SOURCE])]
        if of_floats and not any(lookup.find(s, each) for s in SIDES for each in floats[s]):
            return of_floats[0]
        return self._early_end(layer, floats) if all(floats) else self._other_activation(layer)

    def _early_end(self, layer: SharedLayer, ends: _BySide) -> BothTensors | None:
        """Both models end, and one stops short: the other has none of its results."""
        passed_on = [
            [each for each in remainder.passed_on if before.get(each.node) is layer]
            for remainder, before in zip(self._both.remainders, self._both.layers.before)
        ]
        # An extra softmax at the end is ignored. An extra sigmoid is a difference, unless a loss or
        # a later layer takes the result.
        through = READ_OUTS if any(passed_on) else READ_OUTS - {"Sigmoid"}
        for side in SIDES:
            results = (*ends[side], *passed_on[side])
            if not any(self._lookup.has_a_counterpart(side, each, through) for each in results):
                return ends[SOURCE][-1], ends[TARGET][-1]
        return None

    def _other_activation(self, layer: SharedLayer) -> BothTensors | None:
        """Before a loss or a new head, the layer's own activation is all that must be alike."""
        for pair in self._both.in_scope:
            if pair.layer is layer and pair.place == Place.EXIT:
                chains = [self._activated(side, pair.tensors[side]) for side in SIDES]
                for side, chain in enumerate(chains):
                    if chain and not any(
                        self._lookup.has_a_counterpart(side, each) for each in chain
                    ):
                        old, new = (chains[s][0] if chains[s] else pair.tensors[s] for s in SIDES)
                        return old, new
        return None

    def _activated(self, side: int, start: TensorId) -> list[TensorId]:
        """The last activation or residual sum after `start`, and the tensors that follow it."""
        model, arrays = self._both.models[side], self._lookup.runs[side].values
        chain: list[TensorId] = []
        frontier, has_activated = {model.node(start)}, False
        while frontier and start in arrays:
            node = min(frontier, key=model.position)
            frontier.remove(node)
            if node.name != start.node:
                if not self._is_elementwise_of(side, node.tensor, start):
                    break
                is_a_shortcut = node.op in op_kinds.SUMS and all(map(model.is_data, node.inputs))
                if is_a_shortcut or node.op in op_kinds.ACTIVATIONS or node.op == "Maximum":
                    has_activated = True
            if not frontier:  # all paths meet here
                if has_activated:
                    chain, has_activated = [node.tensor], False
                elif chain:
                    chain.append(node.tensor)
            frontier.update(
                user
                for user in model.value_users(node)
                if user.tensor not in arrays or self._lookup.is_float(side, user.tensor)
            )
        return chain

    def _is_elementwise_of(self, side: int, tensor: TensorId, start: TensorId) -> bool:
        arrays = self._lookup.runs[side].values
        is_known = tensor in self._both.remainders[side].tensors and tensor in arrays
        is_random = tensor in self._lookup.random[side]
        return is_known and not is_random and arrays[tensor].size == arrays[start].size

    def _unmatched_prediction(self, layer: SharedLayer, ends: _BySide) -> Iterator[EndFinding]:
        """One model ends, while the other computes on to a prediction that only its loss takes."""
        lookup = self._lookup
        for side in (side for side in SIDES if ends[1 - side] and not ends[side]):
            sizes = {lookup.value(1 - side, each).size for each in ends[1 - side]}
            predictions = [
                tensor
                for tensor, last, _ in self._both.results[side].to_a_loss
                if last is layer and tensor in self._both.remainders[side].tensors
                if lookup.is_usable(side, tensor) and lookup.value(side, tensor).size in sizes
            ]
            if predictions and not lookup.has_a_counterpart(side, predictions[-1]):
                loss = f"the loss {self._both.models[side].where} takes {predictions[-1]}"
                yield EndFinding.not_compared(
                    layer, f"{loss}, which the other model does not compute"
                )

    def _notes_on(self, layer: SharedLayer, unmatched: _BySide) -> list[str]:
        return [
            f"The output {tensor} {self._both.models[side].where} has no counterpart, so what "
            f"leads to it from {layer.names[side]} is out of scope."
            for side in SIDES
            for tensor in unmatched[side]
        ]

    def _by_any_result(self, layer: SharedLayer) -> EndFinding:
        """Judges a layer without an exit, such as a loop's: some result of it must be in both."""
        lookup, results = self._lookup, [self._results_of(side, layer) for side in SIDES]
        for new in reversed(results[TARGET]):
            old = lookup.find(TARGET, new)
            if old:
                if new in self._both.remainders[TARGET].ends:
                    self.outputs[new] = old
                return lookup.finding(layer, Verdict.AGREES, (old, new))
        if all(results):  # the first of the largest size that both have
            sizes = [[lookup.value(s, each).size for each in results[s]] for s in SIDES]
            size = max(set(sizes[SOURCE]) & set(sizes[TARGET]), default=None)
            old, new = (results[s][sizes[s].index(size) if size else 0] for s in SIDES)
            return lookup.finding(layer, Verdict.DIFFERS, (old, new))
        reasons = (
            reason
            for side in SIDES
            for tensor, reason in lookup.runs[side].missed.items()
            if reason and tensor in self._both.remainders[side].tensors
        )
        return EndFinding.not_compared(
            layer, next(reasons, "nothing that both models compute comes of it")
        )

    def _results_of(self, side: int, layer: SharedLayer) -> list[TensorId]:
        """The floats that come of the layer, and that are not the same throughout."""
        lookup, after = self._lookup, self._after(side, layer)
        return [
            tensor
            for tensor in self._both.remainders[side].tensors
            if tensor in after and lookup.is_usable(side, tensor) and lookup.is_float(side, tensor)
            if np.ptp(closeness.computable(lookup.value(side, tensor))) != 0
        ]

    def _after(self, side: int, layer: SharedLayer) -> set[TensorId]:
        """The tensors that the layer's last op leads to."""
        model = self._both.models[side]
        sites = [model.flat.nodes[name] for name in layer.groups[side].sites]
        looped = [node for node in sites if not model.runs_once(node.name)]
        last = max(looped or sites, key=model.position, default=None)
        return model.downstream(model.outputs(last)) if last else set()
