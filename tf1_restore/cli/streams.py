"""Keeps a closed or full standard stream from deciding the exit status in Python's way."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import Any, Iterator, TextIO, cast


class _Remarks:
    """Standard error. A remark that cannot be delivered does not change how the job went."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError, ValueError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def guarded_streams() -> Iterator[None]:
    # Writing to these fails as it would have. They also keep an output file off the descriptor.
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
