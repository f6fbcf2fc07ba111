"""Watches a session after a restore, and stops the run that would initialize it all again.

The watch ends when a restored value is first used. The session is then as it was before.
"""

from __future__ import annotations

import contextlib
import weakref
from typing import Container, Iterable, Iterator, Sequence

from tf1_restore.core.argument_types import Operation, Session, Tensor, Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.session.compat import internals
from tf1_restore.session.variables.assigning import initializer_op
from tf1_restore.session.variables.initializing import ancestors
from tf1_restore.session.variables.model import global_and_local
from tf1_restore.session.variables.probing import PROBE_OPS
from tf1_restore.session.variables.replicas import all_copies

_watches: weakref.WeakKeyDictionary[Session, _Watch] = weakref.WeakKeyDictionary()


def watch(session: Session, restored: Sequence[Variable]) -> None:
    """Makes the session refuse to initialize these variables again, until one of them is used."""
    names = frozenset(copy.op.name for copy in all_copies(restored))
    if names:
        watching = _watches.setdefault(session, _Watch(session))
        watching.pending[names] = set(names)
        watching.harmless.clear()
        internals.before_each_run(session, watching.see)


@contextlib.contextmanager
def unwatched(session: Session) -> Iterator[None]:
    """Pauses the watch for our own runs, which neither use nor lose an earlier restore."""
    watching = _watches.get(session)
    internals.before_each_run(session, None)
    try:
        yield
    finally:
        if watching and watching.pending:
            internals.before_each_run(session, watching.see)


class _Watch:
    """Looks at each step of one session before it runs.

    Attributes:
        pending: For each restore whose values nothing has used yet, the names of its variables, and
            of those among them that no initializer has reset since.
        harmless: The steps that have passed. A queue runner or a waiting worker repeats one step,
            which is so looked into only once.
    """

    def __init__(self, session: Session) -> None:
        self._session = weakref.ref(session)
        self.pending: dict[frozenset[str], set[str]] = {}
        self.harmless: set[tuple[tuple[str, ...], tuple[str, ...]]] = set()

    def see(self, wanted: Sequence[Operation], fed: Sequence[Tensor]) -> None:
        """Refuses a step that would undo a restore, and stops watching one that the step uses.

        Args:
            wanted: The ops that the step runs or fetches.
            fed: The tensors that it feeds.
        """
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
        for intact in list(self.pending.values()):
            _refuse_a_loss(intact, resets, asked_for)
        # A training loop saves step 0 before anything has been computed from it.
        saves = any(op.type in op_kinds.SAVES for op in running)
        used = set() if initializers or saves else _used(wanted, running)
        for names, intact in list(self.pending.items()):
            intact.difference_update(resets.values())
            if not used.isdisjoint(intact):
                self.pending.pop(names, None)
        self.harmless.add(step)
        if not self.pending:
            internals.before_each_run(session, None)


def _initializers(session: Session, running: Container[Operation]) -> dict[Operation, str]:
    """Gives the initializers among the running ops, each with its variable's name.

    `init_from_checkpoint` replaces a variable's initializer, and the old one, `Assign`, counts too.
    """
    return {
        op: variable.op.name
        for variable in all_copies(global_and_local(session.graph))
        for op in (initializer_op(variable), *variable.op.outputs[0].consumers())
        if op in running
        and (op is initializer_op(variable) or op.name == f"{variable.op.name}/Assign")
    }


def _refuse_a_loss(
    intact: set[str], resets: dict[Operation, str], asked_for: Container[Operation]
) -> None:
    """Refuses a step that resets all the restored variables, or one that it did not ask for.

    Args:
        intact: The variables that still hold the restored values.
        resets: The initializers that the step runs, each with its variable's name.
        asked_for: The ops that it runs other than for the sake of some initial value.
    """
    if intact <= set(resets.values()):
        raise UsageError(
            "This run would initialize the restored variables again, before anything has used "
            f"them, and so undo the restore: {first_few(sorted(intact))}.\nInitialize before the "
            "restore, or restore with initialize_rest=True. A local_init_op runs after the "
            "restore, so keep global initializers out of it.\nTo start again on purpose, call "
            "restorer.verify(session) or read a restored value first."
        )
    unasked = sorted(name for op, name in resets.items() if name in intact and op not in asked_for)
    if unasked:
        raise UsageError(
            "An initial value in this run depends on the initializers of restored variables, and "
            f"so would undo their restore: {first_few(unasked)}.\nStart it from their "
            "read_value(), or restore with initialize_rest=True."
        )


def _used(wanted: Iterable[Operation], running: Iterable[Operation]) -> set[str]:
    """Gives the ops whose results a step takes. Asking if a variable is set does not count."""
    taken = (tensor.op for op in running if op.type not in PROBE_OPS for tensor in op.inputs)
    return {op.name for op in (*wanted, *taken)}
