"""Reads the bytes of a V2 checkpoint's tensors, and verifies their checksums."""

from __future__ import annotations

import contextlib
from typing import Iterator

import numpy as np

from tf1_restore.core.dtypes import item_size, raw_code
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import element_count
from tf1_restore.core.wording import printable
from tf1_restore.storage.checkpoint import variable_length
from tf1_restore.storage.checkpoint.bundle_index import BundleIndex
from tf1_restore.storage.encoding import checksum
from tf1_restore.storage.fs import read_ahead
from tf1_restore.storage.fs.files import File, is_url
from tf1_restore.storage.source import Piece
from tf1_restore.storage.tensors.arrays import allocate, as_bytes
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
    """Reads one piece from start to end, and verifies it on reaching the end.

    It holds no file between reads, because a tensor may lie in more shards than can be open.
    """

    def __init__(self, bundle: BundleIndex, piece: Piece) -> None:
        self._bundle, self.piece = bundle, piece
        self._done = self._crc = 0

    @property
    def is_finished(self) -> bool:
        return self._done == self.piece.size

    def fill(self, array: np.ndarray) -> None:
        """Reads the piece's next elements into the array."""
        if self.piece.dtype == "string":
            strings = np.empty(array.size, object)
            strings[:] = self.read_variable_length()[1]
            array[...] = strings.reshape(array.shape)
            return
        direct = array if array.flags.c_contiguous else np.empty(array.shape, array.dtype)
        buffer = as_bytes(direct)
        with self._open() as file:
            for start in range(0, len(buffer), _READ_BYTES):
                part = buffer[start : start + _READ_BYTES]
                file.read_into(self.piece.offset + self._done, part.data)
                self._count(part)
            self._verify_at_the_end(file)
        if not array.dtype.newbyteorder(self._bundle.byte_order).isnative:  # type: ignore[arg-type]
            direct.byteswap(inplace=True)
        if direct is not array:
            array[...] = direct

    def next_run(self) -> bytes:
        with self._open() as file:
            size = min(_READ_BYTES, self.piece.size - self._done)
            run = file.read(self.piece.offset + self._done, size)
            self._count(run)
            self._verify_at_the_end(file)
        return run

    def read_variable_length(self) -> tuple[bytes, list[bytes]]:
        """Gives the stored bytes of strings or variants and, for strings, the elements."""
        piece, order = self.piece, self._bundle.byte_order
        strings: list[bytes] = []
        crc = None
        with self._open() as file:
            data, count = file.read(piece.offset, piece.size), element_count(piece.shape)
            with contextlib.suppress(IndexError):
                if piece.dtype == "string":
                    strings, crc = variable_length.decode_strings(data, count, order)
                else:
                    crc = variable_length.variants_crc(data, count, order)
            self._require(crc, file)
        return data, strings

    def _open(self) -> File:
        return self._bundle.open_shard(self.piece.shard, self.piece.offset + self.piece.size)

    def _count(self, run: bytes | np.ndarray) -> None:
        self._crc = checksum.extend(self._crc, run)
        self._done += len(run)

    def _verify_at_the_end(self, file: File) -> None:
        if self.is_finished:
            self._require(self._crc, file)

    def _require(self, crc: int | None, file: File) -> None:
        if crc is None or checksum.masked(crc) != self.piece.crc:
            self._bundle.explain_bad_data(file)
            raise CheckpointError(
                f"{printable(self.piece.name)} is damaged: the checksum of its "
                f"{self.piece.size:,} bytes at byte {self.piece.offset:,} of {file.path} "
                "does not match the index. Copy or download the checkpoint again."
            )


def read_tensor(bundle: BundleIndex, name: str, part: Box | None = None) -> np.ndarray:
    """Reads and verifies a whole tensor, or the stored slice `part`."""
    dtype = bundle.decodable(name).dtype
    box, pieces = _chosen(bundle, name, part)
    with read_ahead.expecting(_remote(bundle, pieces)):
        if len(pieces) > 1 or pieces[0].size > _READ_BYTES or dtype == "string":
            bundle.require_data(pieces)  # before a declared size is allocated
        array = allocate(box_shape(box), dtype)
        for piece in pieces:
            _Cursor(bundle, piece).fill(array[box_index(piece.box, box)])
    return array


def stream_tensor(bundle: BundleIndex, name: str, part: Box | None) -> Iterator[np.ndarray]:
    """Gives a tensor in flat chunks, which share one buffer.

    Row-major order in the tensor is row-major order in each slice, so each slice is read once.
    """
    dtype = bundle.decodable(name).dtype
    box, pieces = _chosen(bundle, name, part)
    if not item_size(dtype):
        array = read_tensor(bundle, name, part)
        yield from (array[box_index(chunk, box)].reshape(-1) for chunk in chunk_boxes(box))
        return
    waiting = sorted(pieces, key=lambda piece: [start for start, _ in piece.box], reverse=True)
    begun: list[_Cursor] = []
    buffer = np.empty(min(CHUNK_ELEMENTS, element_count(box_shape(box))), raw_code(dtype))
    with read_ahead.expecting(_remote(bundle, pieces)):
        if len(pieces) > 1:
            bundle.require_data(pieces)
        for chunk in chunk_boxes(box):
            shape, last = box_shape(chunk), [start + length - 1 for start, length in chunk]
            flat = buffer[: element_count(shape)]
            while waiting and [start for start, _ in waiting[-1].box] <= last:
                begun.append(_Cursor(bundle, waiting.pop()))
            for cursor in begun:
                common = intersection(chunk, cursor.piece.box)
                if common is not None:
                    cursor.fill(flat.reshape(shape)[box_index(common, chunk)])
            begun = [cursor for cursor in begun if not cursor.is_finished]
            yield flat


def stored_bytes(bundle: BundleIndex, piece: Piece) -> Iterator[bytes]:
    """Gives the piece as it lies in the file. It is verified before its last run is given."""
    cursor = _Cursor(bundle, piece)
    if piece.dtype in ("string", "variant"):
        yield cursor.read_variable_length()[0]
        return
    if not item_size(piece.dtype) and not piece.dtype.startswith("unknown"):
        bundle.decodable(piece.name)
    yield cursor.next_run()
    while not cursor.is_finished:
        yield cursor.next_run()


def _chosen(bundle: BundleIndex, name: str, part: Box | None) -> tuple[Box, list[Piece]]:
    """Gives the box to read, and the pieces that fill it."""
    if part is None:
        return whole(bundle.index[name].shape), bundle.pieces(name)
    piece = bundle.pieces_by_box(name)[part]
    return piece.box, [piece]


def _remote(bundle: BundleIndex, pieces: list[Piece]) -> list[read_ahead.Extent]:
    """Gives the bytes to read ahead, which is worth it only at a URL."""
    return list(map(bundle.extent, pieces)) if is_url(bundle.prefix) else []
