"""Reads a tensor whose elements lie one after another in a file, whole or a chunk at a time."""

from __future__ import annotations

import abc
import io
from dataclasses import dataclass
from typing import IO, Iterator, Sequence

import numpy as np

from tf1_restore.core.index import Entry, Shape, element_count
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.fs.window import Window, fill
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import allocate, dtype_of, from_caller, owned_copy
from tf1_restore.storage.tensors.slices import Box, box_shape, chunk_boxes, whole


class SequentialSource(Source):
    """A source that defines `runs`, and so never holds a whole tensor to give its chunks."""

    @abc.abstractmethod
    def runs(self, name: str, counts: Sequence[int]) -> Iterator[np.ndarray]:
        """Gives a tensor in row-major order, as flat raw arrays with these numbers of elements."""

    def read(self, name: str) -> np.ndarray:
        shape = self.decodable(name).shape
        (flat,) = self.runs(name, [element_count(shape)])
        return flat.reshape(shape)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        boxes = chunk_boxes(whole(self.decodable(name).shape))
        return self.runs(name, [element_count(box_shape(box)) for box in boxes])


@dataclass(frozen=True)
class StoredArray:
    """How an array is stored.

    Attributes:
        place: The offset of its bytes in the file, or the bytes themselves.
        axes: If it is stored transposed, the order of the stored axes that gives `shape`.
    """

    shape: Shape
    dtype: np.dtype
    place: int | bytes = 0
    axes: tuple[int, ...] = ()

    @property
    def entry(self) -> Entry:
        return Entry(self.shape, dtype_of(self.dtype))

    @property
    def size(self) -> int:
        return element_count(self.shape) * self.dtype.itemsize

    def extents(self, path: str) -> list[Extent]:
        return [Extent(path, self.place, self.size)] if isinstance(self.place, int) else []

    def runs_in(self, file: files.File, counts: Sequence[int]) -> Iterator[np.ndarray]:
        if isinstance(self.place, bytes):
            return self.runs_from(io.BytesIO(self.place), counts)
        return self.runs_from(Window(file, self.place, self.size), counts)

    def runs_from(self, stream: IO[bytes], counts: Sequence[int]) -> Iterator[np.ndarray]:
        """Reads the array from a stream that stands at its first byte."""
        if list(self.axes) == sorted(self.axes):
            return (self._next(stream, count) for count in counts)
        stored_shape = [self.shape[axis] for axis in np.argsort(self.axes)]
        stored = self._next(stream, element_count(self.shape)).reshape(stored_shape)
        return cut(owned_copy(stored.transpose(self.axes), self.entry.dtype), counts)

    def _next(self, stream: IO[bytes], count: int) -> np.ndarray:
        data = allocate((count * self.dtype.itemsize,), "uint8")
        fill(stream, data.data)
        return from_caller(data.view(self.dtype), "An array")[0]


def column_major_axes(rank: int) -> tuple[int, ...]:
    return tuple(reversed(range(rank)))


def cut(array: np.ndarray, counts: Sequence[int]) -> Iterator[np.ndarray]:
    """Gives the runs of an array that had to be read whole."""
    return iter(np.split(array.reshape(-1), np.cumsum(counts)[:-1]))
