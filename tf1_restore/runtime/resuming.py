"""Resumes from the training directory, whose checkpoint wins over any source."""

from __future__ import annotations

import os.path
from dataclasses import replace
from typing import Any

from tf1_restore.errors import CheckpointError, NoCheckpointError, UsageError
from tf1_restore.operations.request import offer
from tf1_restore.planning.options import Options
from tf1_restore.planning.plan import Plan, with_fix
from tf1_restore.planning.planner import plan_restore
from tf1_restore.runtime.variables import ModelVariable, index_of
from tf1_restore.storage import files, limits, locating
from tf1_restore.storage.identity import resolved, same_entry
from tf1_restore.storage.opening import open_location
from tf1_restore.storage.source import Source
from tf1_restore.storage.state_file import STATE_FILE, named_checkpoints


def checkpoint_in(train_dir: Any) -> Source | None:
    """None if no run has saved there. Starting afresh over a damaged run would lose it."""
    if train_dir is None or train_dir == "":
        return None
    directory = files.absolute(train_dir)
    if files.is_file(directory) or files.is_file(directory + ".index"):
        raise UsageError(f"train_dir must be a directory, and {directory} is not.")
    try:
        location = locating.in_directory(directory)
    except NoCheckpointError as error:
        # A kill during the very first save leaves data, but no state file yet.
        names = files.list_dir(directory)
        if STATE_FILE in names and any(".data-" in name for name in names):
            raise CheckpointError(f"Cannot resume from train_dir. {error}") from None
        return None
    return open_location(location)


def misleading_path(train_dir: Any, checkpoint: Source) -> str | None:
    """Where TensorFlow would resume from, if that is elsewhere: the directory is a copy."""
    directory = files.absolute(train_dir)
    try:
        named = named_checkpoints(files.join(directory, STATE_FILE))[0]
    except CheckpointError:
        return None  # TensorFlow then finds nothing, and `init_fn` resumes
    theirs = named if files.is_url(named) else os.path.join(directory, named)
    return None if same_entry(resolved(theirs), resolved(checkpoint.saver_path or "")) else theirs


def state_file_is_utf8(train_dir: Any) -> bool:
    path = files.join(files.absolute(train_dir), STATE_FILE)
    try:
        files.read_whole(path, limits.MAX_STATE_FILE_BYTES).decode("utf-8")
    except CheckpointError:
        pass  # there is none
    except UnicodeDecodeError:
        return False
    return True


def plan_resume(model: dict[str, ModelVariable], checkpoint: Source) -> Plan:
    """Takes everything. The user's options are about the pretrained source, so none applies."""
    plan = plan_restore(index_of(model), [offer(checkpoint, Options(training_state=True))])
    fix = (
        "The run resumes from train_dir, so the model must match the checkpoint there. To start "
        "from the pretrained source again, choose an empty train_dir."
    )
    note = "The run resumes from train_dir, so the source and its options are not used."
    return replace(with_fix(plan, fix), notes=(note,))
