"""Reads the sorted table that is a V2 index, or a whole V1 file."""

from __future__ import annotations

import bisect
import re
from typing import Iterator, NamedTuple

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.encoding import checksum, varint
from tf1_restore.storage.fs import limits
from tf1_restore.storage.fs.files import File, is_file
from tf1_restore.storage.fs.impostors import reject_impostor

MAGIC = bytes.fromhex("57fb808b247547db")
FOOTER_BYTES = 48
_TRAILER_BYTES = 5
_SMALL_ROW_BYTES = 1 << 14

_PLAIN, _SNAPPY = 0, 1
_MAX_SNAPPY_RATIO = 22  # the longest copy gives 64 bytes for 3


PART_OF_A_CHECKPOINT = re.compile(r"(\.index|\.meta|-\d{5}-of-\d{5})$")


class _Handle(NamedTuple):
    """Where a block lies. Its trailer, with the compression type and the checksum, comes after."""

    offset: int
    size: int


def is_table(file: File) -> bool:
    return file.size >= FOOTER_BYTES and file.read(file.size - len(MAGIC), len(MAGIC)) == MAGIC


class SortedTable:
    """The block index of a table. Each read takes the file as an argument, so none stays open."""

    def __init__(self, file: File, block_limit: int) -> None:
        if not is_table(file):
            reject_impostor(file)
            # A table begins with the empty key, unless its first block is compressed.
            is_a_table = file.head()[:2] in (b"", b"\0", b"\0\0") or is_file(f"{file.path}.meta")
            if not (is_a_table or PART_OF_A_CHECKPOINT.search(file.path)):
                raise CheckpointError(
                    f"{file.path} is in no known format: it is no TensorFlow checkpoint, and no "
                    "Keras, PyTorch, NumPy or safetensors file or archive of one."
                )
            raise CheckpointError(
                f"{file.path} is truncated, or is no checkpoint file: its {file.size:,} bytes do "
                "not end in a table's footer. Copy or download it again."
            )
        self._block_limit = block_limit
        footer_offset = file.size - FOOTER_BYTES
        footer = file.read(footer_offset, FOOTER_BYTES)
        _, position = _handle(file, footer, 0, footer_offset)
        index, _ = _handle(file, footer, position, footer_offset)
        self._last_keys: list[bytes] = []
        self._blocks: list[_Handle] = []
        self._recent: dict[bytes, bytes] = {}  # the small rows of the block that was read last
        end = 0
        for key, value in _entries(file, _block(file, index, limits.MAX_INDEX_BYTES), index):
            handle, _ = _handle(file, value, 0, index.offset)
            if handle.offset < end:
                raise _damaged(file, index.offset, "its blocks overlap")
            end = handle.offset + handle.size + _TRAILER_BYTES
            self._last_keys.append(key)
            self._blocks.append(handle)

    def read_all(self, file: File) -> dict[bytes, bytes]:
        rows: dict[bytes, bytes] = {}
        last, total = None, 0
        for handle in self._blocks:
            for key, value in _entries(file, _block(file, handle, self._block_limit), handle):
                if last is not None and key <= last:
                    raise _damaged(file, handle.offset, "its keys are out of order")
                rows[key], last = value, key
                total += len(key) + len(value)
                if len(rows) > limits.MAX_ENTRIES or total > 2 * limits.MAX_INDEX_BYTES:
                    limits.check("the number of entries", len(rows), limits.MAX_ENTRIES, file.path)
                    limits.check("the unpacked size", total, 2 * limits.MAX_INDEX_BYTES, file.path)
        return rows

    def look_up(self, file: File, key: bytes) -> bytes | None:
        rows = self._recent
        if key in rows:
            return rows[key]
        for handle in self._block_of(key):
            rows = dict(_entries(file, _block(file, handle, self._block_limit), handle))
            self._recent = {key: row for key, row in rows.items() if len(row) < _SMALL_ROW_BYTES}
        return rows.get(key)

    def places(self, key: bytes) -> list[tuple[int, int]]:
        """Gives the offset and the size of what `look_up` would read."""
        return [(offset, size + _TRAILER_BYTES) for offset, size in self._block_of(key)]

    def _block_of(self, key: bytes) -> list[_Handle]:
        """Gives the one block that may hold the key, or none."""
        position = bisect.bisect_left(self._last_keys, key)
        return self._blocks[position : position + 1]


def _damaged(file: File, offset: int, how: str) -> CheckpointError:
    return CheckpointError(
        f"{file.path} is damaged at byte {offset:,}: {how}. Copy or download it again."
    )


def _handle(file: File, data: bytes, position: int, where: int) -> tuple[_Handle, int]:
    """Decodes a block's address, and gives the position after it. `where` is for the error."""
    try:
        offset, position = varint.decode(data, position)
        size, position = varint.decode(data, position)
    except IndexError:
        raise _damaged(file, where, "a block's address is malformed") from None
    if offset + size + _TRAILER_BYTES > file.size - FOOTER_BYTES:
        raise _damaged(file, where, "a block lies beyond the end of the file")
    return _Handle(offset, size), position


def _block(file: File, handle: _Handle, limit: int) -> bytes:
    """Reads a block, verifies it, and decompresses it."""
    limits.check("the size of a block", handle.size, limit, file.path)
    stored = file.read(handle.offset, handle.size)
    trailer = file.read(handle.offset + handle.size, _TRAILER_BYTES)
    crc = checksum.extend(checksum.extend(0, stored), trailer[:1])
    if checksum.masked_bytes(crc) != trailer[1:]:
        raise _damaged(file, handle.offset, "a block's checksum does not match")
    if trailer[0] == _PLAIN:
        return stored
    if trailer[0] != _SNAPPY:
        raise _damaged(file, handle.offset, f"compression type {trailer[0]} is unknown")
    import cramjam

    try:
        size, _ = varint.decode(stored, 0)
        limits.check("a block's size", size, min(limit, _MAX_SNAPPY_RATIO * len(stored)), file.path)
        return bytes(cramjam.snappy.decompress_raw(stored))
    except (IndexError, cramjam.DecompressionError):
        raise _damaged(file, handle.offset, "a Snappy block is malformed") from None


def _entries(file: File, block: bytes, handle: _Handle) -> Iterator[tuple[bytes, bytes]]:
    """Gives a block's keys and values. Each key shares a prefix with the one before it."""
    end = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1)
    position, key, count, key_bytes = 0, b"", 0, 0
    while position < end:
        try:
            shared, fresh, length = block[position], block[position + 1], block[position + 2]
            if shared | fresh | length < 0x80:
                position += 3
            else:
                shared, position = varint.decode(block, position)
                fresh, position = varint.decode(block, position)
                length, position = varint.decode(block, position)
        except IndexError:
            break
        start = position + fresh
        if shared > len(key) or start + length > end:
            position = -1
            break
        count, key_bytes = count + 1, key_bytes + shared + fresh
        if shared + fresh > limits.MAX_KEY_BYTES or not count % 4096:
            limits.check("the length of a name", shared + fresh, limits.MAX_KEY_BYTES, file.path)
            limits.check("the number of entries", count, limits.MAX_ENTRIES, file.path)
            limits.check("the size of the keys", key_bytes, limits.MAX_INDEX_BYTES, file.path)
        key = key[:shared] + block[position:start]
        position = start + length
        yield key, block[start:position]
    if position != end:
        raise _damaged(file, handle.offset, "a block's entries are malformed")
