"""The plain parts from which a result builds its description: lines, tables, trees and charts.

All text here is raw. The renderers escape it, so a name from a file can do no harm.
"""

from __future__ import annotations

import abc
import enum
import math
from dataclasses import dataclass
from typing import Iterable, NamedTuple, Sequence

_DECADES = 8  # on the logarithmic scale, a bar is empty at 1e-8 and full at 1
_PARTIAL_BLOCKS = ("", "▏", "▎", "▍", "▌", "▋", "▊", "▉")


class Document(abc.ABC):
    """Describes a result for the renderers. Each part is computed only if its medium asks for it.

    A result that can be drawn also has a method that gives a `Picture`.
    """

    @abc.abstractmethod
    def body(self) -> Iterable[Line | Table]:
        """Gives what a person reads on a terminal."""

    def records(self) -> Iterable[Sequence[str]]:
        """Gives the fields of each line in a pipe. By default, those lines are the body's."""
        return ((block.text,) for block in self.body() if isinstance(block, Line))

    def summary(self) -> Iterable[Line]:
        """Gives the totals. They follow the body, or go to standard error beside a pipe."""
        return ()

    @abc.abstractmethod
    def data(self) -> object:
        """Gives the value that `--json` prints. It may hold dataclasses and arrays."""


class Style(enum.Enum):
    """What a line or a row should tell the reader at a glance."""

    PLAIN = enum.auto()
    HEADING = enum.auto()
    SUBHEADING = enum.auto()
    MUTED = enum.auto()
    GOOD = enum.auto()
    WARNING = enum.auto()
    NOTABLE = enum.auto()
    BAD = enum.auto()


class Line(NamedTuple):
    """One line of text."""

    text: str = ""
    style: Style = Style.PLAIN


class Column(NamedTuple):
    """A column of a table."""

    heading: str = ""
    align_right: bool = False


class Row(NamedTuple):
    """A row of a table, with a cell for each column."""

    cells: Sequence[str]
    style: Style = Style.PLAIN


class Table(NamedTuple):
    """Rows under headings. The first column holds names, which are never shortened."""

    columns: Sequence[Column]
    rows: Sequence[Row]


class Bar(str):
    """A cell that is a bar of block characters. Where those cannot be shown, it is drawn with #."""

    @classmethod
    def of(cls, share: float, width: int = 12) -> Bar:
        """Draws a share of the width. Anything above zero is visible."""
        eighths = max(round(min(share, 1) * width * 8), 1) if share > 0 else 0
        return cls("█" * (eighths // 8) + _PARTIAL_BLOCKS[eighths % 8])

    def as_ascii(self) -> str:
        return "#" * len(self)


def with_ascii_bars(cells: Iterable[str]) -> list[str]:
    return [cell.as_ascii() if isinstance(cell, Bar) else cell for cell in cells]


def log_share(value: float | None) -> float:
    """Gives the length of a value's bar on the logarithmic scale, from 0 to 1. NaN gets 1."""
    if not value:
        return 0.0
    return max(1 + math.log10(value) / _DECADES, 0.0) if value < 1 else 1.0


@dataclass(frozen=True)
class Message(Document):
    """The document of a result that needs only a few lines, the same on a terminal as in a pipe."""

    lines: Sequence[str]
    value: object

    def body(self) -> Iterable[Line]:
        return map(Line, self.lines)

    def data(self) -> object:
        return self.value


class Status(enum.Enum):
    """How an item of a picture fared. Each has a colour, a pattern and this sign."""

    GOOD = "✓"
    ALTERED = "≈"
    NEW = "+"
    IDLE = "○"
    BAD = "✗"


class Outcome(NamedTuple):
    """What happened to an item of a picture, as its legend says it."""

    word: str
    status: Status


class Leaf(NamedTuple):
    """A tensor or a layer in a tree."""

    name: str
    parameters: int
    outcome: Outcome
    remark: str = ""


class Tree(NamedTuple):
    """Names grouped by scope, with a bar for each scope's share of the parameters."""

    leaves: Sequence[Leaf]
    collapsed: bool = False


class Point(NamedTuple):
    """A layer in a chart. Its value is None if nothing was measured."""

    name: str
    value: float | None
    outcome: Outcome


class Chart(NamedTuple):
    """A bar for each layer, on the logarithmic scale."""

    points: Sequence[Point]


class Paragraphs(NamedTuple):
    """Sentences that may be wrapped."""

    texts: Sequence[str]


class Preformatted(NamedTuple):
    """Texts whose line breaks and indentation matter."""

    texts: Sequence[str]


class Section(NamedTuple):
    """A part of a picture. It is left out if it is empty, and its title may be empty."""

    title: str
    content: Tree | Chart | Paragraphs | Preformatted


class Picture(NamedTuple):
    """What a notebook or a web page shows of a result."""

    headline: str
    sections: Sequence[Section]
