"""`pair_by="order"`: among like tensors, the source's first goes to the model's first."""

from __future__ import annotations

import re
from typing import Callable, Hashable, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import Position, Shape, is_float
from tf1_restore.core.names import natural_key
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.graph.layers.cells import Cell
from tf1_restore.graph.layers.uses import Use
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.layouts.axes import order_of, shape_in_torch
from tf1_restore.planning.layouts.names import is_counter, unwrapped, words_of
from tf1_restore.planning.leaves import BIAS, MEAN, OFFSET, SCALE, VARIANCE, kind_of
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.cells import alike_in_order, cells_of, counterparts
from tf1_restore.planning.pairing.pairs import Choice, Pairs, Request, Tie

_IN_A_NORM: Mapping[Use, Sequence[str]] = {
    Use.SCALE: SCALE,
    Use.BIAS: OFFSET,
    Use.MEAN: MEAN,
    Use.VARIANCE: VARIANCE,
}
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
    for old, new in _cells_in_order(rest, request):
        why = f"the same place among like {new.kind} cells"
        chosen.update({name: Choice(each, why) for name, each in counterparts(old, new).items()})
        rest = _Group(
            [name for name in rest.tensors if name not in old.variables],
            [name for name in rest.variables if name not in new.variables],
        )
    groups = _by_shape(rest, request)
    groups = [part for group in groups for part in _by_kind(group, translated, request)]
    groups = [part for group in groups for part in _by_sublayer(group, translated)]
    groups = _by_layer(groups, request)
    ties = []
    for tensors, variables in groups:
        if len(tensors) != len(variables):  # a variable that is left out may be a new one
            variables = [name for name in variables if name in request.wanted]
        # Keras numbers a layer when it is made, which need not be when its variables are.
        numbered = [len(set(map(automatic.unnumbered, e))) == 1 for e in (tensors, variables)]
        by_number = numbered[0] and not any(source.entries[t].hints.made_up for t in tensors)
        is_ordered = _has_an_order(_Group(tensors, variables), request)
        if by_number and numbered[1]:
            tensors, variables = (sorted(each, key=_by_number) for each in (tensors, variables))
            is_ordered = True
        elif by_number and not is_ordered and _is_ordered(request.target, variables):
            tensors, is_ordered = sorted(tensors, key=_by_number), True
        if is_ordered and len(tensors) == len(variables):
            for number, (variable, tensor) in enumerate(zip(variables, tensors), 1):
                chosen[variable] = Choice(tensor, f"number {number} of {len(tensors)} like tensors")
        elif tensors and variables:
            ties.append(Tie(tuple(variables), tuple(tensors)))
    return Pairs(chosen, set(news), ties)


def _cells_in_order(rest: _Group, request: Request) -> list[tuple[Cell, Cell]]:
    """A scope that both sides chose for their cells pairs with itself, as a name does."""

    def by_scope(catalog: Catalog, names: list[str]) -> dict[Cell, str]:
        places = {name: number for number, name in enumerate(names)}
        free = (cell for cell in cells_of(catalog) if all(n in places for n in cell.variables))
        ordered = sorted(free, key=lambda cell: places[cell.variables[0]])
        return {cell: words_of(unwrapped(cell.variables[0]))[0] for cell in ordered}

    source, target = request.source, request.target
    news = by_scope(target, rest.variables)
    olds = by_scope(source, rest.tensors) if news else {}
    pairs: list[tuple[Cell, Cell]] = []
    for scope in (*dict.fromkeys(news.values()), None):
        paired = {cell for pair in pairs for cell in pair}
        sources, targets = (
            [cell for cell, own in side.items() if cell not in paired and scope in (own, None)]
            for side in (olds, news)
        )
        pairs += alike_in_order(sources, targets, source, target)
    # The tensors of cells that have no order are left to be paired one by one.
    alike: dict[Hashable, _Group] = {}
    for old, new in pairs:
        group = alike.setdefault(old.size, _Group([], []))
        group.tensors.append(old.variables[0])
        group.variables.append(new.variables[0])
    return [(old, new) for old, new in pairs if _has_an_order(alike[old.size], request)]


def _has_an_order(group: _Group, request: Request) -> bool:
    return _is_ordered(request.source, group.tensors) and _is_ordered(
        request.target, group.variables
    )


def _is_ordered(catalog: Catalog, names: Sequence[str]) -> bool:
    """Tells whether one side records an order of these names. A Keras file or model may not."""
    lists: dict[tuple[Position, ...], str] = {}
    return all(
        lists.setdefault(path[:depth], position.among) == position.among
        for path in (catalog.entries[name].hints.positions for name in names)
        for depth, position in enumerate(path)
    )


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


def _by_kind(group: _Group, translated: Mapping[str, str], request: Request) -> list[_Group]:
    """Splits gammas from betas and so on, if the names tell. Layers create them in either order."""

    def kind_in_the_model(name: str) -> int | None:
        place = request.target.place(name) if request.from_torch and kind_of(name) is None else None
        by_use = _IN_A_NORM if place and place.layer.normalizes else {Use.BIAS: BIAS}
        words = by_use.get(place.member.use) if place else None
        return kind_of(words[0] if words else name)

    old = {kind_of(translated[name]) for name in group.tensors}
    new = set(map(kind_in_the_model, group.variables))
    if None in old | new or (old != new and len(group.tensors) == len(group.variables)):
        return [group]
    return _split(group, lambda name: kind_of(translated[name]), kind_in_the_model)


def _by_sublayer(group: _Group, translated: Mapping[str, str]) -> list[_Group]:
    """Splits queries from keys and so on, if both sides have the same words for such parts."""

    def sublayer(name: str) -> str:
        return _NUMBERED.sub("", name.rpartition("/")[0].rpartition("/")[2])

    parts = _split(group, lambda name: sublayer(translated[name]), sublayer)
    return parts if all(len(each.tensors) == len(each.variables) for each in parts) else [group]


def _by_layer(groups: list[_Group], request: Request) -> list[_Group]:
    """Splits the groups that have no order by the shapes in each member's scope.

    So a convolution's bias is told from a dense layer's by the kernel beside it.
    """

    if all(_has_an_order(group, request) for group in groups):
        return groups

    def shapes_beside(catalog: Catalog) -> Callable[[str], Hashable]:
        shapes: dict[str, list[Shape]] = {}
        for name in _in_order(catalog):
            shapes.setdefault(name.rpartition("/")[0], []).append(catalog.shape(name))
        return lambda name: tuple(sorted(shapes[name.rpartition("/")[0]]))

    keys = shapes_beside(request.source), shapes_beside(request.target)
    split: list[_Group] = []
    for group in groups:
        parts = [] if _has_an_order(group, request) else _split(group, *keys)
        is_even = parts and all(len(each.tensors) == len(each.variables) for each in parts)
        split += parts if is_even else [group]
    return split


def keeps_its_order(catalog: Catalog) -> bool:
    """Tells whether the names are in the order of creation. A checkpoint has them sorted."""
    if any(entry.hints.positions for entry in catalog.entries.values()):
        return True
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
