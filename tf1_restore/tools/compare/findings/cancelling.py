"""Finds the mismatches that later layers cancel.

In `(x @ w) / 8` and `(x / 8) @ w` the layer's input differs, and so does its output, but the
models do not: the paired tensors just lie at different places in one formula. Such pairs must not
be fed. Such a pair is known by the models agreeing again further on, if the target keeps its own
values.
"""

from __future__ import annotations

import enum

from tf1_restore.core.results.comparison import Verdict
from tf1_restore.tools.compare.experiment import Experiment, Measurement
from tf1_restore.tools.compare.findings.last_layers import LastLayers
from tf1_restore.tools.compare.matching.tensors import Place, TensorPair
from tf1_restore.tools.compare.model import TARGET

_MAX_ROUNDS = 3


class _Downstream(enum.Enum):
    """What becomes of a mismatch if the target keeps its own values."""

    PERSISTS = enum.auto()  # on some path the models never agree again
    VANISHES = enum.auto()  # they agree again, fed or not, as they would after a saturated layer
    CANCELLED = enum.auto()  # they agree again only if the target is not fed


def without_cancelled_mismatches(experiment: Experiment) -> tuple[Measurement, set[TensorPair]]:
    """Gives the final measurement, and the pairs that were left unfed in it."""
    measurement = experiment.first
    unfed: set[TensorPair] = set()
    for _ in range(_MAX_ROUNDS):
        suspects = experiment.mismatches(measurement) - unfed
        if not suspects:
            break
        tried = unfed | suspects | {later for pair in suspects for later in pair.after}
        trial = _UnfedTrial(experiment, measurement, tried)
        cancelled = set(filter(trial.is_cancelled, suspects))
        if not cancelled:
            break
        following = {later for pair in cancelled for later in pair.after}
        unfed |= cancelled | (following & trial.mismatches)
        measurement = experiment.measure(unfed)
    return measurement, unfed


class _UnfedTrial:
    """Measures again with some pairs unfed, and compares that with the run that fed them."""

    def __init__(self, experiment: Experiment, fed: Measurement, unfed: set[TensorPair]) -> None:
        self._fed, self._trial, self._unfed = fed, experiment.measure(unfed), unfed
        self._mismatches_when_fed = experiment.mismatches(fed)
        self.mismatches = experiment.mismatches(self._trial)
        self._ends_when_fed = LastLayers(experiment, fed.run).findings
        self._ends = LastLayers(experiment, self._trial.run).findings
        self._downstream: dict[TensorPair, _Downstream] = {}
        for pair in reversed(experiment.both.pairs.all):
            self._downstream[pair] = self._follow(pair)

    def is_cancelled(self, pair: TensorPair) -> bool:
        """Whether a mismatch is no difference between the models.

        One that merely vanishes may be a real one that a saturated layer hides. It counts as
        cancelled only if it is gone by its own layer's output, or if the tensors differ in size,
        as they do where a mean is taken before a layer on one side and after it on the other.
        """
        downstream = self._downstream[pair]
        if pair not in self.mismatches or downstream is _Downstream.PERSISTS:
            return False
        is_gone_by_the_output = pair.place == Place.ENTRY and self.mismatches.isdisjoint(pair.after)
        sizes_differ = self._fed.matches[pair].value is None
        return downstream is _Downstream.CANCELLED or is_gone_by_the_output or sizes_differ

    def _follow(self, pair: TensorPair) -> _Downstream:
        """Follows a mismatch along every path: to the next pairs, and to the model's outputs."""
        paths = {self._at_a_later_pair(later) for later in pair.after}
        ends = [each for each in self._ends if each.layer is pair.layer]
        if ends and (pair.place == Place.EXIT or not pair.after):
            agree_later = all(
                each.verdict == Verdict.AGREES
                and each.tensors
                and each.tensors[TARGET] != pair.tensors[TARGET]
                for each in ends
            )
            when_fed = (each.verdict for each in self._ends_when_fed if each.layer is pair.layer)
            agree_when_fed = all(verdict == Verdict.AGREES for verdict in when_fed)
            paths.add(_outcome(agree_later, agree_when_fed))
        if not paths or _Downstream.PERSISTS in paths:
            return _Downstream.PERSISTS
        return _Downstream.CANCELLED if _Downstream.CANCELLED in paths else _Downstream.VANISHES

    def _at_a_later_pair(self, pair: TensorPair) -> _Downstream:
        if pair in self.mismatches and pair in self._unfed:
            return self._downstream.get(pair, _Downstream.PERSISTS)
        agrees = pair in self._trial.matches and pair not in self.mismatches
        return _outcome(agrees, pair in self._fed.matches and pair not in self._mismatches_when_fed)


def _outcome(agrees: bool, agrees_when_fed: bool) -> _Downstream:
    if not agrees:
        return _Downstream.PERSISTS
    return _Downstream.VANISHES if agrees_when_fed else _Downstream.CANCELLED
