"""Carries a plan out into a new checkpoint."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Iterator, Sequence

from tf1_restore.core.dtypes import raw_code
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.plan.plan import Plan, require_sound
from tf1_restore.core.plan.rows import Assignment, StepKind
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.operations.streaming.scheduling import reading
from tf1_restore.storage.atomic.modes import would_open_up
from tf1_restore.storage.checkpoint.bundle_writer import DataWriter, IndexWriter, stored_key
from tf1_restore.storage.checkpoint.new_checkpoint import NewCheckpoint
from tf1_restore.storage.checkpoint.replacing import data_suffixes, suffixes_at
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.source import Piece, Source
from tf1_restore.storage.tensors.slices import Box, resolved, whole

if TYPE_CHECKING:
    import numpy as np

_UNREADABLE = "The output could not be read back"


def check_writable(plan: Plan, sources: Sequence[Source], link: bool) -> None:
    """Raises what can be known before a byte is written."""
    for assignment in require_sound(plan).assignments:
        stored_key(assignment.name)
        limits.checked_shape(assignment.shape, assignment.name, _UNREADABLE)
    limits.check(
        "the number of entries", len(plan.assignments) + 1, limits.MAX_ENTRIES, _UNREADABLE
    )
    for number, source in enumerate(sources):
        taken = [item for item in plan.assignments if item.source == number]
        source.require_data([piece for item in taken for piece in source.pieces(item.key)])
        source.check_available([item.key for item in taken if not _as_stored(item, source)])
    verbatim = all(item.verbatim for item in plan.assignments)
    if link and not (len(sources) == 1 and sources[0].shard_count and verbatim):
        raise UsageError(
            "A link shares the input's bytes, so it needs one V2 checkpoint and no changed value."
        )


def why_not_link(plan: Plan, bundle: Source, prefix: str) -> str:
    """Says what hard links to the data files would give away, or gives "" if nothing."""
    if not _takes_every_byte(plan, bundle):
        return "a link would also hold bytes that are left out"
    linked = [bundle.prefix + suffix for suffix in data_suffixes(bundle.shard_count)]
    if would_open_up(linked, [prefix + suffix for suffix in suffixes_at(prefix)]):
        return "a link would be more readable than the checkpoint that it replaces"
    return ""


def _takes_every_byte(plan: Plan, bundle: Source) -> bool:
    pieces = (piece for item in plan.assignments for piece in bundle.pieces(item.key))
    ends = [0] * bundle.shard_count  # of the bytes that are taken without a gap
    for shard, offset, size in sorted((piece.shard, piece.offset, piece.size) for piece in pieces):
        if offset <= ends[shard]:
            ends[shard] = max(ends[shard], offset + size)
    for suffix, end in zip(data_suffixes(bundle.shard_count), ends):
        if not files.is_file(bundle.prefix + suffix):
            return False
        with files.File(bundle.prefix + suffix) as file:
            if file.size > end:
                return False
    return True


def write_plan(
    plan: Plan,
    sources: Sequence[Source],
    output: NewCheckpoint,
    meta: bytes | None,
    link: bool,
    progress: Progress,
) -> None:
    """Writes the planned tensors, or with `link` only an index for the first source's data."""
    items = require_sound(plan).assignments
    first = sources[0]
    with output:
        if link:
            index = IndexWriter(first.byte_order)
            for item in items:
                index.add(item.name, Entry(item.shape, item.dtype), first.pieces(item.key))
            output.link_data(first, [item.key for item in items])
        else:
            index = IndexWriter()
            meter = Meter(progress, sum(sources[item.source].byte_size(item.key) for item in items))
            with output.data() as data, reading((sources[i.source], i.key) for i in items):
                for item in items:
                    pieces = list(write_assignment(item, sources[item.source], data, meter))
                    index.add(item.name, Entry(item.shape, item.dtype), pieces)
        output.publish(index, meta)


def new_pieces(name: str, entry: Entry, slices: Sequence[Box]) -> list[Piece]:
    """Gives the pieces of a tensor that is yet to be written."""
    boxes: list[tuple[Box | None, Box]] = [(box, resolved(box, entry.shape)) for box in slices]
    return [
        Piece(name, entry.dtype, stored, box, 0, 0, 0, 0)
        for stored, box in boxes or [(None, whole(entry.shape))]
    ]


def _as_stored(item: Assignment, source: Source) -> bool:
    """Says whether the stored bytes can be copied without being decoded."""
    return item.verbatim and source.shard_count > 0 and source.byte_order == "<"


def write_assignment(
    item: Assignment, source: Source, data: DataWriter, meter: Meter
) -> Iterator[Piece]:
    """Writes one tensor to the data file, and gives its pieces for the index."""
    if _as_stored(item, source):
        for piece in source.pieces(item.key):
            yield data.copy(piece, meter.counting(source.stored_bytes(piece)))
        return
    if any(step.kind != StepKind.ZERO for step in item.steps):  # they need the whole tensor
        from tf1_restore.operations.streaming.converting import Converted

        source = Converted(source, [item])
        item = replace(item, key=item.name, source_dtype=item.dtype, steps=())
    for piece in new_pieces(item.name, Entry(item.shape, item.dtype), source.slices(item.key)):
        chunks = meter.counting(source.chunks(item.key, piece.stored_box))
        yield data.encode(piece, (_converted(chunk, item) for chunk in chunks))


def _converted(chunk: np.ndarray, item: Assignment) -> np.ndarray:
    import numpy as np

    from tf1_restore.operations.streaming.casting import cast

    if item.steps:  # which reset the step
        return np.zeros(chunk.shape, raw_code(item.dtype))
    return cast(chunk, item.source_dtype, item.dtype, item.key)
