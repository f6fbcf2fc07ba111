"""Keeps each id's row, for a table that `embedding_lookup` reads by `id % shards`.

Id i is then row i // shards of shard i % shards. A checkpoint and a partitioned variable have the
shards one after the other, so their rows are not in the order of the ids.
"""

from __future__ import annotations

from dataclasses import replace

from tf1_restore.core.index import Shape
from tf1_restore.core.plan.rows import Step
from tf1_restore.graph.layers.shards import shards_by_mod
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.meaning.derived import take_step
from tf1_restore.planning.meaning.sides import Outcomes, Sides


def resharded_tables(sides: Sides) -> Outcomes:
    source, target = sides.source, sides.target
    for name, value in sides.open_values():
        tensor = source.names[value.key]
        hints, shape = target.entries[name].hints, target.shape(name)
        slices = source.entries[tensor].hints.slices
        if not (hints.partitioned or source.entries[tensor].hints.partitioned):
            continue
        if hints.partitioned and not target.place(name):
            continue  # nothing shows how the model reads it
        old, new = shard_count(source, tensor), shard_count(target, name)
        if slices and not source.place(tensor):
            if new > 1 and (slices, value.shape[0]) != (new, shape[0]):
                yield sides.refusal(
                    [name],
                    f"The model reads {name} by id % {new}, and the source has it in {slices} "
                    "shards, with no graph that says whether they were read by mod or by div.",
                    "Put the source's .meta beside it, or pass the table in the order of its ids, "
                    "as a dict in a Part.",
                )
        elif (old, value.shape[0]) != (new, shape[0]) or _moves_rows(sides):
            by_id = value.then(*into_order_of_ids(value.shape, old))
            yield name, replace(by_id, last_steps=_dealt_out(shape, new))


def _moves_rows(sides: Sides) -> bool:
    return any(rule.old_tokens for rule in sides.findings.options.shape_rules)


def shard_count(catalog: Catalog, name: str) -> int:
    """It is 1 for a table whose rows are in the order of the ids."""
    place = catalog.place(name) if catalog.entries[name].hints.partitioned else None
    return shards_by_mod(place.layer, catalog.structure().forward) if place else 1


def into_order_of_ids(shape: Shape, shards: int) -> tuple[Step, ...]:
    if shards == 1:
        return ()
    runs = [(start, first, count, 1, shards) for first, start, count in _shards(shape, shards)]
    summary = f"rows gathered by id from {shards} shards that were read by mod"
    return (take_step(shape, 0, runs, summary),)


def _dealt_out(shape: Shape, shards: int) -> tuple[Step, ...]:
    if shards == 1:
        return ()
    runs = [(first, start, count, shards, 1) for first, start, count in _shards(shape, shards)]
    summary = f"rows dealt out by id to {shards} shards that are read by mod"
    return (take_step(shape, 0, runs, summary),)


def _shards(shape: Shape, shards: int) -> list[tuple[int, int, int]]:
    """Gives each shard's first id, its first row in the whole tensor, and its count of rows."""
    counts = [len(range(first, shape[0], shards)) for first in range(shards)]
    return [(first, sum(counts[:first]), count) for first, count in enumerate(counts)]
