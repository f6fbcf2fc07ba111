"""A tree of scopes that folds, with a bar for each row. Its size is bounded, whatever it shows."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter
from os.path import commonprefix
from typing import Iterable, NamedTuple, Sequence, Tuple

from tf1_restore.core.names import natural_key
from tf1_restore.core.pictures.page import Look, bar, paragraphs, row, text

_MAX_ROWS = 4000
_OPEN_ROWS = 30
_MAX_SIBLINGS = 40
_MAX_NESTING = 16


class Outcome(NamedTuple):
    word: str
    look: Look


class Leaf(NamedTuple):
    name: str
    parameters: int
    outcome: Outcome
    remark: str = ""


_Placed = Tuple[Tuple[str, ...], Leaf]  # with the segments of its name


class _Node:
    def __init__(self, label: str, placed: Sequence[_Placed], depth: int, nesting: int) -> None:
        """The first `depth` segments of each name are shown above its children."""
        self.label, self._placed, self._depth, self.nesting = label, placed, depth, nesting
        self.leaves = [leaf for _, leaf in placed]
        self.counts = Counter(leaf.outcome for leaf in self.leaves)
        self.children: list[_Node] = []
        self.is_open = False

    def split(self) -> list[_Node]:
        groups: dict[Sequence[str], list[_Placed]] = {}
        for each in self._placed:
            groups.setdefault(each[0][self._depth : self._depth + 1], []).append(each)
        listed = list(groups.values())
        if len(listed) <= _MAX_SIBLINGS:
            return [self._child(group) for group in listed]
        step = next(10**n for n in itertools.count(1) if len(listed) <= _MAX_SIBLINGS * 10**n)
        return [self._range(listed[at : at + step]) for at in range(0, len(listed), step)]

    def _child(self, placed: Sequence[_Placed]) -> _Node:
        """A chain of scopes that hold nothing else is one row."""
        common = commonprefix([segments for segments, _ in placed])  # noqa: RUF071
        return _Node("".join(common[self._depth :]), placed, len(common), self.nesting + 1)

    def _range(self, groups: Sequence[Sequence[_Placed]]) -> _Node:
        if len(groups) == 1:
            return self._child(groups[0])
        ends = ("".join(groups[n][0][0][self._depth : self._depth + 1]) for n in (0, -1))
        placed = [each for group in groups for each in group]
        return _Node(" … ".join(ends), placed, self._depth, self.nesting + 1)


def _segments(name: str) -> tuple[str, ...]:
    """Each scope keeps its separator, so that a tensor `w` is not taken for the scope `w/`."""
    return tuple(re.split("(?<=/)" if "/" in name else r"(?<=\.)", name))


def scope_tree(leaves: Iterable[Leaf], opened: bool = True) -> str:
    ordered = sorted(leaves, key=lambda leaf: natural_key(leaf.name))
    root = _Node("", [(_segments(leaf.name), leaf) for leaf in ordered], 0, 0)
    if not root.leaves:
        return ""
    is_whole = _grow(root, _OPEN_ROWS * opened)
    keys = (
        f'<span class="key"><i class="{look.name}"></i>{look.value} {text(word)}</span>'
        for word, look in sorted(root.counts, key=_order)
    )
    cut = "Some scopes are shown only as totals. Use a filter to look inside them."
    return f"<p>{''.join(keys)}</p>{_children(root)}{'' if is_whole else paragraphs([cut])}"


def _grow(root: _Node, open_rows: int) -> bool:
    """Spends the rows on scopes with the rarest outcomes first. Tells whether they were enough."""
    order, rows, is_whole = itertools.count(), 0, True
    waiting = [(0, 0, next(order), root)]
    while waiting and rows < _MAX_ROWS:
        node = heapq.heappop(waiting)[-1]
        node.children = node.split()
        rows += len(node.children)
        node.is_open = rows <= open_rows
        for child in node.children:
            if child.leaves[1:] and child.nesting < _MAX_NESTING:
                rarity = min(map(root.counts.__getitem__, child.counts))
                heapq.heappush(waiting, (rarity, child.nesting, next(order), child))
            elif child.leaves[1:]:
                is_whole = False
    return is_whole and not waiting


def _children(parent: _Node) -> str:
    total = sum(leaf.parameters for leaf in parent.leaves) or 1
    return "".join(_node(child, total) for child in parent.children)


def _node(node: _Node, total: int) -> str:
    sizes: Counter[Outcome] = Counter()
    for leaf in node.leaves:
        sizes[leaf.outcome] += leaf.parameters
    outcomes = sorted(sizes, key=_order)
    cells = bar((each.look, sizes[each] / total) for each in outcomes), f"{sum(sizes.values()):,}"
    if not node.leaves[1:]:
        _, _, (word, look), remark = node.leaves[0]
        return row(node.label, *cells, f"{look.value} {word}" + (f": {remark}" if remark else ""))
    tally = "  ".join(f"{each.look.value} {node.counts[each]:,} {each.word}" for each in outcomes)
    if not node.children:
        return row(node.label, *cells, tally)
    return (
        f"<details{' open' if node.is_open else ''}>{row(node.label, *cells, tally, 'summary')}"
        f"<div>{_children(node)}</div></details>"
    )


def _order(outcome: Outcome) -> tuple[int, str]:
    return list(Look).index(outcome.look), outcome.word
