"""Reads members of a zip file in place, without parsing its whole directory again."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from typing import IO, TYPE_CHECKING

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import printable
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.read_ahead import Extent

if TYPE_CHECKING:
    from typing_extensions import Buffer

_CHUNK_BYTES = 8 << 20
_HEADER_BYTES = 30
_PADDING_BYTES = 68  # PyTorch's most; a header with more costs one further read


def extent_of(path: str, member: zipfile.ZipInfo) -> Extent:
    """Estimates where a member lies. Only its own header says how long that header is."""
    header = _HEADER_BYTES + len(member.filename) + _PADDING_BYTES
    return Extent(path, max(member.header_offset, 0), header + member.compress_size)


def start_of(file: files.File, member: zipfile.ZipInfo) -> int:
    """Gives the offset of a member's data, which follows its header, name and extra field."""
    local = file.read(max(member.header_offset, 0), _HEADER_BYTES)
    name_bytes, extra_bytes = struct.unpack("<HH", local[-4:])
    return member.header_offset + _HEADER_BYTES + name_bytes + extra_bytes


def stream_of(file: files.File, member: zipfile.ZipInfo) -> IO[bytes]:
    """Opens a member. The stream verifies the checksum once it has been read to its end."""
    stored = Window(file, start_of(file, member), member.compress_size)
    return zipfile.ZipExtFile(stored, "r", member)  # type: ignore[return-value]


def read_verified(
    file: files.File, member: zipfile.ZipInfo, label: str, start: int, into: memoryview
) -> None:
    """Reads a whole member to verify it, and fills `into` with its bytes from `start` on."""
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
        """Reads without the copy that the inherited method makes."""
        left = max(self._size - self._position, 0)
        data = self._file.read(self._start + self._position, left if size < 0 else min(size, left))
        self._position += len(data)
        return data

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer).cast("B")[: max(self._size - self._position, 0)]
        self._file.read_into(self._start + self._position, view)
        self._position += len(view)
        return len(view)
