"""Makes other batches of the examples that an export was checked on."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.graph.nodes import TensorId

Feeds = Mapping[TensorId, np.ndarray]


class Batch(NamedTuple):
    """The feeds of one run, of which some hold a row for each example."""

    feeds: Feeds
    by_example: Sequence[TensorId]
    size: int

    @staticmethod
    def of(feeds: Feeds) -> Batch:
        """Its size is that of the first axis of the largest feed."""
        largest = max(feeds.values(), key=np.size, default=np.zeros(()))
        size = len(largest) if np.ndim(largest) else 0
        rows = [tensor for tensor, value in feeds.items() if np.shape(value)[:1] == (size,)]
        return Batch(feeds, rows, size)

    def of_examples(self, positions: Sequence[int]) -> Feeds:
        return {**self.feeds, **{t: self.feeds[t][list(positions)] for t in self.by_example}}

    def altered(self) -> Batch:
        """Other examples, which are as valid as these."""
        rolled = {
            t: np.roll(self.feeds[t], 1, axis=min(self.feeds[t].ndim - 1, 1))
            for t in self.by_example
        }
        return self._replace(feeds={**self.feeds, **rolled})

    def followed_by(self, other: Batch) -> Batch:
        both = {t: np.concatenate([self.feeds[t], other.feeds[t]]) for t in self.by_example}
        return Batch({**self.feeds, **both}, self.by_example, self.size + other.size)

    def with_other_neighbours(self) -> Feeds:
        """The last example stays, and all the others change."""
        others = range(self.size + 1, 2 * self.size)
        return self.followed_by(self.altered()).of_examples([*others, self.size - 1])
