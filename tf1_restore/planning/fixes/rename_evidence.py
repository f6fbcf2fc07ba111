"""Tells the pairs that an offer may make from those that only fit in shape."""

from __future__ import annotations

import re
from collections import Counter
from typing import Container, Mapping

from tf1_restore.core.names import words_in
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.graph.layers.uses import KERNEL_USES
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.leaves import kind_of
from tf1_restore.planning.matching import Matching
from tf1_restore.planning.pairing.by_order import keeps_its_order

# These say what kind of thing a tensor or a layer is, and not which.
_COMMON_WORD = re.compile(
    r"\d+|[wb]|kernel|weights?|bias(es)?|gamma|beta|scale|offset|moving|running|mean|var(iance)?"
    r"|variable|dense|linear|fc|fully|connected|conv|d|proj|batch|layer|norm(alization)?|bn"
)


def unfounded(
    matching: Matching, pairs: Mapping[str, str], missing: int, is_in_the_graphs: bool
) -> set[str]:
    """Finds the variables of `pairs` for which nothing shows that their tensors are meant for them.

    Any of these is evidence for a pair:

    - Several layers move from one scope to the same other scope.
    - One name has a further scope inside the layer's, or the layers' names are alike.
    - The graphs confirm the pairs.
    - The pairs cure all that is `missing`, and leave no parameter unused.

    But a head that has another name may be a new one of the same shape, so it is never founded.
    Nor is a pair of two kinds, such as a scale and an offset.
    """
    source = matching.source
    names = {
        name: matching.renamed.name_of(source.leader(old))
        for name, old in pairs.items()
        if name not in matching.target.followers
    }
    moves = {name: _move(old, name) for name, old in names.items()}
    layers_per_move = Counter(move for move, _ in {(moves[name], _scope(name)) for name in moves})
    matched = {segment for name in matching.found for segment in name.split("/")}
    alone = {
        name: old
        for name, old in names.items()
        if layers_per_move[moves[name]] < 2 and not _is_nested(old, name, matched)
    }
    unlike = {name for name, old in alone.items() if not _are_alike(old, name)}
    relabelled = {
        name for name, old in alone.items() if name in unlike or _label(old) != _label(name)
    }
    body = {*matching.assigned, *names.keys() - relabelled}
    faults = _heads(matching.target, relabelled, body)
    faults.update(n for n, old in names.items() if _differ_in_kind(matching, pairs[n], old, n))

    taken = {*matching.found.values(), *pairs.values()}
    has_unused = any(n not in taken and source.role(n) in PARAMETERS for n in source.leaders)
    # If nothing matches yet, the source may simply hold more than this model.
    is_the_rest = len(pairs) == missing and not (has_unused and matching.found)
    return faults if is_in_the_graphs or is_the_rest else faults | unlike


def _differ_in_kind(matching: Matching, tensor: str, new_name: str, variable: str) -> bool:
    """Tells a scale from an offset by their names, and two kinds of kernel by their graphs."""
    if len({kind_of(new_name), kind_of(variable)} - {None}) > 1:
        return True
    old = matching.source.place(tensor)
    new = old and matching.target.place(variable)
    return bool(old and new and len({old.member.use, new.member.use} & KERNEL_USES) > 1)


def _heads(model: Catalog, names: set[str], body: set[str]) -> set[str]:
    """Finds those of the names whose layers feed nothing in the body.

    Without a graph that is the last layer. If the order is unknown too, a lone layer may be it.
    """
    # A scalar, such as a running sum of the loss, is neither a head nor a layer after one.
    names, body = set(filter(model.shape, names)), set(filter(model.shape, body))
    if not names or not body:
        return set()
    places = {name: model.place(name) for name in names}
    if all(places.values()):
        feeding = {place.layer for place in map(model.place, body) if place}
        waiting = list(feeding)
        for layer in waiting:
            waiting += layer.before.keys() - feeding
            feeding.update(layer.before)
        return {name for name, place in places.items() if place and place.layer not in feeding}
    if keeps_its_order(model):
        last = [name for name in model.leaders if name in body or name in names][-1]
        return {name for name in names if _scope(name) == _scope(last)}
    return names if len(set(map(_scope, names))) == 1 else set()


def _are_alike(old: str, new: str) -> bool:
    """Tells whether two names share a telling word in their scopes, and in their last segments.

    Scopes that have no telling word are alike. So are last segments if either has none.
    """
    old_scope, new_scope = _telling_words(_scope(old)), _telling_words(_scope(new))
    old_leaf, new_leaf = _telling_words(_leaf(old)), _telling_words(_leaf(new))
    if old_leaf and new_leaf and old_leaf.isdisjoint(new_leaf):
        return False
    return old_scope == new_scope or not old_scope.isdisjoint(new_scope)


def _telling_words(path: str) -> set[str]:
    """Gives the uncommon words of the innermost segment that has any."""
    for segment in reversed(path.split("/")):
        words = {word for word in words_in(segment) if not _COMMON_WORD.fullmatch(word)}
        if words:
            return words
    return set()


def _is_nested(old: str, new: str, matched: Container[str]) -> bool:
    """Tells whether one name has a further scope inside its layer's, as `fc/Conv/kernel` has.

    A scope in which other variables are `matched` already is a network's, and no layer's.
    """
    outer, inner = sorted(map(_scope, (old, new)), key=len)
    label = _leaf(outer)
    return label not in ("", _leaf(inner)) and label in inner.split("/") and label not in matched


def _label(name: str) -> list[str]:
    """Gives the words of the layer's own name, without a number that TensorFlow may have added."""
    return words_in(re.sub(r"_\d+$", "", _leaf(_scope(name))))


def _move(old: str, new: str) -> tuple[str, str]:
    """Gives the two outer scopes that remain without the inner scopes that both names share."""
    before, after = _scope(old).split("/"), _scope(new).split("/")
    while before and after and before[-1] == after[-1]:
        del before[-1], after[-1]
    return "/".join(before), "/".join(after)


def _scope(name: str) -> str:
    return name.rpartition("/")[0]


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]
