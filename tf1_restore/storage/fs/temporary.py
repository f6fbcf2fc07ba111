"""Temporary folders that go with their owners, on exit, and when a signal ends the process."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
import threading
import weakref
from typing import Callable

# By default these end the process without Python's own clean-up.
_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_folders: dict[str, int] = {}  # each with the process that made it


def temporary_folder(owner: object) -> tuple[str, Callable[[], object]]:
    """Makes a folder that lasts as long as `owner`. With it comes a function that removes it."""
    _swap_handlers(signal.SIG_DFL, _end)
    folder = tempfile.mkdtemp(prefix="tf1-restore-")
    _folders[folder] = os.getpid()
    return folder, weakref.finalize(owner, _remove, folder)


def remove_temporary_folders() -> None:
    """For a process that is about to end without Python's own clean-up."""
    for folder in list(_folders):
        _remove(folder)


def _remove(folder: str) -> None:
    if _folders.get(folder) == os.getpid():  # a forked child must not take it from its parent
        shutil.rmtree(folder, ignore_errors=True)
    _folders.pop(folder, None)
    if not _folders:  # a handler in Python waits for a long step to end, so it does not stay
        _swap_handlers(_end, signal.SIG_DFL)


def _end(number: int, frame: object) -> None:
    """Cleans up, and lets the signal end the process, unless a later handler has called this."""
    if signal.getsignal(number) is _end:
        remove_temporary_folders()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


def _swap_handlers(old: object, new: Callable[[int, object], None] | signal.Handlers) -> None:
    """Leaves a program's own handlers alone. Only the main thread can set one."""
    if threading.current_thread() is threading.main_thread():
        for number in _ENDING:
            if signal.getsignal(number) is old:
                signal.signal(number, new)
