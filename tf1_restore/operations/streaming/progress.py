"""Tells a caller's `progress(done, total)` how many bytes have been handled."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator, Optional, TypeVar

Progress = Optional[Callable[[int, int], None]]
_Chunk = TypeVar("_Chunk")


class Meter:
    """Counts the bytes of a job, and reports each step to `progress` unless that is None."""

    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def add(self, size: int) -> None:
        self._done += size
        if self._progress:
            self._progress(min(self._done, self._total), self._total)

    def counting(self, chunks: Iterable[_Chunk]) -> Iterator[_Chunk]:
        """Passes arrays or bytes through, so that the bar moves within one large tensor."""
        for chunk in chunks:
            yield chunk
            self.add(len(chunk) if isinstance(chunk, bytes) else getattr(chunk, "nbytes", 0))
