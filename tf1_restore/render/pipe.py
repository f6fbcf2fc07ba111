"""Renders a document for another program: a line for each record, with tabs between its fields."""

from __future__ import annotations

from typing import Iterator

from tf1_restore.core.wording import printable
from tf1_restore.render.document import Document, with_ascii_bars


def lines(document: Document, ascii_bars: bool = False) -> Iterator[str]:
    """Gives the lines for standard output. A tab or a line break in a field is escaped."""
    records = document.records()
    for fields in map(with_ascii_bars, records) if ascii_bars else records:
        # One test for the whole record keeps a long listing fast.
        is_printable = "".join(fields).isprintable()
        yield "\t".join(fields if is_printable else map(printable, fields))


def summary_lines(document: Document) -> Iterator[str]:
    """Gives the lines for standard error, so that every line of the output is a record."""
    return (printable(line.text) for line in document.summary())
