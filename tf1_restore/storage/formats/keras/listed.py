"""Names the weights of a classic `.h5`, whose attributes list the layers and their weights."""

from __future__ import annotations

import itertools
import json
import re
from typing import TYPE_CHECKING, Iterator, Mapping

from tf1_restore.core.index import Hints, Position
from tf1_restore.core.names import bare, within_owners
from tf1_restore.storage.formats.keras.layers import (
    OPTIMIZER_STATE,
    Weight,
    in_order,
    layers_below,
    listed_layers,
    name_of,
    position_of_part,
    text,
)

if TYPE_CHECKING:
    import h5py

_MODELS_OWN = "top_level_model_weights"
_NEVER_FLIPPED = re.compile("depthwise|pointwise|locally_?connected")  # as Keras loads them


def weights(objects: Mapping[str, h5py.HLObject]) -> list[Weight]:
    """Gives the weights in the model's order. There are none if this is no classic file."""
    top = "model_weights" if "model_weights" in objects else ""
    if not _listed(objects[top], "layer_names"):
        return []
    found = in_order(_of_the_layers(objects, top))
    group = "optimizer_weights"
    for name in _listed(objects[group], "weight_names") if group in objects else ():
        found.append(Weight(f"{group}/{bare(name)}", f"{group}/{name}", OPTIMIZER_STATE))
    return found


def _of_the_layers(objects: Mapping[str, h5py.HLObject], top: str) -> Iterator[Weight]:
    by_theano = text(objects[top].attrs.get("backend")) == "theano"
    config = json.loads(text(objects[""].attrs.get("model_config", "null")))
    configs = {name_of(each): each for each in listed_layers(config)}
    for number, layer in enumerate((*_listed(objects[top], "layer_names"), _MODELS_OWN)):
        group = f"{top}/{layer}".lstrip("/")
        nested = _nested_layers(configs.get(layer))
        names = _listed(objects[group], "weight_names") if group in objects else ()
        for place, weight in enumerate(names):
            own = bare(weight)
            name = own if layer == _MODELS_OWN else within_owners([layer], own)
            rank = len(getattr(objects.get(f"{group}/{weight}"), "shape", None) or ())
            inside = _positions(own.split("/")[:-1], nested)
            hints = Hints(
                # A model inside the model is one layer here, and its weights do not bear its name.
                alias=own if name is None and "/" in own else None,
                flipped=by_theano and rank > 2 and not _NEVER_FLIPPED.search(own),
                positions=(Position("/layers", number), *inside, Position("/weights", place)),
            )
            yield Weight(name or f"{layer}/{own}", f"{group}/{weight}", hints)


def _nested_layers(config: object) -> dict[str, int]:
    """Numbers the layers of a model inside the model, and of the models inside that."""
    below = layers_below(config) if listed_layers(config) else ()
    return {name_of(each): n for n, each in enumerate(below) if not listed_layers(each)}


def _positions(scopes: list[str], nested: Mapping[str, int]) -> list[Position]:
    """Places a weight inside a layer. The file's own list will not do: frozen weights come last."""
    for depth, scope in enumerate(scopes):
        # An old Keras adds a number to a scope that it has seen before.
        number = nested.get(scope, nested.get(re.sub(r"_\d+$", "", scope)))
        if number is not None:
            return [Position("/layers", number), *map(position_of_part, scopes[depth:])]
    return list(map(position_of_part, scopes))


def _listed(group: h5py.Group, key: str) -> list[str]:
    """Reads a list of names from a group's attributes. Keras splits a long one into several."""
    parts = itertools.takewhile(group.attrs.__contains__, (f"{key}{n}" for n in itertools.count()))
    keys = [key] if key in group.attrs else parts
    return [text(name) for each in keys for name in group.attrs[each]]
