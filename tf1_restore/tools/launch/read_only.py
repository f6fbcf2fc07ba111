"""Keeps a trainer from writing or deleting TensorFlow's checkpoints, for a run that only looks.

A checkpoint of step 0 would make the next real run resume from it.
"""

from __future__ import annotations

import os
import shutil
from typing import Callable

from tf1_restore.core.errors import UsageError
from tf1_restore.session.compat import hooks
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.state_file import STATE_FILE
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.checkpoints import SUFFIX
from tf1_restore.tools.launch.script import trainers_line
from tf1_restore.tools.launch.steps import Step, saved_path
from tf1_restore.tools.launch.watcher import Results, Watcher


def protect_checkpoints(watcher: Watcher) -> list[str]:
    """A save then does nothing. A deletion ends the process, since it cannot be pretended.

    Gives a list, which gets the trainer's line of each such save.
    """
    skipped: list[str] = []

    def save(
        _: object, saver: object, sess: object, save_path: str, *args: object, **keywords: object
    ) -> str:
        skipped.append(trainers_line())
        return save_path

    def check(path: str) -> None:
        if not watcher.is_at_work:
            with watcher.at_work():
                _refuse_to_delete(files.absolute(path))

    def checked(original: Callable[..., object], *args: str, **keywords: object) -> object:
        if "dir_fd" not in keywords:  # else it is a part of a deletion that has been checked
            for path in args[: 2 if original in moves else 1]:
                check(os.fsdecode(path))
        return original(*args, **keywords)

    moves = (os.rename, os.replace)
    hooks.wrap(tf.train.Saver, "save", save)
    hooks.around_state_file_updates(lambda *_, **__: None)
    hooks.before_each_deletion(check)
    for owner, name in (
        (shutil, "rmtree"),
        (os, "remove"),
        (os, "unlink"),
        (os, "rename"),
        (os, "replace"),
    ):
        hooks.wrap(owner, name, checked)
    return skipped


def without_saving(raw: RawStep, step: Step) -> Results:
    """The results of a step that saves, which give back the path that it was fed."""
    return [os.fsencode(saved_path(raw, step))] * raw.fetch_count


def _refuse_to_delete(path: str) -> None:
    if _holds_a_checkpoint(path):
        raise UsageError(
            f"At {trainers_line()} the trainer would delete, move or replace {path}, which is or "
            "holds a checkpoint. Nothing was changed. Give the trainer an empty directory for this "
            "run."
        )


def _holds_a_checkpoint(path: str) -> bool:
    if files.is_dir(path):
        return any(_holds_a_checkpoint(files.join(path, name)) for name in files.list_dir(path))
    is_a_part = files.split(path)[1] == STATE_FILE or files.is_file(SUFFIX.sub("", path) + ".index")
    return files.is_file(path) and (is_a_part or locating.holds_table(path))  # V1 is one table
