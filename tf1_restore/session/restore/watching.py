"""Watches a session after a restore, and stops the run that would initialize it all again.

The watch ends when a restored value is first used. The session is then as it was before.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Any, Container, Iterable, Iterator, Sequence

from tf1_restore.core.argument_types import Session, Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import first_few
from tf1_restore.session.compat import internals
from tf1_restore.session.variables.assigning import initializer_op
from tf1_restore.session.variables.initializing import ancestors
from tf1_restore.session.variables.model import global_and_local
from tf1_restore.session.variables.probing import PROBE_OPS
from tf1_restore.session.variables.replicas import all_copies
from tf1_restore.storage.graphs.saver_ops import SAVE_OPS

_watches: weakref.WeakKeyDictionary[Session, _Watch] = weakref.WeakKeyDictionary()


def watch(session: Session, restored: Sequence[Variable]) -> None:
    """From now until their first use, raises before a run would reset all of these variables."""
    names = frozenset(copy.op.name for copy in all_copies(restored))
    if names:
        watching = _watches.setdefault(session, _Watch(session))
        watching.unreset[names] = set(names)
        watching.harmless.clear()
        internals.before_each_run(session, watching.see)


@contextlib.contextmanager
def unwatched(session: Session) -> Iterator[None]:
    """For our own runs, which neither use nor lose what an earlier restore gave."""
    watching = _watches.get(session)
    internals.before_each_run(session, None)
    try:
        yield
    finally:
        if watching and watching.unreset:
            internals.before_each_run(session, watching.see)


class _Watch:
    def __init__(self, session: Session) -> None:
        self._session = weakref.ref(session)
        # For each restore that is not used yet: its variables, and those that still hold it.
        self.unreset: dict[frozenset[str], set[str]] = {}
        # A queue runner or a waiting worker repeats one step, which is looked into only once.
        self.harmless: set[tuple[tuple[str, ...], tuple[str, ...]]] = set()

    def see(self, wanted: Sequence[Any], fed: Sequence[Any]) -> None:
        """`wanted` has the ops that a step runs or fetches, and `fed` the tensors that it feeds."""
        session = self._session()
        step = (tuple(op.name for op in wanted), tuple(tensor.name for tensor in fed))
        if session is None or step in self.harmless:
            return
        feeds = set(step[1])
        running = ancestors(wanted, feeds)
        initializers = _initializers(session, running)
        # A fed initializer loads a value, as `Variable.load` does.
        resets = {
            op: name
            for op, name in initializers.items()
            if feeds.isdisjoint(tensor.name for tensor in op.inputs)
        }
        asked_for = ancestors(wanted, feeds, stop_at=initializers) if resets else ()
        for unreset in list(self.unreset.values()):
            _refuse_a_loss(unreset, resets, asked_for)
        # A training loop saves step 0 before anything has been computed from it.
        saves = any(op.type in SAVE_OPS for op in running)
        used = set() if initializers or saves else _used(wanted, running)
        for names, unreset in list(self.unreset.items()):
            unreset.difference_update(resets.values())
            if not used.isdisjoint(unreset):
                self.unreset.pop(names, None)
        self.harmless.add(step)
        if not self.unreset:
            internals.before_each_run(session, None)


def _initializers(session: Session, running: Container[Any]) -> dict[Any, str]:
    """Those that run, each with its variable. `init_from_checkpoint` leaves an old one behind."""
    return {
        op: variable.op.name
        for variable in all_copies(global_and_local(session.graph))
        for op in (initializer_op(variable), *variable.op.outputs[0].consumers())
        if op in running
        and (op is initializer_op(variable) or op.name == f"{variable.op.name}/Assign")
    }


def _refuse_a_loss(unreset: set[str], resets: dict[Any, str], asked_for: Container[Any]) -> None:
    if unreset <= set(resets.values()):
        raise UsageError(
            "This run would initialize the restored variables again, before anything has used "
            f"them, and so undo the restore: {first_few(sorted(unreset))}.\nInitialize before the "
            "restore, or restore with initialize_rest=True. A local_init_op runs after the "
            "restore, so keep global initializers out of it.\nTo start again on purpose, call "
            "restorer.verify(session) or read a restored value first."
        )
    dragged = sorted(name for op, name in resets.items() if name in unreset and op not in asked_for)
    if dragged:
        raise UsageError(
            "An initial value in this run depends on the initializers of restored variables, and "
            f"so would undo their restore: {first_few(dragged)}.\nStart it from their "
            "read_value(), or restore with initialize_rest=True."
        )


def _used(wanted: Iterable[Any], running: Iterable[Any]) -> set[str]:
    """The ops whose results the step takes. Asking whether a variable has a value is no use."""
    taken = (tensor.op for op in running if op.type not in PROBE_OPS for tensor in op.inputs)
    return {op.name for op in (*wanted, *taken)}
