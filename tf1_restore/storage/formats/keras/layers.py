"""What both kinds of Keras file share: a model's config, the parts of stock layers, and order."""

from __future__ import annotations

import re
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

from tf1_restore.core.index import Hints, Position
from tf1_restore.core.roles import Role

Settings = Mapping[str, Any]  # a layer's JSON config

OPTIMIZER_STATE = Hints(role=Role.OPTIMIZER)
# The attributes that hold the parts of a stock layer, in the order of making, with their names.
PARTS = {
    "forward_layer": "forward_",
    "backward_layer": "backward_",
    "query_dense": "query",
    "key_dense": "key",
    "value_dense": "value",
    "output_dense": "attention_output",
}


class Weight(NamedTuple):
    """A weight's name, the path of its dataset, and what the file says about it."""

    name: str
    place: str
    hints: Hints = Hints()


def position_of_part(segment: str) -> Position:
    """Places a sublayer, by its attribute or its name. Only a stock layer's parts have an order."""
    for number, (attribute, name) in enumerate(PARTS.items()):
        is_a_direction = name.endswith("_") and segment.startswith(name)
        if segment.lstrip("_") in (attribute, name) or is_a_direction:
            return Position("/parts", number)
    return Position(segment, 0)


def in_order(weights: Iterable[Weight]) -> list[Weight]:
    """Sorts weights by their positions. Where those do not tell, the given order stays."""
    lists: dict[tuple[tuple[Position, ...], str], int] = {}

    def key(weight: Weight) -> list[tuple[int, int]]:
        path = weight.hints.positions
        return [
            (lists.setdefault((path[:depth], among), len(lists)), number)
            for depth, (among, number) in enumerate(path)
        ]

    return sorted(weights, key=key)


def settings_of(config: object) -> Settings:
    settings = config.get("config") if isinstance(config, dict) else None
    return settings if isinstance(settings, dict) else {}


def name_of(config: object) -> str:
    return text(settings_of(config).get("name") or "")


def class_of(config: object) -> str:
    return kind(str(config.get("class_name")))[0] if isinstance(config, dict) else ""


def listed_layers(config: object) -> list[object]:
    """Gives the configs of a model's own layers, in its order. Any other layer has none."""
    settings = config.get("config") if isinstance(config, dict) else None
    layers = settings.get("layers") if isinstance(settings, dict) else settings  # as in Keras 2.1
    return list(layers) if isinstance(layers, list) else []


def layers_below(config: object) -> Iterator[object]:
    """Gives the configs of all layers inside a model or a wrapper, in the order of saving."""
    wrapped = (each for each in settings_of(config).values() if name_of(each))
    for layer in (*listed_layers(config), *wrapped):
        yield layer
        yield from layers_below(layer)


def kind(name: str) -> tuple[str, int]:
    """Splits a name into its class and number: `batch_norm_2` is ("batchnorm", 2)."""
    stem, number = re.findall(r"(?s)^(.*?)(?:_(\d{1,9}))?\Z", name)[0]
    return stem.replace("_", "").lower(), int(number or 0)


def text(value: object) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)
