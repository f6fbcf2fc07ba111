"""Refuses a resume that would silently set aside what the user asked for."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from typing import Container, Iterator, Mapping, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.core.options import OPTIONS
from tf1_restore.core.spelling import Spelling
from tf1_restore.core.wording import first_few
from tf1_restore.operations.records.record_file import (
    Record,
    begins_as_a_plan,
    fingerprint,
    read_record,
)
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, named_checkpoints
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.identity import resolved, same_directory, same_entry
from tf1_restore.storage.opening import Checkpoint, open_source, opener

# A resume does what these ask for, or they only say how other options are read.
_HARMLESS = ("match", "on_unmatched", "training_state", "min_coverage")


def refuse_to_resume_from_the_source(
    resumed: str,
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
    directory, latest = files.split(files.absolute(resumed))
    own = [latest, *_in_the_state_file(directory)] if given else []
    for prefix in filter(None, (_prefix(source) for source, _ in parts if given)):
        if any(same_entry(resolved(prefix), resolved(files.join(directory, n))) for n in own):
            raise UsageError(
                f"{prefix} is both the source and a checkpoint of the training directory. A resume "
                f"would ignore {first_few(given)}, and later saves could delete it.\nTo fine-tune, "
                "choose another train_dir. To resume, leave out the source and its options."
            )


def _in_the_state_file(directory: str) -> list[str]:
    try:
        return [
            re.split(r"[\\/]", n)[-1] for n in named_checkpoints(files.join(directory, STATE_FILE))
        ]
    except CheckpointError:
        return []


def require_the_recorded_start(
    sources: Sequence[object], record: Path | None, resumed: str
) -> None:
    """`resumed` is the run's checkpoint."""
    directory = files.split(files.absolute(resumed))[0]
    records = dict(_records(directory, record)) if sources else {}
    labels = [label for each in records.values() for label in each.plan.sources]
    prints = {each for found in records.values() for each in found.fingerprints if each}
    paths = [files.absolute(it) for it in sources if isinstance(it, (str, bytes, os.PathLike))]
    for path in paths if prints else ():
        if not _is_recorded(path, directory, labels, prints):
            raise UsageError(
                f"The run in {directory} began from {first_few(labels)}, as {next(iter(records))} "
                f"says, and would resume without {path}.\nTo start from that one, choose an "
                "empty train_dir. To resume, give the recorded source, or none."
            )


def _is_recorded(path: str, run: str, labels: Sequence[str], prints: Container[str]) -> bool:
    prefix = _prefix(path)
    if prefix is None:  # it is gone, so only its name is left to go by
        name = os.path.splitext(files.split(path.rstrip("/"))[1])[0]
        return any(f"/{name}" in label.replace(os.sep, "/") for label in labels)
    return (
        prefix in labels
        or same_directory(files.split(prefix)[0], run)
        # A folder whose own run has gone on since then is still the same source.
        or any(same_directory(path, files.split(label)[0]) for label in labels)
        or fingerprint(open_source(path)) in prints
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
            if begins_as_a_plan(path):
                yield path, read_record(path)
