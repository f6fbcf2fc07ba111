"""A bar for each layer, on a logarithmic scale. In a long model, neighbours share a row."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from tf1_restore.core.pictures.page import Look, bar, paragraphs, row

_DECADES = 8  # a bar is empty at 1e-8, and full at 1
_MAX_ROWS = 60
_SEVERITY = [Look.GOOD, Look.NEW, Look.IDLE, Look.ALTERED, Look.BAD]


class Point(NamedTuple):
    name: str
    value: float | None
    look: Look
    remark: str


def length_of(value: float | None) -> float:
    """From 0 to 1. NaN is as bad as it gets."""
    if not value:
        return 0.0
    return max(1 + math.log10(value) / _DECADES, 0.0) if value < 1 else 1.0


def chart(points: Sequence[Point]) -> str:
    if not points:
        return ""
    step = -(-len(points) // _MAX_ROWS)
    worst = [max(points[at : at + step], key=_badness) for at in range(0, len(points), step)]
    axis = '<span class="axis"><span>1e-8</span><span>1e-4</span><span>1</span></span>'
    note = [f"Each row is the worst of {step:,} neighbouring layers."] if step > 1 else []
    rows = "".join(map(_row, worst))
    return f'{paragraphs(note)}<div class="chart">{row("", axis, "", "")}{rows}</div>'


def _badness(point: Point) -> tuple[int, float, float]:
    return _SEVERITY.index(point.look), length_of(point.value), point.value or 0


def _row(point: Point) -> str:
    name, value, look, remark = point
    number = "" if value is None or math.isinf(value) else f"{value:.2g}"
    return row(
        name, bar([(look, length_of(value))] if value else []), number, f"{look.value} {remark}"
    )
