"""Lays out a sorted table, byte for byte as TensorFlow does."""

from __future__ import annotations

import os.path
import struct
from typing import Mapping

from tf1_restore.storage.encoding import checksum, varint
from tf1_restore.storage.encoding.table import FOOTER_BYTES, MAGIC

_BLOCK_BYTES = 256 << 10


class _Block:
    """A block that is being filled. Each key holds only what differs from the one before it.

    Every `restart_interval` keys, one is stored whole, and its offset is listed at the block's end.
    """

    def __init__(self, restart_interval: int) -> None:
        self._interval = restart_interval
        self._data = bytearray()
        self._restarts = [0]
        self.count = 0
        self.last_key = b""

    def add(self, key: bytes, value: bytes) -> None:
        shared = 0
        if self.count % self._interval:
            shared = len(os.path.commonprefix([self.last_key, key]))  # noqa: RUF071
        elif self.count:
            self._restarts.append(len(self._data))
        for number in (shared, len(key) - shared, len(value)):
            self._data += varint.encode(number)
        self._data += key[shared:] + value
        self.count += 1
        self.last_key = key

    @property
    def size(self) -> int:
        return len(self._data) + 4 * len(self._restarts) + 4

    def append_to(self, table: bytearray) -> bytes:
        """Writes the block at the table's end, and gives its encoded offset and size."""
        words = (*self._restarts, len(self._restarts))
        block = bytes(self._data) + struct.pack(f"<{len(words)}I", *words)
        handle = varint.encode(len(table)) + varint.encode(len(block))
        table += block + b"\0" + checksum.masked_bytes(checksum.extend(0, block + b"\0"))
        return handle


def build_table(rows: Mapping[bytes, bytes]) -> bytes:
    table = bytearray()
    index, block = _Block(1), _Block(16)
    for key in sorted(rows):
        if block.size >= _BLOCK_BYTES:
            index.add(block.last_key, block.append_to(table))
            block = _Block(16)
        block.add(key, rows[key])
    if block.count:
        index.add(_short_successor(block.last_key), block.append_to(table))
    handles = _Block(1).append_to(table) + index.append_to(table)
    return bytes(table) + handles.ljust(FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC


def _short_successor(key: bytes) -> bytes:
    """Gives a short key that sorts after this one, or the key itself if there is none."""
    skipped = len(key) - len(key.lstrip(b"\xff"))
    return key if skipped == len(key) else key[:skipped] + bytes([key[skipped] + 1])
