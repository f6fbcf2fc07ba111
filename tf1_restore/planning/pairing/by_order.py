"""`pair_by="order"`: among like tensors, the source's first goes to the model's first."""

from __future__ import annotations

import re
from typing import Callable, Hashable, Mapping, NamedTuple

from tf1_restore.core.index import is_float
from tf1_restore.core.names import natural_key
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.layouts.axes import order_of, shape_in_torch
from tf1_restore.planning.layouts.names import is_counter
from tf1_restore.planning.leaves import kind_of
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.pairs import Choice, Pairs, Request, Tie

_NUMBERED = re.compile(r"_[0-9]{1,9}$")


class _Group(NamedTuple):
    """Tensors and variables that are alike, each side in its order."""

    tensors: list[str]
    variables: list[str]


def pair_by_order(request: Request) -> Pairs:
    """Pairs chosen names that both sides have, and then the rest by their places in groups."""
    source = request.source
    olds = [name for name in _in_order(source) if not is_counter(name)]
    news = _in_order(request.target)
    translated = {old: request.from_torch[old] if request.from_torch else old for old in olds}
    if request.same_graph:
        olds = [name for name in olds if name not in request.wanted]
        news = [name for name in news if name in request.wanted]
    automatic, by_name = AutomaticNames((*olds, *news)), {translated[old]: old for old in olds}
    anchored = set(request.anchors.values())
    chosen = {
        name: Choice(by_name[name], "has the same name")
        for name in news
        if name in by_name and by_name[name] not in anchored and name not in automatic
    }
    settled = {**{name: choice.tensor for name, choice in chosen.items()}, **request.anchors}
    taken = set(settled.values())
    rest = _Group([n for n in olds if n not in taken], [n for n in news if n not in settled])
    groups = _by_shape(rest, request)
    groups = [part for group in groups for part in _by_kind(group, translated)]
    groups = [part for group in groups for part in _by_sublayer(group, translated)]
    ties = []
    for tensors, variables in groups:
        if len(tensors) != len(variables):  # a variable that is left out may be a new one
            variables = [name for name in variables if name in request.wanted]
        # Keras numbers a layer when it is made, which need not be when its variables are.
        numbered = all(len(set(map(automatic.unnumbered, e))) == 1 for e in (tensors, variables))
        if numbered and not source.entries[tensors[0]].hints.made_up:
            tensors, variables = (sorted(each, key=_by_number) for each in (tensors, variables))
        if len(tensors) == len(variables):
            for number, (variable, tensor) in enumerate(zip(variables, tensors), 1):
                chosen[variable] = Choice(tensor, f"number {number} of {len(tensors)} like tensors")
        elif tensors and variables:
            ties.append(Tie(tuple(variables), tuple(tensors)))
    return Pairs(chosen, set(news), ties)


def _by_number(name: str) -> list[int]:
    return [
        int(segment.rpartition("_")[2]) if _NUMBERED.search(segment) else 0
        for segment in name.split("/")
    ]


def _split(
    group: _Group, tensor_key: Callable[[str], Hashable], variable_key: Callable[[str], Hashable]
) -> list[_Group]:
    parts: dict[Hashable, _Group] = {}
    for name in group.tensors:
        parts.setdefault(tensor_key(name), _Group([], [])).tensors.append(name)
    for name in group.variables:
        parts.setdefault(variable_key(name), _Group([], [])).variables.append(name)
    return list(parts.values())


def _by_shape(group: _Group, request: Request) -> list[_Group]:
    """Splits a group by the shape in which the source stores it, and floats from the rest."""
    source, target = request.source, request.target

    def of_tensor(name: str) -> Hashable:
        return source.shape(name), is_float(source.entries[name].dtype)

    def of_variable(name: str) -> Hashable:
        order = order_of(target, name) if request.from_torch else None
        shape = shape_in_torch(order, target.shape(name)) if order else target.shape(name)
        return shape, is_float(target.entries[name].dtype)

    return _split(group, of_tensor, of_variable)


def _by_kind(group: _Group, translated: Mapping[str, str]) -> list[_Group]:
    """Splits gammas from betas and so on, if the names tell. Layers create them in either order."""
    old = {kind_of(translated[name]) for name in group.tensors}
    new = {kind_of(name) for name in group.variables}
    if None in old | new or (old != new and len(group.tensors) == len(group.variables)):
        return [group]
    return _split(group, lambda name: kind_of(translated[name]), kind_of)


def _by_sublayer(group: _Group, translated: Mapping[str, str]) -> list[_Group]:
    """Splits queries from keys and so on, if both sides have the same words for such parts."""

    def sublayer(name: str) -> str:
        return _NUMBERED.sub("", name.rpartition("/")[0].rpartition("/")[2])

    parts = _split(group, lambda name: sublayer(translated[name]), sublayer)
    return parts if all(len(each.tensors) == len(each.variables) for each in parts) else [group]


def keeps_its_order(catalog: Catalog) -> bool:
    """Tells whether the names are in the order of creation. A checkpoint has them sorted."""
    by_dtype: dict[str, list[str]] = {}
    for name, key in catalog.keys.items():
        by_dtype.setdefault(catalog.entries[name].dtype, []).append(key)
    return not all(keys == sorted(keys) for keys in by_dtype.values())


def _in_order(catalog: Catalog) -> list[str]:
    """Lists the weights and statistics in the order in which they were probably created."""
    names = [name for name in catalog.leaders if catalog.role(name) not in TRAINING_STATE]
    return names if keeps_its_order(catalog) else sorted(names, key=_by_layer_and_kind)


def _by_layer_and_kind(name: str) -> tuple[list[int | str], int]:
    kind = kind_of(name)
    layer = name if kind is None else name[: max(name.rfind("/"), name.rfind("."), 0)]
    return natural_key(layer), kind or 0
