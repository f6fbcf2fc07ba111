"""`compare=True`: after a restore, stops the program unless the model agrees with its source."""

from __future__ import annotations

import logging
from typing import Sequence

from tf1_restore.core.argument_types import Sample
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.roles import Role
from tf1_restore.core.spelling import Spelling
from tf1_restore.operations.arguments.samples import read_sample
from tf1_restore.storage.source import Source
from tf1_restore.tools.compare.planned import compare_planned
from tf1_restore.tools.compare.sides import graph_file_of, open_side

_log = logging.getLogger("tf1_restore")


class ComparisonGate:
    """Checks that a restored model computes what its sources did.

    It is made before the restore, and raises then if a source has no graph or the sample is bad.
    """

    def __init__(
        self, plan: Plan, sources: Sequence[Source], sample: Sample | None, spell: Spelling
    ) -> None:
        self._plan, self._sources = plan, sources
        self._sample, self._spell = read_sample(sample), spell
        # A source that gives only training state has no part in what the model computes.
        giving = {r.source for r in plan.assignments if r.role in (Role.WEIGHT, Role.STATISTIC)}
        self._compared = sorted(giving) or range(len(sources))
        for number in self._compared:
            try:
                graph_file_of(sources[number])
            except UsageError as error:
                way_out = "To go without a comparison, leave out"
                if len(self._compared) > 1:
                    way_out = (
                        "To compare the others, restore that one in a call of its own, without"
                    )
                raise UsageError(f"{error}\n{way_out} {spell('compare')}") from None

    def check(self, target: Source) -> None:
        """Raises `Error` unless the target is shown to agree with each source."""
        plan, spell = self._plan, self._spell
        for number in self._compared:
            source = self._sources[number]
            rows = [row for row in plan.assignments if row.source == number]
            result = compare_planned(open_side(source), open_side(target), plan, rows, self._sample)
            if result.agrees is False:
                raise Error(
                    f"The restored model does not compute what {source.label} did.\n{result}\n"
                    f"Mend the model. If the change is meant, leave out {spell('compare')}"
                )
            if result.agrees is None:
                raise Error(
                    f"The restored model could not be shown to compute what {source.label} did.\n"
                    f"{result}\nWhere real inputs would settle it, add "
                    f"{spell('sample', 'inputs.npz')}\n"
                    f"To go on unchecked, leave out {spell('compare')}"
                )
            _log.info("Compared with %s:\n%s", source.label, result)
