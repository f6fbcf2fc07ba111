"""The one way to search a graph. It works on anything hashable: nodes, names, tensors or layers."""

from __future__ import annotations

from itertools import chain, islice
from typing import Callable, Iterable, Iterator, TypeVar

_Item = TypeVar("_Item")


def walk(
    starts: Iterable[_Item],
    neighbours: Callable[[_Item], Iterable[_Item]],
    max_steps: int | None = None,
) -> Iterator[_Item]:
    """Yields the starts, and then all that they lead to: each once, and the nearest first."""
    return chain.from_iterable(by_distance(starts, neighbours, max_steps))


def by_distance(
    starts: Iterable[_Item],
    neighbours: Callable[[_Item], Iterable[_Item]],
    max_steps: int | None = None,
) -> Iterator[list[_Item]]:
    """The same as `walk`, with a list for each number of steps."""

    def levels() -> Iterator[list[_Item]]:
        level = list(dict.fromkeys(starts))
        seen = set(level)
        while level:
            yield level
            reached = {each: None for item in level for each in neighbours(item)}
            level = [each for each in reached if each not in seen]
            seen.update(level)

    return islice(levels(), None if max_steps is None else max_steps + 1)
