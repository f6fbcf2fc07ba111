"""A plan's pairs as the text of a mapping file."""

from __future__ import annotations

import re

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.rows import PlanRows
from tf1_restore.core.wording import printable


def rows_to_mapping(plan: PlanRows, source: int | None) -> str:
    if source is None and len(plan.sources) > 1:
        raise UsageError(
            "A mapping file is for one source, and this plan has several. Say which, as in "
            "to_mapping(source=0), or plan with one source."
        )
    if source is not None and not 0 <= source < len(plan.sources):
        raise UsageError(f"The plan has no source {source}; it has {len(plan.sources)}.")
    lines = ["old,new"]
    for row in plan.assignments:
        if row.source == (source or 0) and not row.seeded_from:
            lines += [f"# {printable(row.why)}"] if row.why else []
            lines.append(f"{_cell(bare(row.key))},{_cell(bare(row.name))}")
    return "\n".join(lines) + "\n"


def _cell(name: str) -> str:
    if re.fullmatch(r"[\w./-]+", name):
        return name
    if re.search(r'^["#]|\s#|^\s|\s$|[“”]', name) or not name.isprintable():
        raise UsageError(f"A mapping file cannot hold the name {name!r}. Rename that tensor first.")
    return '"' + name.replace('"', '""') + '"'
