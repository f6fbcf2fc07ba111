"""Resumes from the training directory, whose checkpoint wins over any source."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tf1_restore.errors import NoCheckpointError
from tf1_restore.operations.request import offer
from tf1_restore.planning.options import Options
from tf1_restore.planning.plan import Plan
from tf1_restore.planning.planner import plan_restore
from tf1_restore.runtime.variables import ModelVariable, index_of
from tf1_restore.storage import files, locating
from tf1_restore.storage.opening import open_location
from tf1_restore.storage.source import Source


def checkpoint_in(train_dir: Any) -> Source | None:
    if train_dir is None or train_dir == "":
        return None
    try:
        location = locating.in_directory(files.absolute(train_dir))
    except NoCheckpointError:
        return None
    return open_location(location)


def plan_resume(model: dict[str, ModelVariable], checkpoint: Source) -> Plan:
    """Takes everything. The user's options are about the pretrained source, so none applies."""
    plan = plan_restore(index_of(model), [offer(checkpoint, Options(training_state=True))])
    fix = (
        "The run resumes from train_dir, so the model must match the checkpoint there. To start "
        "from the pretrained source again, choose an empty train_dir."
    )
    return replace(
        plan,
        problems=tuple(replace(problem, fix=fix) for problem in plan.problems),
        notes=("The run resumes from train_dir, so the source and its options are not used.",),
    )
