"""Cuts the `in_proj_weight` and `in_proj_bias` of PyTorch's attention into query, key and value."""

from __future__ import annotations

import re

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.planning.graph_queries import has_heads_before_thirds
from tf1_restore.planning.layouts.axes import MATRIX_TRANSPOSE, Order, order_of
from tf1_restore.planning.layouts.names import unwrapped, words_of
from tf1_restore.planning.leaves import BIAS, last_word
from tf1_restore.planning.meaning.derived import AxesBy, Derived
from tf1_restore.planning.meaning.sides import Outcomes, Sides

_PARTS = ("query", "key", "value", "output")
# What models call each part, as a layer of its own.
_WORDS = [
    re.compile(rf"_?(\w+_)?(w_?)?({words})(_?(proj\w*|dense|lin\w*|layer))?", re.IGNORECASE)
    for words in ("q|query|queries", "k|keys?", "v|values?", "o|out|output")
]


def split_projections(sides: Sides) -> Outcomes:
    source = sides.source
    modules = {
        words_of(unwrapped(sides.renamed.name_of(name)))[:-1]: name[: -len("in_proj_weight")]
        for name in source.leaders
        if sides.is_torch and last_word(name) == "in_proj_weight" and len(source.shape(name)) == 2
    }
    parts = {name: _part_of(name) for name in sides.target.leaders} if modules else {}
    present = set(parts.values())
    for name in sides.wanted if modules else ():
        scope, part = parts[name]
        is_whole = all((scope, number) in present for number in range(3))
        if scope not in modules or part is None or not is_whole or name in sides.by_hand:
            continue
        module, leaf = modules[scope], last_word(name)
        kind = "bias" if leaf.lower() in BIAS else "weight"
        tensor = module + (f"out_proj.{kind}" if _PARTS[part] == "output" else f"in_proj_{kind}")
        if tensor in source.entries and sides.tensors.get(name, tensor) == tensor:
            value = _projection(sides, name, Derived.of(source, tensor), part)
            if value:
                yield name, value.decided_by(AxesBy.RULE)


def interleaved_projections(sides: Sides) -> Outcomes:
    for name, tensor in sides.tensors.items():
        is_fused = sides.is_torch and last_word(tensor) == "in_proj_weight"
        if is_fused and name not in sides.by_hand and has_heads_before_thirds(sides.target, name):
            yield Problem(
                ProblemKind.LAYOUT,
                f"{name} has a query, a key and a value for one head after another, but {tensor} "
                "has all the queries first.",
                "Split the result in three before it is cut into heads, or pass the reordered "
                "kernel and bias as a dict in a Part.",
                (name,),
            )


def _part_of(name: str) -> tuple[tuple[str, ...], int | None]:
    """Gives the words of the scope around a variable's layer, and its place in `_PARTS`."""
    words = words_of(name)
    layer = "".join(words[-2:-1])
    return words[:-2], next((n for n, each in enumerate(_WORDS) if each.fullmatch(layer)), None)


def _projection(sides: Sides, name: str, stored: Derived, part: int) -> Derived | None:
    """A kernel with an axis for the heads has them beside each head's features, as Keras does."""
    shape, is_output = sides.target.shape(name), _PARTS[part] == "output"
    width = stored.shape[0] if is_output else stored.shape[0] // 3
    value = stored if is_output else stored.part(0, part * width, width)
    if len(stored.shape) == 2:
        order = order_of(sides.target, name) if len(shape) == 2 else Order.KERNEL
        outer = next((n for n in (shape[::-1] if is_output else shape) if n > 1), 1)
        if order is None or outer != stored.shape[1]:
            return None
        value = value.transposed(MATRIX_TRANSPOSE) if order is Order.KERNEL else value
    if element_count(value.shape) != element_count(shape):
        return None
    taken = "the output's projection" if is_output else f"the {_PARTS[part]}'s third of in_proj"
    return value.reshaped(shape).explained(f"{taken}, in the model's axes")
