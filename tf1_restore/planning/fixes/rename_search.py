"""Searches for the fewest rename rules under which spare names become wanted ones.

A few wanted names are lined up with the spare names of their shape that resemble them most. Each
pair yields guesses, each guess is scored on all names, and the best are extended in turn.
"""

from __future__ import annotations

import difflib
import heapq
import random
import re
from collections import Counter
from typing import Iterable, Mapping, NamedTuple, Sequence, Tuple

from tf1_restore.core.index import Shape
from tf1_restore.planning.fixes.rename_guesses import Guess, guesses
from tf1_restore.planning.leaves import kind_of
from tf1_restore.planning.renames.rules import Replace

_Rules = Tuple[Guess, ...]

_MAX_RULES = 4
_BEAM = 6
_PARTNERS = 8
_SAMPLE = 200
_FINALISTS = 12
# Names renamed and scored in one search. It bounds the time, and unlike a clock it is repeatable.
_BUDGET = 2_000_000


class _State(NamedTuple):
    rules: _Rules
    names: Sequence[str]  # the spare names after the rules
    pairs: frozenset[tuple[int, str]]  # position among the spare names, and the wanted name


class RenameSearch:
    def __init__(
        self, wanted: Mapping[str, Shape], spare: Mapping[str, Shape], settled: Sequence[str]
    ) -> None:
        """`settled` names already match, so no rule may touch them."""
        self._wanted = wanted
        self._spare = [name for name in spare if "\n" not in name]
        self._shapes = [spare[name] for name in self._spare]
        self._settled = _blob(settled)
        self._budget = _BUDGET
        self._pruned_at: list[int] = []  # how many rules deep equal candidates were passed over
        self.exhaustive = True

    def best(self) -> list[tuple[Replace, ...]]:
        """One list of rules for each of the equally good pairings, likeliest first."""
        reachable = sum((Counter(self._wanted.values()) & Counter(self._shapes)).values())
        by_length: dict[int, list[_State]] = {0: [_State((), self._spare, frozenset())]}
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
        if winners:
            self.exhaustive = all(at >= len(winners[0].rules) for at in self._pruned_at)
        return [tuple(Replace(*rule) for rule in state.rules) for state in winners]

    def _extend(self, state: _State) -> list[_State]:
        if self._budget <= 0:
            self._pruned_at.append(len(state.rules))
            return []
        paired = {position for position, _ in state.pairs}
        free = [position for position in range(len(state.names)) if position not in paired]
        proposals: dict[_Rules, int] = {}
        for position, name in self._likely_pairs(state, free):
            for rules in guesses(state.names[position], name):
                if len(state.rules) + len(rules) <= _MAX_RULES:
                    proposals.setdefault(rules, position)
        finalists = self._shortlist(state, free, proposals)
        blob = _blob(state.names)
        longer = []
        for rules in finalists:
            if _renamed(self._settled, rules) != self._settled:
                continue
            names = _names(_renamed(blob, rules))
            pairs = self._pairs(range(len(names)), names)
            if pairs > state.pairs and len(set(names)) == len(names):
                longer.append(_State(state.rules + rules, names, pairs))
        return longer

    def _shortlist(
        self, state: _State, free: Sequence[int], proposals: Mapping[_Rules, int]
    ) -> list[_Rules]:
        """In a large model, the proposals that do best on a sample."""
        if len(state.names) <= 3 * _SAMPLE:
            return list(proposals)
        drawn = random.Random(0).sample(free, min(len(free), _SAMPLE))
        sample = sorted({*drawn, *proposals.values()})
        blob = _blob(state.names[position] for position in sample)
        by_length: dict[int, list[tuple[int, _Rules]]] = {}
        for rules in proposals:
            if _renamed(self._settled, rules) == self._settled:
                score = len(self._pairs(sample, _names(_renamed(blob, rules))))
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

    def _likely_pairs(self, state: _State, free: Sequence[int]) -> Iterable[tuple[int, str]]:
        by_shape: dict[Shape, list[int]] = {}
        for position in free:
            by_shape.setdefault(self._shapes[position], []).append(position)
        done = {name for _, name in state.pairs}
        open_names = [n for n, shape in self._wanted.items() if n not in done and shape in by_shape]
        if not open_names:
            return
        rarest = min(open_names, key=lambda name: len(by_shape[self._wanted[name]]))
        probes = (rarest, open_names[0], open_names[len(open_names) // 2], open_names[-1])
        complete = False
        for name in dict.fromkeys(probes):
            segments = set(name.split("/"))
            candidates = by_shape[self._wanted[name]]
            self._budget -= len(candidates)
            shared = {p: len(segments.intersection(state.names[p].split("/"))) for p in candidates}
            ranked = heapq.nlargest(_PARTNERS + 1, shared, key=shared.__getitem__)
            complete |= len(ranked) <= _PARTNERS or shared[ranked[-1]] < shared[ranked[0]]
            yield from ((position, name) for position in ranked[:_PARTNERS])
        # A full reading must explain every probe, so one probe with all its partners is enough.
        if not complete:
            self._pruned_at.append(len(state.rules))


def _distinct(states: Iterable[_State]) -> list[_State]:
    """The plainest rules for each pairing, best pairing first."""
    plainest: dict[frozenset[tuple[int, str]], _State] = {}
    for state in sorted(states, key=lambda state: len(str(state.rules))):
        plainest.setdefault(state.pairs, state)
    return sorted(plainest.values(), key=lambda state: (-len(state.pairs), -_likeness(state.rules)))


def _likeness(rules: _Rules) -> float:
    return sum(
        1.0
        if kind_of(old) is not None and kind_of(old) == kind_of(new)
        else difflib.SequenceMatcher(None, old, new).ratio()
        for old, new in rules
    )


# Names are renamed as one text, a line each, which is many times faster than name by name.
def _blob(names: Iterable[str]) -> str:
    return "".join(f"\n/{name}/" for name in names)


def _names(blob: str) -> list[str]:
    return blob[2:-1].split("/\n/")


def _renamed(blob: str, rules: _Rules) -> str:
    for old, new in rules:
        start = "\n" if old.startswith("/") or not old else ""
        needle = f"{start}/{old.strip('/')}" if old else start
        if needle in blob:
            template = start + (f"/{new}" if new else "")
            blob = re.sub(re.escape(needle) + "(?=/)", template.replace("\\", "\\\\"), blob)
    return blob
