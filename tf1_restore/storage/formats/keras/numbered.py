"""Names the weights of a `.weights.h5` or `.keras`, which lie at `LAYER/vars/NUMBER`.

A layer's group is named after the attribute that holds it. In a list, such as a model's `layers`,
it is named after its class, and numbered among the layers of that class.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import Hints, Position
from tf1_restore.storage.formats.keras.layers import (
    OPTIMIZER_STATE,
    PARTS,
    Weight,
    class_of,
    in_order,
    kind,
    layers_below,
    listed_layers,
    name_of,
    position_of_part,
    settings_of,
    text,
)

if TYPE_CHECKING:
    import h5py

_MODELS_LISTS = ("layers", "_layer_checkpoint_dependencies")
_TRAINING_STATE = re.compile(r"_?(optimizer|(compile_)?metrics|loss_tracker)(/|$)")
# By a stock layer's class, the names of its weights.
_WEIGHTS = {
    r"(einsum)?dense|(depthwise)?conv\dd(transpose)?|(query|key|value|output)dense": "kernel bias",
    r"separableconv\dd": "depthwise_kernel pointwise_kernel bias",
    r"(lstm|gru|simplernn|convlstm\w*)?cell": "kernel recurrent_kernel bias",
    r"(sync)?batchnormalization": "gamma beta moving_mean moving_variance",
    r"(layer|group)normalization": "gamma beta",
    "rmsnormalization": "scale",
    "normalization": "mean variance count",
    "embedding": "embeddings",
    "prelu": "alpha",
}
_SWITCHED_BY = {"gamma": "scale", "beta": "center", "bias": "use_bias"}


class _Layer(NamedTuple):
    """What the file says about a layer.

    Attributes:
        names: Those of the layers above it, and then its own.
        alias: Those of the names that Keras gives to its variables.
        class_name: In lower case and without underscores. It is empty if the file does not say.
        made_up: Whether one of the names stands in for one that the file lacks.
    """

    config: object
    names: tuple[str, ...] = ()
    alias: tuple[str, ...] = ()
    positions: tuple[Position, ...] = ()
    class_name: str = ""
    made_up: bool = False


def weights(
    objects: Mapping[str, h5py.HLObject], datasets: Mapping[str, h5py.Dataset], config: object
) -> list[Weight]:
    """Gives the weights in the model's order, as far as the file records it."""
    owners: dict[str, list[str]] = {}
    for place in datasets:
        numbered = re.fullmatch(r"(?:(.*)/)?vars/\d{1,9}", place)
        if numbered:
            owners.setdefault(numbered.group(1) or "", []).append(place)
    tree, found, state = _Tree(objects, config), [], []
    # Offsets only roughly follow the order of writing, so they serve for listing and no more.
    for owner in sorted(owners, key=lambda each: datasets[owners[each][0]].id.get_offset() or 0):
        places = sorted(owners[owner], key=lambda place: int(place.rpartition("/")[2]))
        if _TRAINING_STATE.match(owner):
            state += [Weight(place, place, OPTIMIZER_STATE) for place in places]
            continue
        layer, group = tree.layer_at(owner), owner.rpartition("/")[2]
        leaves = _leaves(layer, group, [datasets[place] for place in places])
        for number, (leaf, place) in enumerate(zip(leaves, places)):
            hints = Hints(
                alias="/".join([*layer.alias, leaf]) if layer.alias != layer.names else None,
                layer_class=kind(group)[0],
                made_up=layer.made_up,
                positions=(*layer.positions, Position("/weights", number)),
            )
            found.append(Weight("/".join([*layer.names, leaf]), place, hints))
    return in_order(found) + state


class _Tree:
    """Matches the groups of a file with the layers of its config, if it has one."""

    def __init__(self, objects: Mapping[str, h5py.HLObject], config: object) -> None:
        self._objects, self._layers = objects, {"": _Layer(config)}
        self._members: dict[str, list[str]] = {}
        for path in objects:
            above, _, group = path.rpartition("/")
            self._members.setdefault(above, []).append(group)
        self._matched: dict[str, dict[str, tuple[int, object]]] = {}
        self._listed_names = set(map(name_of, listed_layers(config)))
        first: dict[tuple[str, str], object] = {}
        self._repeats = {
            id(each)
            for each in layers_below(config)
            if first.setdefault((class_of(each), name_of(each)), each) is not each
        }

    def layer_at(self, path: str) -> _Layer:
        """Describes a group. One that is a list of layers gets the names of its owner."""
        if path not in self._layers:
            self._layers[path] = self._described(path)
        return self._layers[path]

    def _described(self, path: str) -> _Layer:
        above, _, group = path.rpartition("/")
        owner, is_listed = self.layer_at(above), bool(above) and not self._is_a_layer(above)
        if is_listed:
            class_name, number = kind(group)
            place, config = self._configs_in(above).get(group, (None, None))
            position = Position(class_name, number) if place is None else Position("/layers", place)
        else:
            settings, position = settings_of(owner.config), position_of_part(group)
            is_a_direction = group in ("forward_layer", "backward_layer")
            config = settings.get(group) or (settings.get("layer") if is_a_direction else None)
            class_name = class_of(config)
        positions = (*owner.positions, position)
        if not self._is_a_layer(path):
            if group in _MODELS_LISTS:
                return owner._replace(alias=(), positions=positions)
            return owner._replace(config=None, positions=positions)
        recorded = self._objects[f"{path}/vars"].attrs.get("name")  # only by Keras 3
        name = text(recorded or name_of(config))
        made_up = owner.made_up or (not name and (is_listed or not owner.names))
        own = _layer_name(name, group, owner.class_name)
        alias = (*owner.alias, own)
        if owner.class_name == "timedistributed" and not recorded:
            alias = owner.alias  # Keras 2 builds the layer in its wrapper's scope
        elif owner.class_name == "timedistributed" and name in self._listed_names:
            alias = (own,)  # the model lists it too
        return _Layer(config, (*owner.names, own), alias, positions, class_name, made_up)

    def _is_a_layer(self, path: str) -> bool:
        return f"{path}/vars" in self._objects

    def _configs_in(self, path: str) -> dict[str, tuple[int, object]]:
        """Gives each group in a model's list its layer's place and config, where that is sure."""
        if path not in self._matched:
            matched = self._matched.setdefault(path, {})
            groups: dict[str, list[str]] = {}
            for group in sorted(self._members[path], key=kind):
                groups.setdefault(kind(group)[0], []).append(group)
            listed = list(enumerate(listed_layers(self.layer_at(path).config)))
            for class_name, saved in groups.items():
                alike = [(n, each) for n, each in listed if class_of(each) == class_name]
                # A shared layer is saved once. Some versions leave a gap in the numbers for it.
                if len(alike) != len(saved):
                    alike = [(n, each) for n, each in alike if id(each) not in self._repeats]
                if len(alike) == len(saved):
                    matched.update(zip(saved, alike))
        return self._matched[path]


def _layer_name(recorded: str, group: str, owner_class: str) -> str:
    """Gives a layer's name. Where none is recorded, a stock layer's part has its usual one."""
    part = PARTS.get(group.lstrip("_"), "")
    if part.endswith("_"):
        return recorded if recorded.startswith(part) else part + (recorded or "layer")
    if group == "cell" and owner_class in ("lstm", "gru", "simplernn"):
        part = f"{owner_class.replace('rnn', '_rnn')}_cell"
    return recorded or part or group


def _leaves(layer: _Layer, group: str, datasets: Sequence[h5py.Dataset]) -> list[str]:
    """Names a layer's weights by its class. They keep their numbers if that does not tell."""
    numbers, first = [str(number) for number in range(len(datasets))], datasets[0]
    if first.dtype.kind in "iu":  # a quantized layer has scales, in an order of its own
        return numbers
    settings = settings_of(layer.config)
    classes = [layer.class_name] if layer.class_name else (group, *layer.names[-1:])
    for class_name in (kind(each)[0] for each in classes):
        for pattern, words in _WEIGHTS.items():
            names = [w for w in words.split() if settings.get(_SWITCHED_BY.get(w, ""), True)]
            fits = len(names) == len(numbers) or names[len(numbers) :] == ["bias"]
            if fits and re.fullmatch(pattern, class_name):
                return names
    # The file never has the class of a layer in an attribute, as in a subclassed model.
    shapes = [tuple(each.shape or ()) for each in datasets]
    has_a_bias = len(shapes[0]) > 1 and shapes[1:] in ([shapes[0][-1:]], [shapes[0][-2:-1]])
    return ["kernel", "bias"] if has_a_bias and not layer.class_name else numbers
