"""Writes tensors as `.txt`: a name and a shape, and then the values as a Python list."""

from __future__ import annotations

from typing import IO, Callable, Iterator, Sequence

import numpy as np

from tf1_restore.core.dtypes import raw_code
from tf1_restore.core.index import Entry, element_count
from tf1_restore.core.wording import printable, shape_text
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers
from tf1_restore.storage.tensors.slices import CHUNK_ELEMENTS


def objection(name: str, entry: Entry) -> str:
    return "" if raw_code(entry.dtype) else f"it has no {entry.dtype}"


def nested_list(values: np.ndarray, to_text: Callable[[object], str]) -> Iterator[str]:
    """Writes an array as a nested list, in pieces, so that few Python numbers exist at once."""
    if values.size <= CHUNK_ELEMENTS:
        yield to_text(values.tolist())
        return
    stride = CHUNK_ELEMENTS // element_count(values.shape[1:])
    for start in range(0, len(values), stride or 1):
        yield ", " if start else "["
        if stride:
            yield to_text(values[start : start + stride].tolist())[1:-1]
        else:
            yield from nested_list(values[start], to_text)
    yield "]"


def write(
    stream: IO[bytes], source: Source, names: Sequence[str], done: Callable[[str], None]
) -> None:
    for name in names:
        entry = source.index[name]
        stream.write(f"{printable(name)} {shape_text(entry.shape)}\n".encode())
        for piece in nested_list(numbers(source.read(name), entry.dtype), repr):
            stream.write(piece.encode())
        stream.write(b"\n")
        done(name)
