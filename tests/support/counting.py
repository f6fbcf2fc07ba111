"""Counts what this process reads, as the kernel sees it, and what it allocates."""

import contextlib
import re
import tracemalloc
from pathlib import Path

from tests.support.places import unavailable

_COUNTERS = Path("/proc/self/io")


def _so_far():
    return int(re.findall(r"rchar: (\d+)", _COUNTERS.read_text())[0])


@contextlib.contextmanager
def bytes_read():
    """Gives a function that tells, after the block, how many bytes were read in it."""
    if not _COUNTERS.exists():
        unavailable("Linux's /proc/self/io")
    marks = [_so_far()]
    yield lambda: marks[1] - marks[0]
    marks.append(_so_far())


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
