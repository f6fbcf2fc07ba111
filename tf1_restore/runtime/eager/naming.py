"""Finds the variables of a Keras model, a module or a list, and gives each its name."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.wording import first_few
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.variables.model import is_variable

_AUTOMATIC = "Variable"


class _Place(NamedTuple):
    item: Any
    owners: tuple[str, ...]  # the names of the layers or modules that lead to it
    labels: tuple[str, ...]  # what tells each of those from its siblings, and lastly its own


def is_layer(item: object) -> bool:
    """Of any Keras. Asking the class keeps an unbuilt model from raising."""
    return hasattr(type(item), "weights") and hasattr(type(item), "build")


def is_model(item: object) -> bool:
    return is_layer(item) or isinstance(item, tf.Module)


def named_variables(model: Any) -> dict[str, Any]:
    if isinstance(model, Mapping) and all(isinstance(key, str) for key in model):
        return {bare(name): _checked(variable) for name, variable in model.items()}
    if is_model(model):
        found = _of_a_model(model)
    elif isinstance(model, (list, tuple)) or _is_a_weight(model):
        listed = {id(each): _checked(each) for each in tf.nest.flatten(model)}
        found = [(_own_name(each), each) for each in listed.values()]
    else:
        raise UsageError(
            f"Expected a Keras model, a tf.Module or a list of variables, found {model!r:.100}."
        )
    shared = [name for name, count in Counter(name for name, _ in found).items() if count > 1]
    if shared:
        raise UsageError(
            f"Several variables are called {first_few(shared)}. Name them apart, or pass a "
            "mapping from names to variables."
        )
    return dict(found)


def unbuilt_layers(model: object) -> list[str]:
    places = _walk(_Place(model, (), ()), {id(model)}) if is_model(model) else ()
    return [each.item.name for each in places if is_layer(each.item) and not each.item.built]


def _of_a_model(model: Any) -> list[tuple[str, Any]]:
    places = list(_walk(_Place(model, (), ()), {id(model)}))
    if is_layer(model) and not model.built:
        raise UsageError(
            f"{model.name} is not built, so it has no weights yet. Call it once on some input."
        )
    by_item = {id(each.item): each for each in places}
    owners = [model] if is_layer(model) else [each.item for each in places if is_layer(each.item)]
    # A layer knows which of its variables are weights, and not a metric's or a random seed.
    weights = {id(each): each for layer in owners for each in layer.weights}
    if not is_layer(model):
        weights.update({id(p.item): p.item for p in places if is_variable(p.item)})
    names = {
        key: _within(model.name, by_item[key].owners if key in by_item else (), _own_name(each))
        for key, each in weights.items()
    }
    counts = Counter(names.values())
    for key, name in names.items():
        scope, _, leaf = name.rpartition("/")
        if key in by_item and (counts[name] > 1 or not scope or leaf == _AUTOMATIC):
            *layers, label = by_item[key].labels
            names[key] = "/".join([*layers, label if leaf == _AUTOMATIC else leaf])
    return [(names[key], variable) for key, variable in weights.items()]


def _within(model: str, owners: Sequence[str], name: str) -> str:
    """A variable's name has the scopes of the moment when it was made.

    They may begin with another model's name, and an old Keras numbers a scope that it has seen.
    """
    segments = name.split("/")
    start = last = len(segments) - 1
    for owner in reversed([part for each in owners for part in each.split("/")]):
        spelt = re.compile(rf"{re.escape(owner)}(_\d+)?")
        found = next((n for n in reversed(range(start)) if spelt.fullmatch(segments[n])), None)
        if found is not None:
            segments[found], start = owner, found
    if start == last:
        return re.sub(rf"^{re.escape(model)}/", "", name)
    return "/".join(segments[start:])


def _walk(above: _Place, seen: set[int]) -> Iterator[_Place]:
    """What a user's attributes hold comes before what the library's own do."""
    owner, owners = above.item, (*above.owners, above.item.name) if above.labels else ()
    attributes = sorted(vars(owner).items(), key=lambda pair: pair[0].startswith("_"))
    layers = owner.layers if is_layer(owner) and hasattr(type(owner), "layers") else ()
    members = [(layer.name, layer) for layer in layers]
    members += [member for key, value in attributes for member in _members(key, value, set())]
    fresh = []
    for label, item in members:
        if id(item) not in seen:
            seen.add(id(item))
            fresh.append(_Place(item, owners, (*above.labels, _label(item, label))))
    for place in fresh:
        yield place
        if is_model(place.item):
            yield from _walk(place, seen)


def _members(label: str, value: object, entered: set[int]) -> Iterator[tuple[str, Any]]:
    if not isinstance(value, (dict, Mapping, list, tuple)):
        yield from [(label, value)] if is_model(value) or _is_a_weight(value) else []
    elif id(value) not in entered:
        entered.add(id(value))
        for key, item in enumerate(value) if isinstance(value, (list, tuple)) else value.items():
            yield from _members(f"{label}/{key}", item, entered)


def _label(item: Any, attribute: str) -> str:
    """A module that nobody named is called after its class, like all others of that class."""
    if is_layer(item):
        return str(item.name)
    is_named = is_model(item) and re.sub("_", "", item.name) != type(item).__name__.lower().strip(
        "_"
    )
    return str(item.name) if is_named else attribute


def _is_a_weight(item: object) -> bool:
    return is_variable(item) or (hasattr(type(item), "path") and hasattr(type(item), "assign"))


def _own_name(variable: Any) -> str:
    return bare(variable.name if is_variable(variable) else variable.path)


def _checked(variable: object) -> Any:
    if not _is_a_weight(variable):
        raise UsageError(f"Expected variables, found {variable!r:.100}.")
    return variable
