"""Reads the bytes of a V2 checkpoint's tensors, and verifies their checksums."""

from __future__ import annotations

import contextlib
from typing import Iterator

import numpy as np

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import element_count
from tf1_restore.core.wording import printable
from tf1_restore.storage.checkpoint import variable_length
from tf1_restore.storage.checkpoint.bundle_index import BundleIndex
from tf1_restore.storage.encoding import checksum
from tf1_restore.storage.fs.files import File
from tf1_restore.storage.source import Piece
from tf1_restore.storage.tensors.arrays import allocate, as_bytes
from tf1_restore.storage.tensors.dtypes import item_size, raw_code
from tf1_restore.storage.tensors.slices import (
    CHUNK_ELEMENTS,
    Box,
    box_index,
    box_shape,
    chunk_boxes,
    intersection,
    whole,
)

_READ_BYTES = 1 << 20  # the checksum is taken while these are still in the processor's cache


class _Cursor:
    """Reads one piece from start to end, and verifies it on reaching the end."""

    def __init__(self, bundle: BundleIndex, piece: Piece, file: File) -> None:
        self._bundle, self.piece, self.file = bundle, piece, file
        self._done = self._crc = 0

    def fill_bytes(self, buffer: np.ndarray) -> None:
        for start in range(0, len(buffer), _READ_BYTES):
            part = buffer[start : start + _READ_BYTES]
            self.file.read_into(self.piece.offset + self._done, part)
            self._crc = checksum.extend(self._crc, part)
            self._done += len(part)
        if self._done == self.piece.size:
            self.require(self._crc)

    def fill(self, array: np.ndarray) -> None:
        direct = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
        self.fill_bytes(as_bytes(direct))
        if not array.dtype.newbyteorder(self._bundle.byte_order).isnative:  # type: ignore[arg-type]
            direct.byteswap(inplace=True)
        if direct is not array:
            array[...] = direct

    def read_variable_length(self) -> tuple[bytes, list[bytes]]:
        """The stored bytes and, for a string tensor, its elements."""
        piece, order = self.piece, self._bundle.byte_order
        data, count = self.file.read(piece.offset, piece.size), element_count(piece.shape)
        strings: list[bytes] = []
        crc = None
        with contextlib.suppress(IndexError):
            if piece.dtype == "string":
                strings, crc = variable_length.decode_strings(data, count, order)
            else:
                crc = variable_length.variants_crc(data, count, order)
        self.require(crc)
        return data, strings

    def require(self, crc: int | None) -> None:
        if crc is None or checksum.masked(crc) != self.piece.crc:
            self._bundle.explain_bad_data(self.file)
            raise CheckpointError(
                f"{printable(self.piece.name)} is damaged: the checksum of its "
                f"{self.piece.size:,} bytes at byte {self.piece.offset:,} of {self.file.path} "
                "does not match the index. Copy or download the checkpoint again."
            )


@contextlib.contextmanager
def _cursors(bundle: BundleIndex, pieces: list[Piece]) -> Iterator[list[_Cursor]]:
    if len(pieces) > 1:
        bundle.require_data(pieces)
    with contextlib.ExitStack() as stack:
        shards: dict[int, File] = {}
        for piece in pieces:
            if piece.shard not in shards:
                file = bundle.open_shard(piece.shard, piece.offset + piece.size)
                shards[piece.shard] = stack.enter_context(file)
        yield [_Cursor(bundle, piece, shards[piece.shard]) for piece in pieces]


def read_tensor(bundle: BundleIndex, name: str) -> np.ndarray:
    entry = bundle.decodable(name)
    with _cursors(bundle, bundle.pieces(name)) as cursors:
        array = allocate(entry.shape, entry.dtype)
        for cursor in cursors:
            region = array[box_index(cursor.piece.box)]
            if entry.dtype == "string":
                strings = np.empty(region.size, object)
                strings[:] = cursor.read_variable_length()[1]
                region[...] = strings.reshape(region.shape)
            else:
                cursor.fill(region)
    return array


def stream_tensor(bundle: BundleIndex, name: str, part: Box | None) -> Iterator[np.ndarray]:
    """Row-major order in the tensor is row-major order in each slice, so each is read once."""
    entry = bundle.index[name]
    pieces = [piece for piece in bundle.pieces(name) if part in (None, piece.stored_box)]
    box = whole(entry.shape) if part is None else pieces[0].box
    with _cursors(bundle, pieces) as cursors:
        buffer = np.empty(min(CHUNK_ELEMENTS, element_count(entry.shape)), raw_code(entry.dtype))
        for chunk in chunk_boxes(box):
            shape = box_shape(chunk)
            flat = buffer[: element_count(shape)]
            for cursor in cursors:
                common = intersection(chunk, cursor.piece.box)
                if common is not None:
                    cursor.fill(flat.reshape(shape)[box_index(common, chunk)])
            yield flat


def stored_bytes(bundle: BundleIndex, piece: Piece) -> Iterator[bytes]:
    """The piece as it lies in the file, verified once the last run has been taken."""
    with _cursors(bundle, [piece]) as (cursor,):
        if piece.dtype in ("string", "variant"):
            yield cursor.read_variable_length()[0]
            return
        if not item_size(piece.dtype) and not piece.dtype.startswith("unknown"):
            bundle.decodable(piece.name)
        crc = 0
        for start in range(0, piece.size, _READ_BYTES):
            run = cursor.file.read(piece.offset + start, min(_READ_BYTES, piece.size - start))
            crc = checksum.extend(crc, run)
            yield run
        cursor.require(crc)
