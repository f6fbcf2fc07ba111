"""Carries a plan out in a session: every value is known to be good before any variable changes."""

from __future__ import annotations

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterator, Mapping, Sequence, Tuple

import numpy as np

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import Error
from tf1_restore.core.plan.plan import Plan, require_sound
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import counted, first_few
from tf1_restore.operations.streaming.loading import (
    Group,
    grouped,
    keeping_some,
    keys_of,
    loaded,
    size_of,
)
from tf1_restore.session.compat import internals
from tf1_restore.session.restore.direct_reads import DirectReads, is_a_huge_ref
from tf1_restore.session.restore.saver import on_a_server
from tf1_restore.session.variables.assigning import Assigner, initial_value, make_feedable
from tf1_restore.session.variables.initializing import computing_initial_values
from tf1_restore.session.variables.model import ModelVariable
from tf1_restore.session.variables.probing import uninitialized
from tf1_restore.session.variables.reading import SessionSource, fetch, fetch_copies, joined
from tf1_restore.session.variables.replicas import all_copies, copies, share_of
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import owned_copy, same_bits
from tf1_restore.storage.tensors.slices import box_index

_BATCH_BYTES = 128 << 20
_Values = Iterator[Tuple[str, np.ndarray]]

# `audit` listens here. Each gets a new transfer with None, and later with the session it ran in.
observers: list[Callable[[Transfer, Session | None], None]] = []


class Transfer:
    """Moves the values of a plan from its sources into a graph's variables.

    Most values are read in this process and fed to the variables' initializers. `DirectReads` takes
    the rest. The few ops that this may need are added now, while the graph is still open.

    Args:
        graph: The graph that holds the variables.
        plan: A plan without problems, all of whose assignments are to variables.
        model: The variables, under the plan's names.
        sources: The opened sources, in the plan's order.
        feed: Whether all values must go through this process.
    """

    def __init__(
        self,
        graph: Graph,
        plan: Plan,
        model: Mapping[str, ModelVariable],
        sources: Sequence[Source],
        *,
        feed: bool = False,
    ) -> None:
        self.plan, self.model, self.sources = require_sound(plan), model, sources
        # Only the session shows which of the two is needed: whether it is on a cluster or local.
        self._on_servers = None if feed else DirectReads(graph, plan, model, sources, on_a_server)
        self._huge = None if feed else DirectReads(graph, plan, model, sources, is_a_huge_ref)
        make_feedable(all_copies(self.variables(plan.assignments)))
        for observe in observers:
            observe(self, None)

    def variables(self, assignments: Sequence[Assignment]) -> list[Variable]:
        """Gives the variables that these assignments set, with each partition by itself."""
        return [part for item in assignments for part, _ in self.model[item.name].parts]

    def weights(self) -> list[Variable]:
        """Gives the weights that it sets, or if there are none, all that it sets."""
        rows = self.plan.assignments
        return self.variables([row for row in rows if row.role == Role.WEIGHT] or rows)

    def run(
        self,
        session: Session,
        feed_option: str = "feed=True",
        first: Callable[[], None] | None = None,
        adjust: Callable[[_Values], _Values] | None = None,
    ) -> None:
        """Sets all the variables, or on an error none.

        Args:
            session: A raw session on the graph.
            feed_option: `feed=True` as this user would write it, for an error's fix.
            first: Sets other state, such as tables. It runs when all values are known to be good,
                and before any variable changes, so it may still fail.
            adjust: Changes the values before they are fed.
        """
        direct = self._on_servers if internals.server_address(session) else self._huge
        served = direct.names if direct else set()
        fed = [item for item in self.plan.assignments if item.name not in served]
        groups = grouped(fed)
        fresh = self._fresh_values(session, fed)
        batches = self._batches(groups) if self._may_stream(groups) else [groups]
        if len(batches) > 1:
            self._rehearse(groups, fresh)
        with contextlib.ExitStack() as once_begun:
            for number, batch in enumerate(batches):
                variables = self.variables([item for group in batch for item in group])
                assigner = Assigner(session, all_copies(variables))
                read = loaded(self.sources, batch, fresh)
                # TensorFlow compiles the runs while another thread reads the values.
                with ThreadPoolExecutor(1) as background:
                    loading = background.submit(
                        list, self._by_copy(adjust(read) if adjust else read)
                    )
                    compiled = assigner.compile()
                values = dict(loading.result())
                del loading  # each array is freed as soon as its variable has copied it
                if number == 0:
                    once_begun.enter_context(uninterrupted())
                    if first:
                        first()
                    if direct and served:
                        direct.run(session, feed_option)
                assigner.assign(compiled, values)
        for observe in observers:
            observe(self, session)

    def values(self) -> dict[str, np.ndarray]:
        """Gives what `run` would assign, by replica's name. The plan must fill whole variables."""
        return dict(self._by_copy(loaded(self.sources, grouped(self.plan.assignments), {})))

    def verify(self, session: Session) -> None:
        """Raises `Error` if a variable does not hold, bit for bit, what `run` would give it."""
        different = []
        for batch in self._batches(grouped(self.plan.assignments)):
            items = [item for group in batch for item in group]
            fetched = iter(fetch_copies(session, self.variables(items)))
            live = {it.name: [next(fetched) for _ in self.model[it.name].parts] for it in items}
            kept = {
                it.name: joined(self.model[it.name], live[it.name]) for it in keeping_some(items)
            }
            for name, expected in loaded(self.sources, batch, kept):
                if not all(
                    same_bits(value, share_of(part, expected[box_index(box or ())]))
                    for (part, box), values in zip(self.model[name].parts, live[name])
                    for value in values
                ):
                    different.append(name)
        if different:
            raise Error(
                f"{counted(len(different), 'variable', 'differs', 'differ')} from the source: "
                f"{first_few(different, 10)}. Something changed them after the restore, such as an "
                "initializer or a training step."
            )

    def _may_stream(self, groups: Sequence[Group]) -> bool:
        """Says whether variables may be set batch by batch, which takes less memory.

        A file can fail at its last tensor, so it is read in full first, as a Saver does.
        """
        written = set(self.plan.restored)
        for group in groups:
            source, keys = self.sources[group[0].source], keys_of(group)
            # In a swap within one session, a later batch would read what an earlier one wrote.
            reread = any(key in written and item.name != key for key in keys for item in group)
            if not source.in_memory or (reread and isinstance(source, SessionSource)):
                return False
        return True

    def _batches(self, groups: Sequence[Group]) -> list[Sequence[Group]]:
        batches: list[list[Group]] = [[]]
        size = 0
        for group in groups:
            if batches[-1] and size + size_of(self.sources, group) > _BATCH_BYTES:
                batches.append([])
                size = 0
            batches[-1].append(group)
            size += size_of(self.sources, group)
        return list(batches)

    def _rehearse(self, groups: Sequence[Group], fresh: Mapping[str, np.ndarray]) -> None:
        """Raises, before the first batch is assigned, whatever a later batch would."""
        for number, source in enumerate(self.sources):
            source.check_available([group[0].key for group in groups if group[0].source == number])
        converted = [group for group in groups if not all(item.verbatim for item in group)]
        for batch in self._batches(converted):
            for _ in loaded(self.sources, batch, fresh):
                pass

    def _fresh_values(self, session: Session, fed: Sequence[Assignment]) -> dict[str, np.ndarray]:
        """Gives the own values of the variables that the plan fills only in part.

        Each is the live value, or a new initial one if the variable has none yet.
        """
        partial = keeping_some(fed)
        if not partial:
            return {}
        blank = all_copies(uninitialized(session, self.variables(partial)))
        values_by_name = {variable.name: initial_value(variable) for variable in blank}
        initial = {name: value for name, value in values_by_name.items() if value is not None}
        with computing_initial_values(session, [value.op for value in initial.values()]):
            values = fetch(session, [self.model[item.name] for item in partial], initial)
        return {item.name: value for item, value in zip(partial, values)}

    def _by_copy(self, values: _Values) -> _Values:
        """Turns whole tensors into the value for each replica of each part."""
        for name, value in values:
            entry, parts = self.model[name]
            for part, box in parts:
                # A part that adopted a view would keep the whole tensor alive.
                piece = owned_copy(value[box_index(box)], entry.dtype) if box else value
                share = share_of(part, piece)
                yield from ((copy.name, share) for copy in copies(part))
