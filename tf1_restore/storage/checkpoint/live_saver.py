"""Recognizes a stock Saver that is writing over a prefix.

It renames the new data files into place before it writes their index. For that moment the index
is unchanged and the data does not match it, just as if the data were damaged. A sharded
Saver then writes the index in place, so that for another moment it looks truncated.
"""

from __future__ import annotations

import os
import time
from typing import Callable

from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.identity import resolved

_POLL_SECONDS = 0.01
_SECONDS_TO_BEGIN_THE_INDEX = 0.5
_SECONDS_TO_FINISH_THE_INDEX = 10.0


def may_be_of_a_later_save(data_path: str, index_path: str) -> bool:
    """Tells whether a data file may be newer than its index.

    A save writes its data before its index, though perhaps in the same tick of the clock.
    """
    data, index = os.stat(data_path), os.stat(index_path)
    if data.st_mtime_ns != index.st_mtime_ns:
        return data.st_mtime_ns > index.st_mtime_ns
    return time.time() - data.st_mtime < _SECONDS_TO_FINISH_THE_INDEX


def await_index(prefix: str, data: files.File, require_unchanged: Callable[[], None]) -> None:
    """If the data file has only just been put in place, gives its index the time to follow."""
    directory, path = resolved(files.split(prefix)[0]), resolved(data.path)
    if files.is_url(directory):
        _wait(prefix, data.age(), 0, require_unchanged)
    elif may_be_of_a_later_save(path, resolved(prefix + ".index")):
        # A rename changes both of these times, and a write in place only the first.
        age = abs(time.time() - min(os.stat(path).st_ctime, os.stat(directory).st_mtime))
        _wait(prefix, age, _SECONDS_TO_BEGIN_THE_INDEX, require_unchanged)


def await_rest_of_index(prefix: str, index: files.File) -> None:
    """If a save is under way, waits for it to finish an index that looks truncated."""
    _wait(prefix, index.age(), 0, lambda: index.require_identity(index.identity))


def _wait(prefix: str, age: float, patience: float, require_unchanged: Callable[[], None]) -> None:
    """Waits until a file's age has reached `patience`, and longer while a save is under way."""
    since = time.monotonic() - age
    while age < patience or (age < _SECONDS_TO_FINISH_THE_INDEX and _is_saving(prefix)):
        require_unchanged()
        time.sleep(_POLL_SECONDS)
        age = time.monotonic() - since


def _is_saving(prefix: str) -> bool:
    """Tells whether a Saver's temporary files lie beside the prefix."""
    directory, name = files.split(prefix)
    temporary = (f"{name}.index.tempstate", f"{name}_temp")
    return any(sibling.startswith(temporary) for sibling in files.list_dir(directory))
