"""Averages checkpoints, a chunk at a time."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Iterator, Sequence

import numpy as np

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.core.index import is_float
from tf1_restore.core.options import FILTERS
from tf1_restore.core.plan.plan import Plan, require_sound
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import counted, first_few, shape_text
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.roles import catalog_for_filters
from tf1_restore.operations.streaming.casting import cast
from tf1_restore.operations.streaming.new_meta import meta_for
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.operations.streaming.scheduling import reading
from tf1_restore.operations.streaming.writing import check_writable, new_pieces, write_assignment
from tf1_restore.planning.filters.include_exclude import left_out
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.options import Options
from tf1_restore.planning.rewrite_planner import Edits, plan_rewrite
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.bundle_writer import IndexWriter
from tf1_restore.storage.checkpoint.new_checkpoint import NewCheckpoint, output_prefix
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.inputs import job
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers, same_bits
from tf1_restore.storage.tensors.slices import Box

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords

_INPUTS_AT_ONCE = 16  # each has a buffer, and may hold a file open


@job()
def average(
    sources: StoredSource | Sequence[StoredSource],
    output: Path,
    *,
    last: int | None = None,
    overwrite: bool = False,
    progress: Progress = None,
    **filters: Unpack[FilterKeywords],
) -> Plan:
    """Writes the mean of several checkpoints, and gives the `Plan`.

    Floats are accumulated in float64. The step, and all that is not a float, comes from the last
    input.

    Args:
        sources: A list of sources, or with `last` one directory or prefix.
        output: The new checkpoint's prefix or directory.
        last: How many checkpoints to take, ending with the directory's latest or with the prefix.
        overwrite: Replace an output that exists.
        progress: A function that is called as `progress(done, total)`, in bytes.
        **filters: The options from docs/options.md that choose tensors.

    Example:
        >>> plan = tr.average([{"w": [1.0]}, {"w": [3.0]}], "mean/")
        >>> tr.open_checkpoint("mean/").read("w").tolist()
        [2.0]
    """
    inputs = [open_source(source) for source in _listed(sources, last)]
    newest = inputs[-1]
    options = parse_options(filters, FILTERS)
    catalog = catalog_for_filters(newest, options)
    plan = require_sound(plan_rewrite([IndexedSource(newest.label, catalog, options)], Edits()))
    taken = [item.key for item in plan.assignments]
    for other in inputs[:-1]:
        _require_alike(other, newest, taken if plan.leftovers else [*_kept(other, options), *taken])
    check_writable(plan, [newest], link=False)
    averaged = {
        item.key
        for item in plan.assignments
        if (is_float(item.dtype) or "complex" in item.dtype) and item.role != Role.STEP
    }
    tables = [key for key in sorted(averaged) if _is_rearranged_table(inputs, key)]
    averaged.difference_update(tables)
    accept(plan)
    for source in inputs:
        source.check_available(sorted(averaged))
    prefix, (meta, notes) = output_prefix(output), meta_for(plan, [newest])
    if tables:
        notes.append(
            "These tables' keys differ between the inputs, so they come whole from the last one: "
            f"{first_few(tables)}."
        )
    meter, index = Meter(progress, sum(map(newest.byte_size, taken))), IndexWriter()
    with NewCheckpoint(prefix, overwrite) as checkpoint:
        notes += checkpoint.notes()
        with checkpoint.data() as data, reading((s, key) for s in inputs for key in taken):
            for item in plan.assignments:
                key, entry = item.key, newest.index[item.key]
                if key not in averaged:
                    index.add(key, entry, list(write_assignment(item, newest, data, meter)))
                    continue
                slicings = {frozenset(source.slices(key)) for source in inputs}
                pieces = new_pieces(key, entry, newest.slices(key) if len(slicings) == 1 else [])
                means = [meter.counting(_means(inputs, key, piece.stored_box)) for piece in pieces]
                index.add(key, entry, list(map(data.encode, pieces, means)))
        checkpoint.publish(index, meta)
    summary = (
        f"Wrote {prefix}: {counted(len(averaged), 'tensor')} averaged over {len(inputs)} inputs."
    )
    return replace(
        plan,
        sources=tuple(source.label for source in inputs),
        assignments=tuple(replace(item, source=len(inputs) - 1) for item in plan.assignments),
        notes=(*notes, summary),
    )


def _kept(source: Source, options: Options) -> list[str]:
    """Gives the keys of a source that the filters take."""
    catalog = catalog_for_filters(source, options)
    dropped = left_out(catalog, Findings(options))
    return [key for name, key in catalog.keys.items() if name not in dropped]


def _listed(
    sources: StoredSource | Sequence[StoredSource], last: int | None
) -> Sequence[StoredSource]:
    """Gives the inputs: the list as it is, or the `last` checkpoints of a run."""
    listed: list[Any] = list(sources) if isinstance(sources, (list, tuple)) else [sources]
    if last is None:
        if len(listed) < 2:
            raise UsageError("Give two or more checkpoints, or a directory and --last.")
        return listed
    if len(listed) != 1 or last < 1:
        raise UsageError(
            "To average the last checkpoints, give one directory and a positive count."
        )
    path = files.absolute(listed[0])
    run, fix = locating.series(path), "To average others, list them in place of --last."
    if not run:
        raise UsageError(f"--last takes one directory or prefix, and there is no directory {path}.")
    if len(run) < last:
        count = counted(len(run), "checkpoint")
        raise CheckpointError(f"The run that ends in {run[-1]} has {count}, not {last}. {fix}")
    return run[-last:]


def _is_rearranged_table(inputs: Sequence[Source], key: str) -> bool:
    """Says whether this holds a lookup table's values, in rows that differ between the inputs.

    A table is stored as two tensors, and row n is whichever key lay there at the time.
    """
    stem, _, leaf = key.rpartition("-")
    if leaf != "values" or f"{stem}-keys" not in inputs[0].index:
        return False
    first = inputs[0].read(f"{stem}-keys")
    return not all(same_bits(first, other.read(f"{stem}-keys")) for other in inputs[1:])


def _require_alike(first: Source, second: Source, keys: Sequence[str]) -> None:
    def described(source: Source, key: str) -> str:
        entry = source.index.get(key)
        return f"{entry.dtype} {shape_text(entry.shape)}" if entry else "absent"

    pairs = {key: (described(first, key), described(second, key)) for key in keys}
    unlike = [f"{key} ({a} against {b})" for key, (a, b) in pairs.items() if a != b]
    if unlike:
        raise CheckpointError(
            f"{first.label} and {second.label} do not match: {first_few(unlike)}. "
            "Exclude those, or use rewrite to make them alike."
        )


def _means(inputs: Sequence[Source], key: str, part: Box | None) -> Iterator[np.ndarray]:
    """Gives the mean of one tensor, or of one slice of it, a chunk at a time."""
    dtype = inputs[0].index[key].dtype
    groups = (inputs[at : at + _INPUTS_AT_ONCE] for at in range(0, len(inputs), _INPUTS_AT_ONCE))
    shares = (_share(group, key, part, len(inputs)) for group in groups)
    means = next(shares)
    for share in shares:
        with np.errstate(all="ignore"):
            means = iter([a + b for a, b in itertools.zip_longest(means, share)])
    for mean in means:
        yield cast(mean, mean.dtype.name, dtype, key)


def _share(group: Sequence[Source], key: str, part: Box | None, count: int) -> Iterator[np.ndarray]:
    """Gives what these inputs add to the mean of `count`."""
    dtype = group[0].index[key].dtype
    wide = "complex128" if "complex" in dtype else "float64"
    for chunks in itertools.zip_longest(*(source.chunks(key, part) for source in group)):
        values = [numbers(chunk, dtype) for chunk in chunks]
        with np.errstate(all="ignore"):
            total = values[0].astype(wide)
            for value in values[1:]:
                total += value
            total /= count
            if dtype == wide and not np.isfinite(total).all():  # the sum alone may have overflowed
                total = sum((value / count for value in values), np.zeros_like(total))
        yield total
