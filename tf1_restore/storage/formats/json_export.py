"""Writes tensors as `.json`, so that they read back exactly."""

from __future__ import annotations

from typing import IO, Callable, Sequence

from tf1_restore.render import json
from tf1_restore.storage.formats.text_export import nested_list, objection
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers

__all__ = ["objection", "write"]


def write(
    stream: IO[bytes], source: Source, names: Sequence[str], done: Callable[[str], None]
) -> None:
    stream.write(b"{")
    for position, name in enumerate(names):
        entry = source.index[name]
        fields = f'"dtype": "{entry.dtype}", "shape": {list(entry.shape)}, "values": '
        stream.write(f"{',' if position else ''}\n{json.dumps(name)}: {{{fields}".encode())
        for piece in nested_list(numbers(source.read(name), entry.dtype), json.dumps):
            stream.write(piece.encode())
        stream.write(b"}")
        done(name)
    stream.write(b"\n}\n")
