"""Refuses a resume that would silently set aside what the user asked for."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from typing import Container, Iterator, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.core.options import OPTIONS
from tf1_restore.core.wording import first_few
from tf1_restore.operations.records.record_file import (
    Record,
    begins_as_a_plan,
    fingerprint,
    read_record,
)
from tf1_restore.session.restore.request import Request
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, named_checkpoints
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.identity import resolved, same_directory, same_entry
from tf1_restore.storage.opening import Checkpoint, open_source, opener

_PATH_TYPES = (str, bytes, os.PathLike)


def require_harmless_resume(request: Request, resumed: str) -> None:
    """Raises `UsageError` if the user cannot have meant to resume from the checkpoint `resumed`."""
    directory, latest = files.split(files.absolute(resumed))
    _refuse_to_resume_from_the_source(request, directory, latest)
    _require_the_recorded_start(request, directory)


def _refuse_to_resume_from_the_source(request: Request, directory: str, latest: str) -> None:
    """Catches a fine-tuning run whose training directory is that of its pretrained checkpoint."""
    ignored = _options_that_a_resume_ignores(request)
    if not ignored:
        return
    own = [resolved(files.join(directory, n)) for n in (latest, *_in_the_state_file(directory))]
    for part in request.parts():
        prefix = _checkpoint_prefix(part.source)
        if prefix and any(same_entry(resolved(prefix), each) for each in own):
            raise UsageError(
                f"{prefix} is both the source and a checkpoint of the training directory. A resume "
                f"would ignore {first_few(ignored)}, and later saves could delete it.\nTo "
                "fine-tune, choose another train_dir. To resume, leave out the source and its "
                "options."
            )


def _options_that_a_resume_ignores(request: Request) -> list[str]:
    """Gives them as the user wrote them."""
    shared, *own = request.option_sets()
    if request.choose_variables:  # slim's and BERT's flags skip what is missing without being asked
        shared = {name: value for name, value in shared.items() if name != "on_missing"}
    names = [
        name if request.spell.python else f"--{request.spell.flag_name(name)}"
        for options in (shared, *own)
        for name, value in options.items()
        if OPTIONS[name].asks_for_something(value) and not OPTIONS[name].harmless_on_resume
    ]
    return [*names, "variables"] if request.variables else names


def _in_the_state_file(directory: str) -> list[str]:
    """Gives the file names of the checkpoints that the directory's state file lists."""
    try:
        paths = named_checkpoints(files.join(directory, STATE_FILE))
    except CheckpointError:
        return []
    return [re.split(r"[\\/]", path)[-1] for path in paths]


def _checkpoint_prefix(source: object) -> str | None:
    """Gives the prefix of the checkpoint that a source names. It looks into no archive."""
    if isinstance(source, Checkpoint):
        return source.prefix
    if isinstance(source, _PATH_TYPES):
        with contextlib.suppress(CheckpointError):  # it is gone, or of another format
            return locating.locate(files.absolute(source)).prefix
    return None


def _require_the_recorded_start(request: Request, directory: str) -> None:
    """Catches a new source for a directory whose run, as its record shows, began from another."""
    sources = (part.source for part in request.parts())
    paths = [files.absolute(source) for source in sources if isinstance(source, _PATH_TYPES)]
    if not paths:
        return
    records = dict(_records(directory, request.settings["record"]))
    labels = [label for record in records.values() for label in record.plan.sources]
    fingerprints = {each for record in records.values() for each in record.fingerprints if each}
    if not fingerprints:
        return
    for path in paths:
        if not _is_recorded(path, directory, labels, fingerprints):
            raise UsageError(
                f"The run in {directory} began from {first_few(labels)}, as {next(iter(records))} "
                f"says, and would resume without {path}.\nTo start from that one, choose an "
                "empty train_dir. To resume, give the recorded source, or none."
            )


def _is_recorded(path: str, run: str, labels: Sequence[str], fingerprints: Container[str]) -> bool:
    """Says whether a path leads to a recorded source, or into the run's own directory."""
    # The label of a model in an archive begins with the archive's path, so this unpacks nothing.
    front = files.join(path, "")
    if not files.is_dir(path) and any(each == path or each.startswith(front) for each in labels):
        return True
    try:
        prefix, _ = opener(path)
    except CheckpointError:  # it is gone, so only its name is left to go by
        name = os.path.splitext(files.split(path.rstrip("/"))[1])[0]
        return any(f"/{name}" in label.replace(os.sep, "/") for label in labels)
    return (
        prefix in labels
        or same_directory(files.split(prefix)[0], run)
        # A folder whose own run has gone on since then is still the same source.
        or any(same_directory(path, files.split(label)[0]) for label in labels)
        or fingerprint(open_source(path)) in fingerprints
    )


def _records(directory: str, record: Path | None) -> Iterator[tuple[str, Record]]:
    """Gives the record at its given path, or else those that lie beside the run's checkpoints."""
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
