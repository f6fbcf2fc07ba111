"""Reads a V1 checkpoint: one table for each shard, with the values inside the table."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator, NamedTuple, Sequence

from tf1_restore.core.dtypes import dtype_name, raw_code
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Entry, Hints, element_count
from tf1_restore.core.wording import printable
from tf1_restore.storage.checkpoint.bundle_index import require_known_version
from tf1_restore.storage.checkpoint.messages import MESSAGES
from tf1_restore.storage.encoding.table import SortedTable
from tf1_restore.storage.fs import files, limits, read_ahead
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import (
    Box,
    box_index,
    box_shape,
    chunk_boxes,
    require_tiling,
    resolved,
    slice_key,
    stored_boxes,
    whole,
)

if TYPE_CHECKING:
    import numpy as np

_PACKED_RAW = ("float32", "float64", "complex64", "complex128")
_SMALL_INTS = ("int32", "uint8", "int16", "int8", "uint16", "qint8", "quint8", "qint32")
_OWN_FIELD = ("string", "int64", "bool", "float16")


class _Shard(NamedTuple):
    path: str
    identity: object
    table: SortedTable


class V1Checkpoint(Source):
    """Reads the tensors of a V1 checkpoint. `shard_count` is None if the prefix is its one file."""

    def __init__(self, prefix: str, shard_count: int | None) -> None:
        self.prefix = self.saver_path = prefix
        self.paths = [prefix]
        if shard_count is not None:
            self.saver_path = f"{prefix}-?????-of-{shard_count:05d}"
            self.paths = [f"{prefix}-{n:05d}-of-{shard_count:05d}" for n in range(shard_count)]
        self._slices: dict[str, list[tuple[_Shard, Box]]] = {}
        entries: dict[str, Entry] = {}
        for number, path in enumerate(self.paths):
            if not files.is_file(path):
                raise CheckpointError(
                    f"The file {path} is missing (shard {number + 1} of {len(self.paths)}). "
                    "Copy it beside the other shards."
                )
            self._add_shard(path, entries)
        self._shard_of = {(n, box): shard for n, own in self._slices.items() for shard, box in own}
        self.index = {
            name: Entry(entry.shape, entry.dtype, _sliced(len(self._slices[name])))
            for name, entry in sorted(entries.items())
        }

    def _add_shard(self, path: str, entries: dict[str, Entry]) -> None:
        with files.File(path) as file:
            shard = _Shard(path, file.identity, SortedTable(file, limits.MAX_V1_BLOCK_BYTES))
            listing = shard.table.look_up(file, b"") or b""
        limits.check("the size of its listing", len(listing), limits.MAX_INDEX_BYTES, path)
        if listing[:1] != b"\x0a":
            raise CheckpointError(
                f"{path} is a table but not a V1 checkpoint. If it is a V2 index, its name must "
                "end in .index."
            )
        meta = MESSAGES.parse("V1Record", listing, path).meta
        require_known_version(meta.version, path)
        limits.check("the number of entries", len(meta.tensors), limits.MAX_ENTRIES, path)
        for tensor in meta.tensors:
            name = limits.checked_name(tensor.name, path)
            shape = limits.checked_shape([dim.size for dim in tensor.shape.dim], name, path)
            entry = Entry(shape, dtype_name(tensor.dtype))
            if entries.setdefault(name, entry) != entry:
                raise CheckpointError(f"The shards of {self.prefix} disagree on {printable(name)}.")
            boxes = stored_boxes(tensor.slices, name, path)
            self._slices.setdefault(name, []).extend((shard, box) for box in boxes)

    def slices(self, name: str) -> list[Box]:
        shape, boxes = self.index[name].shape, [box for _, box in self._slices[name]]
        require_tiling(boxes, shape, name, self.prefix)
        return [] if [resolved(box, shape) for box in boxes] == [whole(shape)] else boxes

    def read(self, name: str) -> np.ndarray:
        from tf1_restore.storage.tensors.arrays import allocate

        entry = self.decodable(name)
        self.slices(name)
        # The values come first, so that the declared shape alone never allocates.
        parts = [self._read_slice(name, shard, box) for shard, box in self._slices[name]]
        array = allocate(entry.shape, entry.dtype)
        for (_, box), values in zip(self._slices[name], parts):
            array[box_index(resolved(box, entry.shape))] = values
        return array

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        if part is None:
            return super().chunks(name)
        self.decodable(name)
        values = self._read_slice(name, self._shard_of[name, part], part)
        return (values[box_index(box)].flatten() for box in chunk_boxes(whole(values.shape)))

    def extents(self, name: str) -> list[read_ahead.Extent]:
        return [
            read_ahead.Extent(shard.path, *place)
            for shard, box in self._slices[name]
            for place in shard.table.places(_key(name, box))
        ]

    def _read_slice(self, name: str, shard: _Shard, box: Box) -> np.ndarray:
        entry = self.index[name]
        with read_ahead.reopened(shard.path, shard.identity) as file:
            record = shard.table.look_up(file, _key(name, box))
        shape = box_shape(resolved(box, entry.shape))
        stored = MESSAGES.parse("V1Record", record or b"", shard.path).data.values
        values = _decode(stored, entry.dtype)
        if record is None or values is None or values.size != element_count(shape):
            raise CheckpointError(
                f"{shard.path} is damaged: it lacks the {entry.dtype} values of {printable(name)}."
            )
        return values.reshape(shape)


def _key(name: str, box: Box) -> bytes:
    return slice_key(name.encode("utf-8", "surrogateescape"), box)


def _decode(stored: Any, dtype: str) -> np.ndarray | None:
    """Gives a slice's values as a flat raw array, or None if they cannot be of this dtype."""
    import numpy as np

    raw = np.dtype(raw_code(dtype))
    if dtype in _PACKED_RAW:
        data = getattr(stored, dtype)
        return None if len(data) % raw.itemsize else np.frombuffer(data, raw.newbyteorder("<"))
    if dtype not in _SMALL_INTS + _OWN_FIELD:
        return None
    items: Sequence[Any] = stored.small_ints if dtype in _SMALL_INTS else getattr(stored, dtype)
    if dtype == "string":
        strings = np.empty(len(items), object)
        strings[:] = list(items)
        return strings
    wide = np.fromiter(items, np.int64, len(items))
    return wide.astype(np.uint16).view(raw) if dtype == "float16" else wide.astype(raw)


def _sliced(count: int) -> Hints:
    """A V1 file stores even a whole tensor as one slice."""
    return Hints(partitioned=True, slices=count) if count > 1 else Hints()
