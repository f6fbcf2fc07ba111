"""A record as a source: the values that its restore gave, under the model's names."""

from __future__ import annotations

import contextlib
import os
from typing import Iterator, Mapping

import numpy as np

from tf1_restore.core.dtypes import DTYPES
from tf1_restore.core.errors import CheckpointError, Error, NoCheckpointError
from tf1_restore.core.index import Entry, Hints, element_count
from tf1_restore.core.plan.coverage import filled
from tf1_restore.core.plan.rows import Assignment, StepKind
from tf1_restore.core.wording import first_few, printable
from tf1_restore.operations.records.record_file import begins_as_json, fingerprint, read_record
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.operations.streaming.converting import Converted
from tf1_restore.storage.formats.registry import is_readable
from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.notes import note
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import Box


class Recorded(Source):
    """Gives the values that a recorded restore gave, by reading its sources again.

    Only the names that were passed to `open_for` can be read.
    """

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._plan, self._fingerprints = read_record(path)
        for label, is_a_file in zip(self._plan.sources, self._fingerprints):
            if is_a_file:  # also one of which the filters take nothing
                inputs.report(label, label + ".index")
        self.index = {
            row.name: Entry(row.shape, row.dtype, Hints(role=row.role, settled_role=row.role))
            for row in self._plan.assignments
        }
        self._source_of: dict[str, Source] = {}

    @staticmethod
    def at(source: object) -> Recorded | None:
        """Opens the source as a record, or gives None if it is none."""
        if not isinstance(source, (str, bytes, os.PathLike)):
            return None
        path = files.absolute(source)
        is_record = not is_readable(path) and files.is_file(path) and begins_as_json(path)
        return Recorded(path) if is_record else None

    def open_for(self, keys: Mapping[str, str], other: Source) -> None:
        """Opens the sources of the names to compare. `keys` gives each name's key in `other`.

        Elements that the restore left fresh are taken from there, so that they never differ.
        """

        def fresh(row: Assignment) -> np.ndarray:
            key = keys[row.name]
            return cast(other.read(key), other.index[key].dtype, row.dtype, key)

        by_source: dict[int, list[Assignment]] = {}
        wanted = [row for row in self._plan.assignments if row.name in keys]
        for row in wanted:
            by_source.setdefault(row.source, []).append(row)
        partial = [row.name for row in wanted if filled(row) < element_count(row.shape)]
        if partial:
            note(
                "The restore filled only part of %s, and the rest is not compared. To see all of "
                "it, compare with the run's first checkpoint.",
                first_few(partial),
            )
        for number, rows in by_source.items():
            converted = Converted(self._unchanged_source(number, rows), rows, fresh)
            self._source_of.update(dict.fromkeys(converted.index, converted))

    def _unchanged_source(self, number: int, rows: list[Assignment]) -> Source:
        label, recorded = self._plan.sources[number], self._fingerprints[number]
        if recorded is None:
            raise CheckpointError(
                f"{first_few([row.name for row in rows])} came from {printable(label)}, which no "
                "file holds. Exclude them, or compare with the run's first checkpoint."
            )
        try:
            source = open_source(label)
        except NoCheckpointError as error:
            raise NoCheckpointError(
                f"The source of {self.prefix} is gone. {error}\nIf it has moved, put its new path "
                'under "sources" in the record.'
            ) from None
        if fingerprint(source) != recorded:
            raise CheckpointError(
                f"The source {source.label} has changed since the restore that {self.prefix} "
                'records. Put the path of the original under "sources" in the record, or compare '
                "with the run's first checkpoint."
            )
        unfit = [row.name for row in rows if not _can_be_repeated(row, source)]
        if unfit:
            raise CheckpointError(
                f"{self.prefix} has been edited, or is from a later release. It names a tensor "
                f"that {source.label} lacks, or an unknown step or dtype, for {first_few(unfit)}."
            )
        return source

    def read(self, name: str) -> np.ndarray:
        with self._repeating(name):
            return self._source_of[name].read(name)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        with self._repeating(name):
            yield from self._source_of[name].chunks(name, part)

    @contextlib.contextmanager
    def _repeating(self, name: str) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except (ValueError, IndexError) as error:
            raise CheckpointError(
                f"{self.prefix} has been edited: the steps of {printable(name)} do not fit its "
                f"tensor: {error}."
            ) from None


def _can_be_repeated(row: Assignment, source: Source) -> bool:
    steps_are_known = all(isinstance(step.kind, StepKind) for step in row.steps)
    if not (steps_are_known and row.dtype in DTYPES and all(k in source.index for k in row.keys)):
        return False
    return source.index[row.key].dtype == row.source_dtype
