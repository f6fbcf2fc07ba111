"""Averages checkpoints, a chunk at a time."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any, Iterator, Sequence

import numpy as np

from tf1_restore.errors import CheckpointError, UsageError
from tf1_restore.operations.casting import cast
from tf1_restore.operations.progress import Meter, Progress
from tf1_restore.operations.rewriting import meta_for, redirection
from tf1_restore.operations.writing import check_writable, new_pieces, write_assignment
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.index import is_float
from tf1_restore.planning.matching import Offer
from tf1_restore.planning.options import Options
from tf1_restore.planning.plan import Plan
from tf1_restore.planning.rewrite_planner import Edits, plan_rewrite
from tf1_restore.planning.roles import STEP
from tf1_restore.planning.text import counted, first_few, shape_text
from tf1_restore.storage import files, locating
from tf1_restore.storage.arrays import numbers
from tf1_restore.storage.bundle_writer import IndexWriter
from tf1_restore.storage.new_checkpoint import NewCheckpoint, output_prefix
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.slices import Box
from tf1_restore.storage.source import Source


def average(
    sources: Any,
    output: Any,
    *,
    last: int | None = None,
    overwrite: bool = False,
    progress: Progress = None,
) -> Plan:
    """Writes the mean of a list of sources, or of the `last` checkpoints of one directory.

    Floats are accumulated in float64. The step, and all that is not a float, is the last input's.
    """
    inputs = [open_source(source) for source in _listed(sources, last)]
    newest = inputs[-1]
    for other in inputs[:-1]:
        _require_alike(other, newest)
    plan = plan_rewrite([Offer(newest.prefix, Catalog(newest.index), Options())], Edits())
    check_writable(plan, [newest], link=False)
    averaged = {
        item.key
        for item in plan._assignments
        if (is_float(item.dtype) or "complex" in item.dtype) and item.role != STEP
    }
    for source in inputs:
        source.check_available(sorted(averaged))
    prefix, (meta, notes) = output_prefix(output), meta_for(plan, [newest])
    meter, index = Meter(progress, sum(map(newest.byte_size, newest.index))), IndexWriter()
    with NewCheckpoint(prefix, [path for s in inputs for path in s.paths], overwrite) as checkpoint:
        with checkpoint.data() as data:
            for item in plan._assignments:
                key, entry = item.key, newest.index[item.key]
                if key not in averaged:
                    index.add(key, entry, list(write_assignment(item, newest, data, meter)))
                    continue
                cuts = {frozenset(source.slices(key)) for source in inputs}
                pieces = new_pieces(key, entry, newest.slices(key) if len(cuts) == 1 else [])
                means = [meter.counting(_means(inputs, key, piece.stored_box)) for piece in pieces]
                index.add(key, entry, list(map(data.encode, pieces, means)))
        checkpoint.publish(index.finish(), meta)
    summary = (
        f"Wrote {prefix}: {counted(len(averaged), 'tensor')} averaged over {len(inputs)} inputs."
    )
    return replace(
        plan,
        sources=tuple(source.prefix for source in inputs),
        _assignments=tuple(replace(item, source=len(inputs) - 1) for item in plan._assignments),
        notes=(*notes, *redirection(prefix, inputs), summary),
    )


def _listed(sources: Any, last: int | None) -> list[Any]:
    listed = list(sources) if isinstance(sources, (list, tuple)) else [sources]
    if last is None:
        if len(listed) < 2:
            raise UsageError("Give two or more checkpoints, or a directory and --last.")
        return listed
    if len(listed) != 1 or last < 1 or not files.is_dir(files.absolute(listed[0])):
        raise UsageError(
            "To average the last checkpoints, give one directory and a positive count."
        )
    run = locating.series(files.absolute(listed[0]))
    if len(run) < last:
        raise CheckpointError(f"{listed[0]} has {counted(len(run), 'checkpoint')}, not {last}.")
    return run[-last:]


def _require_alike(first: Source, second: Source) -> None:
    def described(source: Source, key: str) -> str:
        entry = source.index.get(key)
        return f"{entry.dtype} {shape_text(entry.shape)}" if entry else "absent"

    pairs = {
        key: (described(first, key), described(second, key))
        for key in {**first.index, **second.index}
    }
    unlike = [f"{key} ({a} against {b})" for key, (a, b) in pairs.items() if a != b]
    if unlike:
        raise CheckpointError(
            f"{first.prefix} and {second.prefix} do not match: {first_few(unlike)}. "
            "Use rewrite to make them alike."
        )


def _means(inputs: Sequence[Source], key: str, part: Box | None) -> Iterator[np.ndarray]:
    dtype = inputs[0].index[key].dtype
    wide = "complex128" if "complex" in dtype else "float64"
    for chunks in itertools.zip_longest(*(source.chunks(key, part) for source in inputs)):
        values = [numbers(chunk, dtype) for chunk in chunks]
        with np.errstate(all="ignore"):
            total = values[0].astype(wide)
            for value in values[1:]:
                total += value
            total /= len(values)
            if dtype == wide and not np.isfinite(total).all():  # the sum alone may have overflowed
                total = sum((value / len(values) for value in values), np.zeros_like(total))
        yield cast(total, wide, dtype, key)
