"""Gives each layer its verdict, from all the observations that bear on it."""

from __future__ import annotations

import math
from typing import Iterator, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.results.comparison import ComparedLayer, Comparison, Verdict
from tf1_restore.core.wording import first_few, shape_text
from tf1_restore.tools.compare.experiment import Experiment
from tf1_restore.tools.compare.findings.cancelling import without_cancelled_mismatches
from tf1_restore.tools.compare.findings.causes import Cause, Causes
from tf1_restore.tools.compare.findings.doubts import Doubts
from tf1_restore.tools.compare.findings.facts import AVERAGE_POOLING, MAX_POOLING, POOLINGS, Topic
from tf1_restore.tools.compare.findings.last_layers import LastLayers
from tf1_restore.tools.compare.findings.weights import WeightChanges, describe
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.matching.tensors import Place, TensorPair
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET
from tf1_restore.tools.sandbox import closeness

# Relu and Relu6 are alike on small values, so activations that differ in name get large ones too.
_STRETCH = 1000.0
_WORST_FIRST = (Verdict.DIFFERS, Verdict.NOT_COMPARED, Verdict.AGREES)


class _Observation(NamedTuple):
    verdict: Verdict
    error: float | None = None
    text: str = ""


def _not_compared(reason: str) -> _Observation:
    return _Observation(Verdict.NOT_COMPARED, None, reason)


class Judge:
    """Collects observations about each layer. The worst of them is the layer's verdict."""

    def __init__(self, experiment: Experiment, doubts: Doubts, weights: WeightChanges) -> None:
        self._experiment, self._both = experiment, experiment.both
        self._doubts, self._weights = doubts, weights
        self._measured, self._unfed = without_cancelled_mismatches(experiment)
        self._last_layers = LastLayers(experiment, self._measured.run)
        self._observed: dict[SharedLayer, list[_Observation]] = {
            layer: [] for layer in self._both.layers.shared
        }
        self._agreeing: list[tuple[TensorPair, Causes]] = []

    def comparison(self) -> Comparison:
        for pair in self._both.in_scope:
            if pair not in self._unfed:
                self._judge_pair(pair)
        self._judge_the_outputs()
        for layer, doubt in self._doubts.further_inputs():
            self._observed[layer].append(_not_compared(doubt))
        outputs = self._errors_from_end_to_end()
        self._judge_what_the_inputs_hid()
        rows = [*map(self._row, self._both.layers.shared), *self._weights.rows_outside_the_layers()]
        first = next((row for row in rows if row.verdict == Verdict.DIFFERS), None)
        agrees: bool | None = None
        if first or {row.verdict for row in rows} == {Verdict.AGREES}:
            agrees = first is None
        out_of_scope = tuple(dict.fromkeys(self._both.layers.unshared_at[TARGET].values()))
        return Comparison(
            agrees, first, tuple(rows), outputs, out_of_scope, tuple(self._notes(rows))
        )

    def _judge_pair(self, pair: TensorPair) -> None:
        causes = Causes(self._both, pair, self._unfed)
        reason, found = self._why_not_measured(pair), self._measured.matches.get(pair)
        if reason or found is None:
            lead = "what leads to it: " if pair.place == Place.ENTRY else ""
            reason = reason or "it lies in a branch that these inputs do not take"
            self._observe(pair, causes, _not_compared(lead + reason))
            return
        value = closeness.computable(self._experiment.source.values[pair.tensors[SOURCE]])
        if found.error > self._experiment.limits[pair]:
            self._observe_mismatch(pair, causes, found.error)
        elif not value.size or np.isnan(value).any():
            gives = "NaN" if value.size else "nothing"
            self._observe(
                pair,
                causes,
                _not_compared(f"the source gives {gives} on these inputs: give a sample"),
            )
        else:
            self._observe(pair, causes, _Observation(Verdict.AGREES, found.error))

    def _judge_the_outputs(self) -> None:
        for layer, verdict, tensors, error, reason in self._last_layers.findings:
            if tensors is None:
                self._observed[layer].append(_not_compared(reason))
                continue
            pair = TensorPair(layer, Place.BEYOND, tensors)
            causes = Causes(self._both, pair, self._unfed)
            if verdict == Verdict.AGREES:
                self._observe(pair, causes, _Observation(verdict, error))
            else:
                self._observe_mismatch(pair, causes, error or math.inf)

    def _why_not_measured(self, pair: TensorPair) -> str:
        for side, run in zip(SIDES, (self._experiment.source, self._measured.run)):
            tensor, random = pair.tensors[side], self._experiment.random[side]
            if run.missed.get(tensor):
                return run.missed[tensor]
            if tensor in random:
                return f"{random[tensor]} {self._both.models[side].where} is random"
        return ""

    def _observe(self, pair: TensorPair, causes: Causes, observation: _Observation) -> None:
        """Notes it for each layer that the pair tests. An agreeing entry's own is not one."""
        layers = causes.layers
        if observation.verdict == Verdict.AGREES:
            self._agreeing.append((pair, causes))
        elif pair.layer not in layers:
            layers = [*layers, pair.layer]
        for layer in layers:
            self._observed[layer].append(observation)

    def _observe_mismatch(self, pair: TensorPair, causes: Causes, error: float) -> None:
        """Blames one layer, unless there is a doubt. Others in the same region are not compared."""
        changed = next(filter(self._weights.in_layer, causes.layers), None)
        if changed:
            cause = Cause(changed, "")  # its row names the weights
        elif any(node.name in self._weights.changed for node in causes.regions[TARGET].nodes):
            return  # a copy of a layer outside the forward pass; its weights' own row says why
        else:
            cause = causes.likeliest(self._is_rearranged(pair, causes))
            doubt = self._doubts.about(causes.regions, causes.layers)
            if doubt and cause.topic not in (Topic.EPSILON, Topic.FORGET_BIAS):
                self._observe(pair, causes, _not_compared(doubt))
                return
        text = cause.text + (self._shapes(pair) if math.isinf(error) and cause.text else "")
        self._observed[cause.layer].append(_Observation(Verdict.DIFFERS, error, text))
        for layer in causes.layers:
            if layer is not cause.layer:
                self._observed[layer].append(
                    _not_compared(f"it cannot be run apart from {cause.layer.name}")
                )

    def _is_rearranged(self, pair: TensorPair, causes: Causes) -> bool:
        """Whether the values are in another order here, or were transposed and then flattened."""
        region, matches = causes.regions[TARGET], self._measured.matches
        starts = (self._both.pairs.at[TARGET][each] for each in region.starts)
        was_transposed = any(matches[each].transposed for each in starts if each in matches)
        flattens = any(node.op == "Reshape" for node in region.nodes)
        return pair in self._measured.reordered or (was_transposed and flattens)

    def _shapes(self, pair: TensorPair) -> str:
        old = self._experiment.source.values[pair.tensors[SOURCE]].shape
        new = (
            self._measured.shapes.get(pair) or self._measured.run.values[pair.tensors[TARGET]].shape
        )
        return f"; the shape is {shape_text(old)} there, and {shape_text(new)} here"

    def _judge_what_the_inputs_hid(self) -> None:
        """Looks again at the pairs whose values agree although their ops do not."""
        to_stretch = []
        for pair, causes in self._agreeing:
            cause = causes.in_the_ops()
            if cause is None:
                continue
            pools = {POOLINGS.get(op) for op in cause.ops}
            if cause.topic == Topic.ACTIVATION or cause.ops & {"Maximum", "Minimum"}:
                to_stretch.append((pair, causes))
            elif cause.topic == Topic.DILATION or pools >= {MAX_POOLING, AVERAGE_POOLING}:
                reason = f"{cause.text}, which these inputs are too short to show: give a sample"
                self._observed[cause.layer].append(_not_compared(reason))
        if to_stretch and all(each.given is None for each in self._both.inputs.all):
            self._try_large_values(to_stretch)

    def _try_large_values(self, pairs: Sequence[tuple[TensorPair, Causes]]) -> None:
        self._experiment.stretch_inputs(_STRETCH)
        measured = self._experiment.measure(self._unfed)
        for pair, causes in pairs:
            old = self._experiment.source.values.get(pair.tensors[SOURCE])
            new, found = measured.run.values.get(pair.tensors[TARGET]), measured.matches.get(pair)
            if old is None or not np.isfinite(closeness.computable(old)).all():
                continue
            if pair.place == Place.BEYOND and new is not None:
                found = closeness.match(old, new, closeness.COARSEST)
            if found and found.error > closeness.COARSEST:
                cause = causes.likeliest()
                text = f"{cause.text}; it shows on large values"
                self._observed[cause.layer].append(_Observation(Verdict.DIFFERS, found.error, text))

    def _errors_from_end_to_end(self) -> dict[str, float]:
        """The error of each output when nothing is fed. A large one withdraws a clean verdict."""
        both, source, outputs = self._both, self._experiment.source, self._last_layers.outputs
        if not outputs or any(pair.tensors[SOURCE] in source.missed for pair in both.in_scope):
            return {}
        values = self._experiment.from_end_to_end().values
        verdicts = {each.verdict for observed in self._observed.values() for each in observed}
        is_clean = verdicts <= {Verdict.AGREES} and not self._weights.changed
        errors = {}
        for new, old in ((new, old) for new, old in outputs.items() if new in values):
            own = (closeness.tolerance(m.dtype(each)) for m, each in zip(both.models, (old, new)))
            limit = max(*own, *self._experiment.limits.values()) ** 0.5
            error = errors[str(new)] = closeness.match(source.values[old], values[new], limit).error
            if is_clean and error > limit:
                reason = f"every layer agrees, but rounding grows to {error:.2g} by {new}"
                self._observed[both.remainders[TARGET].ends[new]].append(_not_compared(reason))
        return errors

    def _row(self, layer: SharedLayer) -> ComparedLayer:
        observed, changed = list(self._observed[layer]), self._weights.in_layer(layer)
        if changed:
            measured = (
                each.error for each in observed if each.verdict == Verdict.DIFFERS and not each.text
            )
            error = next(measured, max(each.error for each in changed))
            observed.insert(0, _Observation(Verdict.DIFFERS, error, describe(changed)))
        if not layer.groups[SOURCE].usages:
            observed.append(_not_compared("the source's forward pass does not use it"))
        if not observed:
            observed.append(_not_compared("nothing that both models compute comes of it"))
        worst = min(observed, key=lambda each: _WORST_FIRST.index(each.verdict))
        if worst.verdict == Verdict.AGREES:
            worst = max(observed, key=lambda each: each.error or 0.0)
        return ComparedLayer(layer.name, layer.names[SOURCE], tuple(layer.origins), *worst)

    def _notes(self, rows: Sequence[ComparedLayer]) -> Iterator[str]:
        if not rows:
            yield "No variable that takes a value from the source meets any data."
        made_up = [each for each in self._both.inputs.all if each.given is None]
        if self._experiment.source.failure and made_up:
            names = first_few([str(each.tensors[max(each.tensors)]) for each in made_up])
            yield f"If the source fails on the values made up for {names}, give a sample."
        for each in (each for each in made_up if not each.is_shared):
            ((side, tensor),) = each.tensors.items()
            yield f"The input {tensor} {self._both.models[side].where} has no counterpart."
        yield from self._last_layers.notes
