"""Reads the arrays of an `.npy` or a `.pkl`. Such a file has no checksum."""

from __future__ import annotations

import io
import os.path
import tokenize
from dataclasses import replace
from typing import IO, Iterator, Sequence

import numpy as np

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.formats.pickled.contents import explained, has_more, tensors_in
from tf1_restore.storage.formats.pickled.unpickling import MALFORMED, Unpickler
from tf1_restore.storage.formats.stored_arrays import (
    SequentialSource,
    StoredArray,
    column_major_axes,
)
from tf1_restore.storage.fs import files, limits, read_ahead
from tf1_restore.storage.fs.window import Window

_NPY = b"\x93NUMPY"


class ArraysFile(SequentialSource):
    """Opening reads the small arrays. A large one stays in the file until it is wanted."""

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        with files.File(path) as file, explained(file, "file of arrays"):
            self._identity = file.identity
            saved = list(_saved_objects(file))
            found = tensors_in(saved if saved[1:] else saved[0], path).values()
        # Several objects may have been saved into one file. Those with arrays are then numbered.
        start = 1 if saved[1:] and len({each.path[0] for each in found}) == 1 else 0
        stem = os.path.splitext(files.split(path)[1])[0]  # names an array that has no key
        self._arrays = {"/".join(each.path[start:]) or stem: each.tensor for each in found}
        self.index = {name: array.entry for name, array in self._arrays.items()}

    def runs(self, name: str, counts: Sequence[int]) -> Iterator[np.ndarray]:
        with read_ahead.reopened(self.prefix, self._identity) as file:
            yield from self._arrays[name].runs_in(file, counts)

    def extents(self, name: str) -> list[read_ahead.Extent]:
        return self._arrays[name].extents(self.prefix)


open_file = ArraysFile


def read_header(stream: IO[bytes], name: str, path: str) -> StoredArray:
    """Reads an `.npy` header. The array's place is the stream's position after it."""
    formats = np.lib.format
    try:
        first = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if first else formats.read_array_header_2_0
        sizes, column_major, dtype = read(stream)
    except (tokenize.TokenError, SyntaxError, RuntimeError, MemoryError) as error:
        raise ValueError("its header cannot be parsed") from error
    array = StoredArray(limits.checked_shape(sizes, name, path), dtype, stream.tell())
    return replace(array, axes=column_major_axes(len(sizes))) if column_major else array


def _saved_objects(file: files.File) -> Iterator[object]:
    """Gives what each `np.save` or `pickle.dump` wrote into the file."""
    stream = io.BufferedReader(Window(file, 0, file.size), 1 << 20)
    yield _next_object(file, stream)
    while has_more(file, stream.tell()):
        start = stream.tell()
        try:
            yield _next_object(file, stream)
        except MALFORMED:
            raise CheckpointError(
                f"{file.path} goes on at byte {start:,} with something that is no pickle of its "
                "own, as when one Pickler dumps twice. Save all the arrays in one dict."
            ) from None


def _next_object(file: files.File, stream: IO[bytes]) -> object:
    is_npy = file.read(stream.tell(), min(len(_NPY), file.size - stream.tell())) == _NPY
    array = read_header(stream, "its array", file.path) if is_npy else None
    if array is None or array.dtype.hasobject:
        return Unpickler(stream, file.size, file.path, leave_large=True).load()
    if stream.seek(array.size, io.SEEK_CUR) > file.size:
        raise EOFError
    return array
