"""Takes some of a tensor's elements, without holding the rest in memory."""

from __future__ import annotations

from bisect import bisect_left
from typing import TYPE_CHECKING, Iterator, Sequence

import numpy as np

from tf1_restore.core.index import Shape, element_count
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers
from tf1_restore.storage.tensors.slices import box_shape, chunk_boxes, whole

if TYPE_CHECKING:
    from types import EllipsisType

    from typing_extensions import TypeAlias

NumpyIndex: TypeAlias = "tuple[int | slice | EllipsisType, ...]"


class Pick:
    """The elements of a stored tensor that an index takes. The index has one ellipsis.

    Attributes:
        rank: How many axes the result has.
        size: How many elements it has.
    """

    def __init__(self, source: Source, key: str, index: NumpyIndex) -> None:
        self._source, self._key, self._entry = source, key, source.index[key]
        shape, at = self._entry.shape, index.index(...)
        items = [item for item in index if isinstance(item, (int, slice))]
        items[at:at] = [slice(None)] * (len(shape) - len(items))
        self._axes: list[range] = []  # each ascending, as the file is
        self._finish: list[int | slice] = []  # then drops and reverses axes as the index asks
        for size, item in zip(shape, items):
            taken = range(size)[item]
            if isinstance(taken, int):
                self._axes.append(range(taken, taken + 1))
                self._finish.append(0)
            else:
                direction = slice(None, None, 1 if taken.step > 0 else -1)
                self._axes.append(taken[direction])
                self._finish.append(direction)
        self.rank = sum(isinstance(each, slice) for each in self._finish)
        self.size = element_count(_shape(self._axes))

    def values(self, edge: int | None = None) -> np.ndarray:
        """Gives the elements. With `edge`, a long axis keeps that many at each end, plus one."""
        axes: list[Sequence[int]] = list(self._axes)
        if edge:
            axes = [[*a[: edge + 1], *a[-edge:]] if len(a) > 2 * edge + 1 else a for a in axes]
        values = None
        for place, block in self._blocks(axes):
            # Allocated only now, when the file has shown that it is as large as it claims.
            values = np.empty(_shape(axes), block.dtype) if values is None else values
            values[place] = block
        assert values is not None
        return values[(*self._finish, ...)]

    def runs(self) -> Iterator[np.ndarray]:
        """Gives the elements in flat chunks, in the file's order."""
        return (block.reshape(-1) for _, block in self._blocks(self._axes))

    def _blocks(self, axes: Sequence[Sequence[int]]) -> Iterator[tuple[NumpyIndex, np.ndarray]]:
        """Gives what each chunk holds of these positions, with its place in the result.

        The whole tensor is read, because only all of it has a checksum.
        """
        boxes = chunk_boxes(whole(self._entry.shape))
        for chunk in self._source.chunks(self._key):
            box = next(boxes)
            block, place = chunk.reshape(box_shape(box)), []
            for number, (axis, (start, length)) in enumerate(zip(axes, box)):
                place.append(slice(bisect_left(axis, start), bisect_left(axis, start + length)))
                block = block[(*[slice(None)] * number, _from(start, axis[place[-1]]))]
            yield (*place, ...), numbers(block, self._entry.dtype)


def _shape(axes: Sequence[Sequence[int]]) -> Shape:
    return tuple(map(len, axes))


def _from(origin: int, positions: Sequence[int]) -> slice | list[int]:
    """Gives an index for these positions in a chunk that begins at `origin`."""
    if not positions:
        return slice(0)
    if isinstance(positions, range):
        return slice(positions[0] - origin, positions[-1] - origin + 1, positions.step)
    return [position - origin for position in positions]
