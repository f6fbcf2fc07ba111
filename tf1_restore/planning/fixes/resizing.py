"""Offers for variables of another size: to train their layer afresh, or to carry values over."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Sequence

from tf1_restore.core.index import without_ones
from tf1_restore.core.wording import first_few
from tf1_restore.graph.layers.uses import Use
from tf1_restore.planning.filters.patterns import Pattern, exact_pattern
from tf1_restore.planning.fixes.transposes import kernel_uses
from tf1_restore.planning.graph_queries import is_split
from tf1_restore.planning.layouts.axes import Order, order_by_name
from tf1_restore.planning.matching import Matching, rematch

_MAX_MISMATCHES = 4
_MAX_LAYER_VARIABLES = 6
# Layers that keep several parts side by side in one tensor.
_FUSED = re.compile(
    r"lstm|(?<![a-z])gru(?!n)|rnn|_cell|recurrent|qkv|in_proj|c_attn", re.IGNORECASE
)


def offer_exclude(matching: Matching) -> str:
    """Offers to exclude the layer whose shapes differ. It is empty for a wider mismatch."""
    target, options = matching.target, matching.options
    names = [name for name in matching.mismatched if name not in target.followers]
    if len(names) > _MAX_MISMATCHES or options.settings["match"] != "auto":
        return ""
    patterns = []
    for layer in dict.fromkeys(name.rpartition("/")[0] or name for name in names):
        inside = [name for name in target.leaders if name.startswith(layer + "/")]
        if len(inside) > _MAX_LAYER_VARIABLES or len(inside) == len(target.leaders):
            patterns += [exact_pattern(name, target) for name in names if name in inside]
            continue
        exact, short = exact_pattern(layer, target), layer.rpartition("/")[2]
        can_be_typed = short and short == short.strip() and not exact.startswith("re:")
        is_unique = can_be_typed and Pattern(short).find(target).places == (layer,)
        patterns.append(short if is_unique else exact)
    trial = rematch(matching, replace(options, exclude=(*options.exclude, *map(Pattern, patterns))))
    if not trial.assigned or trial.mismatched:
        return ""
    return f"To train that layer afresh, add {options.spell('exclude', *patterns)}"


def offer_to_carry(matching: Matching, resized: Sequence[str]) -> str:
    """Names the shape options that suit all these variables, or says why a fused layer has none."""
    ways = {name: _ways_to_carry(matching, name, resized) for name in resized}
    fused = [name for name in resized if not ways[name] and _FUSED.search(name)]
    if fused:
        return (
            f"{first_few(fused, 3)} holds several parts side by side, such as gates. No slice "
            "or reshape of it means the same, so convert the arrays yourself, and pass them as a "
            "dict in a Part."
        )
    if not all(ways.values()):
        return ""
    options = dict.fromkeys(option for each in ways.values() for option in each)
    flags = " or ".join(f"--{matching.options.spell.flag_name(option)}" for option in options)
    return f"To carry values over, see {flags}."


def _ways_to_carry(matching: Matching, name: str, resized: Sequence[str]) -> list[str]:
    """Lists the options under which the variable's values would keep their meaning."""
    target = matching.target
    old, new = matching.conversions[name].shape, target.shape(name)
    if without_ones(old) == without_ones(new):
        uses = kernel_uses(matching, name)
        return [] if len(uses) > 1 and Use.TRANSPOSED_MATRIX in uses else ["reshape"]
    axes = [axis - len(old) for axis, (a, b) in enumerate(zip(old, new)) if a != b]
    if len(old) != len(new) or len(axes) != 1:
        return []
    if _FUSED.search(f"{name} {matching.found[name]}") or is_split(target, name):
        return []  # each part of its outputs would move
    place = target.place(name)
    is_convolution = place.member.use is Use.CONVOLUTION if place else len(new) > 3
    if is_convolution and axes == [-2]:
        return ["overlap", "input_channels"]
    if is_convolution and axes != [-1]:
        return []
    return ["overlap", "vocabulary"] if _counts_items(matching, name, axes[0], resized) else []


def _counts_items(matching: Matching, name: str, axis: int, resized: Sequence[str]) -> bool:
    """Tells whether an axis, counted from the end, has a layer's outputs or a table's rows."""
    target, place = matching.target, matching.target.place(name)
    if len(target.shape(name)) == 1:  # a longer bias means more outputs only if its kernel agrees
        scope = name.rpartition("/")[0]
        layer = [each for each in target.leaders if each.rpartition("/")[0] == scope]
        kernels = [each for each in layer if len(target.shape(each)) > 1 and each in matching.found]
        return not scope or not kernels or any(each in resized for each in kernels)
    if place:
        return axis == (-2 if place.member.use in (Use.TABLE, Use.TRANSPOSED_MATRIX) else -1)
    return axis == -1 or "embed" in name or order_by_name(name) is not Order.KERNEL
