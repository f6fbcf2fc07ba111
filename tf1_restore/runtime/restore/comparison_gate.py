"""`compare=True`: after a restore, stops the program if the model differs from its source."""

from __future__ import annotations

import logging
from typing import Sequence

from tf1_restore.core.argument_types import Sample
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.spelling import Spelling
from tf1_restore.runtime.compare.models.sides import graph_file_of, open_side
from tf1_restore.runtime.compare.planned import compare_planned
from tf1_restore.runtime.compare.samples import read_sample
from tf1_restore.storage.source import Source

_log = logging.getLogger("tf1_restore")


class ComparisonGate:
    def __init__(
        self, plan: Plan, sources: Sequence[Source], sample: Sample | None, spell: Spelling
    ) -> None:
        """Raises now what would otherwise come to light only after the restore."""
        self._plan, self._sources = plan, sources
        self._sample, self._spell = read_sample(sample), spell
        self._comparable, lacks = [], []
        for number, source in enumerate(sources):
            try:
                graph_file_of(source)
                self._comparable.append(number)
            except UsageError as error:
                lacks.append(error)
        if not self._comparable:
            raise lacks[0]
        for lack in lacks:
            _log.warning("One source will not be compared. %s", lack)

    def check(self, target: Source) -> None:
        plan = self._plan
        for number in self._comparable:
            source = self._sources[number]
            rows = [row for row in plan.assignments if row.source == number]
            old, new = open_side(source), open_side(target)
            result = compare_planned(old, new, plan, rows, self._sample)
            if result.agrees is False:
                raise Error(
                    f"The restored model does not compute what {source.label} did.\n{result}\n"
                    f"Mend the model. If the change is meant, leave out {self._spell('compare')}"
                )
            level = logging.INFO if result.agrees else logging.WARNING
            _log.log(level, "Compared with %s:\n%s", source.label, result)
