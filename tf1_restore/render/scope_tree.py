"""Groups names by scope, into a tree whose size is bounded however many names there are."""

from __future__ import annotations

import heapq
import itertools
import re
from collections import Counter
from os.path import commonprefix
from typing import NamedTuple, Sequence

from tf1_restore.core.names import natural_key
from tf1_restore.render.document import Leaf, Tree

_MAX_ROWS = 4000
_EXPANDED_ROWS = 30
_MAX_SIBLINGS = 40
_MAX_LEVELS = 16
_AFTER_A_SLASH, _AFTER_A_DOT = re.compile("(?<=/)"), re.compile(r"(?<=\.)")


class _SplitLeaf(NamedTuple):
    segments: tuple[str, ...]
    leaf: Leaf


class Scope:
    """A row of the tree: a scope, a range of neighbouring scopes, or a single leaf."""

    def __init__(self, label: str, members: Sequence[_SplitLeaf], depth: int, level: int) -> None:
        """`depth` counts the segments that this row and those above it show, and `level` rows."""
        self.label, self._members, self._depth, self.level = label, members, depth, level
        self.leaves = [member.leaf for member in members]
        self.counts = Counter(leaf.outcome for leaf in self.leaves)
        self.children: list[Scope] = []
        self.is_expanded = False

    def split(self) -> None:
        """Makes the rows under this one. Many siblings are grouped by tens, hundreds and so on."""
        by_segment: dict[tuple[str, ...], list[_SplitLeaf]] = {}
        here = slice(self._depth, self._depth + 1)  # empty for a name that has ended
        for member in self._members:
            by_segment.setdefault(member.segments[here], []).append(member)
        groups, step = list(by_segment.values()), 1
        while len(groups) > _MAX_SIBLINGS * step:
            step *= 10
        self.children = [self._child(groups[at : at + step]) for at in range(0, len(groups), step)]

    def _next_segment(self, member: _SplitLeaf) -> str:
        return "".join(member.segments[self._depth : self._depth + 1])

    def _child(self, groups: Sequence[Sequence[_SplitLeaf]]) -> Scope:
        members = [member for group in groups for member in group]
        if len(groups) > 1:
            label = f"{self._next_segment(members[0])} … {self._next_segment(members[-1])}"
            return Scope(label, members, self._depth, self.level + 1)
        # A chain of scopes that hold nothing else is one row.
        common = commonprefix([member.segments for member in members])  # noqa: RUF071
        return Scope("".join(common[self._depth :]), members, len(common), self.level + 1)


def group_by_scope(tree: Tree) -> tuple[Scope, bool]:
    """Gives the root, and whether every leaf has a row.

    The scopes with the rarest outcomes are split first, so one missing tensor among thousands is
    always shown.
    """
    leaves = sorted(tree.leaves, key=lambda leaf: natural_key(leaf.name))
    root = Scope("", [_SplitLeaf(_segments(leaf.name), leaf) for leaf in leaves], 0, 0)
    tiebreak, rows, is_too_deep = itertools.count(), 0, False
    waiting = [(0, 0, next(tiebreak), root)]
    while waiting and rows < _MAX_ROWS:
        scope = heapq.heappop(waiting)[-1]
        scope.split()
        rows += len(scope.children)
        scope.is_expanded = not tree.collapsed and rows <= _EXPANDED_ROWS
        for child in scope.children:
            if len(child.leaves) == 1:
                continue
            if child.level < _MAX_LEVELS:
                rarest = min(root.counts[outcome] for outcome in child.counts)
                heapq.heappush(waiting, (rarest, child.level, next(tiebreak), child))
            else:
                is_too_deep = True
    return root, not (waiting or is_too_deep)


def _segments(name: str) -> tuple[str, ...]:
    """Splits a name after each separator, so that a tensor `w` is not taken for the scope `w/`."""
    return tuple((_AFTER_A_SLASH if "/" in name else _AFTER_A_DOT).split(name))
