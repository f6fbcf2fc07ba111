"""Lays out the data and the index of a V2 checkpoint."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from concurrent.futures import Executor, Future
from typing import IO, TYPE_CHECKING, Any, Iterable, Sequence

from tf1_restore.core.dtypes import dtype_number
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry, Shape
from tf1_restore.storage.checkpoint.messages import MESSAGES
from tf1_restore.storage.checkpoint.variable_length import encode_strings
from tf1_restore.storage.encoding import checksum
from tf1_restore.storage.encoding.table_writer import build_table
from tf1_restore.storage.fs import limits
from tf1_restore.storage.source import Piece
from tf1_restore.storage.tensors.slices import slice_key

if TYPE_CHECKING:
    import numpy as np

_WRITE_BACK_BYTES = 16 << 20
_QUEUED_WRITES = 8


class DataWriter:
    """Appends to the one data file."""

    def __init__(self, stream: IO[bytes], background: Executor) -> None:
        """`background` has one thread, which writes while the next bytes are read and verified."""
        self._stream, self._background = stream, background
        self._writes: deque[Future[int]] = deque()
        self._size = self._handed_over = 0

    def copy(self, piece: Piece, runs: Iterable[bytes]) -> Piece:
        """Appends a piece's stored bytes, and gives its new place.

        The old checksum is kept, so that damaged bytes can never gain a valid one.
        """
        offset = self._size
        for run in runs:
            self._write(run)
        return piece._replace(shard=0, offset=offset)

    def wait(self, leaving: int = 0) -> None:
        """Waits until at most `leaving` writes are queued. Raises if one has failed."""
        while len(self._writes) > leaving:
            self._writes.popleft().result()

    def encode(self, piece: Piece, chunks: Iterable[np.ndarray]) -> Piece:
        """Appends a piece's values, and gives it with its place, size and checksum."""
        from tf1_restore.storage.tensors.arrays import as_bytes

        offset, crc = self._size, 0
        if piece.dtype == "string":
            data, crc = encode_strings([item for chunk in chunks for item in chunk])
            self._write(data)
        else:
            for run in (as_bytes(chunk).tobytes() for chunk in chunks):
                crc = checksum.extend(crc, run)
                self._write(run)
        return piece._replace(offset=offset, size=self._size - offset, crc=checksum.masked(crc))

    def _write(self, data: bytes) -> None:
        self._writes.append(self._background.submit(self._stream.write, data))
        self.wait(leaving=_QUEUED_WRITES)
        self._size += len(data)
        pending = self._size - self._handed_over
        if pending >= 2 * _WRITE_BACK_BYTES:
            # This starts the disk now, so that it works while we read on. It is only advice.
            with contextlib.suppress(OSError, AttributeError):
                descriptor = self._stream.fileno()
                os.posix_fadvise(
                    descriptor, self._handed_over, _WRITE_BACK_BYTES, os.POSIX_FADV_DONTNEED
                )
            self._handed_over += _WRITE_BACK_BYTES


def stored_key(name: str) -> bytes:
    """Encodes a name for the index, and refuses one that the index cannot hold."""
    try:
        key = name.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        key = b""
    if key[:1] in (b"", b"\0") or len(key) > limits.MAX_NAME_BYTES:
        raise UsageError(
            f"{name!r:.100} cannot name a tensor: a name is text of 1 to "
            f"{limits.MAX_NAME_BYTES:,} bytes that does not begin with NUL."
        )
    return key


class IndexWriter:
    """Collects where each tensor lies, and builds the `.index` file."""

    def __init__(self, byte_order: str = "<") -> None:
        self._byte_order = byte_order
        self._rows: dict[bytes, bytes] = {}

    def add(self, name: str, entry: Entry, pieces: Sequence[Piece]) -> None:
        key = stored_key(name)
        if pieces[0].stored_box is None:
            self._rows[key] = _row(pieces[0])
            return
        listing = _described(entry.dtype, entry.shape)
        for piece in pieces:
            box = piece.stored_box or ()
            extents = [
                _nonzero(start=s) if n < 0 else {**_nonzero(start=s), "length": n} for s, n in box
            ]
            listing.slices.add(extent=extents)
            self._rows[slice_key(key, box)] = _row(piece)
        self._rows[key] = listing.SerializeToString()

    def finish(self, shard_count: int) -> bytes:
        """Gives the file's bytes. It may be called again with another shard count."""
        header = MESSAGES.new("BundleHeader", num_shards=shard_count, version={"producer": 1})
        if self._byte_order == ">":
            header.endianness = 1
        self._rows[b""] = header.SerializeToString()
        table = build_table(self._rows)
        if len(self._rows) > limits.MAX_ENTRIES or len(table) > limits.MAX_INDEX_BYTES:
            raise UsageError(
                "The index would be over the limits for reading it. Write fewer tensors."
            )
        return table


def _nonzero(**fields: int) -> dict[str, int]:
    """Drops the zeros, as TensorFlow's proto3 messages do."""
    return {name: value for name, value in fields.items() if value}


def _described(dtype: str, shape: Shape, **fields: int) -> Any:
    entry = MESSAGES.new("BundleEntry", dtype=dtype_number(dtype), **_nonzero(**fields))
    entry.shape.SetInParent()
    for size in shape:
        entry.shape.dim.add(**_nonzero(size=size))
    return entry


def _row(piece: Piece) -> bytes:
    place = {"shard_id": piece.shard, "offset": piece.offset, "size": piece.size}
    return _described(piece.dtype, piece.shape, crc32c=piece.crc, **place).SerializeToString()
