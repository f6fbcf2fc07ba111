"""Runs all of a model that can run, and says why the rest cannot."""

from __future__ import annotations

from typing import Callable, Container, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.models.model import PreparedModel, tensor_name
from tf1_restore.tools.compare.models.probing import Failure, ProbedModel, Watcher

_MAX_FAILURES = 12


class Run(NamedTuple):
    values: dict[Ref, np.ndarray]  # as they went on: the watcher's answers, and the substitutes
    missed: dict[Ref, str]  # what was not computed, and why
    failure: Failure | None  # the first


class Runner:
    def __init__(self, model: PreparedModel, watched: Sequence[Ref], inputs: Sequence[Ref]) -> None:
        self.model = model
        starts = set(watched)
        ordered = sorted(starts, key=lambda ref: (model.positions[ref[0]], ref))
        self.needs = {ref: model.needs(ref, starts) for ref in ordered}
        self.probed = ProbedModel(model, ordered, inputs)

    def run(
        self,
        feeds: Mapping[Ref, np.ndarray],
        watcher: Watcher = lambda ref, value: value,
        substitute: Callable[[Ref], np.ndarray | None] = lambda ref: None,
        withheld: Container[Ref] = (),
        persist: bool = True,
    ) -> Run:
        """What is withheld or cannot be computed gets its substitute, so that the rest goes on."""
        run, blocked = Run({}, {}, None), dict(self.model.blocked)

        def watch(ref: Ref, value: np.ndarray) -> np.ndarray:
            run.values[ref] = watcher(ref, value)
            return run.values[ref]

        for attempt in range(_MAX_FAILURES + 1):
            given = {}
            for ref in self.needs:
                reason = self._obstacle(ref, feeds, blocked, run)
                if reason or ref in withheld:
                    run.missed[ref], value = reason, substitute(ref)
                    run.values.pop(ref, None)
                    if value is not None:
                        run.values[ref] = given[ref] = value
            wanted = [ref for ref in self.needs if ref not in run.missed]
            failure = self.probed.run(wanted, feeds, given, watch) if wanted else None
            if failure is None:
                break
            run = run._replace(failure=run.failure or failure)
            reason = f"{failure.node or 'the run'} fails {self.model.word}: {failure.message}"
            if (
                not (persist and failure.node)
                or failure.node in blocked
                or attempt == _MAX_FAILURES
            ):
                run.missed.update({ref: reason for ref in wanted if ref not in run.values})
                break
            blocked[str(failure.node)] = reason
        return run

    def _obstacle(
        self, ref: Ref, feeds: Container[Ref], blocked: Mapping[str, str], run: Run
    ) -> str:
        needs = self.needs[ref]
        for node in needs.nodes:
            if node.name in blocked:
                return blocked[node.name]
        for each in needs.inputs:
            if each not in feeds:
                return (
                    f"the shape of {tensor_name(each)} {self.model.word} is unknown: give a sample"
                )
        lost = (each for each in needs.starts if each in run.missed and each not in run.values)
        return next((run.missed[each] or "what leads to it did not run" for each in lost), "")
