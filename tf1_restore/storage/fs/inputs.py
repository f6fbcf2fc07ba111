"""Collects the files that a job reads, so that its outputs neither replace nor expose them.

`files.File` reports each file that it opens. `open_source` reports all the files of a source, so
those that are read later, in another thread or not at all are covered too.
"""

from __future__ import annotations

import contextlib
from contextvars import ContextVar
from typing import Iterator

# The jobs under way in this thread, the innermost last. Each maps its inputs to `copied`.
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


def report(*paths: str, copied: bool = True) -> None:
    """Records inputs of the innermost job. Outside a job, it does nothing.

    `copied` is False for a file such as a flag file, none of whose contents reach an output. Its
    mode then does not limit the output's.
    """
    jobs = _jobs.get()
    if jobs:
        for path in paths:
            jobs[-1][path] = copied and jobs[-1].get(path, True)


def reported() -> set[str]:
    """Gives the inputs so far of this job and of those around it. Some may not exist."""
    return {path for paths in _jobs.get() for path in paths}


def copied() -> set[str]:
    """Gives the inputs whose contents may end up in an output."""
    return {path for paths in _jobs.get() for path in paths if paths[path]}
