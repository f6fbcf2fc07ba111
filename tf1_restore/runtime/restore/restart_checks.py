"""Refuses a resume that would silently set aside what the user asked for."""

from __future__ import annotations

import contextlib
import itertools
import os
from typing import Iterator, Mapping, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.core.options import OPTIONS
from tf1_restore.core.spelling import Spelling
from tf1_restore.core.wording import first_few
from tf1_restore.operations.records.record_file import Record, fingerprint, read_record
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.identity import resolved, same_directory, same_entry
from tf1_restore.storage.opening import Checkpoint, opener
from tf1_restore.storage.source import Source

# A resume does what these ask for, or they only say how other options are read.
_HARMLESS = ("match", "on_unmatched", "training_state", "min_coverage")


def refuse_to_resume_from_the_source(
    checkpoint: Source,
    parts: Sequence[tuple[object, Mapping[str, object]]],
    shared: Mapping[str, object],
    spell: Spelling,
) -> None:
    """The options would be ignored, and later saves would delete the pretrained checkpoint."""
    given = [
        f"--{spell.flag_name(name)}" if name in OPTIONS and not spell.python else name
        for keywords in (shared, *(own for _, own in parts))
        for name, value in keywords.items()
        if value and name not in (*_HARMLESS, "_spell")
        if name not in OPTIONS or value != OPTIONS[name].default
    ]
    prefixes = (_prefix(source) for source, _ in parts if given)
    if any(
        prefix and same_entry(resolved(prefix), resolved(checkpoint.prefix)) for prefix in prefixes
    ):
        raise UsageError(
            f"{checkpoint.prefix} is both the source and the checkpoint in train_dir. A resume "
            f"would ignore {first_few(given)}, and later saves could delete it.\nTo fine-tune, "
            "choose another train_dir. To resume, leave out the source and its options."
        )


def require_the_recorded_start(
    sources: Sequence[object], record: Path | None, resumed: str
) -> None:
    """`resumed` is the run's checkpoint. A source that is gone gives no evidence."""
    directory = files.split(files.absolute(resumed))[0]
    records = dict(_records(directory, record)) if sources else {}
    labels = [label for each in records.values() for label in each.plan.sources]
    prints = {each for found in records.values() for each in found.fingerprints}
    for source in sources if any(prints) else ():
        prefix = _prefix(source)
        if not prefix or prefix in labels or same_directory(files.split(prefix)[0], directory):
            continue
        # A folder whose own run has gone on since then is still the same source.
        path = None if isinstance(source, Checkpoint) else files.absolute(source)  # type: ignore[arg-type]
        if path and any(same_directory(path, files.split(label)[0]) for label in labels):
            continue
        if fingerprint(opener(source)[1]()) not in prints:  # type: ignore[arg-type]
            raise UsageError(
                f"The run in {directory} began from {first_few(labels)}, as {next(iter(records))} "
                f"says, and would resume without {prefix}.\nTo start from that one, choose an "
                "empty train_dir. To resume, give the recorded source, or none."
            )


def _prefix(source: object) -> str | None:
    """What a stored source resolves to; None for any other, and for one that is gone."""
    if isinstance(source, (str, bytes, os.PathLike, Checkpoint)):
        with contextlib.suppress(CheckpointError):
            return opener(source)[0]
    return None


def _records(directory: str, record: Path | None) -> Iterator[tuple[str, Record]]:
    """The record at its given path, or else those that lie beside the run's checkpoints."""
    paths = [files.absolute(record)] if record else []
    if paths and not same_directory(files.split(paths[0])[0], directory):
        # Several runs may share the path, and have moved each other's records aside.
        moved = (f"{paths[0]}.{number}" for number in itertools.count(1))
        paths += list(itertools.takewhile(files.is_file, moved))
    if not any(map(files.is_file, paths)):
        paths = [files.join(directory, n) for n in files.list_dir(directory) if n.endswith(".json")]
    for path in paths:
        with contextlib.suppress(CheckpointError):  # some other file
            yield path, read_record(path)
