"""Edits tables and recomputes their checksums, to make files that TensorFlow no longer writes."""

from pathlib import Path

import cramjam

from tf1_restore.storage.checkpoint.messages import MESSAGES
from tf1_restore.storage.encoding import checksum, varint
from tf1_restore.storage.encoding.table import MAGIC, SortedTable
from tf1_restore.storage.encoding.table_writer import build_table
from tf1_restore.storage.fs import files


def read_rows(path):
    with files.File(str(path)) as file:
        return SortedTable(file, 1 << 30).read_all(file)


def edit_row(path, key, kind, edit):
    rows = read_rows(path)
    message = MESSAGES.parse(kind, rows[key], "")
    edit(message)
    Path(path).write_bytes(build_table({**rows, key: message.SerializeToString()}))


def plain_block(rows):
    entries = (b"\0" + varint.encode(len(k)) + varint.encode(len(v)) + k + v for k, v in rows)
    return b"".join(entries) + bytes(4) + (1).to_bytes(4, "little")


def table_around(block, last_key=b"\xff\xff", kind=0):
    """A table with valid checksums whose one data block is any bytes."""
    table = bytearray()

    def append(data, kind):
        handle = varint.encode(len(table)) + varint.encode(len(data))
        stored = data + bytes([kind])
        table.extend(stored + checksum.masked_bytes(checksum.extend(0, stored)))
        return handle

    data_handle = append(block, kind)
    handles = append(plain_block([]), 0) + append(plain_block([(last_key, data_handle)]), 0)
    return bytes(table) + handles.ljust(40, b"\0") + MAGIC


def compress(path):
    block = bytes(cramjam.snappy.compress_raw(plain_block(read_rows(path).items())))
    Path(path).write_bytes(table_around(block, kind=1))
