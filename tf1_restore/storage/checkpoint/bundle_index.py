"""The index of a V2 checkpoint: which tensors there are, and where their bytes lie."""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any, Mapping, Sequence

from tf1_restore.core.dtypes import dtype_name, item_size
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import OBJECT_GRAPH_KEY, Entry, Hints, element_count
from tf1_restore.core.wording import printable
from tf1_restore.storage.checkpoint.live_saver import await_index, await_rest_of_index
from tf1_restore.storage.checkpoint.messages import MESSAGES
from tf1_restore.storage.checkpoint.object_graph import with_object_hints
from tf1_restore.storage.encoding.table import SortedTable
from tf1_restore.storage.fs import files, limits, read_ahead
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.source import Piece, Source
from tf1_restore.storage.tensors.slices import (
    Box,
    box_shape,
    require_tiling,
    resolved,
    slice_key,
    stored_boxes,
    whole,
)


class MissingShardError(CheckpointError):
    """A data file of a checkpoint is absent. `path` says which."""

    path: str


def data_path(prefix: str, shard: int, shard_count: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shard_count:05d}"


def require_known_version(version: Any, path: str) -> None:
    if version.min_consumer > 1 or 1 in version.bad_consumers:
        raise CheckpointError(f"{path} has a newer format than this release of tf1_restore reads.")


class BundleIndex(Source):
    """Lists a V2 checkpoint's tensors, and finds their bytes in the data files.

    No file stays open. The index holds each tensor's checksum, so a replaced file is noticed.
    """

    def __init__(self, prefix: str) -> None:
        self.prefix = self.saver_path = prefix
        self.index_path = path = prefix + ".index"
        with files.File(path) as file:
            limits.check("its size in bytes", file.size, limits.MAX_INDEX_BYTES, path)
            try:
                self._rows = SortedTable(file, limits.MAX_INDEX_BYTES).read_all(file)
            except CheckpointError:
                await_rest_of_index(prefix, file)
                raise
            self._identity = file.identity
        header = MESSAGES.parse("BundleHeader", self._rows.get(b"", b""), path)
        require_known_version(header.version, path)
        if not 0 < header.num_shards <= limits.MAX_SHARDS or header.endianness not in (0, 1):
            raise CheckpointError(f"{path} is damaged: it has no valid header.")
        self.shard_count = header.num_shards
        shards = map(self._data_path, range(self.shard_count))
        self.paths = [path, *shards]
        self.byte_order = "<>"[header.endianness]
        self._sliced: dict[str, dict[Box | None, Piece]] = {}
        index: dict[str, Entry] = {}
        alike: dict[tuple[object, ...], Entry] = {}
        for key, row in self._rows.items():
            if key[:1] not in (b"", b"\0"):
                name = limits.checked_name(key, path)
                entry = MESSAGES.parse("BundleEntry", row, path)
                kind = entry.shape.SerializeToString(), entry.dtype, len(entry.slices)
                if kind not in alike:
                    shape = limits.checked_shape([dim.size for dim in entry.shape.dim], name, path)
                    hints = Hints(partitioned=bool(entry.slices), slices=len(entry.slices))
                    alike[kind] = Entry(shape, dtype_name(entry.dtype), hints)
                index[name] = alike[kind]
        self.index = with_object_hints(index) if OBJECT_GRAPH_KEY in index else index

    def slices(self, name: str) -> list[Box]:
        return [piece.stored_box for piece in self.pieces(name) if piece.stored_box is not None]

    def byte_size(self, name: str) -> int:
        return super().byte_size(name) or int(max(self._entry(_encoded(name)).size, 0))

    def check_available(self, names: Sequence[str]) -> None:
        super().check_available(names)
        self.require_data([piece for name in names for piece in self.pieces(name)])

    def pieces(self, name: str) -> list[Piece]:
        return list(self.pieces_by_box(name).values())

    def pieces_by_box(self, name: str) -> Mapping[Box | None, Piece]:
        """Gives a tensor's pieces by their stored boxes, once they have proved to tile it."""
        if name in self._sliced:
            return self._sliced[name]
        shape, entry = self.index[name].shape, self._entry(_encoded(name))
        if not entry.slices:
            return {None: self._piece(name, entry, None, whole(shape))}
        boxes = stored_boxes(entry.slices, name, self.index_path)
        require_tiling(boxes, shape, name, self.index_path)
        pieces: dict[Box | None, Piece] = {}
        for box in boxes:
            key = slice_key(_encoded(name), box)
            if key not in self._rows:
                raise self._damaged(name, "lacks one of its slices")
            pieces[box] = self._piece(name, self._entry(key), box, resolved(box, shape))
        self._sliced[name] = pieces
        return pieces

    def extents(self, name: str) -> list[read_ahead.Extent]:
        return list(map(self.extent, self.pieces(name)))

    def extent(self, piece: Piece) -> read_ahead.Extent:
        return read_ahead.Extent(self._data_path(piece.shard), piece.offset, piece.size)

    def _data_path(self, shard: int) -> str:
        return data_path(self.prefix, shard, self.shard_count)

    def require_data(self, pieces: Sequence[Piece]) -> None:
        """Raises unless the files are there and are large enough, before memory is spent."""
        ends: dict[int, int] = {}
        totals: Counter[tuple[int, str]] = Counter()
        for piece in pieces:
            totals[piece.shard, piece.name] += piece.size
            needed = max(piece.offset + piece.size, totals[piece.shard, piece.name])
            ends[piece.shard] = max(ends.get(piece.shard, 0), needed)
        for shard, end in ends.items():
            with self.open_shard(shard, end):
                pass

    def open_shard(self, shard: int, needed: int) -> files.File:
        """Opens a data file, and raises unless it has at least `needed` bytes."""
        path = self._data_path(shard)
        if not (read_ahead.is_open(path) or files.is_file(path)):
            self.require_unchanged()
            error = MissingShardError(
                f"The data file {path} is missing (shard {shard + 1} of {self.shard_count}). "
                "Copy it beside the .index file."
            )
            error.path = path
            raise error
        file = read_ahead.open_file(path)
        if file.size < needed:
            with file:
                self.explain_bad_data(file)
                file.require(needed)
        return file

    def explain_bad_data(self, file: files.File) -> None:
        """Raises a better error than "damaged" if the file is not data, or is being replaced."""
        reject_impostor(file)
        with contextlib.suppress(OSError):  # a file has gone, which the next line reports
            await_index(self.prefix, file, self.require_unchanged)
        self.require_unchanged()

    def require_unchanged(self) -> None:
        if files.is_file(self.index_path):
            with files.File(self.index_path) as file:
                if file.identity == self._identity:
                    return
        raise files.UnavailableError(
            f"{self.prefix} was replaced or deleted after it was opened. Open it again, or copy "
            "it out of the trainer's way first."
        )

    def index_bytes(self) -> bytes:
        """Gives the index file as it was on opening, or raises."""
        try:
            return files.read_whole(self.index_path, limits.MAX_INDEX_BYTES)
        finally:
            self.require_unchanged()

    def _entry(self, key: bytes) -> Any:
        return MESSAGES.parse("BundleEntry", self._rows[key], self.index_path)

    def _piece(self, name: str, entry: Any, stored_box: Box | None, box: Box) -> Piece:
        dtype, shape = self.index[name].dtype, box_shape(box)
        count, width = element_count(shape), item_size(dtype)
        agrees = dtype_name(entry.dtype) == dtype and shape == tuple(
            d.size for d in entry.shape.dim
        )
        sized = entry.size == count * width if width else entry.size >= count
        if not (agrees and sized and entry.offset >= 0 and 0 <= entry.shard_id < self.shard_count):
            raise self._damaged(name, "has a size or a place that cannot be right")
        return Piece(
            name, dtype, stored_box, box, entry.shard_id, entry.offset, entry.size, entry.crc32c
        )

    def _damaged(self, name: str, how: str) -> CheckpointError:
        return CheckpointError(f"{self.index_path} is damaged: {printable(name)} {how}.")


def _encoded(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")
