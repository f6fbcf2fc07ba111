"""Locks a directory, in a way that a kill releases, and syncs, replaces or removes one."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from typing import Iterator

from tf1_restore.storage.fs import files

if sys.platform != "win32":
    import fcntl

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextlib.contextmanager
def _opened(directory: str) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def lock(directory: str, wait: bool = True) -> Iterator[bool]:
    """Locks a directory, and gives whether that worked.

    Windows, URLs and some network disks have no such lock.
    """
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


def sync(directory: str) -> None:
    """Orders the renames before this call ahead of those after it, on the disk too."""
    if sys.platform != "win32" and not files.is_url(directory):
        with contextlib.suppress(OSError), _opened(directory) as descriptor:
            os.fsync(descriptor)


def remove(directory: str) -> None:
    """Removes a directory with its contents. Unlike `shutil.rmtree`, it also takes a URL."""
    system = files.file_system(directory)
    for name in files.list_dir(directory):
        path = files.join(directory, name)
        if files.is_dir(path) and not os.path.islink(path):
            remove(path)
        else:
            system.remove(path)
    system.remove_dir(directory)


def replace(new: str, path: str, backup: str) -> None:
    """Puts the directory `new` at `path`, in one step where Linux and the disk allow it.

    Elsewhere the old directory first moves to `backup`.
    """
    if not os.path.isdir(path):
        os.replace(new, path)
        return
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if swap and not swap(
        _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(path), _RENAME_EXCHANGE
    ):
        return
    os.replace(path, backup)
    try:
        os.replace(new, path)
    except OSError:
        os.replace(backup, path)
        raise
