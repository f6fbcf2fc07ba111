"""Turns a session's history into an audit, with what is wrong in it."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.core.names import bare
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import counted, first_few, shape_text
from tf1_restore.graph import op_kinds
from tf1_restore.graph.walking import walk
from tf1_restore.planning.roles.classify import classify
from tf1_restore.session.variables.assigning import initial_value
from tf1_restore.session.variables.model import index_of, model_variables
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.audit.history import Event, History
from tf1_restore.tools.launch.audit.report import (
    Audit,
    AuditedVariable,
    AuditFinding,
    Fault,
    Origin,
)
from tf1_restore.tools.launch.checkpoints import index_at
from tf1_restore.tools.launch.heads import is_a_head, layers_of
from tf1_restore.tools.launch.script import trainers_line

_USE_RUN = "Or let `tf1-restore run --restore_from=...` do the restore."


class Failure(NamedTuple):
    """A load that raised an error."""

    path: str
    place: str
    error: str


class Requests(NamedTuple):
    """The loads that the trainer asked for, each with the place where it did."""

    checkpoints: dict[str, str]  # those that it named or opened
    variables: dict[str, tuple[str, str]]  # a name that it read or planned, with the checkpoint
    failures: list[Failure]

    @staticmethod
    def shape_of(checkpoint: str, key: str) -> Shape | None:
        entry = index_at(checkpoint).get(key) or index_at(checkpoint).get(f"{key}:0")
        return entry.shape if entry else None


def audit_of(
    history: History | None, requests: Requests, stopped_at: str = "", why_incomplete: str = ""
) -> Audit:
    if history is None:
        return Audit((), (), None, why_incomplete)
    model = _AuditedModel(history)
    checks = (
        model.initialized_again(),
        model.never_ran(requests) if stopped_at else (),  # else its turn may not have come
        model.failed(requests.failures) if stopped_at else (),
        model.parts_left_behind(),
        model.wrong_shapes(),
        model.old_step(),
    )
    findings = tuple(finding for check in checks for finding in check)
    return Audit(tuple(model.rows()), findings, stopped_at or None, why_incomplete or None)


class _AuditedModel:
    """The global variables of the audited session. Each check is a method that yields findings."""

    def __init__(self, history: History) -> None:
        self._history, self._variables = history, model_variables(history.graph)
        self._roles = classify(index_of(self._variables))
        self._layers = layers_of(history.graph)
        self._weights = self._with_role(Role.WEIGHT)
        self._reset = [n for n in self._weights if history.given(n) and history.is_fresh(n)]

    def rows(self) -> Iterator[AuditedVariable]:
        for name, (entry, _) in self._variables.items():
            event = self._history.last(name) or Event(Origin.NONE, "")
            role, place = self._roles[name].role, event.place or None
            yield AuditedVariable(
                name, entry.shape, role, event.origin, event.checkpoint, event.key, place
            )

    def initialized_again(self) -> Iterator[AuditFinding]:
        """Resetting only the last layers is one way to get a fresh head, and so is no fault."""
        history = self._history
        kept = [name for name in self._weights if not history.is_fresh(name)]
        if self._reset and not is_a_head(self._layers, self._reset, set(kept)):
            load, last = history.given(self._reset[0])[-1], history.events[self._reset[0]][-1]
            how = f"loaded from {load.checkpoint}" if load.checkpoint else "assigned"
            yield AuditFinding(
                Fault.INITIALIZED_AGAIN,
                f"{counted(len(self._reset), 'weight', 'was', 'were')} {how} at {load.place}, "
                f"and initialized again at {last.place}: {first_few(self._reset)}.",
                f"Run the initializer before the load. {_USE_RUN}",
                tuple(self._reset),
            )

    def never_ran(self, requests: Requests) -> Iterator[AuditFinding]:
        history = self._history
        fresh = [n for n in self._weights if history.is_fresh(n) and not history.loads(n)]
        asked: dict[tuple[str, str], list[str]] = {}
        for name in fresh:
            request = self._replaced_initializer(name) or requests.variables.get(name)
            if request and self._fits(name, request[0], or_unknown=True):
                asked.setdefault(request, []).append(name)
        used = {each.checkpoint for name in self._weights for each in history.loads(name)}
        used.update(checkpoint for checkpoint, _ in asked)
        for checkpoint, place in requests.checkpoints.items():
            held = [name for name in fresh if self._fits(name, checkpoint)]
            # With other weights loaded, it may have been named only as their forerunner.
            if checkpoint not in used and (held or not used) and fresh:
                asked[checkpoint, place] = held or fresh
        for (checkpoint, place), names in asked.items():
            yield AuditFinding(
                Fault.NEVER_RAN,
                f"A load from {checkpoint} was asked for at {place}, but gave no value to "
                f"{counted(len(names), 'weight')}: {first_few(names)}.",
                "Check that the load runs, and that its names are the checkpoint's. An init op "
                f"must be made after init_from_checkpoint. {_USE_RUN}",
                tuple(names),
            )

    def failed(self, failures: Sequence[Failure]) -> Iterator[AuditFinding]:
        """A failed resume is no fault if another load follows."""
        if all(map(self._history.is_fresh, self._weights)):
            for path, place, error in failures:
                yield AuditFinding(
                    Fault.NEVER_RAN,
                    f"The load from {path} at {place} failed, and the trainer went on: {error}",
                    "A Saver may set some variables before it fails, so those listed as "
                    f"initialized may hold either value. Let that error stop the run. {_USE_RUN}",
                    tuple(self._weights),
                )

    def parts_left_behind(self) -> Iterator[AuditFinding]:
        history = self._history
        left: dict[str, str] = {}  # each with a variable of its layer that was loaded
        for layer in self._layers:
            names = [member.name for member in layer.members if member.name in self._variables]
            loaded = next(filter(history.is_loaded, names), None)
            for name in names if loaded else ():
                is_needed = self._roles[name].role is Role.STATISTIC or self._is_stored_beside(
                    name, loaded
                )
                if history.is_fresh(name) and is_needed:
                    left[name] = str(loaded)
        for name in filter(history.is_loaded, self._with_role(Role.MOVING_AVERAGE)):
            owner = self._roles[name].owner
            if owner in self._variables and history.is_fresh(owner):
                left[owner] = name
        names = [name for name in left if name not in self._reset]
        if names:
            yield AuditFinding(
                Fault.LEFT_BEHIND,
                f"{counted(len(names), 'variable', 'was', 'were')} only initialized, although "
                f"other parts of the same layers were loaded, such as {left[names[0]]}: "
                f"{first_few(names)}.",
                "Load them too. A list of the trainable variables lacks the moving statistics, and "
                f"a weight is not filled by its moving average. {_USE_RUN}",
                tuple(names),
            )

    def wrong_shapes(self) -> Iterator[AuditFinding]:
        wrong = {}
        for name, (entry, _) in self._variables.items():
            event = self._history.last(name)
            stored = event.stored_shape if event else None
            is_known = entry.shape != ANY_SHAPE and -1 not in entry.shape
            if stored is not None and is_known and _long_axes(stored) != _long_axes(entry.shape):
                wrong[name] = f"{name} is {shape_text(entry.shape)}, and got {shape_text(stored)}"
        if wrong:
            yield AuditFinding(
                Fault.WRONG_SHAPE,
                f"A value of another shape was loaded: {first_few(list(wrong.values()), 3)}.",
                "Leave those variables out of the load, or transpose their values. A reshape "
                f"scrambles them. {_USE_RUN}",
                tuple(wrong),
            )

    def old_step(self) -> Iterator[AuditFinding]:
        history = self._history
        fresh = list(filter(history.is_fresh, self._weights))
        for name in self._with_role(Role.STEP):
            event = history.last(name)
            if fresh and event and event.origin is Origin.CHECKPOINT and not event.is_zero:
                yield AuditFinding(
                    Fault.OLD_STEP,
                    f"{name} was loaded from {event.checkpoint} at {event.place}, while "
                    f"{first_few(fresh)} start afresh. So the schedule goes on where the old run "
                    "ended.",
                    f"Leave the step out of the load. {_USE_RUN}",
                    (name,),
                )

    def _with_role(self, role: Role) -> list[str]:
        return [name for name in self._variables if self._roles[name].role is role]

    def _replaced_initializer(self, name: str) -> tuple[str, str] | None:
        """The checkpoint that `init_from_checkpoint` gave the variable, and where it was called."""
        value = initial_value(self._variables[name].parts[0][0])
        ops = walk(
            [value.op] if value is not None else [], lambda op: [t.op for t in op.inputs[:1]]
        )
        restore = next((op for op in ops if op.type in op_kinds.RESTORES), None)
        if restore is None or restore.inputs[0].op.type != "Const":
            return None
        path = restore.inputs[0].op.get_attr("value").string_val[0]
        return files.absolute(path), trainers_line(restore.traceback)

    def _fits(self, name: str, checkpoint: str, or_unknown: bool = False) -> bool:
        """Whether the checkpoint holds the variable. One of another shape is a new head."""
        shape = Requests.shape_of(checkpoint, name)
        return or_unknown if shape is None else shape == self._variables[name].entry.shape

    def _is_stored_beside(self, name: str, loaded: str | None) -> bool:
        """Whether the checkpoint that gave `loaded` has a tensor for `name` in the same scope."""
        event = self._history.events[str(loaded)][-1]
        scope = bare(event.key or "").rpartition("/")[0]
        key = "/".join(filter(None, [scope, name.rpartition("/")[2]]))
        return Requests.shape_of(event.checkpoint or "", key) == self._variables[name].entry.shape


def _long_axes(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]
