"""Gives each layer its verdict, from the cuts and the endings that bear on it."""

from __future__ import annotations

import math
from typing import Container, Iterator, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.results.comparison import ComparedLayer, Comparison, Verdict
from tf1_restore.core.wording import first_few, shape_text
from tf1_restore.tools.compare import closeness
from tf1_restore.tools.compare.cuts import Cut, Place
from tf1_restore.tools.compare.experiment import Experiment
from tf1_restore.tools.compare.findings.causes import Cause, Causes, covered_layers
from tf1_restore.tools.compare.findings.doubts import Doubts
from tf1_restore.tools.compare.findings.endings import Endings
from tf1_restore.tools.compare.findings.facts import AVERAGE_POOLING, MAX_POOLING, POOLINGS, Topic
from tf1_restore.tools.compare.findings.spellings import mismatches, settle
from tf1_restore.tools.compare.findings.weights import ChangedWeight
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET, LayerPair
from tf1_restore.tools.compare.models.model import tensor_name

# Relu and Relu6 are alike on small values, so activations that differ in name get large ones too.
_STRETCH = 1000.0


class Observation(NamedTuple):
    verdict: Verdict
    error: float | None = None
    text: str = ""


class Judge:
    def __init__(
        self, experiment: Experiment, doubts: Doubts, changed: Sequence[ChangedWeight]
    ) -> None:
        self._experiment, self._both, self._doubts = experiment, experiment.both, doubts
        self._changed = {each.name: each for each in changed}
        self._findings: dict[LayerPair, list[Observation]] = {
            p: [] for p in self._both.layers.pairs
        }
        measured = experiment.measure()
        values = (experiment.source.values, measured.run.values)
        self._random = [experiment.random_tensors(side, values[side]) for side in SIDES]
        suspects = mismatches(experiment, measured, self._random)
        if any(measured.matches[cut].error < experiment.limits[cut] ** 0.5 for cut in suspects):
            experiment.allow_for_rounding()
        self._measured, self._released = settle(experiment, measured, self._random)
        self._causes = Causes(self._both, self._released)
        self._endings = Endings(experiment, self._measured.run, self._random)

    def comparison(self) -> Comparison:
        agreeing = [
            c for c in self._both.in_scope if c not in self._released and self._judge_cut(c)
        ]
        for ending in self._endings.found:
            if ending.refs is None:
                self._findings[ending.layer].append(
                    Observation(ending.verdict, None, ending.reason)
                )
                continue
            cut = Cut(ending.layer, Place.END, ending.refs)
            if ending.verdict == Verdict.AGREES:
                self._record(cut, Observation(Verdict.AGREES, ending.error))
                agreeing.append(cut)
            else:
                self._record_mismatch(cut, ending.error or math.inf)
        for layer, doubt in self._doubts.further_inputs():
            self._findings[layer].append(Observation(Verdict.NOT_COMPARED, None, doubt))
        outputs = self._outputs()
        self._try_large_values(agreeing)
        rows = [
            *map(self._row, self._both.layers.pairs),
            *self._lone_weights(),
            *self._beside_the_data(),
        ]
        verdicts = {row.verdict for row in rows}
        first = next((row for row in rows if row.verdict == Verdict.DIFFERS), None)
        agrees = False if first else True if verdicts == {Verdict.AGREES} else None
        foreign = tuple(dict.fromkeys(self._both.layers.foreign[TARGET].values()))
        return Comparison(agrees, first, tuple(rows), outputs, foreign, tuple(self._notes(rows)))

    def _notes(self, rows: Sequence[ComparedLayer]) -> Iterator[str]:
        if not rows:
            yield "No variable that takes a value from the source meets any data."
        made_up = [each for each in self._both.inputs.all if each.given is None]
        if self._experiment.source.failure and made_up:
            names = first_few([tensor_name(each.refs[max(each.refs)]) for each in made_up])
            yield f"If the source fails on the values made up for {names}, give a sample."
        for each in self._both.inputs.all:
            for side, ref in (
                each.refs.items() if len(each.refs) == 1 and each.given is None else ()
            ):
                word = self._both.models[side].word
                yield f"The input {tensor_name(ref)} {word} has no counterpart."
        yield from self._endings.notes

    def _judge_cut(self, cut: Cut) -> bool:
        reason, found = self._not_compared(cut), self._measured.matches.get(cut)
        if reason or found is None:
            lead = "what leads to it: " if cut.place == Place.ENTRY else ""
            text = lead + (reason or "it lies in a branch that these inputs do not take")
            self._record(cut, Observation(Verdict.NOT_COMPARED, None, text))
            return False
        if found.error > self._experiment.limits[cut]:
            self._record_mismatch(cut, found.error)
            return False
        value = closeness.computable(self._experiment.source.values[cut.refs[SOURCE]])
        if not value.size or np.isnan(value).any():
            gives = "NaN" if value.size else "nothing"
            text = f"the source gives {gives} on these inputs: give a sample"
            self._record(cut, Observation(Verdict.NOT_COMPARED, None, text))
            return False
        self._record(cut, Observation(Verdict.AGREES, found.error))
        return True

    def _not_compared(self, cut: Cut) -> str:
        for side, run in enumerate((self._experiment.source, self._measured.run)):
            ref, word = cut.refs[side], self._both.models[side].word
            if run.missed.get(ref):
                return run.missed[ref]
            if ref in self._random[side]:
                return f"{self._random[side][ref]} {word} is random"
        return ""

    def _record(self, cut: Cut, finding: Observation, but: Container[LayerPair] = ()) -> None:
        """For each layer that the cut tests. An agreeing entry does not test its own layer."""
        layers = covered_layers(self._both, self._causes.regions(cut))
        if cut.layer not in layers and finding.verdict != Verdict.AGREES:
            layers.append(cut.layer)
        for layer in layers:
            if layer not in but:
                self._findings[layer].append(finding)

    def _record_mismatch(self, cut: Cut, error: float) -> None:
        regions = self._causes.regions(cut)
        covered = covered_layers(self._both, regions)
        changed = [layer for layer in covered if self._changed_in(layer)]
        if changed:
            cause = Cause(changed[0], "")
        elif any(node.name in self._changed for node in regions[TARGET].nodes):
            return  # a copy of a layer outside the forward pass; its weights' own row says why
        else:
            starts = (self._both.cuts.at[TARGET][ref] for ref in regions[TARGET].starts)
            matches = self._measured.matches
            rearranged = cut in self._measured.reordered or (
                any(matches[each].transposed for each in starts if each in matches)
                and any(node.op == "Reshape" for node in regions[TARGET].nodes)
            )
            cause = self._causes.name(cut, rearranged)
            doubt = self._doubts.about(regions, covered)
            if doubt and cause.topic not in (Topic.EPSILON, Topic.FORGET_BIAS):
                self._record(cut, Observation(Verdict.NOT_COMPARED, None, doubt))
                return
        text = cause.text + (self._shapes(cut) if math.isinf(error) and cause.text else "")
        self._findings[cause.layer].append(Observation(Verdict.DIFFERS, error, text))
        joint = Observation(
            Verdict.NOT_COMPARED, None, f"it cannot be run apart from {cause.layer.name}"
        )
        for layer in covered:
            if layer is not cause.layer:
                self._findings[layer].append(joint)

    def _shapes(self, cut: Cut) -> str:
        old = self._experiment.source.values[cut.refs[SOURCE]].shape
        new = self._measured.shapes.get(cut) or self._measured.run.values[cut.refs[TARGET]].shape
        return f"; the shape is {shape_text(old)} there, and {shape_text(new)} here"

    def _try_large_values(self, agreeing: Sequence[Cut]) -> None:
        doubtful = {}
        for cut in agreeing:
            cause = self._causes.in_the_ops(cut)
            if cause is None:
                continue
            pools = {POOLINGS.get(op) for op in cause.ops}
            if cause.topic == Topic.ACTIVATION or cause.ops & {"Maximum", "Minimum"}:
                doubtful[cut] = cause
            elif cause.topic == Topic.DILATION or pools >= {MAX_POOLING, AVERAGE_POOLING}:
                text = f"{cause.text}, which these inputs are too short to show: give a sample"
                self._findings[cause.layer].append(Observation(Verdict.NOT_COMPARED, None, text))
        if not doubtful or any(each.given is not None for each in self._both.inputs.all):
            return
        self._experiment.stretch_inputs(_STRETCH)
        measured = self._experiment.measure(self._released)
        for cut in doubtful:
            old = self._experiment.source.values.get(cut.refs[SOURCE])
            new = measured.run.values.get(cut.refs[TARGET])
            found = measured.matches.get(cut)
            if cut.place == Place.END and old is not None and new is not None:
                found = closeness.match(old, new, closeness.COARSEST)
            finite = old is not None and np.isfinite(closeness.computable(old)).all()
            if found and finite and found.error > closeness.COARSEST:
                cause = self._causes.name(cut)
                text = f"{cause.text}; it shows on large values"
                self._findings[cause.layer].append(Observation(Verdict.DIFFERS, found.error, text))

    def _outputs(self) -> dict[str, float]:
        pairs, source = self._endings.outputs, self._experiment.source
        is_whole = not any(cut.refs[SOURCE] in source.missed for cut in self._both.in_scope)
        values = self._experiment.from_end_to_end().values if pairs and is_whole else {}
        flawless = all(
            f.verdict == Verdict.AGREES for each in self._findings.values() for f in each
        )
        outputs = {}
        for new, old in pairs.items():
            if new not in values:
                continue
            limit = closeness.tolerance(
                self._both.models[s].dtype(r) for s, r in enumerate((old, new))
            )
            limit = max([limit, *self._experiment.limits.values()]) ** 0.5
            error = outputs[tensor_name(new)] = closeness.match(
                source.values[old], values[new], limit
            ).error
            if flawless and not self._changed and error > limit:
                text = (
                    f"every layer agrees, but rounding grows to {error:.2g} by {tensor_name(new)}"
                )
                self._findings[self._both.tails[TARGET].ends[new]].append(
                    Observation(Verdict.NOT_COMPARED, None, text)
                )
        return outputs

    def _changed_in(self, layer: LayerPair) -> list[ChangedWeight]:
        """With the variables in its scope that no op reads, as moving averages are in training."""
        paired = (
            {name for each in self._both.layers.pairs for name in each.origins}
            if self._changed
            else ()
        )
        return [
            each
            for name, each in self._changed.items()
            if name in layer.origins
            or (name not in paired and name.rpartition("/")[0] == layer.name)
        ]

    def _row(self, layer: LayerPair) -> ComparedLayer:
        findings, changed = list(self._findings[layer]), self._changed_in(layer)
        if changed:
            measured = (f.error for f in findings if f.verdict == Verdict.DIFFERS and not f.text)
            error = next(measured, max(each.error for each in changed))
            findings.insert(0, Observation(Verdict.DIFFERS, error, _weights_differ(changed)))
        if not layer.usages[SOURCE]:
            findings.append(
                Observation(Verdict.NOT_COMPARED, None, "the source's forward pass does not use it")
            )
        findings = findings or [
            Observation(Verdict.NOT_COMPARED, None, "nothing that both models compute comes of it")
        ]
        order = (Verdict.DIFFERS, Verdict.NOT_COMPARED, Verdict.AGREES)
        worst = min(findings, key=lambda each: order.index(each.verdict))
        if worst.verdict == Verdict.AGREES:
            worst = max(findings, key=lambda each: each.error or 0.0)
        return ComparedLayer(layer.name, layer.names[SOURCE], tuple(layer.origins), *worst)

    def _beside_the_data(self) -> Iterator[ComparedLayer]:
        """A variable that meets no data, as a policy's spread, is compared by its values alone."""
        placed = {name for layer in self._both.layers.pairs for name in layer.origins}
        for name, origin in self._both.origins.items():
            old, new = (
                " and ".join(sorted(model.before.on_weights.get(each, ())))
                for model, each in zip(self._both.models, (origin, name))
            )
            if old and new and old != new and name not in placed and name not in self._changed:
                text = f"it meets no data, and goes through {old} there, {new} here"
                yield ComparedLayer(name, origin, (name,), Verdict.NOT_COMPARED, None, text)

    def _lone_weights(self) -> Iterator[ComparedLayer]:
        placed = {
            each.name for layer in self._both.layers.pairs for each in self._changed_in(layer)
        }
        for name, each in self._changed.items():
            if name not in placed:
                yield ComparedLayer(
                    name,
                    each.source_name,
                    (name,),
                    Verdict.DIFFERS,
                    each.error,
                    _weights_differ([each]),
                )


def _weights_differ(changed: Sequence[ChangedWeight]) -> str:
    return f"the weights themselves differ: {first_few([each.text for each in changed], 3)}"
