"""Reads members of a zip file in place, without parsing its whole directory again."""

from __future__ import annotations

import io
import zipfile
import zlib
from typing import IO, Any

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import printable
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.read_ahead import Extent

_CHUNK_BYTES = 8 << 20
_HEADER_BYTES = 30
_PADDING_BYTES = 68  # PyTorch's most; a header with more costs one further read


def extent_of(path: str, member: zipfile.ZipInfo) -> Extent:
    """A guess, because only the member's own header says how long that is."""
    header = _HEADER_BYTES + len(member.filename) + _PADDING_BYTES
    return Extent(path, max(member.header_offset, 0), header + member.compress_size)


def start_of(file: files.File, member: zipfile.ZipInfo) -> int:
    local = file.read(max(member.header_offset, 0), _HEADER_BYTES)
    extra = int.from_bytes(local[26:28], "little") + int.from_bytes(local[28:], "little")
    return member.header_offset + _HEADER_BYTES + extra


def stream_of(file: files.File, member: zipfile.ZipInfo) -> IO[bytes]:
    """It verifies the member's checksum once it has been read to its end."""
    stored = Window(file, start_of(file, member), member.compress_size)
    return zipfile.ZipExtFile(stored, "r", member)  # type: ignore[return-value]


def read_verified(
    file: files.File, member: zipfile.ZipInfo, label: str, start: int, into: memoryview
) -> None:
    """Goes through the whole member, and keeps the bytes from `start` on that fit."""
    try:
        with stream_of(file, member) as stream:
            for position in range(0, member.file_size, _CHUNK_BYTES):
                chunk = memoryview(stream.read(_CHUNK_BYTES))
                if len(chunk) < min(_CHUNK_BYTES, member.file_size - position):
                    raise EOFError("it ends too soon")
                first, last = max(start, position), min(start + len(into), position + len(chunk))
                if first < last:
                    into[first - start : last - start] = chunk[first - position : last - position]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise CheckpointError(
            f"{file.path} is damaged at {printable(label)}: {error}. Copy or download it again."
        ) from None


class Window(io.RawIOBase):
    """A run of a file's bytes, as a file of its own."""

    def __init__(self, file: files.File, start: int, size: int) -> None:
        file.require(start + size)
        self._file, self._start, self._size, self._position = file, start, size, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Spares the copy that the inherited one makes."""
        left = max(self._size - self._position, 0)
        data = self._file.read(self._start + self._position, left if size < 0 else min(size, left))
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        self._file.read_into(self._start + self._position, view)
        self._position += len(view)
        return len(view)
