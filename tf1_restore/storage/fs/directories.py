"""Locks a directory, in a way that a kill releases, and syncs one."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Iterator

from tf1_restore.storage.fs import files

if sys.platform != "win32":
    import fcntl


@contextlib.contextmanager
def _opened(directory: str) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def lock(directory: str, wait: bool = True) -> Iterator[bool]:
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


def sync(directory: str) -> None:
    """Orders the renames before this call ahead of those after it, on the disk too."""
    if sys.platform != "win32" and not files.is_url(directory):
        with contextlib.suppress(OSError), _opened(directory) as descriptor:
            os.fsync(descriptor)
