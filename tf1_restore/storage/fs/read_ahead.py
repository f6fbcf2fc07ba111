"""Makes reads from a URL few and long, once it is known which bytes will be wanted.

There every open, stat and read is a round trip. A local file is simply opened for each read, so
that no number of shards or inputs runs out of descriptors.
"""

from __future__ import annotations

import bisect
import contextlib
import itertools
import threading
from typing import Iterable, Iterator, NamedTuple, Sequence

from tf1_restore.storage.fs.files import File

_SPAN_BYTES = 8 << 20
_SPANS_HELD = 2  # for each file
_MAX_OPEN = 16
_WASTED_SHARE = 0.05  # of the wanted bytes, spent on reading through the smallest gaps


class Extent(NamedTuple):
    """A run of bytes in a file."""

    path: str
    offset: int
    size: int


class _Spans:
    """The runs of one file's bytes that are each fetched in one read, and only once."""

    def __init__(self, extents: Sequence[Extent]) -> None:
        runs = _joined(sorted((each.offset, each.offset + each.size) for each in extents))
        self._runs, self._starts = runs, [start for start, _ in runs]
        self._taken: set[int] = set()

    def take(self, offset: int) -> range | None:
        """Gives the span around this offset, unless there is none or it has been taken before."""
        position = bisect.bisect_right(self._starts, offset) - 1
        if position < 0 or offset >= self._runs[position][1]:
            return None
        first, last = self._runs[position]
        start = offset - (offset - first) % _SPAN_BYTES
        if start in self._taken:
            return None
        self._taken.add(start)
        return range(start, min(start + _SPAN_BYTES, last))


def _joined(runs: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """Joins sorted (start, end) pairs across their smallest gaps, within `_WASTED_SHARE`."""
    ends = list(itertools.accumulate((end for _, end in runs), max))  # a run may lie within another
    gaps = sorted((runs[n][0] - ends[n - 1], n) for n in range(1, len(runs)))
    budget, bridged = sum(end - start for start, end in set(runs)) * _WASTED_SHARE, set()
    for gap, position in gaps:
        budget -= max(gap, 0)
        if budget < 0:
            break
        bridged.add(position)
    joined: list[tuple[int, int]] = []
    for position, ((start, _), end) in enumerate(zip(runs, ends)):
        joined.append((joined.pop()[0] if position in bridged else start, end))
    return joined


class _KeptFile(File):
    """A file that stays open and is read a span at a time.

    Any thread may read it. It closes when nobody holds it any more.
    """

    def __init__(self, path: str, spans: _Spans) -> None:
        super().__init__(path)
        self._spans, self._lock = spans, threading.Lock()
        self._held: list[tuple[range, memoryview]] = []
        self._has_read = False  # since its identity was last looked at

    def close(self) -> None:
        pass

    def require_identity(self, identity: object) -> None:
        with self._lock:
            if self._has_read or identity != self.identity:
                super().require_identity(identity)
                self._has_read = False

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset + size)
        data = bytearray(size)
        self.read_into(offset, data)
        return bytes(data)

    def read_into(self, offset: int, buffer: bytearray | memoryview) -> None:
        view = memoryview(buffer)
        with self._lock:
            while len(view):
                ahead = self._from(offset)[: len(view)]
                if not len(ahead):
                    self._fetch(offset, view)
                    return
                view[: len(ahead)] = ahead
                offset, view = offset + len(ahead), view[len(ahead) :]

    def _from(self, offset: int) -> memoryview:
        """Gives the rest of the span around `offset`. It is empty if no span can be had."""
        for held, data in self._held:
            if offset in held:
                return data[offset - held.start :]
        span = self._spans.take(offset)
        if span is None or span.stop > self.size:
            return memoryview(b"")
        data = memoryview(bytearray(len(span)))
        self._fetch(span.start, data)
        self._held = [(span, data), *self._held][:_SPANS_HELD]
        return data[offset - span.start :]

    def _fetch(self, offset: int, view: memoryview) -> None:
        self._has_read = True
        super().read_into(offset, view)


_expected: dict[str, _Spans] = {}
_kept: dict[str, _KeptFile] = {}  # the one that was used last comes last
_registering = threading.RLock()


@contextlib.contextmanager
def expecting(extents: Iterable[Extent]) -> Iterator[None]:
    """Announces the bytes that the block will read, so that they are fetched in long runs."""
    by_path: dict[str, list[Extent]] = {}
    for extent in extents:
        by_path.setdefault(extent.path, []).append(extent)
    with _registering:
        own = {path: _Spans(each) for path, each in by_path.items() if path not in _expected}
        _expected.update(own)
    try:
        yield
    finally:
        with _registering:
            for path in own:
                del _expected[path]
                _kept.pop(path, None)


def is_open(path: str) -> bool:
    return path in _kept


def open_file(path: str) -> File:
    """Opens a file. While its bytes are expected, every call gives the same `File`."""
    with _registering:
        if path in _expected:
            file = _kept.pop(path) if path in _kept else _KeptFile(path, _expected[path])
            _kept[path] = file
            if len(_kept) > _MAX_OPEN:
                del _kept[next(iter(_kept))]
            return file
    return File(path)


@contextlib.contextmanager
def reopened(path: str, identity: object) -> Iterator[File]:
    """Opens a file again, and raises if it has changed, before the reads or during them.

    This is for formats whose index holds no checksums, which would otherwise show the change.
    """
    with open_file(path) as file:
        file.require_identity(identity)
        yield file
        file.require_identity(identity)
