"""Rectangular parts of a tensor: the slices that are stored, and the chunks that are streamed."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, Iterator, Sequence, Tuple

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Shape, element_count
from tf1_restore.core.wording import printable
from tf1_restore.storage.fs import limits

if TYPE_CHECKING:
    from types import EllipsisType

# (start, length) for each axis. As stored, a length of -1 is the whole axis.
Box = Tuple[Tuple[int, int], ...]

CHUNK_ELEMENTS = 1 << 19  # small enough to stay in the processor's cache


def whole(shape: Shape) -> Box:
    return tuple((0, size) for size in shape)


def resolved(box: Box, shape: Shape) -> Box:
    """Replaces each stored length of -1 with the size of its axis."""
    return tuple((s, size if n == -1 else n) for (s, n), size in zip(box, shape))


def box_shape(box: Box) -> Shape:
    return tuple(length for _, length in box)


def box_index(box: Box, within: Box | None = None) -> tuple[slice | EllipsisType, ...]:
    """Gives the NumPy index of `box` in an array that holds `within`, or the whole tensor."""
    origins = [start for start, _ in within] if within else [0] * len(box)
    return (*(slice(s - o, s - o + n) for (s, n), o in zip(box, origins)), Ellipsis)


def intersection(first: Box, second: Box) -> Box | None:
    common = []
    for (a, m), (b, n) in zip(first, second):
        start, end = max(a, b), min(a + m, b + n)
        if start >= end:
            return None
        common.append((start, end - start))
    return tuple(common)


def chunk_boxes(box: Box) -> Iterator[Box]:
    """Splits the box into chunks that follow each other in row-major order."""
    shape = box_shape(box)
    if element_count(shape) <= CHUNK_ELEMENTS:
        yield box
        return
    axis = next(a for a in range(len(box)) if element_count(shape[a + 1 :]) <= CHUNK_ELEMENTS)
    start, length = box[axis]
    stride = CHUNK_ELEMENTS // element_count(shape[axis + 1 :])
    for position in itertools.product(*(range(s, s + n) for s, n in box[:axis])):
        for row in range(start, start + length, stride):
            rows = (row, min(stride, start + length - row))
            yield (*((at, 1) for at in position), rows, *box[axis + 1 :])


def stored_boxes(slices: Sequence[Any], name: str, path: str) -> list[Box]:
    """Gives the boxes of a tensor's `TensorSliceProto` messages."""
    limits.check(f"the number of slices of {name}", len(slices), limits.MAX_SLICES, path)
    return [
        tuple((e.start, e.length if e.HasField("length") else -1) for e in item.extent)
        for item in slices
    ]


def require_tiling(stored: Sequence[Box], shape: Shape, name: str, path: str) -> None:
    """Raises unless each element lies in exactly one box."""
    boxes = [resolved(box, shape) for box in stored]
    inside = all(len(box) == len(shape) for box in stored) and all(
        0 <= start <= start + length <= size
        for box in boxes
        for (start, length), size in zip(box, shape)
    )
    if not inside or _overlap(boxes):
        raise CheckpointError(
            f"{path} is damaged: the slices of {printable(name)} do not fit together."
        )
    covered = sum(element_count(box_shape(box)) for box in boxes)
    if covered != element_count(shape):
        raise CheckpointError(
            f"{path} holds only {covered:,} of the {element_count(shape):,} elements of "
            f"{printable(name)}: some of its partitions were not saved."
        )


def _overlap(boxes: Sequence[Box]) -> bool:
    """Tells whether any two boxes overlap. Only neighbours along one axis are compared."""
    if len(boxes) < 2 or not boxes[0]:
        return len(boxes) > 1
    import numpy as np

    starts, lengths = np.array(boxes, np.int64).transpose(2, 0, 1)
    axis = max(range(starts.shape[1]), key=lambda a: len(set(starts[:, a].tolist())))
    order = np.argsort(starts[:, axis])
    starts, ends = starts[order], (starts + lengths)[order]
    reach = np.searchsorted(starts[:, axis], ends[:, axis])
    return any(
        (np.maximum(starts[i + 1 : j], starts[i]) < np.minimum(ends[i + 1 : j], ends[i]))
        .all(axis=1)
        .any()
        for i, j in enumerate(reach)
        if j > i + 1
    )


def slice_key(name: bytes, box: Box) -> bytes:
    """Gives the key of a slice in a table, in TensorFlow's `OrderedCode` encoding."""
    escaped = b"\xff\x00".join(part.replace(b"\x00", b"\x00\xff") for part in name.split(b"\xff"))
    rank = len(box).to_bytes((len(box).bit_length() + 7) // 8, "big")
    extents = b"".join(_signed(number) for extent in box for number in extent)
    return b"\x00" + escaped + b"\x00\x01" + bytes([len(rank)]) + rank + extents


def _signed(value: int) -> bytes:
    """Encodes a number so that the bytes sort as the numbers do."""
    length = (~value if value < 0 else value).bit_length() // 7 + 1
    header = ((1 << length) - 1) << (7 * length)
    return ((value & ((1 << 8 * length) - 1)) ^ header).to_bytes(length, "big")
