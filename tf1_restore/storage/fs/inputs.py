"""Collects the files that a job reads, so that its outputs neither replace nor expose them.

`files.File` reports each file that it opens. `open_source` reports all the files of a source, so
those that are read later, in another thread or not at all are covered too.
"""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Iterator

# The paths of each job under way in this thread, with the innermost job last.
_jobs: ContextVar[tuple[set[str], ...]] = ContextVar("jobs", default=())


@contextlib.contextmanager
def job() -> Iterator[None]:
    """Encloses or decorates one command, or one call that writes.

    What it reads is forgotten at its end, also by a job around it. So it serves too for a look at
    a file that is no input, such as an old output.
    """
    token = _jobs.set((*_jobs.get(), set()))
    try:
        yield
    finally:
        _jobs.reset(token)


def report(*paths: str) -> None:
    for innermost in _jobs.get()[-1:]:
        innermost.update(paths)


def reported() -> list[str]:
    """The inputs so far of this job and of those around it. Some may not exist."""
    return sorted({path for paths in _jobs.get() for path in paths})
