"""Prints a command's result and its progress, in the way that suits the standard streams."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import threading
import time
from typing import Iterable, Iterator, TextIO

from tf1_restore.operations.streaming.progress import Progress
from tf1_restore.render import json, pipe, terminal
from tf1_restore.render.document import Bar, Document

_PLAIN_TERMINALS = ("dumb", "unknown", "emacs", "vt52")
_SLOW_SECONDS = 0.5
_REDRAW_SECONDS = 0.1


def show(document: Document, as_json: bool) -> None:
    """Prints a result: as JSON if that was asked for, and otherwise for a terminal or a pipe."""
    if as_json:
        print_json(document.data())
    elif sys.stdout.isatty():
        settings = terminal.Terminal(width(), _shows_colour(), _needs_ascii(sys.stdout))
        _write(terminal.lines(document, settings), sys.stdout)
    else:
        _write(pipe.lines(document, _needs_ascii(sys.stdout)), sys.stdout)
        _write(pipe.summary_lines(document), sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value))


def width() -> int:
    return shutil.get_terminal_size().columns or 80  # Python 3.7 passes on a size of 0


def _write(lines: Iterable[str], stream: TextIO) -> None:
    for line in lines:
        stream.write(line + "\n")


def _shows_colour() -> bool:
    # Windows's old console and IDLE are terminals that name no type, and would print the codes.
    kind = os.environ.get("TERM") or ("xterm" if os.environ.get("WT_SESSION") else "dumb")
    return kind not in _PLAIN_TERMINALS and not os.environ.get("NO_COLOR")


def _needs_ascii(stream: TextIO) -> bool:
    return not (stream.encoding or "").lower().startswith("utf")


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Gives a callback that draws a progress bar on standard error, or None without a terminal.

    The bar appears only once the work has proved slow, and is gone when the work ends.
    """
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield None
        return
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
                bar = Bar.of(share, 20)
                drawn = bar.as_ascii() if _needs_ascii(sys.stderr) else bar
                line = f"{label} {drawn:20} {share:4.0%} {minutes}:{seconds:02} left"
                draw(line[: width() - 1])

    try:
        yield update
    finally:
        if shown:
            draw("")
