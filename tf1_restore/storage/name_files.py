"""The two kinds of text file that hold names: mappings and vocabularies."""

from __future__ import annotations

import csv
import os
import re
from typing import Iterator, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.stored import FORMULA
from tf1_restore.core.wording import shortened
from tf1_restore.planning.renames.rules import Table
from tf1_restore.storage.fs import files
from tf1_restore.storage.text_file import read_lines

_SEPARATORS = re.compile(r"\s*(?:[-=]>|→|[=,;|\t])\s*|:\s+|\s+")
# Each is tried only at the start of a run of blanks, or a long run would take quadratic time.
_COMMENT = re.compile(r"(?<!\s)\s+#.*")
_NOUN = re.compile(r"(?<![ _-])[ _-]*(variable|var|tensor|name|key)s?")
_OLD_HEADINGS = ("old", "from", "source", "src", "checkpoint", "ckpt", "original", "before")
_NEW_HEADINGS = ("new", "to", "target", "dst", "dest", "destination", "model", "renamed", "after")


def read_mapping(given: Path) -> Table:
    """Reads a mapping from old names to new ones. A row that is not clearly two is an error."""
    path = files.absolute(given)
    lines = [re.sub("[\ufeff\u200b]", "", re.sub("[“”]", '"', line)) for line in read_lines(path)]
    parsed = ((n, _cells(line.strip(), path, n)) for n, line in enumerate(lines, 1))
    filled = ((number, cells) for number, cells in parsed if cells)
    start, first = next(filled, (0, []))
    columns = _columns(first)
    heading = None
    if columns and len(first) > 2:
        found = list(_sheet_rows(lines, start, path))
    else:
        found = list(filled)
        if columns and found:
            heading = bare(first[0]), bare(first[1])
            found = [(number, cells[:: -1 if columns[0] else 1]) for number, cells in found]
        elif first:
            found.insert(0, (start, first))
    rows: dict[str, tuple[str, int]] = {}
    for number, cells in found:
        if len(cells) != 2:
            raise CheckpointError(
                f"{path}, line {number}: expected two names, old and new, and found {len(cells)} "
                f"in {lines[number - 1][:200]!r}. Mend the line, or start it with # to make it a "
                "comment. Further columns need a heading, such as old,new,remarks."
            )
        old, new = (bare(re.sub(f"^'(?={FORMULA})", "", cell)) for cell in cells)
        earlier, earlier_number = rows.setdefault(old, (new, number))
        if earlier != new:
            raise CheckpointError(
                f"{path}: {shortened(old)} becomes {shortened(earlier)} on line {earlier_number} "
                f"and {shortened(new)} on line {number}. Keep one. To fill both, list the source "
                "twice, each a Part with a file of its own."
            )
    if not rows:
        raise CheckpointError(f"{path} has no rows. Write an old and a new name on each line.")
    names = {old: new for old, (new, _) in rows.items()}
    return Table(os.fsdecode(given), names, heading, new_first=columns == (1, 0))


def _sheet_rows(lines: Sequence[str], heading: int, path: str) -> Iterator[tuple[int, list[str]]]:
    """Gives the line number and the names of each row, under a heading with further columns."""
    delimiter = _delimiter(lines[heading - 1], "\t;,|")
    rest = (
        "" if line.lstrip(' "').startswith("#") and number > heading else line
        for number, line in enumerate(lines[heading - 1 :], heading)
    )
    reader = csv.reader([*rest, ""], delimiter=delimiter, skipinitialspace=True)
    read = 0
    try:
        titles = next(reader)
        columns = _columns([title.strip() for title in titles]) or ()
        read = reader.line_num
        for cells in reader:
            if cells and heading + reader.line_num - 1 > len(lines):
                raise csv.Error("a quote opens here and never closes")
            if any(cells[len(titles) :]) and max(columns, default=0) > 1:
                raise csv.Error("there are more cells than headings, so quote the remarks")
            number, read = heading + read, reader.line_num
            names = [cells[column].strip() for column in columns if column < len(cells)]
            if any(names):
                yield number, [name for name in names if name]
    except csv.Error as error:
        raise CheckpointError(f"{path}, line {heading + read}: {error}.") from None


def _delimiter(line: str, marks: str) -> str:
    """Gives the first of `marks` that the line has outside quotes, or else a space."""
    unquoted = re.sub(r'"[^"]*"', "", line)
    return next((mark for mark in marks if mark in unquoted), " ")


def _cells(line: str, path: str, number: int) -> list[str]:
    """Splits a line into names. A blank line or a comment has none."""
    if line.lstrip('"').startswith("#") or re.fullmatch(r"sep=.", line):
        return []
    has_odd_names = re.search(rf"\w +\w|(^|[,;\t])'{FORMULA}", line)
    if '"' not in line and not (has_odd_names and re.search(r"[,;\t]", line)):
        line = _COMMENT.sub("", line)
        return [cell.strip("'") for cell in _SEPARATORS.split(line) if cell]
    # Quotes or inner spaces: the line has one real delimiter, as a spreadsheet writes it.
    delimiter = _delimiter(line, "\t;,|=")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise CheckpointError(f"{path}, line {number}: {error}.") from None
    return [_COMMENT.sub("", cell).strip() for cell in cells if cell.strip()]


def _columns(cells: Sequence[str]) -> tuple[int, int] | None:
    """Gives the columns of the old and the new names, or None if these cells are no heading."""
    words = [_NOUN.sub("", cell.lower()) for cell in cells]
    old, new = (
        [column for column, word in enumerate(words) if word in headings]
        for headings in (_OLD_HEADINGS, _NEW_HEADINGS)
    )
    return (old[0], new[0]) if len(old) == len(new) == 1 else None


def read_vocabulary(given: Path) -> tuple[str, ...]:
    """Reads one token from each line, as exact text. A line's position is the token's row."""
    path = files.absolute(given)
    tokens = read_lines(path)
    while tokens and not tokens[-1]:
        tokens.pop()
    if not tokens:
        raise CheckpointError(f"The vocabulary {path} is empty.")
    lines: dict[str, int] = {}
    for number, token in enumerate(tokens, 1):
        if not token:
            raise CheckpointError(
                f"{path}, line {number} is blank, so it is unclear which rows the later tokens "
                "have. Remove the line, or put a token on it."
            )
        if lines.setdefault(token, number) != number:
            raise CheckpointError(
                f"{path}: the token {shortened(token)!r} is on both line {lines[token]} and line "
                f"{number}. Each token must have one row."
            )
    padded = [token for token in tokens if token.strip(" \t") not in ("", token)]
    if len(padded) == len(tokens):
        raise CheckpointError(
            f"{path}: every token has spaces around it, such as {shortened(padded[0])!r}. Tokens "
            "are exact text, so remove the spaces."
        )
    return tuple(tokens)
