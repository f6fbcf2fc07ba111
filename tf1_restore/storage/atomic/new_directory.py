"""Stages an output that is a whole directory, and puts it in place."""

from __future__ import annotations

import contextlib
import os
from typing import Iterator, NamedTuple, Sequence

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import first_few
from tf1_restore.storage.atomic.modes import set_modes
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.atomic.staging import (
    NEW,
    OLD,
    Staging,
    is_staging_folder,
    refuse_to_replace,
)
from tf1_restore.storage.fs import directories, files
from tf1_restore.storage.fs.identity import resolved


class Layout(NamedTuple):
    """What a kind of directory holds, so that only one of that kind is ever replaced."""

    noun: str
    key_file: str  # without it, no reader takes the directory for one of these
    entries: Sequence[str]  # all that such a directory may hold


class NewDirectory:
    """An output that is a directory. A path that may not be replaced is refused at once."""

    def __init__(self, path: str, layout: Layout, overwrite: bool) -> None:
        self._path, self._layout = resolved(path).rstrip("/"), layout
        self._overwrite = overwrite
        self._check()

    @contextlib.contextmanager
    def staged(self) -> Iterator[str]:
        """Gives a path to make the directory at. It is put in place if the block ends well."""
        path = self._path
        # An empty one may be a mount point or someone's working directory, so it has to stay.
        file_by_file = files.is_url(path) or (files.is_dir(path) and not self._entries())
        with Staging(files.join(path, self._layout.key_file) if file_by_file else path) as staging:
            new, old = staging.path(NEW), staging.path(OLD)
            yield new
            _sync(new)
            with staging.directory_lock(), uninterrupted():
                self._check()
                self._set_modes(new, path)
                if file_by_file:
                    self._move(path, old, self._in_order(path, self._entries())[::-1])
                    self._move(new, path, self._in_order(new, files.list_dir(new)))
                else:
                    directories.replace(new, path, old)
                directories.sync(staging.directory)
                if files.is_dir(old):
                    with contextlib.suppress(OSError):
                        directories.remove(old)

    def _set_modes(self, new: str, old: str) -> None:
        """Gives each staged entry the mode of the one that it replaces, or of the old key file."""
        for name in files.list_dir(new):
            self._set_modes(files.join(new, name), files.join(old, name))
        has_a_counterpart = files.is_dir(new) or files.is_file(old)
        set_modes(
            [new], [old if has_a_counterpart else files.join(self._path, self._layout.key_file)]
        )

    def _entries(self) -> list[str]:
        return [name for name in files.list_dir(self._path) if not is_staging_folder(name)]

    def _check(self) -> None:
        path, noun = self._path, self._layout.noun
        if files.is_file(path):
            raise CheckpointError(f"{path} is a file, and a {noun} is a directory.")
        entries = self._entries()
        foreign = [name for name in entries if name not in self._layout.entries]
        if foreign:
            raise CheckpointError(
                f"{path} holds {first_few(foreign)}, which is no part of a {noun} and would be "
                f"lost. Name a directory for the {noun} alone."
            )
        existing = [files.join(path, name) for name in self._in_order(path, entries)[::-1]]
        refuse_to_replace(existing, self._overwrite)

    def _in_order(self, directory: str, entries: Sequence[str]) -> list[str]:
        """Lists the files under these entries, with the key file last."""
        return sorted(_files_among(directory, entries), key=self._layout.key_file.__eq__)

    def _move(self, source: str, target: str, names: Sequence[str]) -> None:
        system = files.file_system(source)
        for name in names:
            system.make_dirs(files.split(files.join(target, name))[0])
            system.replace(files.join(source, name), files.join(target, name))


def _files_among(directory: str, entries: Sequence[str]) -> Iterator[str]:
    for name in entries:
        path = files.join(directory, name)
        if files.is_dir(path) and not os.path.islink(path):
            yield from _files_among(directory, [f"{name}/{each}" for each in files.list_dir(path)])
        else:
            yield name


def _sync(path: str) -> None:
    for name in files.list_dir(path) if files.is_dir(path) else ():
        _sync(files.join(path, name))
    directories.sync(path)
