"""Reads and writes a NumPy `.npz` file."""

from __future__ import annotations

import contextlib
import errno
import io
import re
import zipfile
import zlib
from typing import IO, Callable, Iterator, Sequence

import numpy as np

from tf1_restore.core.dtypes import needs_ml_dtypes, raw_code
from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.core.index import Entry
from tf1_restore.core.names import is_utf8
from tf1_restore.core.wording import printable
from tf1_restore.storage.formats.pickled.arrays import read_header
from tf1_restore.storage.formats.pickled.contents import contents_of, note_left_out
from tf1_restore.storage.formats.pickled.unpickling import MALFORMED, Unpickler
from tf1_restore.storage.formats.stored_arrays import SequentialSource, StoredArray
from tf1_restore.storage.fs import files, limits, read_ahead, zip_members
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.fs.window import skip
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import as_bytes

_MAX_DEFLATE_RATIO = 1100
_MALFORMED = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *MALFORMED)


class NpzFile(SequentialSource):
    """Reads the arrays of an `.npz`. Opening reads only their headers, and any pickles."""

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._arrays: dict[str, StoredArray] = {}
        self._members: dict[str, zipfile.ZipInfo] = {}  # an array from a pickle has none
        with files.File(path) as file, self._explained(file), zip_members.open_zip(file) as archive:
            self._identity = file.identity
            for member in archive.infolist():
                if not member.filename.endswith(".npy"):
                    raise ValueError(f"its member {member.filename!r} is no array")
                if member.file_size > _MAX_DEFLATE_RATIO * file.size:
                    raise ValueError(f"{member.filename!r} has an impossible size")
                with archive.open(member) as stream:
                    arrays = self._arrays_in(member, stream, limits.unpacked(file.size))
                if not self._arrays.keys().isdisjoint(arrays):
                    raise ValueError(f"{member.filename!r} is there twice")
                self._arrays.update(arrays)
        self.index = {
            name: Entry(array.shape, "pickle") if array.dtype.hasobject else array.entry
            for name, array in self._arrays.items()
        }

    def _arrays_in(
        self, member: zipfile.ZipInfo, stream: IO[bytes], max_bytes: int
    ) -> dict[str, StoredArray]:
        """Gives a member's array, or the arrays in its pickled list or dict."""
        name = member.filename[: -len(".npy")]
        array = read_header(stream, name, self.prefix)
        if array.dtype.hasobject:
            limits.check(f"the size of {name}", member.file_size, max_bytes, self.prefix)
            data = stream.read()
            root = Unpickler(io.BytesIO(data), len(data), self.prefix).load()
            found, left_out = contents_of({name: root}, self.prefix)
            if found:
                note_left_out(self.prefix, left_out)
                return {key: each.tensor for key, each in found.items()}
        elif stream.tell() + array.size != member.file_size or not array.dtype.itemsize:
            raise ValueError(f"the size of {name!r} does not match its shape")
        self._members[name] = member
        return {name: array}

    def runs(self, name: str, counts: Sequence[int]) -> Iterator[np.ndarray]:
        array, member = self._arrays[name], self._members.get(name)
        with read_ahead.reopened(self.prefix, self._identity) as file:
            if not member:
                yield from array.runs_in(file, counts)
                return
            with zip_members.reading(file, member, name) as stream:
                skip(stream, member.file_size - array.size)
                yield from array.runs_from(stream, counts)

    def extents(self, name: str) -> list[read_ahead.Extent]:
        member = self._members.get(name)
        return [zip_members.extent_of(self.prefix, member)] if member else []

    def held_checksums(self, name: str) -> list[int]:
        return [self._members[name].CRC] if name in self._members else []

    @contextlib.contextmanager
    def _explained(self, file: files.File) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except _MALFORMED as error:
            # A damaged offset gives EINVAL.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                with files.explained("read", self.prefix):
                    raise
            if not file.head().startswith(b"PK"):
                reject_impostor(file)
            raise CheckpointError(
                f"{self.prefix} is truncated or damaged, or is no .npz file: {error}."
            ) from None


open_file = NpzFile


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
