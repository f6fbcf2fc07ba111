"""Tells the pairs that an offer may make from those that only fit in shape."""

from __future__ import annotations

import re
from collections import Counter
from typing import Container, Mapping

from tf1_restore.core.names import words_in
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.graph.uses import KERNEL_USES
from tf1_restore.planning.leaves import kind_of
from tf1_restore.planning.pairing.by_order import keeps_its_order
from tf1_restore.planning.pairing.matching import Matching

# These say what kind of thing a tensor or a layer is, and not which.
_COMMON_WORD = re.compile(
    r"\d+|[wb]|kernel|weights?|bias(es)?|gamma|beta|scale|offset|moving|running|mean|var(iance)?"
    r"|variable|dense|linear|fc|fully|connected|conv|d|proj|batch|layer|norm(alization)?|bn"
)


def unfounded(matching: Matching, pairs: Mapping[str, str], missing: int, sure: bool) -> set[str]:
    """The variables of `pairs` for which nothing shows that their tensors are meant for them.

    A pair is founded if its layers' names are alike, or if several layers move from one scope to
    another. So is a pair that the graphs confirm (`sure`), and one that is left when
    all else is paired. But none of that tells an old head from a new one of the same shape.
    """
    tensors = {
        name: matching.renaming.new[matching.source.followers.get(old, old)].name
        for name, old in pairs.items()
        if name not in matching.target.followers
    }
    moves = {name: _move(old, name) for name, old in tensors.items()}
    layers = Counter(move for move, _ in {(moves[name], _scope(name)) for name in moves})
    matched = {segment for name in matching.found for segment in name.split("/")}
    alone = {
        n: old
        for n, old in tensors.items()
        if layers[moves[n]] < 2 and not _nested(old, n, matched)
    }
    unlike = [name for name, old in alone.items() if not _alike(old, name)]
    renamed = [n for n, old in alone.items() if n in unlike or _label(old) != _label(n)]
    others = {*matching.assigned, *tensors.keys() - set(renamed)}
    heads = _heads(matching, renamed, others) if others else []
    other_kinds = [n for n, old in tensors.items() if _differ_in_kind(matching, pairs[n], old, n)]
    source, taken = matching.source, {*matching.found.values(), *pairs.values()}
    has_spares = any(
        n not in taken and source.classified[n].role in PARAMETERS for n in source.leaders
    )
    is_the_rest = len(pairs) == missing and not (has_spares and matching.found)
    return {*heads, *other_kinds, *(() if sure or is_the_rest else unlike)}


def _differ_in_kind(matching: Matching, tensor: str, new_name: str, variable: str) -> bool:
    """As a scale and an offset do by their names, or two kinds of convolution by their graphs."""
    old = matching.source.place(tensor)
    new = old and matching.target.place(variable)
    uses = {old[1].use, new[1].use} & KERNEL_USES if old and new else set()
    return len(uses) > 1 or len({kind_of(new_name), kind_of(variable)} - {None}) > 1


def all_alike(matching: Matching, pairs: Mapping[str, str]) -> bool:
    return all(_alike(matching.renaming.new[old].name, name) for name, old in pairs.items())


def _heads(matching: Matching, names: list[str], others: set[str]) -> list[str]:
    """Those of the names whose layers feed none of the others. Without a graph, the last layer."""
    target = matching.target
    places = {name: target.place(name) for name in names}
    if names and all(places.values()):
        feeding = {place[0] for place in map(target.place, others) if place}
        waiting = list(feeding)
        for layer in waiting:
            waiting += layer.before.keys() - feeding
            feeding.update(layer.before)
        return [name for name, place in places.items() if place and place[0] not in feeding]
    last = [name for name in target.leaders if name in others or name in places][-1]
    is_one_layer = len(set(map(_scope, names))) == 1
    if keeps_its_order(target):
        return [name for name in names if _scope(name) == _scope(last)]
    return names if is_one_layer else []


def _alike(old: str, new: str) -> bool:
    """Whether the innermost scopes that say anything share a word, or else the last words do."""
    scopes, leaves = ([_own_words(part(n)) for n in (old, new)] for part in (_scope, _leaf))
    return all(
        first == second or any(a.startswith(b) or b.startswith(a) for a in first for b in second)
        for first, second in (scopes, leaves if all(leaves) else scopes)
    )


def _nested(old: str, new: str, matched: Container[str]) -> bool:
    """Whether one name has a scope more inside its layer's, as `fc/Conv/kernel` has.

    A scope in which other variables are `matched` already is a network's, and no layer's.
    """
    outer, inner = sorted(map(_scope, (old, new)), key=len)
    label = _leaf(outer)
    return label not in ("", _leaf(inner)) and label in inner.split("/") and label not in matched


def _label(name: str) -> list[str]:
    """The layer's own name, without the number that TensorFlow may have given it."""
    return words_in(re.sub(r"_\d+$", "", _leaf(_scope(name))))


def _own_words(path: str) -> list[str]:
    segments = (words_in(segment) for segment in reversed(path.split("/")))
    own = ([word for word in words if not _COMMON_WORD.fullmatch(word)] for words in segments)
    return next(filter(None, own), [])


def _move(old: str, new: str) -> tuple[str, ...]:
    """The two outer scopes that are left once the inner scopes that both names share are gone."""
    before, after = _scope(old).split("/"), _scope(new).split("/")
    while before and after and before[-1] == after[-1]:
        del before[-1], after[-1]
    return "/".join(before), "/".join(after)


def _scope(name: str) -> str:
    return name.rpartition("/")[0]


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]
