"""Compares what follows the last layers. There tensors find their counterparts by their values.

One model may go further than the other: to a loss, to a new head, or from logits to probabilities.
That is no difference. It is one if they go different ways, if both end and one ends early, or if a
new head gets other features than the old one.
"""

from __future__ import annotations

import math
from typing import Container, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.index import is_float
from tf1_restore.core.results.comparison import Verdict
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare import closeness
from tf1_restore.tools.compare.cuts import Cut, Place
from tf1_restore.tools.compare.experiment import Experiment
from tf1_restore.tools.compare.handovers import Handover
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET, LayerPair
from tf1_restore.tools.compare.models.model import tensor_name
from tf1_restore.tools.compare.running import Run

_READ_OUTS = op_kinds.PLUMBING | {"IdentityN", "Softmax", "LogSoftmax", "Sigmoid", "Log"}
_HANDING_OUT = op_kinds.PLUMBING | {
    "IdentityN",
    "Transpose",
    "TensorArrayGatherV3",
    "TensorListStack",
}


class Ending(NamedTuple):
    layer: LayerPair
    verdict: Verdict
    refs: tuple[Ref, Ref] | None = None
    error: float | None = None
    reason: str = ""


class Endings:
    def __init__(
        self, experiment: Experiment, target: Run, random: Sequence[Mapping[Ref, str]]
    ) -> None:
        self._experiment, self._both = experiment, experiment.both
        self._runs, self._random = (experiment.source, target), random
        self._by_size: list[dict[int, list[Ref]]] = [{}, {}]
        for side in SIDES:
            for ref, value in self._runs[side].values.items():
                if ref not in random[side] and ref not in self._runs[side].missed:
                    self._by_size[side].setdefault(value.size, []).append(ref)
        self._counterparts: dict[tuple[int, Ref], Ref | None] = {}
        self._continued = {
            self._both.cuts.at[TARGET][ref].layer
            for cut in self._both.in_scope
            for ref in cut.regions[TARGET].starts
            if self._both.cuts.at[TARGET][ref].place == Place.EXIT
        } | {
            self._both.layers.at[TARGET][node.name]
            for cut in self._both.in_scope
            for node in cut.regions[TARGET].nodes
            if self._both.layers.at[TARGET].get(node.name, cut.layer) is not cut.layer
        }
        self.notes: list[str] = []
        self.outputs: dict[Ref, Ref] = {}  # the target's, each with the source's tensor
        self.found = [each for layer in self._both.layers.pairs for each in self._judge(layer)]

    def _judge(self, layer: LayerPair) -> Iterator[Ending]:
        is_last = layer not in self._continued
        every = [[r for r, last in tail.ends.items() if last is layer] for tail in self._both.tails]
        if layer not in self._both.cuts.with_an_exit:
            every = [self._without_spares(side, layer, every[side]) for side in SIDES]
        ends = [[ref for ref in every[side] if self._is_usable(side, ref)] for side in SIDES]
        lone = [[ref for ref in ends[side] if not self._counterpart(side, ref)] for side in SIDES]
        for ref in ends[TARGET]:
            counterpart = self._counterpart(TARGET, ref)
            self.outputs.update({ref: counterpart} if counterpart else {})
        doubts = self._doubts(TARGET, every[TARGET])
        doubts += self._doubts(SOURCE, every[SOURCE]) if lone[TARGET] or is_last else []
        if doubts:
            yield Ending(layer, Verdict.NOT_COMPARED, reason=doubts[0])
            return
        floats = [[ref for ref in ends[side] if self._is_float(side, ref)] for side in SIDES]
        clash = self._clash(lone, is_last and not any(map(self._any_matched, SIDES, floats)))
        if not clash and is_last and all(floats):
            clash = self._early_end(layer, floats)
        elif not clash and is_last:
            clash = self._other_activation(layer)
        heads = [] if clash else list(self._before_heads(layer, is_last))
        clash = clash or next((e.refs for e in heads if e.verdict == Verdict.DIFFERS), None)
        yield from () if clash else heads
        unmet = self._unmet_prediction(layer, floats) if is_last and not clash else ""
        if unmet:
            yield Ending(layer, Verdict.NOT_COMPARED, reason=unmet)
        if clash:
            yield self._difference(layer, clash)
        elif is_last and layer not in self._both.cuts.with_an_exit:
            yield self._through_any_result(layer)
        else:
            yield from (self._agreement(layer, ref) for ref in ends[TARGET] if ref in self.outputs)
        for side in SIDES if is_last and not clash else ():
            word = self._both.models[side].word
            self.notes += [
                f"The output {tensor_name(ref)} {word} has no counterpart, so what leads to it "
                f"from {layer.names[side]} is out of scope."
                for ref in lone[side]
            ]

    def _without_spares(self, side: int, layer: LayerPair, ends: Sequence[Ref]) -> list[Ref]:
        """A loop hands out every state, and Keras builds one step outside the loop too."""
        model, behind = self._both.models[side], self._behind(side, layer)
        return [
            ref
            for ref in ends
            if ref in behind and model.runs_once(self._made_from(side, ref, _HANDING_OUT)[-1][0])
        ]

    def _doubts(self, side: int, ends: Sequence[Ref]) -> list[str]:
        word, missed = self._both.models[side].word, self._runs[side].missed
        return [
            f"the output {tensor_name(ref)} {word} is random ({self._random[side][ref]})"
            if ref in self._random[side]
            else f"the output {tensor_name(ref)} did not run: {missed[ref]}"
            for ref in ends
            if ref in self._random[side]
            or (missed.get(ref) and ref not in self._both.cuts.at[side])
        ]

    def _clash(self, lone: Sequence[Sequence[Ref]], any_sizes: bool) -> tuple[Ref, Ref] | None:
        """Two outputs of one kind, one on each side, that have no counterpart."""
        values = [run.values for run in self._runs]
        pairs = [
            (old, new)
            for old in lone[SOURCE]
            for new in lone[TARGET]
            if self._is_float(SOURCE, old) == self._is_float(TARGET, new)
        ]
        alike = [pair for pair in pairs if len({values[s][pair[s]].size for s in SIDES}) == 1]
        unlike = [pair for pair in pairs if any_sizes and self._is_float(SOURCE, pair[SOURCE])]
        return next(iter(alike + unlike), None)

    def _early_end(self, layer: LayerPair, ends: Sequence[Sequence[Ref]]) -> tuple[Ref, Ref] | None:
        """Where one side has nothing that the other has, not even on its way to somewhere else."""
        onward = [
            [ref for ref in tail.onward if before.get(ref[0]) is layer]
            for tail, before in zip(self._both.tails, self._both.layers.before)
        ]
        # Libraries add a softmax unasked. A sigmoid is meant, unless a loss takes its place.
        through = _READ_OUTS if any(onward) else _READ_OUTS - {"Sigmoid"}
        for side in SIDES:
            if not any(self._reads_out(side, ref, through) for ref in (*ends[side], *onward[side])):
                return ends[SOURCE][-1], ends[TARGET][-1]
        return None

    def _unmet_prediction(self, layer: LayerPair, ends: Sequence[Sequence[Ref]]) -> str:
        """One model ends, and the other's loss takes a later tensor of that size in its place."""
        for side in SIDES:
            if ends[side] or not ends[1 - side]:
                continue
            model, values = self._both.models[side], self._runs[side].values
            sizes = {self._runs[1 - side].values[ref].size for ref in ends[1 - side]}
            predictions = [
                ref
                for ref, last, _ in self._both.handovers[side].to_a_loss
                if last is layer and ref in self._both.tails[side].tensors
                if self._is_usable(side, ref) and values[ref].size in sizes
            ]
            if predictions and not self._reads_out(side, predictions[-1]):
                name = tensor_name(predictions[-1])
                return f"the loss {model.word} takes {name}, which the other model does not compute"
        return ""

    def _before_heads(self, layer: LayerPair, is_last: bool) -> Iterator[Ending]:
        """Holds what each new head takes against what the old ones took."""
        features = self._features(layer, is_last)
        if not all(features):
            return
        doubts = [d for s in SIDES for d in self._doubts(s, [e.tensor for e in features[s]])]
        if doubts:
            yield Ending(layer, Verdict.NOT_COMPARED, reason=doubts[0])
            return
        olds, news = ([e for e in features[s] if self._is_usable(s, e.tensor)] for s in SIDES)
        for new in news if olds else ():
            pairs = [(old.tensor, new.tensor) for old in olds]
            same = next((pair for pair in pairs if self._error(pair)[1]), None)
            rival = next((old for old in olds if self._are_of_a_kind(old, new)), None)
            if same:
                yield Ending(layer, Verdict.AGREES, same, self._error(same)[0])
            elif any(self._one_goes_further(old, new) for old in olds):
                continue
            elif rival:
                yield self._difference(layer, (rival.tensor, new.tensor))
            elif not any(self._counterpart(s, pair[s]) for pair in pairs for s in SIDES):
                old_name, new_name = map(tensor_name, pairs[0])
                reason = f"it leads to {old_name} there, and in another way to {new_name} here"
                yield Ending(layer, Verdict.NOT_COMPARED, reason=reason)

    def _features(self, layer: LayerPair, is_last: bool) -> Sequence[Sequence[Handover]]:
        """What each model's heads take from the layer. Where one has none, its outputs stand in."""
        handovers = self._both.handovers
        heads = [self._handed_over(s, layer, handovers[s].to_heads) for s in SIDES]
        if all(heads) or not any(heads):
            return heads
        if is_last:
            return [heads[s] or self._handed_over(s, layer, handovers[s].all) for s in SIDES]
        # The new head may have moved here from a later layer.
        served = {each.layer for each in handovers[TARGET].to_heads}
        usable = (each for each in heads[TARGET] if self._is_usable(TARGET, each.tensor))
        return [
            [each for each in handovers[SOURCE].to_heads if each.layer not in served],
            [each for each in usable if not self._counterpart(TARGET, each.tensor)],
        ]

    def _one_goes_further(self, old: Handover, new: Handover) -> bool:
        """Only an output may be such a stop on the other's way. Two heads must take the same."""
        old_heads, new_heads = (each.to_heads for each in self._both.handovers)
        if new not in new_heads and self._reads_out(TARGET, new.tensor):
            return True
        return not (old in old_heads and new in new_heads) and self._reads_out(SOURCE, old.tensor)

    def _handed_over(
        self, side: int, layer: LayerPair, found: Sequence[Handover]
    ) -> list[Handover]:
        """What a later shared layer takes too is judged there."""
        cuts, beyond = self._both.cuts.at[side], self._both.tails[side].tensors
        return [
            each
            for each in found
            if each.layer is layer
            if each.tensor in beyond
            or (each.tensor in cuts and not self._goes_on(cuts[each.tensor]))
        ]

    def _goes_on(self, cut: Cut) -> bool:
        return any(each in self._both.in_scope for each in cut.after)

    def _are_of_a_kind(self, *both: Handover) -> bool:
        """A head for each example does not stand in for one for each position, or the reverse."""
        values = [
            run.values.get(each.taken_as, run.values[each.tensor])
            for run, each in zip(self._runs, both)
        ]
        vectors = {value.size // value.shape[-1] for value in values}
        return len(vectors) == 1 or values[SOURCE].size == values[TARGET].size

    def _other_activation(self, layer: LayerPair) -> tuple[Ref, Ref] | None:
        """Before a loss or a new head, the layer's own activation is all that must be alike."""
        exits = [c for c in self._both.in_scope if (c.layer, c.place) == (layer, Place.EXIT)]
        for cut in exits:
            chains = [self._activated(side, cut.refs[side]) for side in SIDES]
            if not all(
                not chains[side] or any(self._reads_out(side, ref) for ref in chains[side])
                for side in SIDES
            ):
                old, new = ((chains[side] or [cut.refs[side]])[0] for side in SIDES)
                return old, new
        return None

    def _activated(self, side: int, start: Ref) -> list[Ref]:
        """The tensors that all of the data passes, from the last activation or shortcut on."""
        model, tail, values = (
            self._both.models[side],
            self._both.tails[side],
            self._runs[side].values,
        )
        frontier, passed = {start[0]}, False
        chain: list[Ref] = []
        while frontier and start in values:
            name = min(frontier, key=model.positions.__getitem__)
            frontier.remove(name)
            node, ref = model.nodes[name], (name, 0)
            if name != start[0]:
                same_size = ref in values and values[ref].size == values[start].size
                if ref not in tail.tensors or ref in self._random[side] or not same_size:
                    break
                joins = node.op in op_kinds.SUMS and all(map(model.is_data, node.inputs))
                passed |= joins or node.op in op_kinds.ACTIVATIONS or node.op == "Maximum"
            if not frontier:
                chain = [ref] if passed else chain and [*chain, ref]
                passed = False
            users = (model.nodes[user] for user in model.users.get(name, ()))
            frontier.update(
                user.name
                for user in users
                if user.op not in op_kinds.BLIND
                if (user.name, 0) not in values or self._is_float(side, (user.name, 0))
            )
        return chain

    def _through_any_result(self, layer: LayerPair) -> Ending:
        """For a layer without an exit, such as a loop's: whatever comes of it must be in both."""
        results = [self._results_of(side, layer) for side in SIDES]
        matched = [ref for ref in results[TARGET] if self._counterpart(TARGET, ref)]
        if matched:
            last = matched[-1]
            if last in self._both.tails[TARGET].ends:
                self.outputs[last] = self._counterpart(TARGET, last) or last
            return self._agreement(layer, matched[-1])
        if all(results):
            sizes = [[self._runs[s].values[ref].size for ref in results[s]] for s in SIDES]
            size = max(set(sizes[SOURCE]) & set(sizes[TARGET]), default=None)
            old, new = (results[s][sizes[s].index(size) if size else 0] for s in SIDES)
            return self._difference(layer, (old, new))
        missed = (
            r
            for s in SIDES
            for ref, r in self._runs[s].missed.items()
            if ref in self._both.tails[s].tensors
        )
        return Ending(
            layer,
            Verdict.NOT_COMPARED,
            reason=next(filter(None, missed), "nothing that both models compute comes of it"),
        )

    def _results_of(self, side: int, layer: LayerPair) -> list[Ref]:
        behind, values = self._behind(side, layer), self._runs[side].values
        return [
            ref
            for ref in self._both.tails[side].tensors
            if ref in behind and self._is_usable(side, ref) and self._is_float(side, ref)
            if np.ptp(closeness.computable(values[ref])) != 0
        ]

    def _behind(self, side: int, layer: LayerPair) -> set[Ref]:
        """The tensors that the layer's last op leads to."""
        model, sites = self._both.models[side], layer.sites(side)
        looped = [name for name in sites if not model.runs_once(name)]
        last = sorted(looped or sites, key=model.positions.__getitem__)[-1:]
        return model.reached_from([ref for name in last for ref in model.outputs(name)])

    def _agreement(self, layer: LayerPair, ref: Ref) -> Ending:
        refs = (self._counterpart(TARGET, ref) or ref, ref)
        return Ending(layer, Verdict.AGREES, refs, self._error(refs)[0])

    def _difference(self, layer: LayerPair, refs: tuple[Ref, Ref]) -> Ending:
        return Ending(layer, Verdict.DIFFERS, refs, self._error(refs)[0])

    def _is_usable(self, side: int, ref: Ref) -> bool:
        """A lone number is a loss or a metric."""
        run = self._runs[side]
        computed = ref in run.values and ref not in run.missed and ref not in self._random[side]
        return computed and run.values[ref].ndim > 0 and run.values[ref].size > 0

    def _is_float(self, side: int, ref: Ref) -> bool:
        return is_float(self._both.models[side].dtype(ref))

    def _any_matched(self, side: int, refs: Sequence[Ref]) -> bool:
        return any(self._counterpart(side, ref) for ref in refs)

    def _reads_out(self, side: int, ref: Ref, through: Container[str] = _READ_OUTS) -> bool:
        """Whether the other model has the tensor, or the logits that it is made from."""
        earlier = self._made_from(side, ref, through)
        return any(
            self._is_usable(side, each) and self._counterpart(side, each) for each in earlier
        )

    def _made_from(self, side: int, ref: Ref, through: Container[str]) -> list[Ref]:
        """The tensor, and those before it as far as these ops lead back."""
        model, refs = self._both.models[side], [ref]
        while model.runs_once(refs[-1][0]) and model.nodes[refs[-1][0]].op in through:
            data = list(filter(model.is_data, model.values_behind(refs[-1])))
            if not data:
                break
            refs.append(data[-1])
        return refs

    def _counterpart(self, side: int, ref: Ref) -> Ref | None:
        if (side, ref) not in self._counterparts:
            others = self._by_size[1 - side].get(self._runs[side].values[ref].size, [])
            pairs = ((ref, o) if side == SOURCE else (o, ref) for o in reversed(others))
            found = (pair for pair in pairs if self._error(pair)[1])
            self._counterparts[side, ref] = next((pair[1 - side] for pair in found), None)
        return self._counterparts[side, ref]

    def _error(self, refs: tuple[Ref, Ref]) -> tuple[float, bool]:
        """With whether it is within the tolerance. A square output may not be transposed."""
        old, new = (self._runs[side].values[refs[side]] for side in SIDES)
        error = closeness.match(
            old, new, math.inf if old.shape == new.shape else closeness.COARSEST
        ).error
        if error > closeness.COARSEST:
            return error, False
        regions = [self._both.models[s].region(refs[s], self._both.cuts.at[s]) for s in SIDES]
        return error, error <= self._experiment.tolerance(regions, refs)
