"""Tells apart the checkpoints that a trainer under `run` loads: the source, its own, and others."""

from __future__ import annotations

import contextlib
import re
import time
from functools import lru_cache

from tf1_restore.core.argument_types import Variable
from tf1_restore.core.errors import CheckpointError, Error, UsageError
from tf1_restore.core.index import Index, shape_accepts
from tf1_restore.operations.records.record_file import Record, read_record
from tf1_restore.session.compat import internals
from tf1_restore.session.restore.request import Request
from tf1_restore.session.restore.restart_checks import require_harmless_resume
from tf1_restore.session.variables.model import dtype_of, static_shape
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.formats.registry import format_in
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.identity import resolved
from tf1_restore.storage.opening import open_source

RECORD = "restore.json"
SUFFIX = re.compile(r"\.(index|meta|data-[\d?]+-of-[\d?]+)$")  # of a file, or a pattern for some


class KnownCheckpoints:
    """Each method takes the absolute path of a load, or None for arrays that Python fed.

    Attributes:
        has_trained: Whether this process has trained the model. What it loads later, from a new
            file or from arrays, is then its own result.
        is_fed_the_source: Whether it loads the source as arrays, which may thus be no result.
    """

    def __init__(self, request: Request, train_dir: str | None) -> None:
        self._request, self._train_dir = request, train_dir and resolved(train_dir)
        # Now, since a source's directory may come to hold later checkpoints.
        given = [files.absolute(str(part.source)) for part in request.parts()]
        self._sources = {*map(resolved, given), *map(_prefix_at, given)}
        self._saved_in: set[str] = set()
        self._refusals: dict[str, str] = {}
        self._began_at = time.time()
        self.has_trained = self.is_fed_the_source = False

    def note_save(self, directory: str) -> bool:
        """Says whether this is the process's first save there."""
        is_first = resolved(directory) not in self._saved_in
        self._saved_in.add(resolved(directory))
        return is_first

    def has_saved(self, path: str | None) -> bool:
        """Whether this process has saved in the path's directory."""
        return path is not None and _directory(path) in self._saved_in

    def is_source(self, path: str | None) -> bool:
        return path is not None and _prefix_at(path) in self._sources and not self.is_own(path)

    def is_own(self, path: str | None) -> bool:
        """Whether this run saved it, now or in an earlier start. Raises if it is the source too."""
        if path is None and self.has_trained:
            return not self.is_fed_the_source
        if path is None:
            return self._train_dir is not None and _holds_weights(self._train_dir)
        prefix, record = _prefix_at(path), _record_beside(path)
        is_a_source = prefix in self._sources
        if self.has_saved(path) or (self.has_trained and self._is_new(prefix)):
            return not is_a_source
        if _directory(path) != self._train_dir:
            began_from = [resolved(label) for label in record.plan.sources] if record else []
            began_here = any(_directory(each) == _directory(path) for each in began_from)
            if not record or prefix in began_from or (is_a_source and not began_here):
                return False
        if prefix not in self._refusals:
            self._refusals[prefix] = ""
            try:
                require_harmless_resume(self._request, prefix)
            except UsageError as error:
                if is_a_source or _directory(path) == self._train_dir:
                    raise
                self._refusals[prefix] = f"{error}\n"  # it may be a teacher, from a run of its own
        return not self._refusals[prefix]

    def _is_new(self, prefix: str) -> bool:
        with contextlib.suppress(CheckpointError), files.File(f"{prefix}.index") as index:
            return index.age() < time.time() - self._began_at
        return False

    def is_a_file_of_the_source(self, path: str) -> bool:
        return resolved(SUFFIX.sub("", path)) in self._sources

    def why_not_own(self, path: str | None) -> str:
        """Lines that say why a recorded run is not this one. It is empty for any other path."""
        return self._refusals.get(_prefix_at(path), "") if path else ""

    @staticmethod
    def restored_at_the_start(path: str | None) -> set[str]:
        """The variables that the run which saved this checkpoint took from its source."""
        record = _record_beside(path) if path else None
        return set(record.plan.restored) if record else set()


def fits(variable: Variable, path: str, key: str) -> bool:
    """Whether a checkpoint has the key, in the variable's shape and dtype."""
    entry, part = index_at(files.absolute(path)).get(key), internals.slice_info(variable)
    shape = tuple(part.full_shape) if part else static_shape(variable)
    return (
        entry is not None
        and entry.dtype == dtype_of(variable)
        and shape_accepts(shape, entry.shape)
    )


@lru_cache(maxsize=None)
def index_at(path: str) -> Index:
    """It is empty if there is no such checkpoint."""
    try:
        return open_source(path).planning_index()
    except Error:
        return {}


@lru_cache(maxsize=None)
def _prefix_at(path: str) -> str:
    with contextlib.suppress(CheckpointError):
        path = locating.locate(path).prefix
    return resolved(path)


@lru_cache(maxsize=None)
def _directory(path: str) -> str:
    return resolved(files.split(path)[0])


@lru_cache(maxsize=None)
def _record_beside(path: str) -> Record | None:
    try:
        return read_record(files.join(_directory(path), RECORD))
    except CheckpointError:
        return None


def _holds_weights(directory: str) -> bool:
    paths = (files.join(directory, name) for name in files.list_dir(directory))
    formats = (format_in(path) for path in paths if files.is_file(path))
    return locating.holds_a_checkpoint(directory) or any(row and row.reads for row in formats)
