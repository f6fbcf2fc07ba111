"""Finds an optimizer's tensors by their names, their shapes and their siblings.

Any of these makes a tensor a slot. So does its use by an update op, which `by_ops` finds.

- It is not trainable, is named after a weight of its shape, and ends in an optimizer's name or in
  `opt`, `optim` or `optimizer`: `w/AdamOptimizer`, `w/d_optim`.
- It is named after a weight and has one of Adafactor's suffixes, in any shape: `w/adafactor_vr`.
- Several weights have the same pair of tensors under their names: `w/x_m` and `w/x_v`.
- It has a Keras slot's name under a Keras optimizer's scope. An optimizer with a custom name is
  known by its counter and settings: `mine/w/m` beside `mine/iter` and `mine/decay`.
"""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from typing import Iterator

from tf1_restore.core.index import Index

_OPTIMIZERS = (
    "Adam|AdamW|AdaMax|Nadam|Adadelta|Adagrad|AdagradDA|ProximalAdagrad|Adafactor|Ftrl"
    "|Momentum|MomentumW|RMSProp|SGD|LARS|LARSOptimizer|LAMB|Lion|AddSign|PowerSign"
)
_OPTIMIZER = re.compile(rf"({_OPTIMIZERS})(_\d+)?", re.IGNORECASE)
_SLOT_WORD = re.compile(rf"{_OPTIMIZERS}|opt|optim|optimi[sz]er|accum|accumulator", re.IGNORECASE)
_WORDS = re.compile(r"RMSProp|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# Adafactor keeps row and column sums, so these slots need not have their weight's shape.
_FACTORED_SLOT = re.compile(r"(_slot_(m|v|vr|vc)|/[Aa]dafactor(_(m|v|vr|vc))?(_\d+)?)$")
# These words could name a weight, so they count only under an optimizer's scope.
_KERAS_SLOT = re.compile(
    r"(m|v|vhat|momentum|rms|mg|accumulator|accum_grad|accum_var|linear)(_\d+)?"
)
_KERAS_SLOT_IN_FRONT = re.compile(  # Adam/m/w
    r"/([cmruv]|vhat|momentum|velocity|average_gradient|accumul\w+|linear)(?=/)"
)
_KERAS_3_SLOT = re.compile(
    r"\w+_(momentum|velocity|velocity_hat|accumulator|norm|linear|average_gradient"
    r"|accumulated_grad|accumulated_delta_var)"
)
_OLD_KERAS_SLOT = re.compile(
    r"(?:^|/)training(?:_\d+)?/(\w+)/(?:Variable|m|v|vhat|moment|(?:delta_)?accumulator)(?:_\d+)*$"
)
_KERAS_COUNTERS = {"iter", "iteration", "iterations"}
_KERAS_SETTINGS = set("learning_rate lr decay beta_1 beta_2 momentum rho momentum_cache".split())
_LOSS_SCALES = {"current_loss_scale", "loss_scale", "dynamic_scale"}
_LOSS_SCALE_COUNTERS = {"good_steps", "bad_steps", "loss_scale_normal_steps", "step_counter"}
_NUMBER = re.compile(r"(?<!beta)_\d+$")
_PART_REMNANT = re.compile(r"(part_|art_|rt_|t_|_)?\d+")


class OptimizerState:
    """Tells which tensors of an index are an optimizer's.

    A weight that is taken for a slot is lost, so no unknown name counts on its shape alone.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        self._shapes = Counter(entry.shape for entry in index.values())
        self._scalars: dict[str, set[str]] = {}
        counting = set()
        for name, entry in index.items():
            if entry.shape == ():
                scope, _, leaf = name.rpartition("/")
                self._scalars.setdefault(scope, set()).add(_unnumbered(leaf))
                if scope and "int" in entry.dtype and _unnumbered(leaf) in _KERAS_COUNTERS:
                    counting.add(scope)
        # A Keras optimizer of any name has its counter beside its settings.
        self._keras_scopes = {s for s in counting if self._scalars[s] & _KERAS_SETTINGS}
        self._keras_names = {_unnumbered(scope.rpartition("/")[2]) for scope in self._keras_scopes}
        self._has_adam = any("beta1_power" in leaves for leaves in self._scalars.values())
        self._paired = self._paired_leaves()

    def slot_of(self, name: str) -> tuple[str, str] | None:
        """Gives the weight that `name` is a slot of, and what comes after the weight's name."""
        stem, _, leaf = name.rpartition("/")
        if (
            _names_an_optimizer(leaf)
            or leaf in self._paired
            or (_KERAS_SLOT.fullmatch(leaf) and self._in_optimizer(name))
        ):
            found = owner_of(name, self._index)
            if found:
                return found
        factored = _FACTORED_SLOT.search(name, len(stem))
        if factored:
            owner = next(
                (t for t in _without_scopes(name[: factored.start()]) if t in self._index), None
            )
            if owner:
                return owner, factored.group()
        for in_front in _KERAS_SLOT_IN_FRONT.finditer(stem + "/"):
            owner = name[in_front.end() + 1 :]
            fits = owner in self._index and self._index[owner].shape == self._index[name].shape
            if fits and self._is_an_optimizers_scope(name[: in_front.start()].rpartition("/")[2]):
                return owner, ""
        return None

    def is_unowned_state(self, name: str) -> bool:
        """Tells whether `name` is an optimizer's, though it names no weight."""
        entry = self._index[name]
        scope, _, leaf = name.rpartition("/")
        # Old Keras leaves all of its optimizer's variables trainable.
        old = "training" in scope and _OLD_KERAS_SLOT.search(name)
        if old and self._is_an_optimizers_scope(old.group(1)):
            return self._shapes[entry.shape] > 1 or entry.shape == (1,)
        if entry.shape != ():
            slot = not entry.hints.trainable and _KERAS_3_SLOT.fullmatch(leaf)
            return bool(slot) and any(map(_is_optimizer, scope.split("/")))
        leaf, siblings = _unnumbered(leaf), self._scalars[scope]
        keras = leaf in _KERAS_COUNTERS or leaf in _KERAS_SETTINGS
        if entry.hints.trainable:
            known = _is_optimizer(scope.rpartition("/")[2])
            return keras and scope in self._keras_scopes and (known or "decay" in siblings)
        if leaf in _LOSS_SCALES or leaf in _LOSS_SCALE_COUNTERS:
            both = siblings & _LOSS_SCALES and siblings & _LOSS_SCALE_COUNTERS
            return bool(both) or leaf == "current_loss_scale"
        if keras:
            return scope in self._keras_scopes or any(map(_is_optimizer, scope.split("/")))
        return leaf in ("beta1_power", "beta2_power")

    def _is_an_optimizers_scope(self, segment: str) -> bool:
        return _is_optimizer(segment) or _unnumbered(segment) in self._keras_names

    def _in_optimizer(self, name: str) -> bool:
        return any(map(self._is_an_optimizers_scope, name.split("/")[:-1]))

    def _paired_leaves(self) -> set[str]:
        """Finds the last segments of slots that come in twos: `X` and `X_1`, or `X_m` and `X_v`."""
        pairs: Counter[tuple[str, str]] = Counter()
        for name, entry in self._index.items():
            if name.endswith(("_1", "_v")):
                first = name[:-2] + ("_m" if name.endswith("v") else "")
                twin = self._index.get(first)
                if twin and twin.shape == entry.shape and owner_of(name, self._index):
                    pairs[first.rpartition("/")[2], name.rpartition("/")[2]] += 1
        return {
            leaf
            for pair, count in pairs.items()
            if (count > 1 or self._has_adam) and pair[0] != "Variable"
            for leaf in pair
        }


def owner_of(name: str, index: Index) -> tuple[str, str] | None:
    """Finds the tensor of the same shape that `name` is named after, and what comes after that."""
    shape = index[name].shape
    stem, _, leaf = name.rpartition("/")
    for owner in _without_scopes(stem):
        if owner in index and index[owner].shape == shape:
            return owner, f"/{leaf}"
    # Under a scope, TensorFlow leaves a remnant of "/part_0" in the name: w/t_0/Adagrad.
    head, _, remnant = stem.rpartition("/")
    while head and _PART_REMNANT.fullmatch(remnant):
        if head in index and index[head].shape == shape:
            return head, name[len(head) :]
        head = head.rpartition("/")[0]
    return None


def _without_scopes(name: str) -> Iterator[str]:
    """Yields the name, and then what is left of it as each outer scope is removed."""
    while name:
        yield name
        name = name.partition("/")[2]


def _unnumbered(segment: str) -> str:
    return _NUMBER.sub("", segment)


@lru_cache(maxsize=4096)
def _is_optimizer(segment: str) -> bool:
    return bool(_OPTIMIZER.fullmatch(segment))


@lru_cache(maxsize=4096)
def _names_an_optimizer(leaf: str) -> bool:
    return _is_optimizer(leaf) or any(map(_SLOT_WORD.fullmatch, _WORDS.findall(leaf)))
