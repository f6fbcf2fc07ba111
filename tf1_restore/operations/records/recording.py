"""`record=PATH`: writes down what a run started from."""

from __future__ import annotations

import datetime
import itertools
import json
import logging
import os
import platform
from typing import Iterable, Mapping, Sequence

import numpy as np

from tf1_restore import __version__
from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.operations.records.record_file import Record, fingerprint, read_record
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.options import Options
from tf1_restore.storage.atomic.staging import new_file, output_file
from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.source import Source

_log = logging.getLogger("tf1_restore")


class Recorder:
    """Writes the record of a restore.

    It is made before the restore, and raises then if the path holds some other file.
    """

    def __init__(
        self, path: Path, plan: Plan, parts: Sequence[tuple[Source, Options]], tensorflow: str
    ) -> None:
        self._path, self._plan, self._parts = output_file(path, "restore.json"), plan, parts
        self._tensorflow = tensorflow
        self._earlier()

    def write(self) -> None:
        try:
            self._write()
        except CheckpointError as error:
            raise CheckpointError(
                f"The restore is complete, but its record is not written. {error}"
            ) from error

    def _write(self) -> None:
        earlier = self._earlier()
        if earlier and self._goes_on_from(earlier):
            _log.info("The run resumes, so %s stays as it is.", self._path)
            return
        prints = [fingerprint(source) if source.paths else None for source, _ in self._parts]
        if earlier == Record(self._plan, prints) and all(prints):
            return
        document = {
            **json.loads(self._plan.to_json()),
            "options": [options.given for _, options in self._parts],
            "fingerprints": prints,
            "versions": {
                "tf1_restore": __version__,
                "tensorflow": self._tensorflow,
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
            "time": datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
        }
        with new_file(self._path, overwrite=True) as stream:
            stream.write(json.dumps(document, default=_as_typed).encode() + b"\n")
            if earlier:
                self._keep_earlier()

    def _earlier(self) -> Record | None:
        """Gives the record that is at the path already, if there is one."""
        try:
            return read_record(self._path) if files.is_file(self._path) else None
        except files.UnavailableError:
            raise
        except CheckpointError:
            raise CheckpointError(
                f"{self._path} exists, and is no record. Give the record another path."
            ) from None

    def _goes_on_from(self, earlier: Record) -> bool:
        """Says whether the source is now a checkpoint that the run wrote beside its record."""

        def lie_beside(sources: Iterable[str]) -> list[bool]:
            return [files.split(each)[0] == files.split(self._path)[0] for each in sources]

        return all(lie_beside(self._plan.sources)) and not any(lie_beside(earlier.plan.sources))

    def _keep_earlier(self) -> None:
        """Copies the record of another restore to the first free path of `PATH.1`, `PATH.2`, ..."""
        names = (f"{self._path}.{number}" for number in itertools.count(1))
        kept = next(name for name in names if not files.is_file(name))
        with inputs.job(), files.File(self._path) as file, new_file(kept, False) as stream:
            stream.write(file.read(0, file.size))
        _log.warning("%s held the record of another restore, which is now %s.", self._path, kept)


def _as_typed(value: object) -> object:
    """Turns an option's value that JSON cannot hold into what the user would have written."""
    if isinstance(value, Pattern):
        return value.text
    if isinstance(value, (bytes, os.PathLike)):
        return os.fsdecode(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)
