"""Decides who may read an output, before it leaves its staging folder."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from typing import Iterable, Iterator

from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.fs.identity import resolved


def set_modes(staged: Iterable[str], replaced: Iterable[str]) -> None:
    """Gives staged files the owner and mode of those they replace, less what an input forbids."""
    if sys.platform == "win32":
        return
    olds = [status for _, status in _found(replaced)]
    limits = [*olds, *(status for _, status in _found(inputs.reported()))]
    for path, new in _found(staged):
        for old in olds[:1]:
            for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                with contextlib.suppress(OSError):  # it takes a member of the group, or root
                    os.chown(path, owner, group)
        mode, group = stat.S_IMODE((olds or [new])[0].st_mode), os.stat(path).st_gid
        for limit in limits:
            # To a file of another group, the members of ours are just "others".
            if not limit.st_mode & (stat.S_IRGRP if limit.st_gid == group else stat.S_IROTH):
                mode &= ~stat.S_IRWXG
            if not limit.st_mode & stat.S_IROTH:
                mode &= ~stat.S_IRWXO
        with contextlib.suppress(OSError):  # some disks have no modes
            os.chmod(path, mode)


def _found(paths: Iterable[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Those that exist on a local disk."""
    for path in map(resolved, paths):
        if not files.is_url(path) and os.path.exists(path):
            yield path, os.stat(path)
