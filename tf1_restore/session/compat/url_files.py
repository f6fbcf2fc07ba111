"""Serves URLs through `tf.io.gfile`."""

from __future__ import annotations

import contextlib
import io
from typing import IO, Any, Iterator, cast

from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.fs.files import FileSystem, is_bucket, join


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(error.message) from error


class _Stream(io.RawIOBase):
    """GFile with the interface of a Python file."""

    def __init__(self, path: str, mode: str) -> None:
        self._file = tf.io.gfile.GFile(path, mode)
        self._past_the_end = 0  # a position to which Python's files go, and GFile does not

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == io.SEEK_CUR:
            offset, whence = self.tell() + offset, io.SEEK_SET
        self._past_the_end = 0
        with _as_os_error():
            try:
                self._file.seek(offset, whence)
            except tf.errors.OutOfRangeError:
                self._past_the_end = offset
        return self.tell()

    def tell(self) -> int:
        with _as_os_error():
            return self._past_the_end or int(self._file.tell())

    def readable(self) -> bool:
        return "r" in self._file.mode

    def seekable(self) -> bool:
        return self.readable()

    def readinto(self, buffer: Any) -> int:
        with _as_os_error():
            data = b"" if self._past_the_end else self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        with _as_os_error():
            self._file.write(bytes(data))
        return memoryview(data).nbytes

    def close(self) -> None:
        with _as_os_error():
            self._file.close()
        super().close()


class UrlFileSystem(FileSystem):
    def open(self, path: str, mode: str) -> IO[bytes]:
        stream = _Stream(path, mode)
        if "w" in mode:
            stream.write(b"")  # GFile creates the file only on the first write
        return cast("IO[bytes]", stream)

    def describe(self, path: str, handle: IO[bytes]) -> tuple[int, tuple[int, ...]]:
        with _as_os_error():
            status = tf.io.gfile.stat(path)
        return status.length, (status.length, status.mtime_nsec)

    def is_file(self, path: str) -> bool:
        with _as_os_error():
            return bool(tf.io.gfile.exists(path) and not tf.io.gfile.stat(path).is_directory)

    def is_dir(self, path: str) -> bool:
        if path.endswith("://"):
            return not is_bucket(path)
        with _as_os_error():
            return bool(tf.io.gfile.isdir(path)) and not self.is_file(path)

    def list_dir(self, path: str) -> list[str]:
        with _as_os_error():
            if path.endswith("://"):  # ram://, whose top cannot be listed but can be searched
                below = (match[len(path) :] for match in tf.io.gfile.glob(path + "*"))
                return list({name.split("/")[0] for name in below})
            names = [name.strip("/") for name in tf.io.gfile.listdir(path)]
            # ram:// lists everything that begins with the path, as if a prefix were a directory.
            return names if names and tf.io.gfile.exists(join(path, names[0])) else []

    def make_dirs(self, path: str) -> None:
        with _as_os_error():
            tf.io.gfile.makedirs(path)

    def replace(self, old: str, new: str) -> None:
        with _as_os_error():
            tf.io.gfile.rename(old, new, overwrite=True)

    def duplicate(self, path: str, new: str) -> None:
        with _as_os_error():
            tf.io.gfile.copy(path, new)

    def remove(self, path: str) -> None:
        with _as_os_error():
            tf.io.gfile.remove(path)

    def remove_dir(self, path: str) -> None:
        # An object store's directory vanishes with its last file.
        with _as_os_error(), contextlib.suppress(tf.errors.NotFoundError):
            tf.io.gfile.rmtree(path)
