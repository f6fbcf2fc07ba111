"""A run of a file's bytes as a stream, and how to read a stream without a second copy."""

from __future__ import annotations

import io
from typing import IO, TYPE_CHECKING, BinaryIO, cast

from tf1_restore.storage.fs import files

if TYPE_CHECKING:
    from typing_extensions import Buffer

_PIECE_BYTES = 8 << 20  # a zip member's stream copies each piece that it is asked for


class Window(io.RawIOBase, BinaryIO):
    """A run of a file's bytes, as a file of its own."""

    def __init__(self, file: files.File, start: int, size: int) -> None:
        file.require(start + size)
        self._file, self._start, self._size, self._position = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("an offset lies before its start")
        self._position = position
        return position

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


def fill(stream: IO[bytes], buffer: memoryview) -> None:
    """Fills the whole buffer with the stream's next bytes."""
    while len(buffer):
        count = cast(io.BufferedIOBase, stream).readinto(buffer[:_PIECE_BYTES])
        if not count:
            raise EOFError("it ends too soon")
        buffer = buffer[count:]


def skip(stream: IO[bytes], size: int) -> None:
    """Reads past bytes, so that a checksum covers them too."""
    for position in range(0, size, _PIECE_BYTES):
        wanted = min(size - position, _PIECE_BYTES)
        if len(stream.read(wanted)) < wanted:
            raise EOFError("it ends too soon")
