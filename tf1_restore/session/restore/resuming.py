"""Resumes from the training directory, whose checkpoint wins over any source."""

from __future__ import annotations

import logging
import os.path
from dataclasses import replace
from functools import partial

from tf1_restore.core.argument_types import Graph, Path, Session
from tf1_restore.core.errors import CheckpointError, NoCheckpointError, UsageError
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.spelling import Spelling
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.parts import index_source
from tf1_restore.planning.options import Options, settings_from
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.planning.roles.classify import classify
from tf1_restore.session.restore.job import Job
from tf1_restore.session.restore.saveables import SaveableLoading, saveable_keys
from tf1_restore.session.variables.initializing import initialize_unsaved_state
from tf1_restore.session.variables.live_structure import live_structure
from tf1_restore.session.variables.model import index_of, model_variables
from tf1_restore.storage.atomic.staging import new_file
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, named_checkpoints, state_naming
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.identity import resolved
from tf1_restore.storage.opening import open_location
from tf1_restore.storage.source import Source

_log = logging.getLogger("tf1_restore")


def checkpoint_in(train_dir: Path | None) -> Source | None:
    """Opens the checkpoint to resume from, or gives None if no run has saved there.

    A damaged run is an error, because to start afresh over it would lose it.
    """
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
    if not _lies_in(directory, location.prefix):
        raise CheckpointError(
            f"The state file of {directory} names {location.prefix}, which lies outside it, and "
            "which later saves could delete. Copy that checkpoint into train_dir, or remove the "
            "state file and give the checkpoint as the source."
        )
    return open_location(location)


def _lies_in(directory: str, prefix: str) -> bool:
    return files.join(resolved(files.split(prefix)[0]), "").startswith(
        files.join(resolved(directory), "")
    )


def _relative(prefix: str, directory: str) -> str:
    front = files.join(directory, "")
    return prefix[len(front) :] if prefix.startswith(front) else prefix


def mend_state_file(train_dir: Path, checkpoint: Source) -> None:
    """Makes TensorFlow's training loops resume from this checkpoint, and delete only its own.

    They go by the state file, which in a copied run names the original's checkpoints.
    """
    directory = files.absolute(train_dir)
    path = files.join(directory, STATE_FILE)
    if not files.is_file(path):
        return
    try:
        named = filter(None, named_checkpoints(path))
        listed = [each if files.is_url(each) else os.path.join(directory, each) for each in named]
    except CheckpointError:
        listed = []  # TensorFlow then finds nothing, and `init_fn` resumes
    text = files.read_whole(path, limits.MAX_STATE_FILE_BYTES)
    is_utf8 = text.decode("utf-8", "ignore").encode() == text  # TensorFlow fails on any other
    if is_utf8 and all(_lies_in(directory, each) for each in listed):
        return
    copies = (
        each if _lies_in(directory, each) else files.join(directory, files.split(each)[1])
        for each in reversed(listed)
    )
    kept = [*filter(locating.at_prefix, copies), checkpoint.prefix]
    try:
        with new_file(path, overwrite=True) as stream:
            stream.write(state_naming([_relative(each, directory) for each in kept]))
    except CheckpointError as error:
        raise CheckpointError(
            f"{path} would mislead a training loop, and cannot be mended. {error}"
        ) from error
    _log.info("Mended %s, so that it names the checkpoints beside it.", path)


class Resume(Job):
    """Plans to restore all that an earlier start of this run saved.

    The user's options are about the source, and do not apply. The one exception is `by_names`, an
    explicit `pair_by="names"`, which says that layers have not swapped their names.
    """

    def __init__(
        self, graph: Graph, checkpoint: Source, spell: Spelling, *, feed: bool, by_names: bool
    ) -> None:
        super().__init__(graph, feed=feed)
        self._checkpoint = checkpoint
        self._options = Options(
            settings=settings_from({"training_state": True}),
            spell=spell,
            given={"pair_by": "names"} if by_names else {},
        )
        self.refresh()
        self.resumes_from = checkpoint.saver_path or checkpoint.prefix
        _log.info(
            "Resuming from %s: train_dir holds it, and it wins over the source.", self.resumes_from
        )

    def run(self, session: Session, spell: Spelling) -> None:
        super().run(session, spell)
        if self.plan.omissions:
            initialize_unsaved_state(session)

    def _plan(self) -> None:
        model = model_variables(self.graph)
        tables = SaveableLoading(self.graph, saveable_keys(self.graph))
        index = {**index_of(model), **tables.index()}
        state = {name for name, each in classify(index).items() if each.role not in PARAMETERS}
        plan = plan_restore(
            index,
            [index_source(self._checkpoint, self._options)],
            structure=partial(live_structure, self.graph),
            optional=state - self._checkpoint.index.keys(),  # a Saver may hold the weights alone
        )
        problems = (*map(self._with_its_fix, plan.problems), *tables.problems(plan.restored))
        note = "The run resumes from train_dir, so the source and its options are not used."
        plan = accept(replace(plan, problems=problems, notes=(note,)))
        self._adopt(plan, model, tables, [self._checkpoint])

    def _with_its_fix(self, problem: Problem) -> Problem:
        """Replaces a problem's fix, which would offer options that a resume ignores."""
        fix = (
            "The run resumes from train_dir, so the model must match the checkpoint there. To go "
            "on from it with another model, give it as the source, with the options that say what "
            "differs, and choose an empty train_dir."
        )
        if problem.kind == ProblemKind.SWAPPED:
            fix = (
                "Build the layers in the order that the run began with. If the names are right, "
                f"add {self._options.spell('pair_by', 'names')}"
            )
        return problem if problem.kind == ProblemKind.EMPTY else replace(problem, fix=fix)
