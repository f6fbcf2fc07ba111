"""`tf1-restore show`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Iterable, Iterator, Sequence, cast

import numpy as np

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.options import FILTERS
from tf1_restore.core.wording import shape_text
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.summarize import Statistics, Summary, summaries
from tf1_restore.render.document import Bar, Column, Document, Line, Row, Style, Table

_ABRIDGE_ABOVE = 100
_PIPE_WIDTH = 100
_MEASURES = ("min", "max", "mean", "deviation")
_COUNTS = ("zeros", "nan", "infinite")


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH [PATTERN...]", "+", "pretrained/ logits/weights --slice='..., :5'")
    parser.add_switch("--full", "Print every value, exactly.")
    parser.add_argument("--slice", help="A part of each tensor, as in NumPy: '0, :3'.")
    parser.add_options(*FILTERS)


def run(args: Arguments) -> int:
    options = dict(args.options)
    options["include"] = [*args.paths[1:], *options.get("include", ())] or None
    found = summaries(args.paths[0], args.slice, options, None if args.full else _edge)
    screen.show(_ValuesDocument(found, args.full), args.json)
    return FINE


def _edge(rank: int) -> int:
    """Says how many values an abridged tensor shows at each end of an axis."""
    if rank <= 2:
        return 3
    return 2 if rank == 3 else 1


class _ValuesDocument(Document):
    """Shows each tensor's values and statistics. It reads one tensor at a time, as it is shown."""

    def __init__(self, found: Iterable[tuple[Summary, bool]], full: bool) -> None:
        """`found` says of each summary whether it holds only the values at the edges."""
        self._found, self._full = found, full

    def body(self) -> Iterator[Line | Table]:
        for summary, is_abridged in self._found:
            yield Line(_heading(summary), Style.HEADING)
            yield from map(Line, self._value_lines(summary, is_abridged, screen.width()))
            statistics = _statistics_to_show(summary)
            if statistics:
                is_finite = not (statistics.nan or statistics.infinite)
                yield Line("  ".join(_labelled(statistics, _MEASURES)))
                counts = "  ".join(_labelled(statistics, _COUNTS))
                yield Line(counts, Style.PLAIN if is_finite else Style.BAD)
                if len(statistics.histogram) > 1:
                    yield _histogram(statistics)
            yield Line()

    def records(self) -> Iterator[Sequence[str]]:
        for summary, is_abridged in self._found:
            yield [_heading(summary)]
            yield from ([line] for line in self._value_lines(summary, is_abridged, _PIPE_WIDTH))
            statistics = _statistics_to_show(summary)
            if statistics:
                yield _labelled(statistics, (*_MEASURES, *_COUNTS))
            yield []

    def data(self) -> object:
        rows = []
        for summary, is_abridged in self._found:
            is_large = summary.values is not None and summary.values.size > _ABRIDGE_ABOVE
            if (is_abridged or is_large) and not self._full:
                summary = replace(summary, values=None)
            rows.append(summary)
        return {"tensors": rows}

    def _value_lines(self, summary: Summary, is_abridged: bool, width: int) -> list[str]:
        if summary.values is None:
            return []
        threshold = 0 if is_abridged else _ABRIDGE_ABOVE
        return np.array2string(
            summary.values,
            max_line_width=width,
            precision=None if self._full else 4,
            floatmode="unique" if self._full else "maxprec",
            threshold=sys.maxsize if self._full else threshold,
            edgeitems=_edge(summary.values.ndim),
            separator=", ",
            formatter={"object": lambda item: self._string_text(cast(bytes, item))},
        ).split("\n")

    def _string_text(self, string: bytes) -> str:
        if self._full or len(string) <= 60:
            return repr(string)
        return f"{string[:40]!r}... ({len(string):,} bytes)"


def _heading(summary: Summary) -> str:
    return f"{summary.name} {summary.dtype} {shape_text(summary.shape)}"


def _statistics_to_show(summary: Summary) -> Statistics | None:
    """Gives the statistics, unless there is only one value, which speaks for itself."""
    return summary.statistics if summary.values is not None and summary.values.size > 1 else None


def _labelled(statistics: Statistics, names: Sequence[str]) -> list[str]:
    values = {name: getattr(statistics, name) for name in names}
    return [
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in values.items()
        if value is not None
    ]


def _histogram(statistics: Statistics) -> Table:
    counts, low, high = statistics.histogram, statistics.min or 0, statistics.max or 0
    step = high / len(counts) - low / len(counts)  # high - low could overflow
    rows = [
        Row((f"{low + step * position:.4g}", f"{count:,}", Bar.of(count / max(counts), 40)))
        for position, count in enumerate(counts)
    ]
    numbers = (Column(heading, align_right=True) for heading in ("from", "values"))
    return Table([*numbers, Column()], rows)
