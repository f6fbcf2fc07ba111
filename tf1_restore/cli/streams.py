"""Keeps a closed or full standard stream from deciding the exit status in Python's way."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Iterator, TextIO, cast


class _Remarks:
    """Stands in for standard error, so that a remark that cannot be delivered fails no job."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError, ValueError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._stream.flush()

    def __getattr__(self, name: str) -> object:
        return getattr(self._stream, name)


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    """Encloses a command, so that a closed, full or non-UTF-8 stream gives no traceback."""
    # A closed stream gets a read-only stand-in. Writing to it still fails, and it keeps an output
    # file from taking the stream's descriptor.
    sys.stdout, sys.stderr = (
        stream or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
        for stream in (sys.stdout, sys.stderr)
    )
    streams = (sys.stdout, sys.stderr)
    for stream in streams:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with contextlib.redirect_stderr(cast(TextIO, _Remarks(sys.stderr))):
            yield
    finally:
        for stream in streams:
            try:
                stream.flush()
            except OSError:  # Python would try again on exit, and then exit with 120
                with contextlib.suppress(OSError):
                    stream.close()
