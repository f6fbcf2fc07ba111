"""Searches for the fewest rename rules under which unused names become wanted ones.

It is a beam search. A few wanted names are lined up with the unused names of their shape that
resemble them most. Each such pair yields guesses, each guess is scored on all the names, and the
best are extended in turn.
"""

from __future__ import annotations

import difflib
import heapq
import itertools
import random
import re
from collections import Counter
from typing import Iterable, Iterator, Mapping, NamedTuple, Sequence, Tuple

from tf1_restore.core.index import Shape
from tf1_restore.planning.leaves import kind_of
from tf1_restore.planning.renames.rules import Replace

# OLD and NEW of each rule, as the user would type them.
_Rules = Tuple[Tuple[str, str], ...]

_MAX_RULES = 4
_MAX_EDITS = 3  # places in which two names may differ
_BEAM = 6
_PARTNERS = 8  # unused names that are lined up with one wanted name
_SAMPLE = 200
_FINALISTS = 12
# Names renamed and scored in one search. It bounds the time, and unlike a clock it is repeatable.
_BUDGET = 2_000_000
# Text in a name that the syntax OLD=NEW cannot express, such as an empty segment.
_CANNOT_BE_TYPED = re.compile(r"[,=\n]|^/|//|/$|(^|/)(re:|\s)|(\s|:0)(/|$)")


class SearchResult(NamedTuple):
    """One list of rules for each of the equally good pairings, likeliest first."""

    best: list[tuple[Replace, ...]]
    is_exhaustive: bool  # no candidate that could have been as good was passed over


def search_renames(
    wanted: Mapping[str, Shape], unused: Mapping[str, Shape], settled: Sequence[str]
) -> SearchResult:
    """Finds the rules that pair most names. No rule may touch the `settled` ones, which match."""
    return _Search(wanted, unused, settled).run()


class _State(NamedTuple):
    """Some rules, and how far they get."""

    rules: _Rules
    names: Sequence[str]  # the unused names after the rules
    pairs: frozenset[tuple[int, str]]  # a position among those, and the wanted name that is there


class _Search:
    """One search, with what is left of its budget."""

    def __init__(
        self, wanted: Mapping[str, Shape], unused: Mapping[str, Shape], settled: Sequence[str]
    ) -> None:
        self._wanted = wanted
        self._unused = [name for name in unused if "\n" not in name]
        self._shapes = [unused[name] for name in self._unused]
        self._settled = _as_text(settled)
        self._budget = _BUDGET
        self._pruned_at: list[int] = []  # the depths at which tied candidates were dropped

    def run(self) -> SearchResult:
        reachable = sum((Counter(self._wanted.values()) & Counter(self._shapes)).values())
        by_length: dict[int, list[_State]] = {0: [_State((), self._unused, frozenset())]}
        winners: list[_State] = []
        for length in range(_MAX_RULES + 1):
            states = _distinct(by_length.pop(length, []))
            most = len(states[0].pairs) if states else 0
            if most > (len(winners[0].pairs) if winners else 0):
                winners = [state for state in states if len(state.pairs) == most]
            if (winners and len(winners[0].pairs) == reachable) or length == _MAX_RULES:
                break
            if len(states) > _BEAM and len(states[_BEAM].pairs) == most:
                self._pruned_at.append(length)
            for state in states[:_BEAM]:
                for longer in self._extend(state):
                    by_length.setdefault(len(longer.rules), []).append(longer)
        needed = len(winners[0].rules) if winners else 0
        return SearchResult(
            [tuple(Replace(*rule) for rule in state.rules) for state in winners],
            is_exhaustive=all(depth >= needed for depth in self._pruned_at),
        )

    def _extend(self, state: _State) -> list[_State]:
        """Adds each guess that keeps the state's pairs and gains more."""
        if self._budget <= 0:
            self._pruned_at.append(len(state.rules))
            return []
        paired = {position for position, _ in state.pairs}
        free = [position for position in range(len(state.names)) if position not in paired]
        guesses: dict[_Rules, int] = {}
        for position, name in self._likely_pairs(state, free):
            for rules in _guesses(state.names[position], name):
                if len(state.rules) + len(rules) <= _MAX_RULES:
                    guesses.setdefault(rules, position)
        text, longer = _as_text(state.names), []
        for rules in self._shortlist(state, free, guesses):
            names = _as_names(_renamed(text, rules))
            pairs = self._pairs(range(len(names)), names)
            if pairs > state.pairs and len(set(names)) == len(names):
                longer.append(_State(state.rules + rules, names, pairs))
        return longer

    def _shortlist(
        self, state: _State, free: Sequence[int], guesses: Mapping[_Rules, int]
    ) -> list[_Rules]:
        """Drops the guesses that change settled names. In a large model, a sample ranks them."""
        harmless = [rules for rules in guesses if _renamed(self._settled, rules) == self._settled]
        if len(state.names) <= 3 * _SAMPLE:
            return harmless
        drawn = random.Random(0).sample(free, min(len(free), _SAMPLE))
        sample = sorted({*drawn, *guesses.values()})
        text = _as_text(state.names[position] for position in sample)
        by_length: dict[int, list[tuple[int, _Rules]]] = {}
        for rules in harmless:
            score = len(self._pairs(sample, _as_names(_renamed(text, rules))))
            by_length.setdefault(len(rules), []).append((score, rules))
        finalists = []
        for length, scored in by_length.items():
            top = max(score for score, _ in scored)
            close = [item for item in scored if item[0] * 10 >= top * 8]
            close.sort(key=lambda item: -item[0])
            if len(close) > _FINALISTS and close[_FINALISTS][0] == top:
                self._pruned_at.append(len(state.rules) + length - 1)
            finalists += [rules for _, rules in close[:_FINALISTS]]
        return finalists

    def _pairs(self, positions: Iterable[int], names: Sequence[str]) -> frozenset[tuple[int, str]]:
        self._budget -= len(names)
        wanted, shapes = self._wanted, self._shapes
        return frozenset(
            (position, name)
            for position, name in zip(positions, names)
            if wanted.get(name) == shapes[position]
        )

    def _likely_pairs(self, state: _State, free: Sequence[int]) -> Iterator[tuple[int, str]]:
        """Lines a few wanted names up with the unused names that share most segments with them."""
        by_shape: dict[Shape, list[int]] = {}
        for position in free:
            by_shape.setdefault(self._shapes[position], []).append(position)
        done = {name for _, name in state.pairs}
        names = [n for n, shape in self._wanted.items() if n not in done and shape in by_shape]
        if not names:
            return
        is_complete = False
        for name in dict.fromkeys((names[0], names[len(names) // 2], names[-1])):
            segments = set(name.split("/"))
            candidates = by_shape[self._wanted[name]]
            self._budget -= len(candidates)
            shared = {p: len(segments.intersection(state.names[p].split("/"))) for p in candidates}
            ranked = heapq.nlargest(_PARTNERS + 1, shared, key=shared.__getitem__)
            is_complete |= len(ranked) <= _PARTNERS or shared[ranked[-1]] < shared[ranked[0]]
            yield from ((position, name) for position in ranked[:_PARTNERS])
        # The rules must explain each of these names, so one name with all its partners is enough.
        if not is_complete:
            self._pruned_at.append(len(state.rules))


def _guesses(old_name: str, new_name: str) -> Iterator[_Rules]:
    """Yields lists of rules that turn one name into the other, with a rule for each difference."""
    if _CANNOT_BE_TYPED.search(old_name) or _CANNOT_BE_TYPED.search(new_name):
        return
    old, new = old_name.split("/"), new_name.split("/")
    opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    edits = [(start, end, new[i:j]) for tag, start, end, i, j in opcodes if tag != "equal"]
    if len(edits) <= _MAX_EDITS:
        for rules in itertools.product(*(_rules_for(old, *edit) for edit in edits)):
            # A scope is added last, so that the other rules do not see it.
            yield tuple(sorted(dict.fromkeys(rules), key=lambda rule: rule[0] == ""))


def _rules_for(old: list[str], start: int, end: int, added: list[str]) -> Iterator[tuple[str, str]]:
    """Yields each way to write a rule that replaces the segments `old[start:end]` by `added`."""
    removed = old[start:end]
    if removed or start == 0:
        yield "/".join(removed), "/".join(added)
    if removed and start == 0:
        yield "/" + "/".join(removed), "/".join(added)
    # With a neighbour, a rule can insert, and it leaves the same word alone elsewhere.
    if start > 0:
        yield "/".join([old[start - 1], *removed]), "/".join([old[start - 1], *added])
    if end < len(old):
        yield "/".join([*removed, old[end]]), "/".join([*added, old[end]])


def _distinct(states: Iterable[_State]) -> list[_State]:
    """Keeps the rules with the least text for each pairing, and puts the best pairing first."""
    shortest: dict[frozenset[tuple[int, str]], _State] = {}
    for state in sorted(states, key=lambda state: len(str(state.rules))):
        shortest.setdefault(state.pairs, state)
    return sorted(shortest.values(), key=lambda state: (-len(state.pairs), -_likeness(state.rules)))


def _likeness(rules: _Rules) -> float:
    """Scores how much each rule's OLD resembles its NEW. Synonyms score as high as equal words."""
    return sum(
        1.0
        if kind_of(old) is not None and kind_of(old) == kind_of(new)
        else difflib.SequenceMatcher(None, old, new).ratio()
        for old, new in rules
    )


def _as_text(names: Iterable[str]) -> str:
    """Joins names, a line each. Renaming one text is many times faster than name by name."""
    return "".join(f"\n/{name}/" for name in names)


def _as_names(text: str) -> list[str]:
    return text[2:-1].split("/\n/")


def _renamed(text: str, rules: _Rules) -> str:
    for old, new in rules:
        start = "\n" if old.startswith("/") or not old else ""
        needle = f"{start}/{old.strip('/')}" if old else start
        if needle in text:
            template = start + (f"/{new}" if new else "")
            text = re.sub(re.escape(needle) + "(?=/)", template.replace("\\", "\\\\"), text)
    return text
