"""The one seam through which files are opened, so that a URL can be served by `tf.io.gfile`."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from typing import IO, Any, Callable, Iterator

from tf1_restore.errors import CheckpointError, UsageError
from tf1_restore.storage import limits

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")


class FileSystem:
    """The local disk. The file system for URLs overrides each method, and raises OSError too."""

    def open(self, path: str, mode: str) -> IO[bytes]:
        return open(path, mode, buffering=0 if mode == "rb" else -1)

    def describe(self, path: str, handle: IO[bytes]) -> tuple[int, object]:
        """The size of an open file, and a value that changes when the file does."""
        status = os.fstat(handle.fileno())
        return status.st_size, (status.st_ino, status.st_size, status.st_mtime_ns)

    def is_file(self, path: str) -> bool:
        try:
            return stat.S_ISREG(os.stat(path).st_mode)
        except PermissionError:
            raise  # "not found" would send the user looking for the wrong thing
        except OSError:
            return False

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def list_dir(self, path: str) -> list[str]:
        return os.listdir(path)

    def make_dirs(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def replace(self, old: str, new: str) -> None:
        os.replace(old, new)

    def remove(self, path: str) -> None:
        os.remove(path)

    def remove_dir(self, path: str) -> None:
        os.rmdir(path)


_LOCAL = FileSystem()
_url_file_system: Callable[[], FileSystem]


def serve_urls_with(provider: Callable[[], FileSystem]) -> None:
    global _url_file_system
    _url_file_system = provider


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def file_system(path: str) -> FileSystem:
    return _url_file_system() if is_url(path) else _LOCAL


def absolute(path: Any) -> str:
    """The path as text that stays right when the working directory changes."""
    try:
        text = os.fsdecode(path)
    except TypeError:
        raise UsageError(f"Expected a path, found {type(path).__name__} {path!r:.60}.") from None
    if not text.strip() or "\0" in text:
        raise UsageError(f"Expected a path, found {text!r}.")
    if is_url(text):
        return text if text.endswith("://") else text.rstrip("/")
    text = os.path.expanduser(text)
    # Dropping "link/.." as text would lead somewhere else than the system does.
    head, up, tail = text.rpartition(os.pardir + os.sep)
    if os.path.basename(text) == os.pardir:
        return os.path.realpath(text)
    if up and (not head or head.endswith(os.sep)):
        text = os.path.join(os.path.realpath(head + up), tail)
    return os.path.abspath(text)


def join(directory: str, *names: str) -> str:
    return "/".join((directory, *names)) if is_url(directory) else os.path.join(directory, *names)


@contextlib.contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CheckpointError(f"Cannot {action} {path}: {error.strerror or error}.") from error


def is_file(path: str) -> bool:
    with explained("reach", path):
        return "\0" not in path and file_system(path).is_file(path)


def is_dir(path: str) -> bool:
    with explained("reach", path):
        return "\0" not in path and file_system(path).is_dir(path)


def list_dir(path: str) -> list[str]:
    with explained("list", path):
        return sorted(file_system(path).list_dir(path)) if is_dir(path) else []


class File:
    """A file that is open for reads at any offset. One thread uses it at a time."""

    def __init__(self, path: str) -> None:
        self.path = path
        system = file_system(path)
        with explained("read", path):
            self.handle: Any = system.open(path, "rb")
            self.size, self.identity = system.describe(path, self.handle)

    def __enter__(self) -> File:
        return self

    def __exit__(self, *_: object) -> None:
        self.handle.close()

    def read_into(self, offset: int, buffer: Any) -> None:
        view = memoryview(buffer)
        with explained("read", self.path):
            self.handle.seek(offset)
            while len(view):
                count = self.handle.readinto(view)
                if not count:
                    raise CheckpointError(f"{self.path} was cut short while it was being read.")
                view = view[count:]

    def read(self, offset: int, size: int) -> bytes:
        self.require(offset + size)
        with explained("read", self.path):
            self.handle.seek(offset)
            data: bytes = self.handle.read(size) if size else b""
        if len(data) < size:  # one system call moves under 2 GiB
            rest = bytearray(size - len(data))
            self.read_into(offset + len(data), rest)
            data += rest
        return data

    def head(self) -> bytes:
        return self.read(0, min(self.size, 512))

    def require(self, end: int) -> None:
        if end > self.size:
            raise CheckpointError(
                f"{self.path} is truncated: it has {self.size:,} bytes, and at least {end:,} are "
                "needed. Copy or download it again."
            )


@contextlib.contextmanager
def reopened(path: str, identity: object) -> Iterator[File]:
    """For formats in which nothing that was read on opening holds a tensor's checksum.

    A writer may replace the file before the reads, or write over it in place during them.
    """
    with File(path) as file:
        if file.identity == identity:
            yield file
            with explained("read", path):
                if file_system(path).describe(path, file.handle)[1] == identity:
                    return
    raise CheckpointError(f"{path} was replaced after it was opened. Try again.")


def read_whole(path: str, limit: int) -> bytes:
    with File(path) as file:
        limits.check("its size in bytes", file.size, limit, path)
        return file.read(0, file.size)
