"""Resumes from the training directory, whose checkpoint wins over any source."""

from __future__ import annotations

import logging
import os.path
from dataclasses import replace
from functools import partial

from tf1_restore.core.argument_types import Graph, Path, Session
from tf1_restore.core.errors import CheckpointError, NoCheckpointError, UsageError
from tf1_restore.core.plan.plan import with_fix
from tf1_restore.core.plan.rows import ProblemKind
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.parts import index_source
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.runtime.restore.job import Job
from tf1_restore.runtime.restore.saveables import SaveableLoading, saveable_keys
from tf1_restore.runtime.restore.transfer import Transfer
from tf1_restore.runtime.variables.live_structure import live_structure
from tf1_restore.runtime.variables.model import index_of, model_variables
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, named_checkpoints
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.identity import resolved, same_entry
from tf1_restore.storage.opening import open_location
from tf1_restore.storage.source import Source

_log = logging.getLogger("tf1_restore")


def checkpoint_in(train_dir: Path | None) -> Source | None:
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


def _misleading_path(train_dir: Path, checkpoint: Source) -> str | None:
    """Where TensorFlow would resume from, if that is elsewhere: the directory is a copy."""
    directory = files.absolute(train_dir)
    try:
        named = named_checkpoints(files.join(directory, STATE_FILE))[0]
    except CheckpointError:
        return None  # TensorFlow then finds nothing, and `init_fn` resumes
    theirs = named if files.is_url(named) else os.path.join(directory, named)
    return None if same_entry(resolved(theirs), resolved(checkpoint.saver_path or "")) else theirs


def _state_file_is_utf8(train_dir: Path) -> bool:
    path = files.join(files.absolute(train_dir), STATE_FILE)
    try:
        files.read_whole(path, limits.MAX_STATE_FILE_BYTES).decode("utf-8")
    except CheckpointError:
        pass  # there is none
    except UnicodeDecodeError:
        return False
    return True


class Resume(Job):
    """Takes everything. The user's options are about the pretrained source, so none applies."""

    def __init__(self, graph: Graph, train_dir: Path, checkpoint: Source, *, feed: bool) -> None:
        super().__init__(graph)
        self._checkpoint, self._feed = checkpoint, feed
        self._plan()
        ours = self.resumes_from = checkpoint.saver_path or checkpoint.prefix
        _log.warning("Resuming from %s: train_dir holds it, and it wins over the source.", ours)
        if not _state_file_is_utf8(train_dir):
            _log.warning(
                "The file `checkpoint` in %s is not UTF-8, so TensorFlow's training loops will "
                "fail on it with a UnicodeDecodeError. Save it as UTF-8.",
                train_dir,
            )
        theirs = _misleading_path(train_dir, checkpoint)
        if theirs:
            self.redirects = {theirs: ours}
            _log.warning(
                "The state file in train_dir names %s. scaffold() and restore() take the "
                "directory's own files; a Supervisor would not, until that file is mended.",
                theirs,
            )

    def run(self, session: Session, feed_option: str) -> None:
        if self.late_variables() or self._stale or saveable_keys(self.graph) != self._tables.keys:
            self._plan()
        self.require_transfer().run(session, feed_option, lambda: self._tables.run(session))

    def _plan(self) -> None:
        self._stale = True  # until a plan has passed
        model = model_variables(self.graph)
        indexed = index_source(self._checkpoint, parse_options({"training_state": True}))
        fix = (
            "The run resumes from train_dir, so the model must match the checkpoint there. To "
            "start from the pretrained source again, choose an empty train_dir."
        )
        structure = partial(live_structure, self.graph)
        plan = with_fix(plan_restore(index_of(model), [indexed], structure=structure), fix)
        swaps = "Build the layers in the order that the run began with, or start a new train_dir."
        warnings = tuple(
            replace(w, fix=swaps) for w in plan.warnings if w.kind == ProblemKind.SWAPPED
        )
        tables = self._tables = SaveableLoading(self.graph, self._checkpoint)
        plan = replace(
            plan,
            problems=(*plan.problems, *tables.problems()),
            warnings=warnings,
            leftovers=tuple(item for item in plan.leftovers if item.key not in tables.keys),
            notes=("The run resumes from train_dir, so the source and its options are not used.",),
        )
        self.transfer = Transfer(
            self.graph, accept(plan), model, [self._checkpoint], feed=self._feed
        )
        self._stale = False
