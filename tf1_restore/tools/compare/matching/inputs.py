"""Pairs the inputs of the two models, and gives both the same values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Callable, Dict, Hashable, Mapping, Sequence, Tuple

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import ANY_SHAPE, Shape, is_float, shape_accepts
from tf1_restore.core.wording import did_you_mean, first_few, shape_text
from tf1_restore.graph.nodes import TensorId
from tf1_restore.operations.arguments.samples import LONE_ARRAY
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, Models
from tf1_restore.tools.sandbox import made_up
from tf1_restore.tools.sandbox.closeness import arrangements
from tf1_restore.tools.sandbox.sizes import Sizes

Feeds = Tuple[Dict[TensorId, np.ndarray], Dict[TensorId, np.ndarray]]
_BySide = Sequence[Sequence[TensorId]]

_AUTOMATIC = re.compile(r"(Placeholder|input|IteratorGetNext)\w*?(_\d+)?$")


@dataclass(eq=False)
class FedInput:
    """An input of both models, or of one alone."""

    tensors: dict[int, TensorId]  # by side
    shapes: dict[int, Shape | None]
    ids: int | None  # the rows of the table that it picks from
    is_guessed: bool  # its two tensors have nothing in common but an automatic name
    given: np.ndarray | None = None
    neighbours: dict[FedInput, None] = field(default_factory=dict)  # they lead to the same layers

    @property
    def is_shared(self) -> bool:
        return len(self.tensors) == 2


class MatchedInputs:
    """The inputs of both models. Two pair by a name that their author chose, or else by their kind.

    Args:
        needed: Each side's inputs.
        together: For each place that both models have, each side's inputs that lead to it. A kind
            pairs two inputs only if each is the only one of its kind at such a place.
        sample: The caller's arrays. It may name an input as either model does.

    Attributes:
        all: Each `FedInput`.
        at: For each side, the one that each tensor belongs to.
    """

    def __init__(
        self,
        models: Models,
        needed: _BySide,
        together: Sequence[_BySide],
        sample: Mapping[TensorId, np.ndarray],
    ) -> None:
        self._models = models
        pairs: dict[TensorId, TensorId] = {}
        _pair_unique(needed, self._chosen_name, pairs)
        for both in together:
            for key in (self._chosen_name, self._kind, self._broad_kind):
                _pair_unique(both, key, pairs)
        certain = set(pairs)
        _pair_unique(needed, lambda _, tensor: tensor, pairs)
        self.all = [self._input({SOURCE: a, TARGET: b}, a not in certain) for a, b in pairs.items()]
        self.all += [self._input({SOURCE: each}) for each in needed[SOURCE] if each not in pairs]
        self.all += [
            self._input({TARGET: each}) for each in needed[TARGET] if each not in pairs.values()
        ]
        self.at = [{each.tensors[s]: each for each in self.all if s in each.tensors} for s in SIDES]
        for both in together:
            met = {self.at[s][each]: None for s in SIDES for each in both[s] if each in self.at[s]}
            for each in met:
                each.neighbours.update(met)
        for tensor, value in sample.items():
            self._take(tensor, value)

    def feeds(self, sizes: Sizes, leader: int, stretch: float = 1) -> Feeds:
        """Where the two sides' shapes conflict, both get that of the side `leader`.

        `stretch` spreads made-up floats that many times wider, around 0.
        """
        shapes = {each: _shared_shape(each, leader) for each in self.all}
        feeds: Feeds = ({}, {})
        for seed, (each, shape) in enumerate(shapes.items()):
            if shape is None:
                continue
            value = each.given
            if value is None:
                own = sizes.beside([shapes[other] for other in (*each.neighbours, *self.all)])
                value = self._make_up(each, shape, own, seed)
                if value.dtype.kind == "f" and value.ndim and stretch != 1:
                    value = (value - 0.5) * stretch
            for side, tensor in each.tensors.items():
                feeds[side][tensor] = _fitted(value, each.shapes[side])
        return feeds

    def _input(self, tensors: dict[int, TensorId], is_guessed: bool = False) -> FedInput:
        shapes = {
            side: made_up.shape_for(self._models[side], each) for side, each in tensors.items()
        }
        limits = (made_up.id_limit(self._models[side], each) for side, each in tensors.items())
        return FedInput(tensors, shapes, min(filter(None, limits), default=None), is_guessed)

    def _make_up(self, each: FedInput, shape: Shape, sizes: Sizes, seed: int) -> np.ndarray:
        """By the side that asks more of the value, as ids or a mask do."""
        side = min(each.tensors, key=lambda side: self._takes_any_number(side, each.tensors[side]))
        model, tensor = self._models[side], each.tensors[side]
        if not each.is_shared and made_up.is_a_first_state(model, tensor):
            return np.zeros(sizes.fill(shape))  # what the other model most likely starts from
        return made_up.make_up(model, tensor, shape, sizes, seed, each.ids)

    def _takes_any_number(self, side: int, tensor: TensorId) -> bool:
        model = self._models[side]
        return is_float(model.dtype(tensor)) and not made_up.is_a_mask(model, tensor)

    def _take(self, tensor: TensorId, value: np.ndarray) -> None:
        """Checks one array of the sample, and gives it to its input."""
        known = {**self.at[SOURCE], **self.at[TARGET]}
        if tensor == LONE_ARRAY and len(self.all) == 1:
            tensor = next(iter(known))
        if tensor not in known:
            if any(tensor.node in {*m.switches, *m.placeholders} for m in self._models):
                return  # such as a label
            name, names = "" if tensor == LONE_ARRAY else str(tensor), list(map(str, known))
            raise UsageError(
                f"The sample must say which input each array is for, and {name!r} is none."
                f"{did_you_mean(name, names)} The inputs are: {first_few(names, 12)}."
            )
        each = known[tensor]
        shapes = [self._models[side].declared_shape(own) for side, own in each.tensors.items()]
        dtypes = [self._models[side].dtype(own) for side, own in each.tensors.items()]
        if not value.size:
            raise UsageError(f"The sample for {tensor} is empty.")
        if not any(shape_accepts(shape, value.shape) for shape in shapes):
            raise UsageError(
                f"The sample for {tensor} has the shape {shape_text(value.shape)}, and that input "
                f"takes {shape_text(shapes[-1])}."
            )
        if any((dtype == "string") != (value.dtype == object) for dtype in dtypes):
            raise UsageError(f"The sample for {tensor} is {value.dtype}, which is no {dtypes[-1]}.")
        each.given = value

    def _chosen_name(self, side: int, tensor: TensorId) -> Hashable:
        leaf = tensor.node.rpartition("/")[2]
        if _AUTOMATIC.match(leaf):
            return side, tensor  # which pairs with nothing
        return leaf, tensor.output, self._broad_kind(side, tensor)

    def _kind(self, side: int, tensor: TensorId) -> Hashable:
        model = self._models[side]
        shape = model.declared_shape(tensor)
        return is_float(model.dtype(tensor)), self._broad_kind(side, tensor), len(shape), shape[1:]

    def _broad_kind(self, side: int, tensor: TensorId) -> Hashable:
        """Even the last two that are left are no pair if one is text, or one a lone number."""
        model = self._models[side]
        return model.dtype(tensor) == "string", made_up.shape_for(model, tensor) == ()


def _pair_unique(
    both: _BySide, key: Callable[[int, TensorId], Hashable], pairs: dict[TensorId, TensorId]
) -> None:
    """Adds to `pairs` the unpaired tensors that are alone on their sides in having some key."""
    taken = (pairs.keys(), pairs.values())
    groups: dict[Hashable, tuple[list[TensorId], list[TensorId]]] = {}
    for side in SIDES:
        for tensor in both[side]:
            if tensor not in taken[side]:
                groups.setdefault(key(side, tensor), ([], []))[side].append(tensor)
    pairs.update((old[0], new[0]) for old, new in groups.values() if len(old) == len(new) == 1)


def _shared_shape(each: FedInput, leader: int) -> Shape | None:
    if each.given is not None:
        return each.given.shape
    shapes = [each.shapes[side] for side in (leader, 1 - leader) if side in each.shapes]
    known = [shape for shape in shapes if shape is not None]
    if len(known) == 2 and len(known[0]) == len(known[1]):
        merged = tuple(other if own < 0 else own for own, other in zip(*known))
        return merged if all(shape_accepts(shape, merged) for shape in known) else known[0]
    return next(iter(known), None)


def _fitted(value: np.ndarray, shape: Shape | None) -> np.ndarray:
    """The same examples, for a model that takes them flat or with their channels first."""
    if not shape or shape == ANY_SHAPE or not value.ndim or shape_accepts(shape, value.shape):
        return value
    moved = [np.moveaxis(value, *axes) for axes in ((-1, 1), (1, -1)) if value.ndim > 1]
    wanted = (len(value), *shape[1:]) if shape[0] < 0 else shape
    if min(wanted) < 0:
        return next((each for each in moved if shape_accepts(shape, each.shape)), value)
    return next(arrangements(value, wanted), (value, False))[0]
