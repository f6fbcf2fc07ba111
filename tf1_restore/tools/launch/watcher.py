"""Sees each step of each session in this process, before it runs."""

from __future__ import annotations

import abc
import contextlib
import sys
import threading
import traceback
import weakref
from typing import Iterable, Iterator, NoReturn, Sequence

from tf1_restore.core.argument_types import Graph, Operation, Session
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import PlanError
from tf1_restore.core.wording import printable_lines
from tf1_restore.session.compat import hooks
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.tools.launch.script import end_process, take_back_streams
from tf1_restore.tools.launch.steps import Step, StepReader

Results = Sequence[object]


class Watcher(abc.ABC):
    """Hands the steps to `before` and `after`, one thread at a time.

    Steps that those methods run themselves are not seen. An error in them ends the process.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._thread = threading.local()
        self._readers: weakref.WeakKeyDictionary[Graph, StepReader] = weakref.WeakKeyDictionary()
        self._gave_gradients: weakref.WeakSet[Session] = weakref.WeakSet()
        # In these sessions only a step that runs some other op is still watched.
        self.settled: weakref.WeakKeyDictionary[Session, set[Operation]] = (
            weakref.WeakKeyDictionary()
        )
        hooks.around_each_step(self._is_harmless, lambda: self.is_at_work, self._handle)
        hooks.before_what_cannot_be_followed(self._refuse)

    @abc.abstractmethod
    def before(self, raw: RawStep, step: Step) -> Results | None:
        """Gives results in the step's place, or None to let it run."""

    @abc.abstractmethod
    def after(self, raw: RawStep, step: Step) -> None:
        """Follows a step that set variables, and succeeded."""

    def fail(self, error: Exception) -> NoReturn:
        take_back_streams()
        if isinstance(error, Error):
            print(f"error: {printable_lines(str(error))}", file=sys.stderr)
        else:
            traceback.print_exception(type(error), error, error.__traceback__)
        end_process(1 if isinstance(error, PlanError) else 2)

    def reader(self, graph: Graph) -> StepReader:
        if graph not in self._readers:
            self._readers[graph] = StepReader(weakref.proxy(graph))
        return self._readers[graph]

    @property
    def is_at_work(self) -> bool:
        """Whether this thread is running the watcher's own code."""
        return getattr(self._thread, "is_at_work", False)

    @contextlib.contextmanager
    def at_work(self) -> Iterator[None]:
        """Encloses the watcher's own code, wherever the trainer's thread enters it."""
        was_at_work = self.is_at_work
        with self._lock:
            self._thread.is_at_work = True
            try:
                yield
            except Exception as error:
                self.fail(error)
            finally:
                self._thread.is_at_work = was_at_work

    def _is_harmless(self, session: Session, targets: Iterable[Operation]) -> bool:
        harmless = self.settled.get(session)
        return harmless is not None and harmless.issuperset(targets)

    def _handle(self, raw: RawStep) -> Results:
        with self.at_work():
            step = self.reader(raw.session.graph).step(raw)
            # An optimizer in NumPy fetches the gradients, and feeds the new weights.
            if step.feeds_a_weight and raw.session in self._gave_gradients:
                step = step._replace(trains=True)
            if step.has_gradients:
                self._gave_gradients.add(raw.session)
            results = self.before(raw, step)
        if results is not None:
            return results
        results = raw.run()  # outside the lock, since a queue runner's step may wait for another
        if step.writes:
            with self.at_work():
                self.after(raw, step)
        return results

    def _refuse(self, what: str) -> None:
        if not self.is_at_work:
            self.fail(
                UsageError(
                    f"This trainer {what}, which cannot be followed. Only steps of a graph-mode "
                    "session can. Restore in its code, with tf1_restore.restore or restore_into."
                )
            )
