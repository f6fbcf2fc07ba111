"""Opens one HDF5 file through h5py, which may lie inside the zip of a `.keras` file."""

from __future__ import annotations

import contextlib
import io
import json
import struct
import zipfile
import zlib
from typing import IO, TYPE_CHECKING, Iterator

import numpy as np

from tf1_restore.core.errors import CheckpointError, Error, MissingDependencyError
from tf1_restore.core.wording import first_few, printable
from tf1_restore.storage.formats.stored_arrays import StoredArray
from tf1_restore.storage.fs import files, limits, read_ahead, zip_members
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.fs.window import Window, fill, skip
from tf1_restore.storage.notes import note

if TYPE_CHECKING:
    from typing_extensions import Buffer

try:
    import h5py
except ImportError as error:
    raise MissingDependencyError(
        f"Keras files need h5py, which cannot be imported ({error}). To get it and keep your "
        f"NumPy: pip install 'tf1_restore[h5py]' numpy=={np.__version__}"
    ) from error

_WEIGHTS, _CONFIG = "model.weights.h5", "config.json"
_MALFORMED = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError, EOFError)


class Hdf5File:
    """Where the HDF5 bytes lie in a file. It holds nothing open.

    Attributes:
        config: The model's config, if this is a `.keras` file.
        max_bytes: The most that one dataset may unpack to.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.config: object = None
        self._inflated: bytes | None = None
        with files.File(path) as file, _explained(file):
            self._identity, self.max_bytes = file.identity, limits.unpacked(file.size)
            self._start, self._size = 0, file.size
            if file.head().startswith(b"PK"):
                self._open_the_zip(file)

    @contextlib.contextmanager
    def reopened(self) -> Iterator[files.File]:
        with read_ahead.reopened(self.path, self._identity) as file, _explained(file):
            yield file

    @contextlib.contextmanager
    def root(self) -> Iterator[h5py.File]:
        with self.reopened() as file:
            stored = Window(file, self._start, self._size)
            stream = stored if self._inflated is None else io.BytesIO(self._inflated)
            with h5py.File(_HeapGuard(stream), "r") as root:
                yield root

    def objects(self, root: h5py.File) -> dict[str, h5py.HLObject]:
        """Gives each group and dataset by its path, except those that lie in another file."""
        objects, groups, seen, linked = {"": root}, [""], {root.id}, []
        for above in groups:
            for name in objects[above]:
                path = f"{above}/{name}".lstrip("/")
                limits.check("the number of entries", len(objects), limits.MAX_ENTRIES, self.path)
                limits.check("the length of a name", len(path), limits.MAX_NAME_BYTES, self.path)
                is_here = isinstance(objects[above].get(name, getlink=True), h5py.HardLink)
                item = objects[above][name] if is_here else None
                if item is None or (is_a_dataset(item) and _lies_elsewhere(item)):
                    linked.append(path)
                    continue
                objects[path] = item
                if isinstance(item, h5py.Group) and item.id not in seen:
                    seen.add(item.id)
                    groups.append(path)
        if linked:
            note("%s: left out, as links are never followed: %s.", self.path, first_few(linked))
        return objects

    def as_stored(self, dataset: h5py.Dataset) -> StoredArray | None:
        """Describes a dataset that lies in the file as it would in NumPy, and so needs no h5py."""
        stored, dtype = dataset.id, dataset.dtype
        if self._inflated or dtype.kind not in "fiu" or not dataset.shape:
            return None
        offset = stored.get_offset()
        array = StoredArray(dataset.shape, dtype, self._start + (offset or 0))
        is_whole = offset is not None and 0 < array.size == stored.get_storage_size()
        if not is_whole or offset + array.size > self._size:
            return None
        return array if stored.get_type() == h5py.h5t.py_create(dtype) else None

    def _open_the_zip(self, file: files.File) -> None:
        """Verifies a `.keras` file before h5py sees it, because h5py trusts what it reads."""
        with zip_members.open_zip(file) as archive:
            if _WEIGHTS not in archive.namelist():
                raise ValueError(f"it is a zip archive with no {_WEIGHTS}")
            size = archive.getinfo(_CONFIG).file_size
            limits.check("the size of its config", size, limits.MAX_INDEX_BYTES, file.path)
            self.config, member = json.loads(archive.read(_CONFIG)), archive.getinfo(_WEIGHTS)
        limits.check("its unpacked size", member.file_size, self.max_bytes, file.path)
        with zip_members.reading(file, member, _WEIGHTS) as stream:
            if member.compress_type == zipfile.ZIP_STORED:
                skip(stream, member.file_size)
                self._start, self._size = zip_members.start_of(file, member), member.file_size
            else:
                self._inflated = stream.read()


class _HeapGuard(io.RawIOBase):
    """The stream that h5py reads. It checks each heap of strings before the HDF5 library does.

    The library steps through such a heap by the sizes in it, and never ends if a step is 0.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readinto(self, buffer: Buffer) -> int:
        start, end = self.tell(), self.seek(0, io.SEEK_END)
        view = memoryview(buffer).cast("B")[: max(end - start, 0)]
        self.seek(start)
        fill(self._stream, view)
        if bytes(view[:8]) == b"GCOL\1\0\0\0":
            self.seek(start)
            heap = self._stream.read(min(int.from_bytes(view[8:16], "little"), end - start))
            if not _is_sound(heap):
                view[:4] = bytes(4)  # the library then refuses it; h5py 2 would ignore an error
            self.seek(start + len(view))
        return len(view)


def _is_sound(heap: bytes) -> bool:
    """An object has a header of 16 bytes. Number 0 is free space, whose size includes that."""
    position = 16
    while position + 16 <= len(heap):
        number, size = struct.unpack_from("<H6xQ", heap, position)
        step = 16 + size + -size % 8 if number else size
        if not 0 < step <= len(heap) - position:
            return False
        position += step
    return True


@contextlib.contextmanager
def _explained(file: files.File) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except (zipfile.BadZipFile, zlib.error, AttributeError, *_MALFORMED) as error:
        reject_impostor(file)
        if not file.head().startswith((b"PK", b"\x89HDF")):
            raise CheckpointError(
                f"{file.path} is of no known format: it is neither HDF5 nor .keras."
            ) from None
        raise CheckpointError(
            f"{file.path} is truncated or damaged: {printable(str(error)):.200}. Copy or "
            "download it again."
        ) from None


def is_a_dataset(item: h5py.HLObject) -> bool:
    return isinstance(item, h5py.Dataset)


def _lies_elsewhere(dataset: h5py.Dataset) -> bool:
    return bool(dataset.external or getattr(dataset, "is_virtual", False))
