"""Writes aside and then renames, so that a kill or a full disk never leaves half an output."""

from __future__ import annotations

import contextlib
import os
import re
import sys
from typing import IO, Callable, Iterator, Sequence

from tf1_restore.errors import CheckpointError
from tf1_restore.storage import files

if sys.platform != "win32":
    import fcntl

_FOLDER = ".{name}.tf1-restore-"


class Staging:
    """A hidden folder beside the output. Its writer holds a lock on it, which a kill releases."""

    def __init__(self, output: str, recover: Callable[[Sequence[str]], None] | None = None) -> None:
        """`recover` gets the file names in a folder of this output that is about to be cleared."""
        self.directory, name = os.path.split(output)
        self._output, self._recover = output, recover
        self._stem = _FOLDER.format(name=name[:100])
        self._folder = files.join(self.directory, self._stem + os.urandom(8).hex())
        self._system = files.file_system(output)
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Staging:
        with files.explained("write", self._output):
            self._system.make_dirs(self.directory)
            with self.directory_lock():
                self._sweep()
                self._system.make_dirs(self._folder)
                self._held.enter_context(_lock(self._folder))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._held, contextlib.suppress(OSError, CheckpointError), self.directory_lock():
            self._clear(self._folder)
        if isinstance(error, OSError):
            with files.explained("write", self._output):
                raise error

    def directory_lock(self) -> contextlib.AbstractContextManager[bool]:
        return _lock(self.directory)

    def path(self, name: str) -> str:
        return files.join(self._folder, name)

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with self._system.open(self.path(name), "wb") as stream:
            yield stream
            if not files.is_url(self._folder):
                stream.flush()
                os.fsync(stream.fileno())

    def move_out(self, name: str, destination: str) -> None:
        self._system.replace(self.path(name), destination)

    def sync_directory(self) -> None:
        """Orders the renames before this call ahead of those after it, on the disk too."""
        if sys.platform != "win32" and not files.is_url(self.directory):
            with _opened(self.directory) as descriptor, contextlib.suppress(OSError):
                os.fsync(descriptor)

    def _sweep(self) -> None:
        for name in files.list_dir(self.directory):
            if re.fullmatch(re.escape(self._stem) + "[0-9a-f]{16}", name):
                folder = files.join(self.directory, name)
                with _lock(folder, wait=False) as abandoned:
                    if abandoned:
                        self._clear(folder)

    def _clear(self, folder: str) -> None:
        names = files.list_dir(folder)
        if self._recover:
            self._recover(names)
        for name in names:
            self._system.remove(files.join(folder, name))
        self._system.remove_dir(folder)


@contextlib.contextmanager
def _opened(directory: str) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _lock(directory: str, wait: bool = True) -> Iterator[bool]:
    """Gives whether the lock is held. Windows, URLs and some network disks have no such lock."""
    if sys.platform == "win32" or files.is_url(directory):
        yield False
        return
    with _opened(directory) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except OSError:
            held = False
        yield held


def refuse_to_replace(existing: Sequence[str], inputs: Sequence[str], overwrite: bool) -> None:
    def real(path: str) -> str:
        return path if files.is_url(path) else os.path.realpath(path)

    # Replacing a link to an input leaves the input alone, so the last step is not resolved.
    doomed = {files.join(real(os.path.dirname(path)), os.path.basename(path)) for path in existing}
    for path in inputs:
        if {real(path), files.join(real(os.path.dirname(path)), os.path.basename(path))} & doomed:
            raise CheckpointError(f"{path} is an input, which is never changed. Write elsewhere.")
    if existing and not overwrite:
        raise CheckpointError(
            f"{existing[0]} exists. To replace it, add --overwrite (Python: overwrite=True)."
        )


def check_new_file(path: str, inputs: Sequence[str], overwrite: bool) -> None:
    if files.is_dir(path):
        raise CheckpointError(f"{path} is a directory. Name the file to write.")
    refuse_to_replace([path] if files.is_file(path) else [], inputs, overwrite)


@contextlib.contextmanager
def new_file(path: str, inputs: Sequence[str], overwrite: bool) -> Iterator[IO[bytes]]:
    """A stream whose contents appear at `path` once the block has ended without an error."""
    check_new_file(path, inputs, overwrite)
    with Staging(path) as staging:
        with staging.create("file") as stream:
            yield stream
        with staging.directory_lock():
            check_new_file(path, inputs, overwrite)
            staging.move_out("file", path)
        staging.sync_directory()
