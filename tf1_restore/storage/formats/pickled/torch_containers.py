"""The three containers in which PyTorch has stored a pickle and the bytes of its storages."""

from __future__ import annotations

import io
import re
import tarfile
import zipfile
import zlib
from typing import IO, Any, NamedTuple

from tf1_restore.core.dtypes import item_size
from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.formats.pickled.contents import has_more
from tf1_restore.storage.formats.pickled.unpickling import Object, Unpickler, key_of
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.zip_members import open_zip, start_of

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
    "BFloat16": "bfloat16",
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Untyped": "uint8",
    "Bool": "bool",
    "ComplexFloat": "complex64",
    "ComplexDouble": "complex128",
}


class Storage(NamedTuple):
    """Where the bytes of a storage lie in the file."""

    place: int  # of its bytes, or of its member's header
    size: int
    member: zipfile.ZipInfo | None = None

    def start(self, file: files.File) -> int:
        return start_of(file, self.member) if self.member else self.place


class View(NamedTuple):
    """A tensor, as a strided part of a storage. Its offset and its strides count elements."""

    storage: object  # the key
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Container(NamedTuple):
    """The unpickled contents of a PyTorch file, and its storages by key."""

    root: Any
    storages: dict[object, Storage]
    views: dict[object, View]  # only the oldest keeps the tensors apart from the pickle
    byte_order: str = "<"


def read_container(file: files.File) -> Container:
    head, stream = file.head(), io.BufferedReader(file.handle, 4096)
    try:
        stream.seek(0)
        if head.startswith(b"PK"):
            return _zipped(file)
        return (_in_a_tar if head[257:262] == b"ustar" else _concatenated)(file, stream)
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, RuntimeError) as error:
        if "not a zip file" in str(error):  # its directory comes last
            raise EOFError from error
        raise ValueError(error) from error
    finally:
        stream.detach()


def storage_dtype(kind: Object) -> str:
    """Gives the dtype of a storage class. It is empty for a class that has none here."""
    named = re.fullmatch(r"torch\.(?:cuda\.|storage\.)?(\w+)Storage", kind.maker)
    return _STORAGE_DTYPES.get(named.group(1), "") if named else ""


def _zipped(file: files.File) -> Container:
    """Reads the container of PyTorch 1.6 and later: a zip with a member for each storage."""
    with open_zip(file) as archive:
        members = {info.filename.partition("/")[2]: info for info in archive.infolist()}
        if "data.pkl" not in members:
            raise ValueError("it is a zip archive with no data.pkl")
        for info in members.values():
            limits.check(
                "the size of a member", info.file_size, limits.unpacked(file.size), file.path
            )
        if not any(info.CRC for info in members.values()):  # as after set_crc32_options(False)
            for info in members.values():
                info.CRC = None  # type: ignore[assignment]
        data = archive.read(members["data.pkl"])
        is_big = "byteorder" in members and archive.read(members["byteorder"]) == b"big"
    storages: dict[object, Storage] = {
        name[len("data/") :]: Storage(info.header_offset, info.file_size, info)
        for name, info in members.items()
        if name.startswith("data/")
    }
    root = Unpickler(io.BytesIO(data), len(data), file.path).load()
    return Container(root, storages, {}, ">" if is_big else "<")


def _concatenated(file: files.File, stream: IO[bytes]) -> Container:
    """Reads the container until PyTorch 1.5: five pickles, then each storage after its length."""
    reader = Unpickler(stream, file.size, file.path)
    if reader.load() != _MAGIC_NUMBER:
        raise ValueError("it lacks PyTorch's magic number")
    _version, _system, root, keys = (reader.load() for _ in range(4))
    kinds = {key_of(each[2]): each[1] for each in reader.persistent if key_of(each[0]) == "storage"}
    storages = {key: _next_storage(reader, stream, kinds[key]) for key in map(key_of, keys)}
    if stream.tell() > file.size:
        raise EOFError
    if has_more(file, stream.tell()):
        raise CheckpointError(
            f"{file.path} goes on after its tensors, as after two saves into one open file. Save "
            "each into a file of its own."
        )
    return Container(root, storages, {})


def _next_storage(reader: Unpickler, stream: IO[bytes], kind: Object) -> Storage:
    quantized = 4 if "QInt32" in kind.maker else 1
    size = reader.number("<Q") * (item_size(storage_dtype(kind)) or quantized)
    storage = Storage(stream.tell(), size)
    stream.seek(min(size, 1 << 60), io.SEEK_CUR)
    return storage


def _in_a_tar(file: files.File, stream: IO[bytes]) -> Container:
    """Reads the first container, in which torchvision's classic models were published."""
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        members = {each.name: each for each, _ in zip(archive, range(8))}

    def reader_of(name: str) -> Unpickler:
        stream.seek(members[name].offset_data)
        end = min(members[name].offset_data + members[name].size, file.size)
        return Unpickler(stream, end, file.path)

    reader, storages, parts = reader_of("storages"), {}, {}
    for _ in range(reader.load()):
        key, _location, kind = reader.load()
        storages[key_of(key)] = _next_storage(reader, stream, kind)
        parts[key_of(key)] = key_of(key), storage_dtype(kind), 0
    for key, whole, offset, _ in reader.load():
        parts[key_of(key)] = (*parts[key_of(whole)][:2], offset)
    reader, views = reader_of("tensors"), {}
    for _ in range(reader.load()):
        key, part, _ = reader.load()
        rank = reader.number("<i4x")
        shape, strides = (tuple(reader.number("<q") for _ in range(rank)) for _ in range(2))
        storage, dtype, offset = parts[key_of(part)]
        views[key_of(key)] = View(storage, dtype, offset + reader.number("<q"), shape, strides)
    return Container(reader_of("pickle").load(), storages, {str(k): v for k, v in views.items()})
