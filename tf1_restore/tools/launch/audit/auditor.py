"""Follows a trainer up to its first update, and notes every load that it asks for or makes."""

from __future__ import annotations

import contextlib
import inspect
import re
import weakref
from typing import Callable, NamedTuple, NoReturn, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Session
from tf1_restore.core.errors import Error
from tf1_restore.core.index import Shape
from tf1_restore.session.compat import hooks
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.session.compat.tensorflow_v1 import gist, tf
from tf1_restore.session.restore import transfer
from tf1_restore.session.restore.transfer import Transfer
from tf1_restore.session.variables.model import full_name
from tf1_restore.session.variables.replicas import all_copies
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.audit.findings import Failure, Requests, audit_of
from tf1_restore.tools.launch.audit.history import Event, History
from tf1_restore.tools.launch.audit.report import Audit, Origin
from tf1_restore.tools.launch.checkpoints import index_at
from tf1_restore.tools.launch.read_only import protect_checkpoints, without_saving
from tf1_restore.tools.launch.script import trainers_line
from tf1_restore.tools.launch.steps import Setting, Step, Write
from tf1_restore.tools.launch.values import checksum, values_of
from tf1_restore.tools.launch.watcher import Results, Watcher

# A flag whose name says that its checkpoint is to be read.
_LOADING_FLAG = re.compile(
    r"--?[\w.-]*(init|restore|pretrain|load|warm|fine_?tun|weights|(ckpt|checkpoint)(_path|_file)?$)",
    re.I,
)
# One that can be about neither a resume nor an output, so that its path has to exist.
_SOURCE_FLAG = re.compile(
    r"--?[\w.-]*(init_?(from|checkpoint|ckpt|weights|model)|pretrained|warm_?start|fine_?tune_checkpoint)",
    re.I,
)


class _Read(NamedTuple):
    """A tensor that Python took from a `CheckpointReader`."""

    checkpoint: str
    key: str
    shape: Shape


class Auditor(Watcher):
    """Calls `finish` with the audit when the trainer is about to train, or cannot be followed."""

    def __init__(self, arguments: Sequence[str], finish: Callable[[Audit], NoReturn]) -> None:
        super().__init__()
        self._finish = finish
        self._histories: weakref.WeakKeyDictionary[Session, History] = weakref.WeakKeyDictionary()
        # A load into one session does nothing for another session on the same graph.
        self._loads_by_graph: weakref.WeakKeyDictionary[Graph, dict[str, tuple[str, str]]] = (
            weakref.WeakKeyDictionary()
        )
        self._fullest: History | None = None  # which outlives its session
        self._requests = Requests({}, {}, [])
        self._reads: dict[int, list[_Read]] = {}  # by checksum
        with self.at_work():
            self._note_the_command_line(arguments)
        self._skipped_saves = protect_checkpoints(self)
        hooks.wrap(tf.train.Saver, "restore", self._note_a_failure)
        hooks.on_checkpoint_reads(self._note_request, self._note_read)
        hooks.on_keras_file_reads(self._note_a_keras_file, self._note_read)
        hooks.wrap(tf.train.Saver, "__init__", self._note_slims_function)
        transfer.observers.append(self._note_our_restore)

    def so_far(self, why_incomplete: str) -> Audit:
        """The audit of a trainer that did not get to train, for the session that set the most."""
        if self._skipped_saves:
            why_incomplete += (
                f" It may have needed what it saved at {self._skipped_saves[0]}, and an audit "
                "writes no checkpoint."
            )
        with self.at_work():
            return audit_of(self._fullest, self._requests, why_incomplete=why_incomplete)

    def fail(self, error: Exception) -> NoReturn:
        if isinstance(error, Error):
            self._finish(audit_of(self._fullest, self._requests, why_incomplete=str(error)))
        super().fail(error)

    def before(self, raw: RawStep, step: Step) -> Results | None:
        history = self._history(raw.session)
        if step.trains:
            self._requests.variables.update(self._loads_by_graph.get(history.graph, {}))
            self._finish(audit_of(history, self._requests, stopped_at=trainers_line()))
        return without_saving(raw, step) if step.saves else None

    def after(self, raw: RawStep, step: Step) -> None:
        history, place = self._history(raw.session), trainers_line()
        # Values are fetched only where they can tell something.
        telling = [
            write
            for write in step.writes
            if write.setting is not Setting.INITIALIZER
            or self._reads
            or history.loads(full_name(write.variable))
        ]
        told = {write.variable.name for write in telling}
        for write, value in zip(
            telling, values_of(raw.session, (each.variable for each in telling))
        ):
            event = self._event(raw, write, value, place)
            history.add(write.variable, event, value)
            if event.checkpoint:
                loads = self._loads_by_graph.setdefault(history.graph, {})
                loads[full_name(write.variable)] = event.checkpoint, event.place
        for write in step.writes:
            if write.variable.name not in told:
                history.add(write.variable, self._event(raw, write, None, place), None)
        if not self._fullest or len(history.events) >= len(self._fullest.events):
            self._fullest = history

    def _history(self, session: Session) -> History:
        return self._histories.setdefault(session, History(session.graph))

    def _event(self, raw: RawStep, write: Write, value: np.ndarray | None, place: str) -> Event:
        if write.setting is Setting.RESTORE_OP:
            path, key = write.stored(raw)
            is_fed = (
                write.value.op.inputs[0].op.type != "Const"
                or write.value.op.inputs[0].name in raw.feeds
            )
            place = place if is_fed else trainers_line(write.value.op.traceback) or place
            shape = self._requests.shape_of(files.absolute(path), key)
            return Event(Origin.CHECKPOINT, place, files.absolute(path), key, shape)
        read = self._read_with_value(write, value) if value is not None else None
        if read:
            return Event(Origin.CHECKPOINT, place, *read)
        if write.setting is Setting.INITIALIZER:
            return Event(Origin.INITIALIZER, place)
        is_a_part = full_name(write.variable) != write.variable.op.name
        shape = None if value is None or is_a_part else value.shape
        return Event(Origin.ASSIGNMENT, place, stored_shape=shape)

    def _read_with_value(self, write: Write, value: np.ndarray) -> _Read | None:
        """The tensor that Python read, and that the variable now holds."""
        reads = self._reads.get(checksum(value), [])
        is_uniform = value.dtype != object and np.all(value == value.flat[:1])
        if not reads or (is_uniform and write.setting is Setting.INITIALIZER):
            return None  # many an initializer gives zeros too
        name = full_name(write.variable).split("/")
        return max(reads, key=lambda read: _common_end(read.key.split("/"), name))

    # What the trainer asks for

    def _note_the_command_line(self, arguments: Sequence[str]) -> None:
        words = [part for word in arguments for part in word.split("=", 1)]
        for flag, value in zip(words, words[1:]):
            if _LOADING_FLAG.match(flag):
                self._note_request(value, flag)
            is_a_path = "/" in value or ".ckpt" in value
            if _SOURCE_FLAG.match(flag) and is_a_path and not _exists(files.absolute(value)):
                self._requests.failures.append(Failure(value, flag, "There is no such checkpoint."))

    def _note_request(self, path: str, place: str = "") -> None:
        with self.at_work(), contextlib.suppress(Error):  # it may be no checkpoint at all
            prefix = locating.locate(files.absolute(path)).prefix
            self._requests.checkpoints.setdefault(prefix, place or trainers_line())

    def _note_a_keras_file(self, path: str) -> None:
        if not self.is_at_work:
            self._requests.checkpoints.setdefault(files.absolute(path), trainers_line())

    def _note_read(self, path: str, key: str, value: np.ndarray) -> None:
        with self.at_work():
            read = _Read(files.absolute(path), key, value.shape)
            self._reads.setdefault(checksum(value), []).append(read)
            self._requests.variables[key] = read.checkpoint, trainers_line()

    def _note_a_failure(
        self, original: Callable[..., None], saver: object, sess: Session, save_path: str | None
    ) -> None:
        """Many a trainer catches the error, and goes on from scratch."""
        try:
            original(saver, sess, save_path)
        except Exception as error:
            if save_path:  # None is what `latest_checkpoint` gives for a new run
                self._requests.failures.append(
                    Failure(str(save_path), trainers_line(), gist(error))
                )
            raise

    def _note_slims_function(
        self, original: Callable[..., None], *args: object, **keywords: object
    ) -> None:
        """Until it is called, `assign_from_checkpoint_fn` leaves no trace of its path but here."""
        original(*args, **keywords)
        for frame in inspect.stack(0)[:4]:
            if (
                frame.function == "assign_from_checkpoint_fn"
                and "model_path" in frame.frame.f_locals
            ):
                self._note_request(frame.frame.f_locals["model_path"])

    def _note_our_restore(self, planned: Transfer, session: Session | None) -> None:
        with self.at_work():
            place, plan = trainers_line(), planned.plan
            if session is None:
                self._requests.variables.update(
                    {r.name: (plan.sources[r.source], place) for r in plan.assignments}
                )
                return
            rows = [
                (row, copy)
                for row in plan.assignments
                for copy in all_copies(planned.variables([row]))
            ]
            for (row, copy), value in zip(rows, values_of(session, (copy for _, copy in rows))):
                event = Event(Origin.CHECKPOINT, place, plan.sources[row.source], row.key)
                self._history(session).add(copy, event, value)


def _exists(path: str) -> bool:
    return files.is_file(path) or files.is_dir(path) or bool(index_at(path))


def _common_end(first: Sequence[str], second: Sequence[str]) -> int:
    """How many of their last segments two names share."""
    pairs = zip(reversed(first), reversed(second))
    return next((count for count, (a, b) in enumerate(pairs) if a != b), len(first))
