"""Arranges the reading of many tensors: in threads from a disk, and in file order from a URL."""

from __future__ import annotations

import contextlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, ContextManager, Iterable, Iterator, Sequence, Tuple, TypeVar

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.read_ahead import Extent, expecting
from tf1_restore.storage.source import Source

_Result = TypeVar("_Result")
_Tensor = Tuple[Source, str]

_MAX_THREADS = 4
_WORTH_A_THREAD = 1 << 18  # bytes; on less, threads only contend for the interpreter's lock


def reading(tensors: Iterable[_Tensor]) -> ContextManager[None]:
    """Encloses reads of these tensors in the caller's own order, so that a URL is read ahead."""
    return expecting(_remote_extents(tensors))


def run_reads(
    work: Callable[[int], _Result], jobs: Sequence[Sequence[_Tensor]]
) -> Iterator[tuple[int, _Result]]:
    """Calls `work` with each job's number, and gives the numbers with the results, in any order.

    A job lists the tensors that it reads. The first error stops what has not begun.
    """
    extents = [_remote_extents(tensors) for tensors in jobs]
    if any(extents):
        with expecting(each for own in extents for each in own):
            for number in sorted(range(len(jobs)), key=lambda n: extents[n][:1]):
                yield number, work(number)
        return
    with ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        futures = {
            number: pool.submit(work, number)
            for number, ((source, key), *_) in enumerate(jobs)
            if source.byte_size(key) >= _WORTH_A_THREAD
        }
        try:
            for number in range(len(jobs)):
                yield number, futures.pop(number).result() if number in futures else work(number)
        finally:
            for future in futures.values():
                future.cancel()


def _remote_extents(tensors: Iterable[_Tensor]) -> list[Extent]:
    extents: list[Extent] = []
    for source, key in tensors:
        if files.is_url(source.prefix):
            with contextlib.suppress(CheckpointError):  # the read itself reports the damage
                extents += source.extents(key)
    return extents
