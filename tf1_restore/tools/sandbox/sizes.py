"""Sizes to try for the axes that a model's inputs leave open."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.index import Shape
from tf1_restore.tools.sandbox.sandbox import RunError


class Sizes(NamedTuple):
    batch: int
    side: int  # of an image, or of any other open axis
    length: int | None = None  # the value for a vector of integers, which is mostly of lengths

    def fill(self, shape: Shape) -> Shape:
        return tuple(
            n if n >= 0 else self.side if axis else self.batch for axis, n in enumerate(shape)
        )

    def beside(self, shapes: Sequence[Shape | None]) -> Sizes:
        """These sizes, made to suit other inputs' shapes, of which the nearest come first.

        The batch is that of the first input that states one. A sequence has its full length.
        """
        batched = [shape for shape in shapes if shape and len(shape) > 1]
        batch = next((shape[0] for shape in batched if shape[0] > 0), self.batch)
        deepest = max(batched, key=lambda shape: min(len(shape), 3), default=None)
        steps = self.fill(deepest)[1] if deepest else 1
        return Sizes(batch, self.side, self.length or steps)


USUAL_SIZES = [
    *(Sizes(2, side) for side in (32, 28, 64)),
    *(Sizes(3, 3), Sizes(1, 224), Sizes(1, 299), Sizes(2, 96), Sizes(1, 128), Sizes(1, 256)),
    *(Sizes(2, 32, length=1), Sizes(1, 1)),
]
# A dense layer behind a flatten takes one size alone, which nothing in the graph states.
_SWEEP = [Sizes(2, side) for side in range(2, 129)]


class SizeSearch:
    """Yields the usual sizes, and then many more if the failures so far depended on the size."""

    def __init__(self) -> None:
        self._complaints: set[str] = set()
        self._tried: set[object] = set()

    def __iter__(self) -> Iterator[Sizes]:
        yield from USUAL_SIZES
        if len(self._complaints) > 1:
            yield from _SWEEP

    def is_new(self, feeds: Iterable[np.ndarray]) -> bool:
        """Whether these feeds differ from all that it was asked about. Many sizes give the same."""
        key = tuple((value.shape, str(value.flat[:1])) for value in feeds)
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    def note(self, failure: RunError) -> None:
        if failure.node and failure.node.op in ("MatMul", "Reshape"):
            self._complaints.add(str(failure))
