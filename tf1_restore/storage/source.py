"""What every source of values offers: an index, and raw arrays by name."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Iterator, Sequence

from tf1_restore.errors import CheckpointError
from tf1_restore.planning.index import Entry, Index
from tf1_restore.planning.text import bare, did_you_mean, printable
from tf1_restore.storage.dtypes import byte_size, raw_code
from tf1_restore.storage.slices import Box, box_index, chunk_boxes, resolved, whole

if TYPE_CHECKING:
    import numpy as np


class Source(abc.ABC):
    prefix: str
    index: Index
    paths: Sequence[str] = ()  # the files that it reads
    # What TensorFlow's own restore op must be given, if it can read this source at all.
    saver_path: str | None = None
    # Values that are already in memory cannot turn out to be damaged.
    in_memory = False

    @abc.abstractmethod
    def read(self, name: str) -> np.ndarray:
        """A raw array that nobody else holds, verified where the format allows."""

    def read_many(self, names: Sequence[str]) -> list[np.ndarray]:
        return [self.read(name) for name in names]

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        """The tensor, or one of its `slices`, as the flat arrays of `chunk_boxes`.

        A chunk is valid until the next is asked for, and is verified only when all have been.
        """
        array = self.read(name)
        box = whole(array.shape) if part is None else resolved(part, array.shape)
        for chunk in chunk_boxes(box):
            yield array[box_index(chunk)].reshape(-1)

    def slices(self, name: str) -> list[Box]:
        """How a partitioned tensor is cut; empty for any other."""
        return []

    def verify(self, name: str) -> None:
        for _ in self.chunks(name):
            pass

    def check_available(self, names: Sequence[str]) -> None:
        """Raises what can be known without reading the values."""
        for name in names:
            self.decodable(name)

    def byte_size(self, name: str) -> int:
        return byte_size(self.index[name])

    def planning_index(self) -> Index:
        """The index, with any hints that take more than opening to find."""
        return self.index

    def key(self, name: str) -> str:
        """The stored key, whichever side has a `:0`."""
        for key in (name, bare(str(name)), f"{name}:0"):
            if key in self.index:
                return key
        raise CheckpointError(
            f"{self.prefix} has no tensor {name!r}.{did_you_mean(str(name), self.index)}"
        )

    def decodable(self, name: str) -> Entry:
        entry = self.index[name]
        if not raw_code(entry.dtype):
            raise CheckpointError(
                f"{printable(name)} in {self.prefix} has the dtype {entry.dtype}, which cannot be "
                "read as an array. Exclude it."
            )
        return entry
