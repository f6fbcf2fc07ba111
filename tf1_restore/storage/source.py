"""What every source of values offers: an index, and raw arrays by name."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, Callable, Iterator, NamedTuple, Sequence

from tf1_restore.core.dtypes import byte_size, raw_code
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Entry, Index, Shape
from tf1_restore.core.names import bare
from tf1_restore.core.wording import did_you_mean, printable
from tf1_restore.storage.tensors.slices import (
    Box,
    box_index,
    box_shape,
    chunk_boxes,
    resolved,
    whole,
)

if TYPE_CHECKING:
    import numpy as np

    from tf1_restore.graph.layers.structure import Structure
    from tf1_restore.storage.fs.read_ahead import Extent


class Piece(NamedTuple):
    """The stored bytes of a whole tensor, or of one slice."""

    name: str
    dtype: str
    stored_box: Box | None
    box: Box
    shard: int
    offset: int
    size: int
    crc: int  # masked

    @property
    def shape(self) -> Shape:
        return box_shape(self.box)


class Source(abc.ABC):
    """A format sets `prefix`, `paths` and `index`, and defines `read`. The rest has defaults."""

    prefix: str
    index: Index
    paths: Sequence[str] = ()  # the files that it reads
    # What TensorFlow's own restore op must be given, if it can read this source at all.
    saver_path: str | None = None
    # Values that are already in memory cannot turn out to be damaged.
    in_memory = False
    # For a source that lies in V2 data files, whose bytes can be copied, linked or read by servers.
    shard_count = 0
    byte_order = "<"
    # Gives a path inside its archive. Holding this keeps the temporary folder that it lies in.
    in_archive: Callable[[str], str] | None = None

    @property
    def label(self) -> str:
        """Its prefix, as the user could type it."""
        return self.in_archive(self.prefix) if self.in_archive else self.prefix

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

    def pieces(self, name: str) -> list[Piece]:
        """Where the tensor lies in V2 data files; empty for any other format."""
        return []

    def extents(self, name: str) -> list[Extent]:
        """The bytes that reading the tensor takes, for a format that reads through `read_ahead`."""
        return []

    def held_checksums(self, name: str) -> list[int]:
        """Those that the format keeps of the tensor's values; empty if it keeps none."""
        return [piece.crc for piece in self.pieces(name)]

    def stored_bytes(self, piece: Piece) -> Iterator[bytes]:
        """One of `pieces` as it lies in its file, verified once the last run has been taken."""
        return iter(())

    def require_data(self, pieces: Sequence[Piece]) -> None:  # noqa: B027
        """Raises unless the files hold these `pieces`."""

    def index_bytes(self) -> bytes:
        """The V2 index as it was on opening, by which a server can tell that it sees the same."""
        return b""

    def require_unchanged(self) -> None:  # noqa: B027
        """Raises if the files were replaced. A format that checks this on each read need not."""

    def verify(self, name: str) -> None:
        for _ in self.chunks(name):
            pass

    def check_available(self, names: Sequence[str]) -> None:
        """Raises what can be known without reading the values."""
        for name in names:
            self.decodable(name)

    def byte_size(self, name: str) -> int:
        return byte_size(self.index[name])

    def own_structure(self) -> Structure | None:
        """For a source that is a graph itself. A checkpoint's graph lies beside it."""
        return None

    def planning_index(self) -> Index:
        """The index, with any hints that take more than opening to find."""
        return self.index

    def key(self, name: str) -> str:
        """The stored key, whichever side has a `:0`."""
        for key in (name, bare(str(name)), f"{name}:0"):
            if key in self.index:
                return key
        aliased = [key for key, entry in self.index.items() if entry.hints.alias == name]
        if len(aliased) == 1:
            return aliased[0]
        raise CheckpointError(
            f"{self.label} has no tensor {name!r}.{did_you_mean(str(name), self.index)}"
        )

    def decodable(self, name: str) -> Entry:
        entry = self.index[name]
        if not raw_code(entry.dtype):
            raise CheckpointError(
                f"{printable(name)} in {self.label} has the dtype {entry.dtype}, which cannot be "
                "read as an array. Exclude it."
            )
        return entry
