"""`pair_by="order"`: among like tensors, the source's first goes to the model's first."""

from __future__ import annotations

import re
from collections import Counter
from typing import Hashable, Iterator, Mapping, Sequence

from tf1_restore.core.names import natural_key
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.leaves import kind_of
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.pairs import Pairs, Request, Tie
from tf1_restore.planning.torch_layout.names import is_counter

_NUMBERED = re.compile(r"_[0-9]{1,9}$")


def pair_by_order(request: Request) -> Pairs:
    source, target = request.source, request.target
    olds, news = [name for name in _in_order(source) if not is_counter(name)], _in_order(target)
    spelt = {name: request.spelt.get(name, name) for name in olds}
    if request.same_graph:
        olds = [name for name in olds if name not in request.wanted]
        news = [name for name in news if name in request.wanted]
    pairs = Pairs(considered=set(news))
    automatic, available = AutomaticNames((*olds, *news)), {spelt[name]: name for name in olds}
    renamed = set(request.anchors.values())
    for name in news:
        if name in available and available[name] not in renamed and name not in automatic:
            pairs.add(name, available[name], "has the same name")
    settled = {**pairs.origins, **request.anchors}
    taken = set(settled.values())
    like: dict[Hashable, tuple[list[str], list[str]]] = {}
    for side, (catalog, names, done) in enumerate(((source, olds, taken), (target, news, settled))):
        for name in (name for name in names if name not in done):
            entry = catalog.entries[name]
            shape = request.stored_shape(name) if side and request.stored_shape else entry.shape
            like.setdefault((shape, "float" in entry.dtype), ([], []))[side].append(name)
    kinds = (part for each in like.values() for part in _by_kind(*each, spelt))
    for tensors, variables in (part for each in kinds for part in _by_sublayer(*each, spelt)):
        if len(tensors) != len(variables):  # a variable that is left out may be a new one
            variables = [name for name in variables if name in request.wanted]
        # Keras numbers a layer when it is made, which need not be when its variables are.
        numbered = all(len(set(map(automatic.unnumbered, e))) == 1 for e in (tensors, variables))
        if numbered and not source.entries[tensors[0]].hints.made_up:
            tensors, variables = (sorted(each, key=_by_number) for each in (tensors, variables))
        if len(tensors) == len(variables):
            for number, (variable, tensor) in enumerate(zip(variables, tensors), 1):
                pairs.add(variable, tensor, f"number {number} of {len(tensors)} like tensors")
        elif tensors and variables:
            pairs.ties.append(Tie(tuple(variables), tuple(tensors)))
    return pairs


def _by_number(name: str) -> list[int]:
    return [
        int(segment.rpartition("_")[2]) if _NUMBERED.search(segment) else 0
        for segment in name.split("/")
    ]


def _by_kind(
    tensors: list[str], variables: list[str], spelt: Mapping[str, str]
) -> Iterator[tuple[list[str], list[str]]]:
    """Layers create gamma and beta in either order, so where the names tell, each kind is apart."""
    old, new = (
        Counter(map(kind_of, names)) for names in (map(spelt.__getitem__, tensors), variables)
    )
    if None in old or None in new or (old.keys() != new.keys() and len(tensors) == len(variables)):
        yield tensors, variables
        return
    for kind in new:
        yield (
            [n for n in tensors if kind_of(spelt[n]) == kind],
            [n for n in variables if kind_of(n) == kind],
        )


def _by_sublayer(
    tensors: list[str], variables: list[str], spelt: Mapping[str, str]
) -> Iterator[tuple[list[str], list[str]]]:
    """A query meets a query, if both sides have the same words for the parts of their layers."""

    def word(name: str) -> str:
        return _NUMBERED.sub("", ["", *name.split("/")][-2])

    groups: dict[str, tuple[list[str], list[str]]] = {}
    for side, names in enumerate((tensors, variables)):
        for name in names:
            groups.setdefault(word(name if side else spelt[name]), ([], []))[side].append(name)
    agree = all(len(old) == len(new) for old, new in groups.values())
    return iter(groups.values() if agree else [(tensors, variables)])


def keeps_its_order(catalog: Catalog) -> bool:
    """A checkpoint sorts its keys, which says nothing and puts `dense_10` before `dense_2`."""
    by_dtype: dict[str, list[str]] = {}
    for name, key in catalog.keys.items():
        by_dtype.setdefault(catalog.entries[name].dtype, []).append(key)
    return not all(keys == sorted(keys) for keys in by_dtype.values())


def _in_order(catalog: Catalog) -> list[str]:
    names = [
        name for name in catalog.leaders if catalog.classified[name].role not in TRAINING_STATE
    ]
    if keeps_its_order(catalog):
        return names

    def natural(name: str) -> Sequence[object]:
        kind = kind_of(name)
        layer = name if kind is None else name[: max(name.rfind("/"), name.rfind("."), 0)]
        return natural_key(layer), kind or 0

    return sorted(names, key=natural)  # type: ignore[arg-type]
