"""Writes aside and then renames, so that a kill or a full disk never leaves half an output."""

from __future__ import annotations

import contextlib
import os
import re
from typing import IO, Iterator, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.storage.atomic.modes import set_modes
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.fs import directories, files, inputs
from tf1_restore.storage.fs.identity import resolved, same_entry

NEW, OLD = "new", "old"  # in a staging folder: the output, and a directory that it replaces

# The sweep must never match `.NAME.tf1-restore-*`. An earlier release staged there, and after a
# kill such a folder may hold the only copy of a checkpoint.
_FOLDER = re.compile(r"\.(.*)\.tf1-staging-[0-9a-f]{16}", re.DOTALL)
_V2_FILE = re.compile(r"(.*)(\.index|\.meta|\.data-\d{5}-of-\d{5})", re.DOTALL)


class Staging:
    """A private folder beside an output, in which the output is written before it is moved in.

    Its writer holds a lock on it. A kill releases the lock, so the next writer can clear it away.
    """

    def __init__(self, output: str) -> None:
        self.directory, name = files.split(output)
        self._output, self._name = output, name[:100]
        self.folder = files.join(self.directory, f".{self._name}.tf1-staging-{os.urandom(8).hex()}")
        self._system = files.file_system(output)
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Staging:
        with files.explained("write", self._output), contextlib.ExitStack() as stack:
            self._system.make_dirs(self.directory)
            stack.callback(self.clear)
            with self.directory_lock():
                self._sweep()
                if files.is_url(resolved(self.folder)):
                    self._system.make_dirs(self.folder)
                else:
                    os.mkdir(resolved(self.folder), 0o700)
                self._held.enter_context(directories.lock(self.folder))
            stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.clear()
        if isinstance(error, OSError):
            with files.explained("write", self._output):
                raise error

    def directory_lock(self) -> contextlib.AbstractContextManager[bool]:
        """Keeps other writers out of the output's directory."""
        return directories.lock(self.directory)

    def path(self, name: str) -> str:
        return files.join(self.folder, name)

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[IO[bytes]]:
        """Opens a new file in the folder. Its bytes are on the disk once the block has ended."""
        with self._system.open(self.path(name), "wb") as stream:
            yield stream
            if not files.is_url(self.folder):
                stream.flush()
                os.fsync(stream.fileno())

    def write(self, name: str, contents: bytes, replaced: Sequence[str]) -> None:
        """Stages a file, with the mode that it must have in place of those files."""
        with self.create(name) as stream:
            stream.write(contents)
        set_modes([self.path(name)], replaced)

    def clear(self) -> None:
        with uninterrupted(), self._held, contextlib.suppress(OSError, CheckpointError):
            _clear(self.folder)

    def other_folders(self) -> list[str]:
        """Lists the folders of other writers of this output, whether alive or killed."""
        found = filter(None, map(_FOLDER.fullmatch, files.list_dir(self.directory)))
        folders = [files.join(self.directory, m.group()) for m in found if m.group(1) == self._name]
        return [each for each in folders if each != self.folder and not os.path.islink(each)]

    def _sweep(self) -> None:
        """Clears away what killed writers of this output left."""
        for folder in self.other_folders():
            another_users = contextlib.suppress(OSError, CheckpointError)
            with another_users, directories.lock(folder, wait=False) as abandoned:
                if abandoned:
                    _clear(folder)


def is_staging_folder(name: str) -> bool:
    return bool(_FOLDER.fullmatch(name))


def _clear(folder: str) -> None:
    if OLD not in files.list_dir(folder):  # which may be the only copy
        directories.remove(folder)


def _input_among(paths: Sequence[str]) -> str | None:
    """Gives the first path that is an input of this job, or is in one checkpoint with an input."""
    given = inputs.reported() if paths else ()
    # Replacing a link to an input leaves the input alone, so only the input is resolved.
    known = {*given, *map(resolved, given)}
    prefixes = {match.group(1) for match in map(_V2_FILE.fullmatch, known) if match}
    for path in paths:
        part = _V2_FILE.fullmatch(path)
        siblings = [prefix + part.group(2) for prefix in prefixes] if part else []
        if any(same_entry(each, path) for each in (*siblings, *known)):
            return path
    return None


def refuse_to_replace(existing: Sequence[str], overwrite: bool) -> None:
    """Raises if any of these files is an input, or if there is one and `overwrite` is off."""
    path = _input_among(existing)
    if path:
        raise CheckpointError(f"{path} is an input, which is never changed. Write elsewhere.")
    if existing and not overwrite:
        raise CheckpointError(
            f"{existing[0]} exists. To replace it, add --overwrite (Python: overwrite=True)."
        )


def names_a_directory(given: Path) -> bool:
    """Tells whether an output's path is a directory, ends in a slash, or is a bucket."""
    path = files.absolute(given)
    if path.startswith("file://") and files.is_bucket(path):  # TensorFlow would write into `/`
        raise UsageError(f"{path} names a host and no file. Write file:///FULL/PATH, or a path.")
    if os.path.basename(os.fsdecode(given)) in ("", os.curdir, os.pardir):
        return True
    if files.is_url(path):
        return files.is_bucket(path) or bool(files.list_dir(path))
    return files.is_dir(path)


def output_file(given: Path, example: str) -> str:
    """Gives an output's absolute path. For a directory, the error suggests `example` in it."""
    path = files.absolute(given)
    if names_a_directory(given):
        raise DirectoryAsOutputError(
            f"{os.fsdecode(given)} is a directory. Name the file to write, such as "
            f"{files.join(path, example)}"
        )
    return path


class DirectoryAsOutputError(CheckpointError, UsageError):
    """A directory was given where a file is to be written. Callers catch either base class."""


def check_new_file(path: str, overwrite: bool) -> None:
    refuse_to_replace([path] if files.is_file(path) else [], overwrite)


@contextlib.contextmanager
def new_file(path: str, overwrite: bool) -> Iterator[IO[bytes]]:
    """Gives a stream whose contents appear at `path` once the block has ended without an error."""
    check_new_file(path, overwrite)
    with Staging(path) as staging:
        with staging.create(NEW) as stream:
            yield stream
        with staging.directory_lock():
            check_new_file(path, overwrite)
            set_modes([staging.path(NEW)], [path])
            files.file_system(path).replace(staging.path(NEW), path)
        directories.sync(staging.directory)
