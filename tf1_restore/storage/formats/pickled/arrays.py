"""Reads the arrays of an `.npy` or a `.pkl`. The file is read whole, and has no checksum."""

from __future__ import annotations

import io
import os.path
import tokenize

import numpy as np

from tf1_restore.core.index import element_count
from tf1_restore.storage.formats.memory import ArraySource
from tf1_restore.storage.formats.npz import read_header
from tf1_restore.storage.formats.pickled.contents import explained, tensors_in
from tf1_restore.storage.formats.pickled.unpickling import Unpickler
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.source import Source


def open_file(path: str) -> Source:
    with files.File(path) as file, explained(file, "file of arrays"):
        stream = io.BytesIO(file.read(0, file.size))
        root = _lone_array(stream, path) if file.head().startswith(b"\x93NUMPY") else None
        if root is None:
            root = Unpickler(stream, file.size).load()
        found = tensors_in(root, path, lambda _: None)
        stem = os.path.splitext(files.split(path)[1])[0]  # names an array that has no key
        source = ArraySource({name or stem: each.tensor for name, each in found.items()})
    source.prefix, source.paths = path, [path]
    return source


def _lone_array(stream: io.BytesIO, path: str) -> np.ndarray | None:
    """Reads the one array of an `.npy`, or gives None if a pickle follows the header."""
    try:
        sizes, column_major, dtype = read_header(stream)
    except (tokenize.TokenError, SyntaxError, RuntimeError, MemoryError) as error:
        raise ValueError("its header cannot be parsed") from error
    if dtype.hasobject:
        return None
    shape, data = limits.checked_shape(sizes, "its array", path), stream.read()
    if len(data) < element_count(shape) * dtype.itemsize:
        raise EOFError
    return np.frombuffer(data, dtype).reshape(shape, order="F" if column_major else "C")
