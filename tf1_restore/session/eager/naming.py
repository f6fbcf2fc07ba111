"""Finds the variables of a Keras model, a module or a list, and gives each its name."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare, within_owners
from tf1_restore.core.wording import first_few
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.model import is_variable

# No one class covers these: there are three Kerases, and each is an optional dependency.
KerasLayer = Any
Weight = Any  # a `tf.Variable`, or Keras 3's wrapper of one

_AUTOMATIC = "Variable"
_KERAS = re.compile(r"(tf_keras|keras|tensorflow(_core)?)\.")


class _Place(NamedTuple):
    """Where a layer, a module or a weight lies in a model."""

    item: KerasLayer | Weight
    owners: tuple[str, ...]  # the names of the layers or modules that lead to it
    labels: tuple[str, ...]  # what tells each of those from its siblings, and lastly its own
    is_internal: bool = False  # Keras keeps it for itself, as it does a metric or a template


def is_layer(item: object) -> bool:
    """Whether it is a layer of any Keras. Asking the class keeps an unbuilt model from raising."""
    return hasattr(type(item), "weights") and hasattr(type(item), "build")


def is_model(item: object) -> bool:
    return is_layer(item) or isinstance(item, tf.Module)


def name_of(model: object) -> str:
    """A module whose constructor does not call its base's has no name."""
    return str(getattr(model, "name", type(model).__name__))


def named_variables(model: object) -> dict[str, Weight]:
    """Each under the name that a restore goes by."""
    if isinstance(model, Mapping) and all(isinstance(key, str) for key in model):
        return {bare(name): _checked(variable) for name, variable in model.items()}
    if is_model(model):
        found = _of_a_model(model)
    elif isinstance(model, (list, tuple)) or _is_a_weight(model) or hasattr(model, "variables"):
        given = list(model.variables) if hasattr(model, "variables") else model  # as once loaded
        listed = {id(each): _checked(each) for each in tf.nest.flatten(given)}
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


def layers_of(model: object, internal_too: bool) -> list[KerasLayer]:
    top = _Place(model, (), ())
    places = [top, *_places_below(top, {id(model)})] if is_model(model) else []
    return [p.item for p in places if is_layer(p.item) and (internal_too or not p.is_internal)]


def out_of_order(model: object) -> dict[int, str]:
    """Gives the id of each weight that Keras 2 does not list where it was made, with its layer.

    It sorts the layers in a dict by their keys, and lists a layer's frozen sublayers last.
    """
    moved: list[KerasLayer] = []
    for owner in layers_of(model, internal_too=False):
        for key, value in vars(owner).items():
            members = () if key.startswith("_") else _members(key, value, set())
            inner: list[KerasLayer] = [item for _, item in members if is_layer(item)]
            if inner and isinstance(value, dict) and all(isinstance(k, str) for k in value):
                moved += inner if list(value) != sorted(value) else []
            if owner.trainable and not hasattr(type(owner), "layers"):
                moved += [layer for layer in inner if not layer.trainable]
    built = (layer for layer in moved if layer.built)
    return {id(each): layer.name for layer in built for each in layer.weights if is_variable(each)}


def _of_a_model(model: KerasLayer) -> list[tuple[str, Weight]]:
    """A weight goes by its own name. If that is not enough, it goes by the way to it."""
    places = list(_places_below(_Place(model, (), ()), {id(model)}))
    if is_layer(model) and not model.built:
        raise UsageError(
            f"{model.name} is not built, so it has no weights yet. Call it once on some input."
        )
    by_item = {id(each.item): each for each in places}
    # A layer knows which of its variables are weights, and not a metric's or a random seed. But
    # Keras 3 does not know of a plain `tf.Variable`.
    owners = [model] if is_layer(model) else layers_of(model, internal_too=False)
    weights = {id(each): each for layer in owners for each in layer.weights}
    wrapped = {id(each.value) for each in weights.values() if not is_variable(each)}
    plain = (p.item for p in places if is_variable(p.item) and not p.is_internal)
    weights.update({id(each): each for each in plain if id(each) not in wrapped})
    names = {
        key: _within(name_of(model), by_item[key].owners if key in by_item else (), _own_name(each))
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
    return within_owners(owners, name) or re.sub(rf"^{re.escape(model)}/", "", name)


def _places_below(above: _Place, seen: set[int]) -> Iterator[_Place]:
    """Yields all that a model holds. A user's attributes come before the library's own."""
    owner, owners = above.item, (*above.owners, name_of(above.item)) if above.labels else ()
    attributes = sorted(vars(owner).items(), key=lambda pair: pair[0].startswith("_"))
    layers = owner.layers if is_layer(owner) and hasattr(type(owner), "layers") else ()
    is_stock = is_layer(owner) and bool(_KERAS.match(type(owner).__module__)) and not layers
    members = [(layer.name, layer) for layer in layers]
    members += [member for key, value in attributes for member in _members(key, value, set())]
    # A private list of all the weights must not claim them before their layers have.
    for private in (False, True):
        fresh = []
        for number, (label, item) in enumerate(members):
            is_private = is_layer(owner) and number >= len(layers) and label.startswith("_")
            if id(item) not in seen and is_private == private:
                seen.add(id(item))
                labels = (*above.labels, _label(item, label))
                fresh.append(_Place(item, owners, labels, above.is_internal or private or is_stock))
        for place in fresh:
            yield place
            if is_model(place.item):
                yield from _places_below(place, seen)


def _members(label: str, value: object, entered: set[int]) -> Iterator[tuple[str, object]]:
    """The models and weights in an attribute, also inside lists and dicts, with their labels."""
    if not isinstance(value, (dict, Mapping, list, tuple)):
        yield from [(label, value)] if is_model(value) or _is_a_weight(value) else []
    elif id(value) not in entered:
        entered.add(id(value))
        pairs = enumerate(value) if isinstance(value, (list, tuple)) else value.items()
        for number, (key, item) in enumerate(pairs):
            own = key if isinstance(key, (str, int)) else number  # Keras has tensors as keys
            yield from _members(f"{label}/{own}", item, entered)


def _label(item: KerasLayer | Weight, attribute: str) -> str:
    """What tells the item from its siblings. An unnamed module has only its class's name."""
    if is_layer(item):
        return str(item.name)
    plain = (each.replace("_", "").lower() for each in (name_of(item), type(item).__name__))
    return name_of(item) if is_model(item) and len(set(plain)) > 1 else attribute


def _is_a_weight(item: object) -> bool:
    return is_variable(item) or (hasattr(type(item), "path") and hasattr(type(item), "assign"))


def _own_name(variable: Weight) -> str:
    return bare(variable.name if is_variable(variable) else variable.path)


def _checked(variable: object) -> Weight:
    if not _is_a_weight(variable):
        raise UsageError(f"Expected variables, found {variable!r:.100}.")
    return variable
