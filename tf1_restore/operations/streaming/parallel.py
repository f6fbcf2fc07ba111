"""Spreads work over a few threads. File reads and NumPy release the interpreter's lock."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterator, Sequence, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MAX_THREADS = 4
_WORTH_A_THREAD = 1 << 18  # bytes; on less, threads only contend for the lock


def in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], size: Callable[[_Item], int]
) -> Iterator[_Result]:
    """The results in order. The first error stops what has not begun."""
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        futures = {
            position: pool.submit(work, item)
            for position, item in enumerate(items)
            if size(item) >= _WORTH_A_THREAD
        }
        try:
            for position, item in enumerate(items):
                yield futures.pop(position).result() if position in futures else work(item)
        finally:
            for future in futures.values():
                future.cancel()
