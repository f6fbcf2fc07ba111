"""The short lists of rules that could turn one given name into another."""

from __future__ import annotations

import difflib
import itertools
import re
from typing import Iterator, Sequence, Tuple

# OLD and NEW of a segment rule, as the user would type them.
Guess = Tuple[str, str]

_MAX_EDITS = 3
_CUT_REACH = 3
# A rule may begin or end at any segment of a name.
_CANNOT_BE_TYPED = re.compile(r"[,=\n]|//|(^|/)(re:|\s)|(\s|:0)(/|$)")


def guesses(old_name: str, new_name: str) -> Iterator[tuple[Guess, ...]]:
    """Each list has one or two rules for each stretch of segments in which the names differ."""
    if _CANNOT_BE_TYPED.search(old_name) or _CANNOT_BE_TYPED.search(new_name):
        return
    old, new = old_name.split("/"), new_name.split("/")
    opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    edits = [bounds for tag, *bounds in opcodes if tag != "equal"]
    if len(edits) <= _MAX_EDITS:
        ways = [list(_ways(old, new, *edit, may_split=len(edits) == 1)) for edit in edits]
        for choice in itertools.product(*ways):
            rules = tuple(dict.fromkeys(rule for way in choice for rule in way))
            # A scope is added last, so that the other rules do not see it.
            yield tuple(sorted(rules, key=lambda rule: rule[0] == ""))
    if len(edits) > 1:
        (old_start, _, new_start, _), (_, old_end, _, new_end) = edits[0], edits[-1]
        yield from _ways(old, new, old_start, old_end, new_start, new_end, may_split=True)


def _ways(
    old: Sequence[str],
    new: Sequence[str],
    old_start: int,
    old_end: int,
    new_start: int,
    new_end: int,
    *,
    may_split: bool,
) -> Iterator[tuple[Guess, ...]]:
    removed, added = old[old_start:old_end], new[new_start:new_end]
    at_root = old_start == 0
    if removed or at_root:
        yield (_rule(removed, added),)
    if removed and at_root:
        yield (_rule(removed, added, root=True),)
    # With a neighbour, a rule can insert, and it leaves the same word alone elsewhere.
    if not at_root:
        before = old[old_start - 1]
        yield (_rule([before, *removed], [before, *added]),)
    if old_end < len(old):
        after = old[old_end]
        yield (_rule([*removed, after], [*added, after]),)
    if may_split and len(removed) + len(added) > 1:
        for i, j in itertools.product(_cuts(removed), _cuts(added)):
            if not removed[i:] or not (i or (j and at_root)) or removed[i:] == added[j:]:
                continue
            first, second = _rule(removed[:i], added[:j]), _rule(removed[i:], added[j:])
            yield (second, first)
            if i and at_root:
                yield (second, _rule(removed[:i], added[:j], root=True))


def _cuts(segments: Sequence[str]) -> list[int]:
    """Where to split a stretch between two rules. In a long one, only near its ends."""
    return [at for at in range(len(segments) + 1) if min(at, len(segments) - at) <= _CUT_REACH]


def _rule(old: Sequence[str], new: Sequence[str], root: bool = False) -> Guess:
    return ("/" if root else "") + "/".join(old), "/".join(new)
