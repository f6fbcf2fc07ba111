"""Prints results: aligned and coloured on a terminal, tab-separated in a pipe."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import sys
import time
import unicodedata
from typing import Any, Iterable, Iterator, Sequence

from tf1_restore.core.wording import printable
from tf1_restore.operations.streaming.progress import Progress
from tf1_restore.storage.encoding.plain_json import plain

_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_PLAIN_TERMINALS = ("dumb", "unknown", "emacs", "vt52")
_SLOW_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def on_terminal() -> bool:
    return sys.stdout.isatty()


def width() -> int:
    return shutil.get_terminal_size().columns or 80  # Python 3.7 passes on a size of 0


def _shows_colour() -> bool:
    """Windows's old console and IDLE are terminals that name no type, and print the codes."""
    kind = os.environ.get("TERM") or ("xterm" if os.environ.get("WT_SESSION") else "dumb")
    return on_terminal() and kind not in _PLAIN_TERMINALS and not os.environ.get("NO_COLOR")


def paint(text: str, style: str) -> str:
    if not (style and text.strip() and _shows_colour()):
        return text
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m"


def bar(share: float, length: int = 12) -> str:
    eighths = max(round(min(share, 1) * length * 8), 1) if share > 0 else 0
    if not (sys.stdout.encoding or "").lower().startswith("utf"):
        return "#" * -(-eighths // 8)
    return "█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip()


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), allow_nan=False))


def print_fields(*fields: object) -> None:
    print_records([map(str, fields)])


def print_records(records: Iterable[Iterable[str]]) -> None:
    for fields in map(tuple, records):
        is_plain = "".join(fields).isprintable()
        sys.stdout.write("\t".join(fields if is_plain else map(printable, fields)) + "\n")


def print_summary(text: str, style: str = "") -> None:
    """In a pipe it goes to standard error, so that every line of the output is a record."""
    print(paint(printable(text), style), file=sys.stdout if on_terminal() else sys.stderr)


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], styles: Sequence[str] = ()
) -> None:
    """The first column is a name. A heading that begins with ">" is aligned right.

    Names are never cut. If they do not fit, each scope gets a line, with its tensors under it.
    """
    rows = [[printable(cell) for cell in row] for row in rows]
    right = [heading.startswith(">") for heading in headings]
    titles = [heading.lstrip(">") for heading in headings]
    widths = [max(map(_length, column)) for column in zip(titles, *rows)]
    room = max(width() - sum(widths[1:]) - 2 * len(widths[1:]), 8)
    by_scope = widths[0] > room
    names = [_indented_leaf(row[0]) if by_scope else row[0] for row in rows]
    widths[0] = min(max(map(_length, [titles[0], *names])), room)

    def line(cells: Sequence[str]) -> str:
        if _length(cells[0]) > widths[0]:
            return cells[0] + "\n" + line(["", *cells[1:]])
        gaps = (" " * (size - _length(cell)) for cell, size in zip(cells, widths))
        return "  ".join(g + c if r else c + g for c, g, r in zip(cells, gaps, right)).rstrip()

    lines, scope = [paint(line(titles), "bold")], ""
    for position, (name, row) in enumerate(zip(names, rows)):
        if name != row[0] and scope != row[0].rpartition("/")[0]:
            lines.append(paint(row[0].rpartition("/")[0] + "/", "cyan"))
        scope = row[0].rpartition("/")[0]
        lines.append(paint(line([name, *row[1:]]), styles[position] if styles else ""))
    print("\n".join(lines))


def _indented_leaf(name: str) -> str:
    return "  " + name.rpartition("/")[2] if "/" in name.rstrip("/") and name[0] != " " else name


def _length(text: str) -> int:
    """In columns of the terminal."""
    if text.isascii():
        return len(text)
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """The bar appears only once the work has proved slow, and is gone when the work ends."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
    import threading

    start, lock = time.monotonic(), threading.Lock()
    due, shown = start + _SLOW_SECONDS, ""

    def draw(line: str) -> None:
        nonlocal shown
        # The cursor goes back, so that a warning replaces the bar and does not follow it.
        print(line.ljust(len(shown)), end="\r", file=sys.stderr, flush=True)
        shown = line

    def update(done: int, total: int) -> None:
        nonlocal due
        with lock:
            now = time.monotonic()
            if done and now > due:
                due, share = now + _REDRAW_SECONDS, done / total
                minutes, seconds = divmod(round((now - start) * (1 / share - 1)), 60)
                line = f"{label} {bar(share, 20):20} {share:4.0%} {minutes}:{seconds:02} left"
                draw(line[: width() - 1])

    try:
        yield update
    finally:
        if shown:
            draw("")
