"""Names the datasets of a Keras file by layer and weight, in the order in which it wrote them."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from typing import TYPE_CHECKING, Any, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Hints
from tf1_restore.core.names import bare, within_owners
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import printable

if TYPE_CHECKING:
    import h5py

    _Objects = Mapping[str, h5py.HLObject]  # each group and dataset, by its path
    _Datasets = Mapping[str, h5py.Dataset]
    _Settings = Mapping[str, Any]  # a layer's JSON config

_STATE = Hints(role=Role.OPTIMIZER)
_CONTAINERS = ("layers", "_layer_checkpoint_dependencies")
# Keras 3 only numbers a layer's weights. By the layer's class, these are their names.
_WEIGHTS = {
    r"(einsum)?dense|(depthwise)?conv\dd(transpose)?": "kernel bias",
    r"separableconv\dd": "depthwise_kernel pointwise_kernel bias",
    r"(lstm|gru|simplernn|convlstm\w*)?cell": "kernel recurrent_kernel bias",
    r"(sync)?batchnormalization": "gamma beta moving_mean moving_variance",
    r"(layer|group)normalization": "gamma beta",
    "rmsnormalization": "scale",
    "normalization": "mean variance count",
    "embedding": "embeddings",
    "prelu": "alpha",
}
# The attributes that hold the parts of a stock layer, in the order of making, with their names.
_PARTS = {
    "forward_layer": "forward_",
    "backward_layer": "backward_",
    "query_dense": "query",
    "key_dense": "key",
    "value_dense": "value",
    "output_dense": "attention_output",
}
_NEVER_FLIPPED = re.compile("depthwise|pointwise|locally_?connected")  # as Keras loads them
_SWITCHED_BY = {"gamma": "scale", "beta": "center"}


class NamedDataset(NamedTuple):
    """Where a weight lies in the HDF5 file, and what the file says about it."""

    place: str
    hints: Hints = Hints()


def named_datasets(
    objects: _Objects, datasets: _Datasets, config: object, path: str
) -> dict[str, NamedDataset]:
    """Names each dataset `layer/weight`, or by its path if that fails or is ambiguous.

    `config` is the model's, which only a `.keras` file has.
    """
    top = "model_weights" if "model_weights" in objects else ""
    if _listed(objects[top], "layer_names"):
        found = list(_listed_by_layer(objects, top))
    else:
        found = list(_numbered_by_layer(objects, datasets, config))
    found = [(name, each) for name, each in found if each.place in datasets]
    placed = {each.place for _, each in found}
    found += [(bare(place), NamedDataset(place)) for place in datasets if place not in placed]
    counts = Counter(name for name, _ in found)
    named = {name if counts[name] == 1 else bare(each.place): each for name, each in found}
    if len(named) < len(found):
        twice = printable(counts.most_common(1)[0][0])
        raise CheckpointError(f"{path} holds two tensors called {twice}.")
    return named


def _listed_by_layer(objects: _Objects, top: str) -> Iterator[tuple[str, NamedDataset]]:
    """Names the weights of a classic `.h5`, whose attributes list the layers and weights."""
    by_theano = _text(objects[top].attrs.get("backend")) == "theano"
    for layer in (*_listed(objects[top], "layer_names"), "top_level_model_weights"):
        group = f"{top}/{layer}".lstrip("/")
        for weight in _listed(objects[group], "weight_names") if group in objects else ():
            own = bare(weight)
            name = own if layer == "top_level_model_weights" else within_owners([layer], own)
            # A model inside the model is one layer here, and its weights do not bear its name.
            alias = own if name is None and "/" in own else None
            rank = len(getattr(objects.get(f"{group}/{weight}"), "shape", None) or ())
            hints = Hints(alias, flipped=by_theano and rank > 2 and not _NEVER_FLIPPED.search(own))
            yield name or f"{layer}/{own}", NamedDataset(f"{group}/{weight}", hints)
    if "optimizer_weights" in objects:
        for weight in _listed(objects["optimizer_weights"], "weight_names"):
            yield (
                f"optimizer_weights/{bare(weight)}",
                NamedDataset(f"optimizer_weights/{weight}", _STATE),
            )


def _listed(group: h5py.Group, key: str) -> list[str]:
    """Reads a list of names from a group's attributes. Keras splits a long one into several."""
    parts = itertools.takewhile(group.attrs.__contains__, (f"{key}{n}" for n in itertools.count()))
    keys = [key] if key in group.attrs else parts
    return [_text(name) for each in keys for name in group.attrs[each]]


def _text(value: object) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def _numbered_by_layer(
    objects: _Objects, datasets: _Datasets, config: object
) -> Iterator[tuple[str, NamedDataset]]:
    """Names the weights of a `.weights.h5` or `.keras`, which lie at `LAYER/vars/NUMBER`."""
    owners: dict[str, list[str]] = {}
    for place in datasets:
        numbered = re.fullmatch(r"(?:(.*)/)?vars/(\d{1,9})", place)
        if numbered:
            owners.setdefault(numbered.group(1) or "", []).append(place)
    for places in owners.values():
        places.sort(key=lambda place: int(place.rpartition("/")[2]))
    for owner in _in_order_of_making(owners, datasets):
        places = owners[owner]
        if re.match(r"_?(optimizer|(compile_)?metrics|loss_tracker)(/|$)", owner):
            yield from ((place, NamedDataset(place, _STATE)) for place in places)
            continue
        layers, settings, made_up = _layers(objects, owner, config)
        ranks = [len(datasets[place].shape or ()) for place in places]
        kinds = (owner.rpartition("/")[2], *layers[-1:])
        for leaf, place in zip(_leaves(kinds, ranks, settings), places):
            inner = [*_without_models(owner, layers), leaf]
            alias = "/".join(inner) if len(inner) <= len(layers) else None
            hints = Hints(alias=alias, layer_class=_kind(kinds[0])[0], made_up=made_up)
            yield "/".join([*layers, leaf]), NamedDataset(place, hints)


def _in_order_of_making(owners: Mapping[str, list[str]], datasets: _Datasets) -> list[str]:
    """Sorts the groups that own weights into the order in which the model made them.

    HDF5 lists by name, but lays tensors of like size down in the order in which they came. They
    came in the model's order, except that a layer's own parts came by their attributes' names.
    """
    written = sorted(owners, key=lambda each: datasets[owners[each][0]].id.get_offset() or 0)
    first: dict[str, int] = {}

    def place(owner: str) -> tuple[int, int]:
        part = re.search(f"/_?({'|'.join(_PARTS)})(/|$)", owner)
        layer = owner[: part.start()] if part else owner
        return first.setdefault(layer, len(first)), list(_PARTS).index(part[1]) if part else -1

    return sorted(written, key=place)


def _layers(objects: _Objects, owner: str, config: object) -> tuple[list[str], _Settings, bool]:
    """Names the layers above a group, and gives the last's settings and whether we guessed."""
    names: list[str] = []
    path, made_up = "", False
    for segment in owner.split("/") if owner else ():
        path = f"{path}/{segment}".lstrip("/")
        if f"{path}/vars" not in objects:  # a list or a dict of layers
            continue
        cell = re.fullmatch(
            "lstm|gru|simplernn", _class_of(config) or _kind(path.split("/")[-2:][0])[0]
        )
        config = _child_config(config, segment)
        recorded = objects[f"{path}/vars"].attrs.get("name")
        name = _text(recorded or _settings(config).get("name") or "")
        made_up = made_up or not (name or names)
        side = _PARTS.get(segment.lstrip("_"), "")
        if side.endswith("_"):
            name = name if name.startswith(side) else side + (name or "layer")
        elif segment == "cell" and cell:
            side = f"{cell[0].replace('rnn', '_rnn')}_cell"
        names.append(name or side or segment)
    return names, _settings(config), made_up


def _class_of(config: object) -> str:
    return _kind(str(config.get("class_name")))[0] if isinstance(config, dict) else ""


def _without_models(owner: str, layers: Sequence[str]) -> Sequence[str]:
    """Drops the names of the nested models from the layers that lead to a group."""
    depth = sum(segment in _CONTAINERS for segment in owner.split("/"))
    return layers[max(depth - 1, 0) :]


def _settings(config: object) -> _Settings:
    settings = config.get("config") if isinstance(config, dict) else None
    return settings if isinstance(settings, dict) else {}


def _child_config(config: object, group: str) -> object:
    """Finds a child's config: a model's layer by its class and number, any other by attribute."""
    settings, (kind, number) = _settings(config), _kind(group)
    listed = (each for each in settings.get("layers") or () if isinstance(each, dict))
    alike = [each for each in listed if _class_of(each) == kind]
    wrapped = settings.get("layer") if group in ("forward_layer", "backward_layer") else None
    return alike[number] if number < len(alike) else settings.get(group) or wrapped


def _kind(name: str) -> tuple[str, int]:
    """Splits a name into its class and number: `batch_norm_2` is ("batchnorm", 2)."""
    stem, number = re.findall(r"(?s)^(.*?)(?:_(\d{1,9}))?\Z", name)[0]
    return stem.replace("_", "").lower(), int(number or 0)


def _leaves(kinds: Sequence[str], ranks: Sequence[int], settings: _Settings) -> list[str]:
    """Names a layer's weights by its class. A weight keeps its number where a name is a guess."""
    for kind, (pattern, words) in itertools.product(kinds, _WEIGHTS.items()):
        if re.fullmatch(pattern, _kind(kind)[0]):
            names = [w for w in words.split() if settings.get(_SWITCHED_BY.get(w, ""), True)]
            if len(ranks) == len(names) or (len(ranks) == len(names) - 1 and names[-1] == "bias"):
                return names
    is_attention = re.fullmatch(r"_?(query|key|value|output)_dense", kinds[0])
    if ranks[0] > 1 and (ranks[1:] == [1] or (is_attention and len(ranks) <= 2)):
        return ["kernel", "bias"]
    return [str(number) for number in range(len(ranks))]
