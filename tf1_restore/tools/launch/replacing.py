"""Carries a plan out in a trainer's session, and squares it with what the trainer has loaded."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Iterator, Sequence

from tf1_restore.core.argument_types import Session, Variable
from tf1_restore.core.errors import UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Leftover, Reason
from tf1_restore.core.wording import first_few
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.restore.restorer import Restorer
from tf1_restore.session.variables.assigning import Assigner, initial_value
from tf1_restore.session.variables.initializing import ancestors, initialize
from tf1_restore.session.variables.model import full_name, in_collection
from tf1_restore.session.variables.reading import live_values
from tf1_restore.storage.opening import open_source
from tf1_restore.tools.launch.checkpoints import KnownCheckpoints
from tf1_restore.tools.launch.start import Load, Start
from tf1_restore.tools.launch.steps import own_initializer
from tf1_restore.tools.launch.values import checksum, values_of


def restore_in_place_of_loads(
    session: Session, start: Start, restorer: Restorer, known: KnownCheckpoints
) -> None:
    """A resume stands, a load of the source gives way, and any other load is refused."""
    plan, loads = restorer.plan, list(start.loads.values())
    planned = set(plan.restored)
    resumed = [each for each in loads if each.name in planned and known.is_own(each.path)]
    of_the_source = [each for each in loads if known.is_source(each.path)]
    explained = {*resumed, *of_the_source}
    others = [each for each in loads if each.name in planned and each not in explained]
    _refuse([each for each in others if each.path], known)

    # Arrays from Python do not say where they are from. They are the source's if they equal it.
    before = _checksums(session, others)
    _restore_around(session, restorer, [each.variable for each in resumed])
    _refuse([e for e, a, b in zip(others, before, _checksums(session, others)) if a != b], known)
    if others:
        of_the_source += _arrays_of_the_source(session, loads, {e.place for e in others}, plan)
        known.is_fed_the_source = True

    # The plan takes the place of the trainer's load of the source, also in what it leaves out.
    replaced = {each.renaming for each in of_the_source if each.name in planned}
    dropped = [each for each in of_the_source if each.renaming in replaced]
    initialize(session, [e.variable for e in dropped if e.name not in planned], own_initializer)
    for each in (*dropped, *others):
        start.loads.pop(each.variable.op.name, None)
    initialize(session, list(_made_from(session, planned, start.initialized - planned)))
    start.initialized -= planned
    start.decide(session.graph, planned)


def _restore_around(session: Session, restorer: Restorer, kept: Sequence[Variable]) -> None:
    values = live_values(session, kept)
    restorer.restore(session)
    internals.before_each_run(session, None)  # `run` watches in the guard's place
    assigner = Assigner(session, kept)
    assigner.assign(assigner.compile(), {each.name: value for each, value in zip(kept, values)})


def _arrays_of_the_source(
    session: Session, loads: Sequence[Load], places: set[str], plan: Plan
) -> Iterator[Load]:
    """Gives a path and a key to each array from these lines that is a tensor of the source."""
    rows = {row.name: row for row in plan.assignments}
    skipped = [row for row in plan.leftovers if row.reason is Reason.VARIABLE_SKIPPED]
    sources = list(map(open_source, plan.sources))

    @lru_cache(maxsize=None)
    def stored_checksum(row: Leftover) -> int:
        return checksum(sources[row.source].read(row.key))

    for load in (each for each in loads if each.path is None and each.place in places):
        if load.name in rows:
            yield replace(load, path=plan.sources[rows[load.name].source], key=rows[load.name].key)
            continue
        (value,) = live_values(session, [load.variable])
        own = checksum(value)
        for row in skipped:
            fits = sources[row.source].index[row.key].shape == value.shape
            if fits and stored_checksum(row) == own:
                yield replace(load, path=plan.sources[row.source], key=row.key)


def _made_from(session: Session, restored: set[str], names: set[str]) -> Iterator[Variable]:
    """Those of the named variables whose initial values read a restored one, such as a copy."""
    variables = in_collection(session.graph, tf.GraphKeys.GLOBAL_VARIABLES)
    read = {each.op for each in variables if full_name(each) in restored}
    for variable in (each for each in variables if full_name(each) in names):
        value = initial_value(variable)
        if value is not None and not read.isdisjoint(ancestors([value.op])):
            yield variable


def _checksums(session: Session, loads: Sequence[Load]) -> list[int]:
    return list(map(checksum, values_of(session, (each.variable for each in loads))))


def _refuse(loads: Sequence[Load], known: KnownCheckpoints) -> None:
    if loads:
        first, names = loads[0], first_few([each.name for each in loads])
        raise UsageError(
            f"At {first.place} the trainer loads {first.path or 'other values'} into variables "
            f"that the restore sets too: {names}.\n{known.why_not_own(first.path)}"
            "If that is its resume, name its directory with --restore_train_dir. Otherwise "
            "turn that load off, or leave the variables out with --exclude."
        )
