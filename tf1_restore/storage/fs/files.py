"""All access to files goes through here, so that `tf.io.gfile` can serve a URL."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
import shutil
import stat
import time
from typing import IO, Any, Callable, Iterator

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.storage.fs import inputs, limits

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EINVAL)


class UnavailableError(CheckpointError):
    """A file could not be reached, or another writer changed it. It may well be undamaged."""


class FileSystem:
    """The local disk. The file system for URLs overrides the methods, and raises OSError too."""

    def open(self, path: str, mode: str) -> IO[bytes]:
        return open(path, mode, buffering=0 if mode == "rb" else -1)

    def describe(self, path: str, handle: IO[bytes]) -> tuple[int, tuple[int, ...]]:
        """Gives an open file's size, and numbers that change when it does, the last its mtime."""
        status = os.fstat(handle.fileno())
        return status.st_size, (status.st_ino, status.st_size, status.st_mtime_ns)

    def is_file(self, path: str) -> bool:
        try:
            return stat.S_ISREG(os.stat(path).st_mode)
        except OSError as error:
            if error.errno in _NOT_THERE:
                return False
            raise  # "not found" would send the user looking for the wrong thing

    def same_file(self, first: str, second: str) -> bool:
        """Tells whether two paths lead to one file. It is never called for a URL."""
        return os.path.samefile(first, second)

    def is_dir(self, path: str) -> bool:
        return os.path.isdir(path)

    def list_dir(self, path: str) -> list[str]:
        return os.listdir(path)

    def make_dirs(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def replace(self, old: str, new: str) -> None:
        os.replace(old, new)

    def duplicate(self, path: str, new: str) -> None:
        """Makes a hard link, or a copy on a disk that has none."""
        try:
            os.link(path, new)
        except OSError:
            with open(path, "rb") as original, open(new, "xb") as copy:
                shutil.copyfileobj(original, copy, 1 << 20)
                copy.flush()
                os.fsync(copy.fileno())

    def remove(self, path: str) -> None:
        os.remove(path)

    def remove_dir(self, path: str) -> None:
        os.rmdir(path)


_LOCAL = FileSystem()
_url_file_system: Callable[[], FileSystem]


def serve_urls_with(provider: Callable[[], FileSystem]) -> None:
    """Sets what gives the file system for URLs, which needs TensorFlow and so lies elsewhere."""
    global _url_file_system
    _url_file_system = provider


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def file_system(path: str) -> FileSystem:
    return _url_file_system() if is_url(path) else _LOCAL


def absolute(path: Path) -> str:
    """Gives the path as text that stays right when the working directory changes."""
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
    head, up, rest = text.rpartition(os.pardir + os.sep)
    if os.path.basename(text) == os.pardir:
        return os.path.realpath(text)
    if up and (not head or head.endswith(os.sep)):
        text = os.path.join(os.path.realpath(head + up), rest)
    return os.path.abspath(text)


def is_bucket(path: str) -> bool:
    """Tells whether a URL ends with its bucket or host. `ram://` has neither."""
    return is_url(path) and "/" not in path.partition("://")[2] and not path.startswith("ram://")


def split(path: str) -> tuple[str, str]:
    """Gives the directory and the name. `os.path.split` would put `ram://m` in a local `ram:`."""
    if not is_url(path):
        return os.path.split(path)
    directory, _, name = path.rpartition("/")
    is_the_root = not is_url(directory) or directory.endswith("://")
    return directory + "/" if is_the_root else directory, name


def join(directory: str, *names: str) -> str:
    if not is_url(directory):
        return os.path.join(directory, *names)
    return (directory if directory.endswith("/") else directory + "/") + "/".join(names)


@contextlib.contextmanager
def explained(action: str, path: str) -> Iterator[None]:
    """Turns an OSError into an `UnavailableError` that says what could not be done to the path."""
    try:
        yield
    except OSError as error:
        raise UnavailableError(f"Cannot {action} {path}: {error.strerror or error}.") from error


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
        inputs.report(path)
        system = file_system(path)
        with explained("read", path):
            self.handle: Any = system.open(path, "rb")  # no type in `typing` has `readinto`
            self.size, self.identity = system.describe(path, self.handle)

    def __enter__(self) -> File:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with contextlib.closing(self):
            if isinstance(error, CheckpointError) and not isinstance(error, UnavailableError):
                self.require_identity(self.identity)  # half written is not damaged

    def close(self) -> None:
        self.handle.close()

    def age(self) -> float:
        """Gives the seconds since the file was last written."""
        return abs(time.time() - self.identity[-1] / 1e9)

    def require_identity(self, identity: object) -> None:
        """Raises if the file has changed since it had this `identity`."""
        with explained("read", self.path):
            if file_system(self.path).describe(self.path, self.handle)[1] != identity:
                raise UnavailableError(f"{self.path} was replaced after it was opened. Try again.")

    def read_into(self, offset: int, buffer: bytearray | memoryview) -> None:
        """Fills the whole buffer with the bytes from `offset` on."""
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
        """Gives the first bytes, by which a format can be recognized."""
        return self.read(0, min(self.size, 512))

    def require(self, end: int) -> None:
        """Raises unless the file has at least `end` bytes."""
        if end > self.size:
            raise CheckpointError(
                f"{self.path} is truncated: it has {self.size:,} bytes, and at least {end:,} are "
                "needed. Copy or download it again."
            )


def read_whole(path: str, limit: int) -> bytes:
    with File(path) as file:
        limits.check("its size in bytes", file.size, limit, path)
        if file.size or is_url(path):
            return file.read(0, file.size)
        with explained("read", path):  # a pipe has no size
            stream = io.BufferedReader(file.handle)
            data = stream.read(limit + 1)
            stream.detach()
        limits.check("its size in bytes", len(data), limit, path)
        return data
