"""Decides who may read an output, before it leaves its staging folder."""

from __future__ import annotations

import contextlib
import itertools
import os
import stat
import sys
from typing import Iterable

from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.fs.identity import resolved


def set_modes(staged: Iterable[str], replaced: Iterable[str]) -> None:
    """Gives staged files the owner and mode of those they replace, less what an input forbids."""
    if sys.platform == "win32":
        return
    olds, sources = _statuses(replaced), _statuses(inputs.copied())
    for path in filter(_is_local, map(resolved, staged)):
        if olds:
            for owner, group in ((-1, olds[0].st_gid), (olds[0].st_uid, -1)):
                with contextlib.suppress(OSError):  # it takes a member of the group, or root
                    os.chown(path, owner, group)
        new = os.stat(path)
        mode = stat.S_IMODE((olds or [new])[0].st_mode)
        for old in olds:
            mode &= _seen_from(new.st_gid, old) | ~0o077
        for source in sources:
            for read, every in ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO)):
                if not _seen_from(new.st_gid, source) & read:
                    mode &= ~every
        with contextlib.suppress(OSError):  # some disks have no modes
            os.chmod(path, mode)


def would_open_up(linked: Iterable[str], replaced: Iterable[str]) -> bool:
    """Tells whether hard links, which have their originals' mode, allow more than the old files."""
    pairs = itertools.product(_statuses(linked), _statuses(replaced))
    return any(new.st_mode & 0o066 & ~_seen_from(new.st_gid, old) for new, old in pairs)


def _seen_from(group: int, status: os.stat_result) -> int:
    """Gives a file's mode as it applies to `group`. To another group's file, they are "others"."""
    others = status.st_mode & stat.S_IRWXO
    return status.st_mode if status.st_gid == group else others << 3 | others


def _is_local(path: str) -> bool:
    return not files.is_url(path) and os.path.exists(path)


def _statuses(paths: Iterable[str]) -> list[os.stat_result]:
    return [os.stat(path) for path in map(resolved, paths) if _is_local(path)]
