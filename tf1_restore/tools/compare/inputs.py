"""Pairs the inputs of the two models, and gives both the same values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Callable, Dict, Hashable, Mapping, Sequence, Tuple

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import ANY_SHAPE, Shape, is_float, shape_accepts
from tf1_restore.core.wording import did_you_mean, first_few, shape_text
from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.closeness import arrangements
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET, Models
from tf1_restore.tools.compare.models import making_up
from tf1_restore.tools.compare.models.making_up import Sizes
from tf1_restore.tools.compare.models.model import tensor_name
from tf1_restore.tools.compare.samples import LONE_ARRAY

Feeds = Tuple[Dict[Ref, np.ndarray], Dict[Ref, np.ndarray]]

_AUTOMATIC = re.compile(r"(Placeholder|input|IteratorGetNext)\w*?(_\d+)?$")


@dataclass(eq=False)
class FedInput:
    """Of both models, or of one alone."""

    refs: dict[int, Ref]  # by side
    shapes: dict[int, Shape | None]
    ids: int | None  # the rows of the table that it picks from
    given: np.ndarray | None = None
    meets: dict[FedInput, None] = field(default_factory=dict)  # the others that lead to its layers


class Inputs:
    def __init__(
        self,
        models: Models,
        needed: Sequence[Sequence[Ref]],
        meetings: Sequence[Sequence[Sequence[Ref]]],
    ) -> None:
        """`needed` has each side's inputs. A meeting has those that lead to one cut."""
        self._models = models
        pairs: dict[Ref, Ref] = {}
        keys: list[Callable[[int, Ref], Hashable]] = [
            self._chosen_name,
            self._kind,
            self._broad_kind,
        ]
        rounds = [(needed, keys[:1]), *((meeting, keys) for meeting in meetings)]
        for both, tried in rounds:
            for key in tried:
                _pair_unique(both, key, pairs)
        certain = set(pairs)
        _pair_unique(needed, lambda _, ref: ref, pairs)
        refs = [{SOURCE: old, TARGET: new} for old, new in pairs.items()]
        refs += [{SOURCE: ref} for ref in needed[SOURCE] if ref not in pairs]
        refs += [{TARGET: ref} for ref in needed[TARGET] if ref not in pairs.values()]
        self.all = list(map(self._input, refs))
        self.guessed = [e for e in self.all if len(e.refs) == 2 and e.refs[SOURCE] not in certain]
        self.at = [{each.refs[s]: each for each in self.all if s in each.refs} for s in SIDES]
        for meeting in meetings:
            met = {self.at[s][ref]: None for s in SIDES for ref in meeting[s] if ref in self.at[s]}
            for each in met:
                each.meets.update(met)

    def take(self, sample: Mapping[str, np.ndarray]) -> None:
        """The sample may name an input as either model does."""
        names = {tensor_name(r): each for s in SIDES for r, each in self.at[s].items()}
        befores = [model.before for model in self._models]
        others = {f"{name}:0" for each in befores for name in (*each.switches, *each.placeholders)}
        for name, value in sample.items():
            if name == LONE_ARRAY and len(self.all) == 1:
                name = next(iter(names))
            if name in others and name not in names:
                continue
            if name not in names:
                raise UsageError(
                    f"The sample must say which input each array is for, and {name!r} is none."
                    f"{did_you_mean(name, names)} The inputs are: {first_few(list(names), 12)}."
                )
            self._check(name, names[name], value)
            names[name].given = value

    def feeds(self, sizes: Sizes, leader: int, stretch: float = 1) -> Feeds:
        """Where the two shapes conflict, both sides get that of `leader`."""
        shapes = {each: _shared_shape(each, leader) for each in self.all}
        feeds: Feeds = ({}, {})
        for number, (each, shape) in enumerate(shapes.items()):
            if shape is None:
                continue
            value = each.given
            if value is None:
                own = _sizes_beside([shapes[o] for o in (*each.meets, *self.all)], sizes)
                value = self._make_up(each, making_up.filled(shape, own), own, number)
                if value.dtype.kind == "f" and value.ndim and stretch != 1:
                    value = (value - 0.5) * stretch
            for side, ref in each.refs.items():
                feeds[side][ref] = _fitted(value, each.shapes[side])
        return feeds

    def _make_up(self, each: FedInput, shape: Shape, sizes: Sizes, seed: int) -> np.ndarray:
        side = min(each.refs, key=lambda s: self._takes_any_number(s, each.refs[s]))
        model, ref = self._models[side], each.refs[side]
        if len(each.refs) == 1 and making_up.is_a_first_state(model, ref):
            return np.zeros(shape)  # what the other model most likely starts from
        return making_up.make_up(model, ref, shape, sizes, np.random.RandomState(seed), each.ids)

    def _takes_any_number(self, side: int, ref: Ref) -> bool:
        model = self._models[side]
        return is_float(model.dtype(ref)) and not making_up.is_a_mask(model, ref)

    def _input(self, refs: dict[int, Ref]) -> FedInput:
        shapes = {side: making_up.shape_for(self._models[side], ref) for side, ref in refs.items()}
        limits = (making_up.id_limit(self._models[side], ref) for side, ref in refs.items())
        return FedInput(refs, shapes, min(filter(None, limits), default=None))

    def _check(self, name: str, each: FedInput, value: np.ndarray) -> None:
        shapes = [self._models[side].declared_shape(ref) for side, ref in each.refs.items()]
        dtypes = [self._models[side].dtype(ref) for side, ref in each.refs.items()]
        if not value.size:
            raise UsageError(f"The sample for {name} is empty.")
        if not any(shape_accepts(shape, value.shape) for shape in shapes):
            raise UsageError(
                f"The sample for {name} has the shape {shape_text(value.shape)}, and that input "
                f"takes {shape_text(shapes[-1])}."
            )
        if any((dtype == "string") != (value.dtype == object) for dtype in dtypes):
            raise UsageError(f"The sample for {name} is {value.dtype}, which is no {dtypes[-1]}.")

    def _chosen_name(self, side: int, ref: Ref) -> Hashable:
        last = ref[0].rpartition("/")[2]
        return (
            (side, ref) if _AUTOMATIC.match(last) else (last, ref[1], self._broad_kind(side, ref))
        )

    def _kind(self, side: int, ref: Ref) -> Hashable:
        model = self._models[side]
        shape = model.declared_shape(ref)
        return is_float(model.dtype(ref)), self._broad_kind(side, ref), len(shape), shape[1:]

    def _broad_kind(self, side: int, ref: Ref) -> Hashable:
        """Even the last two that are left are no pair if one is text, or one a lone number."""
        model = self._models[side]
        return model.dtype(ref) == "string", making_up.shape_for(model, ref) == ()


def _pair_unique(
    both: Sequence[Sequence[Ref]], key: Callable[[int, Ref], Hashable], pairs: dict[Ref, Ref]
) -> None:
    taken = (pairs.keys(), pairs.values())
    groups: dict[Hashable, tuple[list[Ref], list[Ref]]] = {}
    for side in SIDES:
        for ref in both[side]:
            if ref not in taken[side]:
                groups.setdefault(key(side, ref), ([], []))[side].append(ref)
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


def _sizes_beside(shapes: Sequence[Shape | None], sizes: Sizes) -> Sizes:
    """The batch is that of the first input that states one. A sequence has its full length."""
    batched = [shape for shape in shapes if shape and len(shape) > 1]
    batch = next((shape[0] for shape in batched if shape[0] > 0), sizes.batch)
    deepest = max(batched, key=lambda shape: min(len(shape), 3), default=None)
    steps = making_up.filled(deepest, sizes)[1] if deepest else 1
    return Sizes(batch, sizes.side, sizes.length or steps)


def _fitted(value: np.ndarray, shape: Shape | None) -> np.ndarray:
    """The same examples, for a model that takes them flat or with their channels first."""
    if not shape or shape == ANY_SHAPE or not value.ndim or shape_accepts(shape, value.shape):
        return value
    moved = [np.moveaxis(value, *axes) for axes in ((-1, 1), (1, -1)) if value.ndim > 1]
    wanted = (len(value), *shape[1:]) if shape[0] < 0 else shape
    if min(wanted) < 0:
        return next((each for each in moved if shape_accepts(shape, each.shape)), value)
    return next(arrangements(value, wanted), (value, False))[0]
