"""Tells a cut at which the models differ from one that lies at different places in the two.

In `(x @ w) / 8` and `(x / 8) @ w` the layer's input differs, and so does its output, but the
models do not. The sign is that all is well again further on, once the target keeps its own values.
"""

from __future__ import annotations

from typing import Container, Mapping, Sequence

from tf1_restore.core.results.comparison import Verdict
from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.cuts import Cut, Place
from tf1_restore.tools.compare.experiment import Experiment, Measured
from tf1_restore.tools.compare.findings.endings import Endings
from tf1_restore.tools.compare.layer_pairs import TARGET

_MAX_ROUNDS = 3


def settle(
    experiment: Experiment, measured: Measured, random: Sequence[Mapping[Ref, str]]
) -> tuple[Measured, set[Cut]]:
    """Gives a measurement without such cuts, and those cuts."""
    released: set[Cut] = set()
    for _ in range(_MAX_ROUNDS):
        suspects = mismatches(experiment, measured, random) - released
        if not suspects:
            break
        loose = suspects | {later for cut in suspects for later in cut.after}
        trial = _Trial(
            experiment, measured, experiment.measure(released | loose), loose | released, random
        )
        spellings = {cut for cut in suspects if trial.is_a_spelling(cut)}
        if not spellings:
            break
        released |= spellings | {c for cut in spellings for c in cut.after if c in trial.off}
        measured = experiment.measure(released)
    return measured, released


def mismatches(
    experiment: Experiment, measured: Measured, random: Sequence[Container[Ref]]
) -> set[Cut]:
    return {
        cut
        for cut, found in measured.matches.items()
        if found.error > experiment.limits[cut]
        if not any(ref in each for ref, each in zip(cut.refs, random))
    }


class _Trial:
    def __init__(
        self,
        experiment: Experiment,
        fed: Measured,
        free: Measured,
        loose: set[Cut],
        random: Sequence[Mapping[Ref, str]],
    ) -> None:
        self._fed, self._free, self._loose = fed, free, loose
        self._off_when_fed = mismatches(experiment, fed, random)
        self.off = mismatches(experiment, free, random)
        self._endings = [Endings(experiment, each.run, random).found for each in (fed, free)]
        self._outcomes: dict[Cut, bool | None] = {}
        for cut in reversed(experiment.both.cuts.all):
            self._outcomes[cut] = self._beyond(cut)

    def is_a_spelling(self, cut: Cut) -> bool:
        """A saturated layer hides a real difference too. But there, feeding does no harm."""
        feeding_harms = self._outcomes[cut]
        if cut not in self.off or feeding_harms is None:
            return False
        ends_in_its_layer = cut.place == Place.ENTRY and not self.off.intersection(cut.after)
        return feeding_harms or ends_in_its_layer or self._fed.matches[cut].value is None

    def _beyond(self, cut: Cut) -> bool | None:
        """None unless the models agree again on every path. Then whether feeding broke that."""
        outcomes: list[bool | None] = []
        for later in cut.after:
            if later in self.off:
                outcomes.append(self._outcomes.get(later) if later in self._loose else None)
            elif later in self._free.matches:
                outcomes.append(later in self._off_when_fed or later not in self._fed.matches)
            else:
                outcomes.append(None)
        fed, free = ([e for e in each if e.layer is cut.layer] for each in self._endings)
        for ending in free if cut.place == Place.EXIT or not cut.after else ():
            if (
                ending.verdict != Verdict.AGREES
                or not ending.refs
                or ending.refs[TARGET] == cut.refs[TARGET]
            ):
                return None
            outcomes.append(any(each.verdict != Verdict.AGREES for each in fed))
        return None if not outcomes or None in outcomes else any(outcomes)
