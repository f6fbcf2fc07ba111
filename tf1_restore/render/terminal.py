"""Renders a document for a person at a terminal: in colour, and with its tables aligned."""

from __future__ import annotations

import itertools
import unicodedata
from typing import Iterable, Iterator, NamedTuple, Sequence

from tf1_restore.core.wording import printable
from tf1_restore.render.document import Column, Document, Line, Style, Table, with_ascii_bars

_ANSI_CODES = {
    Style.HEADING: 1,  # bold
    Style.MUTED: 2,  # dim
    Style.BAD: 31,  # red
    Style.GOOD: 32,  # green
    Style.WARNING: 33,  # yellow
    Style.NOTABLE: 35,  # magenta
    Style.SUBHEADING: 36,  # cyan
}
_GAP = "  "
_MIN_NAME_WIDTH = 8


class Terminal(NamedTuple):
    """What a terminal can show."""

    width: int
    colour: bool
    ascii_bars: bool


def lines(document: Document, terminal: Terminal) -> Iterator[str]:
    """Gives the body and then the summary."""
    for block in itertools.chain(document.body(), document.summary()):
        for text, style in table_lines(block, terminal) if isinstance(block, Table) else [block]:
            text = printable(text)
            if terminal.colour and style is not Style.PLAIN and text.strip():
                text = f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m"
            yield text


def table_lines(table: Table, terminal: Terminal) -> Iterator[Line]:
    """Lays out a table. If whole names do not fit, each scope gets a line above its tensors."""
    headings = [column.heading for column in table.columns]
    cells: Iterable[Sequence[str]] = (row.cells for row in table.rows)
    if terminal.ascii_bars:
        cells = map(with_ascii_bars, cells)
    rows = [[printable(cell) for cell in row] for row in cells]

    name_width, *widths = (max(map(_width, column)) for column in zip(headings, *rows))
    room = max(terminal.width - sum(widths) - len(_GAP) * len(widths), _MIN_NAME_WIDTH)
    labels = [_under_its_scope(row[0]) if name_width > room else row[0] for row in rows]
    widths.insert(0, min(max(map(_width, [headings[0], *labels])), room))

    yield from _row_lines(headings, Style.HEADING, table.columns, widths)
    last_scope = ""
    for label, (name, *others), row in zip(labels, rows, table.rows):
        scope = name.rpartition("/")[0]
        if label != name and scope != last_scope:
            yield Line(f"{scope}/", Style.SUBHEADING)
        last_scope = scope
        yield from _row_lines([label, *others], row.style, table.columns, widths)


def _row_lines(
    cells: Sequence[str], style: Style, columns: Sequence[Column], widths: Sequence[int]
) -> Iterator[Line]:
    """Aligns one row. A name that is still too long gets a line of its own."""
    if _width(cells[0]) > widths[0]:
        yield Line(cells[0], style)
        cells = ["", *cells[1:]]
    padded = []
    for cell, column, width in zip(cells, columns, widths):
        padding = " " * (width - _width(cell))
        padded.append(padding + cell if column.align_right else cell + padding)
    yield Line(_GAP.join(padded).rstrip(), style)


def _under_its_scope(name: str) -> str:
    """Gives the last segment, indented. A name with no scope, or an indented one, stays whole."""
    if "/" not in name.rstrip("/") or name.startswith(" "):
        return name
    return "  " + name.rpartition("/")[2]


def _width(text: str) -> int:
    """Counts the terminal's columns that the text takes."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)
