"""Collects the files that a job reads, so that its outputs neither replace nor expose them.

`files.File` reports each file that it opens. `open_source` reports all the files of a source, so
those that are read later, in another thread or not at all are covered too.
"""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Iterator

# For each job under way in this thread, with the innermost last: its paths, and which only steer.
_jobs: ContextVar[tuple[dict[str, bool], ...]] = ContextVar("jobs", default=())


@contextlib.contextmanager
def job() -> Iterator[None]:
    """Encloses or decorates one command, or one call that writes.

    What it reads is forgotten at its end, also by a job around it. So it serves too for a look at
    a file that is no input, such as an old output.
    """
    token = _jobs.set((*_jobs.get(), {}))
    try:
        yield
    finally:
        _jobs.reset(token)


def report(*paths: str, only_steers: bool = False) -> None:
    """A file that `only_steers`, such as a flag file, gives an output none of its contents."""
    for innermost in _jobs.get()[-1:]:
        innermost.update({path: only_steers or innermost.get(path, False) for path in paths})


def reported() -> set[str]:
    """The inputs so far of this job and of those around it. Some may not exist."""
    return {path for paths in _jobs.get() for path in paths}


def copied() -> set[str]:
    """The inputs whose contents may end up in an output."""
    return {path for paths in _jobs.get() for path in paths if not paths[path]}
