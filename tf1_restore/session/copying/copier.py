"""`Copier`: a copy between live variables that is planned once and run often."""

from __future__ import annotations

import logging
import numbers
from typing import TYPE_CHECKING, Callable, Iterable, Iterator

import numpy as np

from tf1_restore.core.argument_types import Session, VarList
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.wording import counted, first_few
from tf1_restore.session.compat import internals
from tf1_restore.session.copying.copy_op import blended, blending_dtype, copy_op, obstacle
from tf1_restore.session.restore.from_sources import FromSources
from tf1_restore.session.variables.model import listed
from tf1_restore.session.variables.reading import (
    SessionSource,
    fetch,
    require_initialized,
    require_session,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import RestoreKeywords

_log = logging.getLogger("tf1_restore")


class Copier:
    """Plans a copy between live variables once, or raises `PlanError`, and runs it many times.

    Within one session it builds one op now, and no value leaves its device. Where it cannot, as in
    a finalized graph or with a cast, it warns, and the values go through this process.

    Args:
        source_session: The session to read from.
        target_session: The session to write to. It may be the same one.
        tau: A number above 0 and up to 1. Each run then sets
            `target = (1 - tau) * target + tau * source`. What is no float is copied whole.
        variables: A list that stands in for the global variables, or a mapping from the source's
            names to variables.
        **options: Options from docs/options.md.

    Example:
        >>> online = tf.get_variable("online/w", initializer=[4.0])
        >>> target = tf.get_variable("target/w", initializer=[0.0])
        >>> with tf.Session() as session:
        ...     session.run(tf.global_variables_initializer())
        ...     copier = tr.Copier(session, session, tau=0.25, rename="online=target")
        ...     copier.run()
        ...     copier.plan.origins, session.run(target).tolist()
        ({'target/w': 'online/w'}, [1.0])
    """

    def __init__(
        self,
        source_session: Session,
        target_session: Session,
        tau: float | None = None,
        *,
        variables: VarList | None = None,
        **options: Unpack[RestoreKeywords],
    ) -> None:
        self._sessions = require_session(source_session), require_session(target_session)
        self._tau = _checked(tau)
        origin, target = self._sessions
        self._transfer = FromSources(
            target.graph, origin, listed(variables), options, feed=True, target_session=target
        ).require_transfer()
        self._has_run = False
        self._op = self._built_op() if origin is target else None
        _log.info("%s", self.plan)

    @property
    def plan(self) -> Plan:
        """The `Plan`."""
        return self._transfer.plan

    def run(self) -> None:
        """Copies the current values. It adds nothing to the graph, and logs nothing.

        Example:
            >>> old, new = tf.get_variable("old", initializer=1.0), tf.get_variable("new", [])
            >>> with tf.Session() as session:
            ...     session.run(old.initializer)
            ...     tr.Copier(session, session, rename="old=new").run()
            ...     float(session.run(new))
            1.0
        """
        if any(map(internals.is_closed, self._sessions)):
            raise UsageError("This Copier's session has been closed. Make a new Copier.")
        if not self._has_run:
            self._require_values()
            self._has_run = True
        if self._op:
            self._op()
        else:
            self._transfer.run(self._sessions[1], adjust=self._blend if self._tau else None)

    def __repr__(self) -> str:
        return f"<Copier: {self.plan!r}>"

    def _built_op(self) -> Callable[[], object] | None:
        """Gives a function that copies with one op. If there can be none, it warns of that."""
        session, rows = self._sessions[1], self.plan.assignments
        (source,), target = self._transfer.sources, self._transfer.model
        assert isinstance(source, SessionSource)
        reasons = {row.name: obstacle(row, source.model, target) for row in rows}
        obstacles = [f"{name} {reason}" for name, reason in reasons.items() if reason]
        if session.graph.finalized:
            obstacles.append("the graph is finalized")
        if obstacles:
            _log.warning(
                "The copy cannot be one op, so its %s will go through this process, which is "
                "slower: %s.",
                counted(len(rows), "variable"),
                first_few(obstacles),
            )
            return None
        op = copy_op(session.graph, rows, source.model, target, self._tau)
        return internals.runner(session, (), [op])

    def _require_values(self) -> None:
        """Refuses variables without values: the op would set some before it failed on another."""
        rows = self.plan.assignments
        self._transfer.sources[0].check_available([key for row in rows for key in row.keys])
        if self._tau:
            mixed = self._transfer.variables([row for row in rows if blending_dtype(row.dtype)])
            fix = "tau blends with their values, so first copy once without it."
            require_initialized(self._sessions[1], mixed, fix)

    def _blend(self, given: Iterable[tuple[str, np.ndarray]]) -> Iterator[tuple[str, np.ndarray]]:
        """Blends the source's values with the target's live ones, in this process."""
        values, model = dict(given), self._transfer.model
        names = [name for name in values if blending_dtype(model[name].entry.dtype)]
        for name, old in zip(names, fetch(self._sessions[1], [model[name] for name in names])):
            if old.shape != values[name].shape:
                raise Error(f"{name} has another shape than its source, so they cannot be blended.")
            values[name] = blended(old, values[name], self._tau or 1, model[name].entry.dtype, name)
        yield from values.items()


def _checked(tau: object) -> float | None:
    """Gives `tau`, or None for a whole copy. Blending by 1 would keep a NaN in the target."""
    if tau is None:
        return None
    if isinstance(tau, bool) or not isinstance(tau, numbers.Real) or not 0 < float(tau) <= 1:
        raise UsageError(f"tau must be a number above 0 and up to 1, not {tau!r:.60}.")
    return None if tau == 1 else float(tau)
