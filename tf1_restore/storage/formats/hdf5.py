"""Reads Keras's `.h5`, `.weights.h5` and `.keras`, and any other HDF5 file, through h5py."""

from __future__ import annotations

import contextlib
import io
import json
import zipfile
import zlib
from typing import Iterator

import numpy as np

from tf1_restore.core.dtypes import byte_size
from tf1_restore.core.errors import CheckpointError, Error, MissingDependencyError
from tf1_restore.core.index import Entry, element_count
from tf1_restore.core.wording import first_few, printable
from tf1_restore.storage.formats.keras_names import named_datasets
from tf1_restore.storage.fs import files, limits, read_ahead, zip_members
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.notes import note
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import allocate, as_bytes, dtype_of, from_caller, owned_copy

try:
    import h5py
except ImportError as error:
    raise MissingDependencyError(
        f"Keras files need h5py, which cannot be imported ({error}). To get it and keep your "
        f"NumPy: pip install 'tf1_restore[h5py]' numpy=={np.__version__}"
    ) from error

_WEIGHTS, _CONFIG = "model.weights.h5", "config.json"
_MALFORMED = (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError, EOFError)


class Hdf5File(Source):
    """Reads the datasets of an HDF5 file, which may lie inside the zip of a `.keras` file."""

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._unverified: zipfile.ZipInfo | None = None
        self._inflated: bytes | None = None
        with files.File(path) as file, self._explained(file):
            self._identity, self._limit = file.identity, limits.unpacked(file.size)
            self._start, self._size = 0, file.size  # of the HDF5 bytes
            config = self._open_the_zip(file) if file.head().startswith(b"PK") else None
            with self._opened(file) as root:
                objects = self._objects(root)
                datasets = {
                    p: each for p, each in objects.items() if isinstance(each, h5py.Dataset)
                }
                named = named_datasets(objects, datasets, config, path)
                self._places = {name: place for name, (place, _) in named.items()}
                self.index = {
                    name: Entry(*self._described(name, datasets[place]), hints)
                    for name, (place, hints) in named.items()
                }
                self._offsets = {n: self._offset_of(datasets[p]) for n, p in self._places.items()}

    def read(self, name: str) -> np.ndarray:
        entry = self.decodable(name)
        limits.check(f"the size of {printable(name)}", byte_size(entry), self._limit, self.prefix)
        with read_ahead.reopened(self.prefix, self._identity) as file, self._explained(file):
            if self._unverified:
                zip_members.read_verified(file, self._unverified, _WEIGHTS, 0, memoryview(b""))
                self._unverified = None
            offset = self._offsets[name]
            if offset is not None:
                array = allocate(entry.shape, entry.dtype)
                file.read_into(offset, as_bytes(array).data)
                return array
            with self._opened(file) as root:
                array = np.asarray(root[self._places[name]][()])
        raw = array.view(np.uint16) if entry.dtype == "bfloat16" else from_caller(array, name)[0]
        return owned_copy(raw, entry.dtype)

    def extents(self, name: str) -> list[read_ahead.Extent]:
        """Gives a dataset's bytes. For one that h5py reads, an empty extent keeps the file open."""
        offset = self._offsets[name]
        size = 0 if offset is None else self.byte_size(name)
        return [read_ahead.Extent(self.prefix, offset or 0, size)]

    def _offset_of(self, dataset: h5py.Dataset) -> int | None:
        """Gives the offset of a dataset that lies as it would in NumPy, and so needs no h5py."""
        stored, dtype = dataset.id, dataset.dtype
        if self._inflated or dtype.kind not in "fiu" or not dtype.isnative or not dataset.shape:
            return None
        offset, size = stored.get_offset(), element_count(dataset.shape) * dtype.itemsize
        is_whole = offset is not None and 0 < size == stored.get_storage_size()
        if not is_whole or offset + size > self._size:
            return None
        return self._start + offset if stored.get_type() == h5py.h5t.py_create(dtype) else None

    def _open_the_zip(self, file: files.File) -> object:
        """Finds the HDF5 bytes in a `.keras` file, and gives the model's config."""
        with zipfile.ZipFile(file.handle) as archive:
            if _WEIGHTS not in archive.namelist():
                raise ValueError(f"it is a zip archive with no {_WEIGHTS}")
            member = archive.getinfo(_WEIGHTS)
            limits.check("its unpacked size", member.file_size, self._limit, file.path)
            if member.compress_type == zipfile.ZIP_STORED:
                self._start, self._size = zip_members.start_of(file, member), member.file_size
                self._unverified = member
            else:
                self._inflated = archive.read(member)
            size = archive.getinfo(_CONFIG).file_size
            limits.check("the size of its config", size, limits.MAX_INDEX_BYTES, file.path)
            return json.loads(archive.read(_CONFIG))

    def _opened(self, file: files.File) -> h5py.File:
        if self._inflated is not None:
            return h5py.File(io.BytesIO(self._inflated), "r")
        return h5py.File(zip_members.Window(file, self._start, self._size), "r")

    def _objects(self, root: h5py.File) -> dict[str, h5py.HLObject]:
        """Gives each group and dataset by its path, except those that lie in another file."""
        objects, groups, seen, linked = {"": root}, [""], {root.id}, []
        for above in groups:
            for name in objects[above]:
                path = f"{above}/{name}".lstrip("/")
                limits.check("the number of entries", len(objects), limits.MAX_ENTRIES, self.prefix)
                limits.check("the length of a name", len(path), limits.MAX_NAME_BYTES, self.prefix)
                is_here = isinstance(objects[above].get(name, getlink=True), h5py.HardLink)
                item = objects[above][name] if is_here else None
                if item is None or (isinstance(item, h5py.Dataset) and _lies_elsewhere(item)):
                    linked.append(path)
                    continue
                objects[path] = item
                if isinstance(item, h5py.Group) and item.id not in seen:
                    seen.add(item.id)
                    groups.append(path)
        if linked:
            names = printable(first_few(linked))
            note("%s: left out, as links are never followed: %s.", self.prefix, names)
        return objects

    def _described(self, name: str, dataset: h5py.Dataset) -> tuple[tuple[int, ...], str]:
        shape = limits.checked_shape(dataset.shape or (), name, self.prefix)
        if dataset.dtype.kind == "V" and str(dataset.attrs.get("dtype")) == "bfloat16":
            return shape, "bfloat16"
        return shape, "hdf5_empty" if dataset.shape is None else dtype_of(dataset.dtype)

    @contextlib.contextmanager
    def _explained(self, file: files.File) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except (zipfile.BadZipFile, zlib.error, AttributeError, *_MALFORMED) as error:
            reject_impostor(file)
            if not file.head().startswith((b"PK", b"\x89HDF")):
                raise CheckpointError(
                    f"{self.prefix} is of no known format: it is neither HDF5 nor .keras."
                ) from None
            raise CheckpointError(
                f"{self.prefix} is truncated or damaged: {printable(str(error)):.200}. Copy or "
                "download it again."
            ) from None


open_file = Hdf5File


def _lies_elsewhere(dataset: h5py.Dataset) -> bool:
    return bool(dataset.external or getattr(dataset, "is_virtual", False))
