"""For a copy that loses what a source records of its layout, and so must do without it."""

from __future__ import annotations

from tf1_restore.core.plan.rows import Step
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.meaning.shards import into_order_of_ids, shard_count
from tf1_restore.planning.meaning.theano import flips


def into_plain_form(source: Catalog, name: str, *, keeps_slices: bool) -> tuple[Step, ...]:
    """Gives the steps that undo Theano's flip, and that put a table's rows in order of id."""
    shape, weight = source.shape(name), source.leader(name)
    if source.entries[name].hints.flipped:
        return flips(shape)
    is_joined = not keeps_slices and shape == source.shape(weight)
    return into_order_of_ids(shape, shard_count(source, weight)) if is_joined else ()
