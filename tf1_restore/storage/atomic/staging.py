"""Writes aside and then renames, so that a kill or a full disk never leaves half an output."""

from __future__ import annotations

import contextlib
import os
from typing import IO, Iterator, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.storage.atomic import exchange
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.fs import directories, files
from tf1_restore.storage.fs.identity import resolved, same_entry


class Staging:
    """A hidden folder beside the output. Its writer holds a lock on it, which a kill releases."""

    def __init__(self, output: str) -> None:
        self.directory = files.split(output)[0]
        self.folder = exchange.new_folder(output)
        self._output = output
        self._system = files.file_system(output)
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Staging:
        with files.explained("write", self._output), contextlib.ExitStack() as stack:
            self._system.make_dirs(self.directory)
            stack.callback(self._leave)
            with self.directory_lock():
                self._sweep()
                self._system.make_dirs(self.folder)
                self._held.enter_context(directories.lock(self.folder))
            stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._leave()
        if isinstance(error, OSError):
            with files.explained("write", self._output):
                raise error

    def directory_lock(self) -> contextlib.AbstractContextManager[bool]:
        return directories.lock(self.directory)

    def path(self, name: str) -> str:
        return files.join(self.folder, name)

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        with self._system.open(self.path(name), "wb") as stream:
            yield stream
            if not files.is_url(self.folder):
                stream.flush()
                os.fsync(stream.fileno())

    def _leave(self) -> None:
        with uninterrupted(), self._held, contextlib.suppress(OSError, CheckpointError):
            _clear(self.folder)

    def _sweep(self) -> None:
        """Finishes or clears away what killed writers of this output left."""
        stem = self.folder.rpartition("-")[0]
        for folder in exchange.staging_folders(self.directory):
            if folder.rpartition("-")[0] == stem:
                cut_off = exchange.unfinished(folder)
                if cut_off and exchange.finish(cut_off):
                    continue
                with directories.lock(folder, wait=False) as abandoned:
                    if abandoned:
                        _clear(folder)


def _clear(folder: str) -> None:
    cut_off = exchange.unfinished(folder)
    if not (cut_off and cut_off.whole_copy()):
        exchange.remove_folder(folder)


def refuse_to_replace(existing: Sequence[str], inputs: Sequence[str], overwrite: bool) -> None:
    for path in inputs if existing else ():
        # Replacing a link to an input leaves the input alone, so only the input is resolved.
        if any(same_entry(each, old) for each in (path, resolved(path)) for old in existing):
            raise CheckpointError(f"{path} is an input, which is never changed. Write elsewhere.")
    if existing and not overwrite:
        raise CheckpointError(
            f"{existing[0]} exists. To replace it, add --overwrite (Python: overwrite=True)."
        )


def names_a_directory(given: Path) -> bool:
    """Whether an output is a directory, is spelt as one, or is a bucket."""
    path = files.absolute(given)
    if path.startswith("file://") and files.is_bucket(path):  # TensorFlow would write into `/`
        raise UsageError(f"{path} names a host and no file. Write file:///FULL/PATH, or a path.")
    if os.path.basename(os.fsdecode(given)) in ("", os.curdir, os.pardir):
        return True
    if files.is_url(path):
        return files.is_bucket(path) or bool(files.list_dir(path))
    return files.is_dir(path)


def output_file(given: Path, example: str) -> str:
    path = files.absolute(given)
    if names_a_directory(given):
        raise DirectoryAsOutputError(
            f"{os.fsdecode(given)} is a directory. Name the file to write, such as "
            f"{files.join(path, example)}"
        )
    return path


class DirectoryAsOutputError(CheckpointError, UsageError):
    """Callers catch either."""


def check_new_file(path: str, inputs: Sequence[str], overwrite: bool) -> None:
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
            files.file_system(path).replace(staging.path("file"), path)
        directories.sync(staging.directory)
