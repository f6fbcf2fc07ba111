"""Reads and writes a NumPy `.npz` file. Pickled arrays are listed, and never loaded."""

from __future__ import annotations

import contextlib
import errno
import re
import tokenize
import zipfile
import zlib
from typing import IO, Callable, Iterator, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.dtypes import needs_ml_dtypes, raw_code
from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.core.index import Entry, element_count
from tf1_restore.core.names import is_utf8
from tf1_restore.core.wording import printable
from tf1_restore.storage.fs import files, limits, read_ahead, zip_members
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import as_bytes, dtype_of, from_caller, owned_copy
from tf1_restore.storage.tensors.slices import Box, box_shape, chunk_boxes, whole

_MAX_DEFLATE_RATIO = 1100
_MALFORMED = (
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError, EOFError, OSError, OverflowError),
    *(ValueError, TypeError, SyntaxError, RuntimeError, IndexError, MemoryError),
)


class _StoredArray(NamedTuple):
    info: zipfile.ZipInfo
    header_bytes: int
    dtype: np.dtype
    column_major: bool


class NpzFile(Source):
    """Reads the arrays of an `.npz`. Opening reads only their headers."""

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._members: dict[str, _StoredArray] = {}
        index = {}
        with files.File(path) as file, self._explained(file), zipfile.ZipFile(
            file.handle
        ) as archive:
            self._identity = file.identity
            limits.check("the number of entries", len(archive.filelist), limits.MAX_ENTRIES, path)
            for info in archive.infolist():
                if not info.filename.endswith(".npy"):
                    raise ValueError(f"its member {info.filename!r} is no array")
                name = info.filename[:-4]
                if name in index or info.file_size > _MAX_DEFLATE_RATIO * file.size:
                    raise ValueError(f"{name!r} is there twice, or has an impossible size")
                with archive.open(info) as stream:
                    index[name] = self._describe(name, info, stream)
        self.index = index

    def _describe(self, name: str, info: zipfile.ZipInfo, stream: IO[bytes]) -> Entry:
        sizes, column_major, dtype = read_header(stream)
        shape = limits.checked_shape(sizes, name, self.prefix)
        self._members[name] = _StoredArray(info, stream.tell(), dtype, column_major)
        if dtype.hasobject:
            return Entry(shape, "pickle")
        expected = stream.tell() + element_count(shape) * dtype.itemsize
        if expected != info.file_size or not dtype.itemsize:
            raise ValueError(f"the size of {name!r} does not match its shape")
        return Entry(shape, dtype_of(dtype))

    def read(self, name: str) -> np.ndarray:
        entry = self.decodable(name)
        (flat,) = self._runs(name, [element_count(entry.shape)])
        order = "F" if self._members[name].column_major else "C"
        return owned_copy(flat.reshape(entry.shape, order=order), entry.dtype)  # type: ignore[call-overload]

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        if self._members[name].column_major:
            return super().chunks(name, part)
        boxes = chunk_boxes(whole(self.decodable(name).shape))
        return self._runs(name, [element_count(box_shape(box)) for box in boxes])

    def extents(self, name: str) -> list[read_ahead.Extent]:
        return [zip_members.extent_of(self.prefix, self._members[name].info)]

    def held_checksums(self, name: str) -> list[int]:
        return [self._members[name].info.CRC]

    def _runs(self, name: str, counts: list[int]) -> Iterator[np.ndarray]:
        """Reads an array from its start, as flat arrays with these numbers of elements."""
        info, header_bytes, dtype, _ = self._members[name]
        with read_ahead.reopened(self.prefix, self._identity) as file, self._explained(file, name):
            stream = zip_members.stream_of(file, info)
            stream.read(header_bytes)
            for count in counts:
                data = stream.read(count * dtype.itemsize)
                yield from_caller(np.frombuffer(data, dtype).reshape(count), name)[0]

    @contextlib.contextmanager
    def _explained(self, file: files.File, name: str = "") -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except _MALFORMED as error:
            # A damaged offset gives EINVAL, and a damaged header can exhaust Python's parser.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                with files.explained("read", self.prefix):
                    raise
            if isinstance(error, MemoryError) and name:
                raise
            if not file.head().startswith(b"PK"):
                reject_impostor(file)
            where = f" at {printable(name)}" if name else ""
            raise CheckpointError(
                f"{self.prefix} is truncated or damaged{where}, or is no .npz file: {error}."
            ) from None


open_file = NpzFile


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Reads an `.npy` header, and gives the shape, whether it is column-major, and the dtype."""
    formats = np.lib.format
    first = formats.read_magic(stream) == (1, 0)
    return (formats.read_array_header_1_0 if first else formats.read_array_header_2_0)(stream)


# Unpacked by another tool, a member with such a name would land outside the folder.
_ESCAPING_NAME = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)|[\\\0]")


def objection(name: str, entry: Entry) -> str:
    if _ESCAPING_NAME.search(name) or not is_utf8(name):
        return "the name is not safe as a path in a zip file"
    held = raw_code(entry.dtype) and not needs_ml_dtypes(entry.dtype) and entry.dtype[0] != "q"
    return "" if held else f"it has no {entry.dtype}"


def write(
    stream: IO[bytes], source: Source, names: Sequence[str], done: Callable[[str], None]
) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            entry = source.index[name]
            dtype, chunks = np.dtype(raw_code(entry.dtype)), source.chunks(name)
            if entry.dtype == "string":
                strings = source.read(name).reshape(-1).tolist()
                if any(string.endswith(b"\0") for string in strings):
                    raise Error(
                        f".npz would drop the trailing NULs in {printable(name)}. Use .json."
                    )
                fixed = np.array(strings, "S")
                dtype, chunks = fixed.dtype, iter([fixed])
            header = {"descr": dtype.str, "fortran_order": False, "shape": entry.shape}
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for chunk in chunks:
                    member.write(as_bytes(chunk).data)
            done(name)
