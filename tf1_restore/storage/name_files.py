"""The two kinds of text file that hold names: mappings and vocabularies."""

from __future__ import annotations

import csv
import re
from typing import Any

from tf1_restore.errors import CheckpointError
from tf1_restore.planning.text import bare
from tf1_restore.storage import files
from tf1_restore.storage.text_file import read_lines

_SEPARATORS = re.compile(r"\s*(?:[-=]>|→|[=,;|\t])\s*|:\s+|\s+")
_OLD_HEADINGS = ("old", "from", "source", "src", "checkpoint", "ckpt", "original", "before")
_NEW_HEADINGS = ("new", "to", "target", "dst", "dest", "destination", "model", "renamed", "after")


def read_mapping(given: Any) -> dict[str, str]:
    """Old name to new name. A row that is not clearly two names is an error."""
    path = files.absolute(given)
    rows: dict[str, tuple[str, int]] = {}
    new_first = False
    for number, line in enumerate(read_lines(path), 1):
        cells = _cells(line.replace("\ufeff", "").replace("\u200b", "").strip(), path, number)
        if not rows and _is_heading(cells[::-1]):
            new_first = True
            continue
        if not cells or (not rows and _is_heading(cells)):
            continue
        if len(cells) != 2:
            raise CheckpointError(
                f"{path}, line {number}: expected two names, old and new, and found {len(cells)} "
                f"in {line[:200]!r}. Mend the line, or start it with # to make it a comment."
            )
        old, new = map(bare, cells[::-1] if new_first else cells)
        earlier, earlier_number = rows.setdefault(old, (new, number))
        if earlier != new:
            raise CheckpointError(
                f"{path}: {old} becomes {earlier} on line {earlier_number} and {new} on line "
                f"{number}. Keep one."
            )
    if not rows:
        raise CheckpointError(f"{path} has no rows. Write an old and a new name on each line.")
    return {old: new for old, (new, _) in rows.items()}


def _cells(line: str, path: str, number: int) -> list[str]:
    line = re.sub("[“”]", '"', line)
    if line.lstrip('"').startswith("#") or re.fullmatch(r"sep=.", line):
        return []
    if '"' not in line and not re.search(r"\w +\w.*[,;\t]|[,;\t].*\w +\w", line):
        line = re.sub(r"\s+#.*", "", line)
        return [cell.strip("'") for cell in _SEPARATORS.split(line) if cell]
    # Quotes or inner spaces: the line has one real delimiter, as a spreadsheet writes it.
    unquoted = re.sub(r'"[^"]*"', "", line)
    delimiter = next((mark for mark in "\t;,|=" if mark in unquoted), " ")
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise CheckpointError(f"{path}, line {number}: {error}.") from None
    return [re.sub(r"\s+#.*", "", cell).strip() for cell in cells if cell.strip()]


def _is_heading(cells: list[str]) -> bool:
    words = [re.sub(r"[ _-]*(variable|var|tensor|name|key)s?", "", cell.lower()) for cell in cells]
    return len(words) == 2 and words[0] in _OLD_HEADINGS and words[1] in _NEW_HEADINGS


def read_vocabulary(given: Any) -> tuple[str, ...]:
    """One token on each line, as exact text. A line's number is its row."""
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
                f"{path}: the token {token!r} is on both line {lines[token]} and line {number}. "
                "Each token must have one row."
            )
    padded = [token for token in tokens if token.strip(" \t") not in ("", token)]
    if len(padded) == len(tokens):
        raise CheckpointError(
            f"{path}: every token has spaces around it, such as {padded[0]!r}. Tokens are exact "
            "text, so remove the spaces."
        )
    return tuple(tokens)
