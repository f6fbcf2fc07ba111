"""Offers a change of arrangement for a mismatch, where the values would keep their meaning."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Sequence, Tuple

from tf1_restore.core.index import Shape, without_ones
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers import Layer
from tf1_restore.graph.op_kinds import SPLITS
from tf1_restore.graph.uses import KERNEL_USES, Use
from tf1_restore.planning.filters.patterns import exact_pattern
from tf1_restore.planning.fixes.suggestions import replan
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.torch_layout.arrangements import across_a_flatten
from tf1_restore.planning.torch_layout.axes import Order, Orders, order_by_name
from tf1_restore.planning.torch_layout.names import looks_like_torch

Axes = Tuple[int, ...]

_MAX_PATTERNS = 4
_MATRICES = {Use.MATRIX, Use.TRANSPOSED_MATRIX}
_FUSED = re.compile(
    r"lstm|(?<![a-z])gru(?!n)|rnn|_cell|recurrent|qkv|in_proj|c_attn", re.IGNORECASE
)


def _known_orders(old: Shape, new: Shape) -> list[Axes]:
    """Of the orders in which frameworks store a kernel, those that turn `old` into `new`."""
    rank = len(old)
    window = tuple(range(2, rank))
    orders = (
        (*window, 1, 0),  # out, in, window
        (*range(1, rank), 0),  # out, window, in
        (*range(rank - 2), rank - 1, rank - 2),  # window, out, in
        (*window, 0, 1),  # in, out, window
    )
    fitting = [axes for axes in orders if rank > 1 and tuple(old[a] for a in axes) == new != old]
    return list(dict.fromkeys(fitting))


def offer_layout(matching: Matching, unmet: Sequence[str]) -> str:
    """Empty unless the source has PyTorch's names, and the option is off."""
    if matching.torch or not looks_like_torch(matching.source.leaders):
        return ""
    settings = matching.options.settings.copy()
    settings["layout"] = "torch"
    trial = replan(matching, replace(matching.options, settings=settings))
    if len(trial.assigned) + len(trial.torch.open if trial.torch else ()) < len(matching.assigned):
        return ""  # the user's own rules already do its work
    cured = sum(name in trial.assigned for name in unmet)
    reach = f" That would match {cured:,} of {len(unmet):,}." if cured else ""
    option = matching.options.spell("layout", "torch")
    return (
        f"The source has PyTorch's names, and so its axes.{reach} To translate both, add {option}"
    )


def transposable(matching: Matching) -> dict[Axes, list[str]]:
    """The mismatched weights that are likely stored with their axes in another order."""
    names = [n for n in matching.mismatched if n in matching.found]
    names = [name for name in names if name not in matching.target.followers]
    # Where the bias differs too, the layer has other widths, which only happen to be the same two.
    widened = {n.rpartition("/")[0] for n in names if _is_resized(*shapes_of(matching, n))}
    orders: dict[str, list[Axes]] = {}
    for name in names:
        old, new = shapes_of(matching, name)
        is_as_stored = without_ones(old) == without_ones(new)
        if matching.torch and is_as_stored and matching.shapes.get(name, old) != old:
            orders[name] = [tuple(range(len(old)))]  # it was in TensorFlow's order all along
        elif name.rpartition("/")[0] not in widened and _uses(matching, name) in (set(), _MATRICES):
            orders[name] = _known_orders(old, new)
    # One source stores its kernels in one way, so those that fit only one order settle the others.
    votes = Counter(axes for each in orders.values() for axes in each)
    groups: dict[Axes, list[str]] = {}
    for name, each in orders.items():
        for axes in each:
            if votes[axes] == max(map(votes.__getitem__, each)):
                groups.setdefault(axes, []).append(name)
    return groups


def _is_resized(old: Shape, new: Shape) -> bool:
    return sorted(without_ones(old)) != sorted(without_ones(new))


def _uses(matching: Matching, name: str) -> set[Use]:
    """What the two graphs use a kernel as; nothing unless both show it plainly."""
    old = matching.source.place(matching.found[name])
    new = old and matching.target.place(name)
    members = (old[1], new[1]) if old and new else ()
    is_plain = all(each.use in KERNEL_USES and not each.route.permuted for each in members)
    return {each.use for each in members if is_plain}


def offer_transposes(matching: Matching) -> list[str]:
    groups, lines = transposable(matching), []
    if any(len(axes) > 2 for axes in groups):  # the source has its images' channels first
        flattened = across_a_flatten(groups.get((1, 0), ()), Orders(matching.target))
        groups[1, 0] = [name for name in groups.get((1, 0), ()) if name not in flattened]
        if flattened:
            lines.append(
                f"{first_few(flattened)} meets a flattened image, whose channels the source has "
                "first. A transpose is right only once both models flatten alike."
            )
    for axes, names in groups.items():
        count = counted(len(names), "variable")
        is_kept = list(axes) == sorted(axes)
        lead = (
            f"keep the axes of {count} as they are" if is_kept else f"transpose {count} into shape"
        )
        if any(other != axes and set(names) & set(groups[other]) for other in groups):
            sizes = [*(["window"] * (len(axes) - 2)), "in", "out"]
            stored = ", ".join(dict.fromkeys(sizes[axes.index(n)] for n in range(len(axes))))
            lead += f", if you know that the source stores ({stored})"
        lines += [f"To {lead}, add {transpose_option(matching, names, axes)}"] if names else []
    return lines


def offer_to_carry(matching: Matching, names: Sequence[str]) -> str:
    """For variables of other sizes: the options that suit them all, or why there are none."""
    ways = {name: _ways_to_carry(matching, name, names) for name in names}
    fused = [name for name in names if not ways[name] and _FUSED.search(name)]
    if fused:
        return (
            f"{first_few(fused, 3)} holds several parts side by side, such as gates, or the two "
            "biases of a CuDNN layer. No slice or reshape of it means the same, so convert the "
            "arrays yourself, and pass them as a dict in a Part."
        )
    kinds = dict.fromkeys(kind for each in ways.values() for kind in each)
    flags = " or ".join(f"--{matching.options.spell.flag_name(kind)}" for kind in kinds)
    return f"To carry values over, see {flags}." if kinds and all(ways.values()) else ""


def _ways_to_carry(matching: Matching, name: str, changed: Sequence[str]) -> list[str]:
    target = matching.target
    old, new = matching.shapes.get(name, shapes_of(matching, name)[0]), target.entries[name].shape
    if without_ones(old) == without_ones(new):
        uses = _uses(matching, name)
        return [] if len(uses) > 1 and Use.TRANSPOSED_MATRIX in uses else ["reshape"]
    axes = [axis - len(old) for axis, sizes in enumerate(zip(old, new)) if len(set(sizes)) > 1]
    if len(old) != len(new) or len(axes) != 1 or _FUSED.search(f"{name} {matching.found[name]}"):
        return []
    scope, place = name.rpartition("/")[0], target.place(name)
    if place and _is_split(place[0], target.structure().forward):
        return []  # each part of its outputs would move
    if len(new) == 1:  # alone, a longer bias is not one of more outputs
        layer = [n for n in target.leaders if n.rpartition("/")[0] == scope]
        kernels = [n for n in layer if target.entries[n].shape[1:] and n in matching.found]
        grows = any(n in changed for n in kernels) or not (scope and kernels)
    elif place:
        grows = axes == [-2 if place[1].use in (Use.TABLE, Use.TRANSPOSED_MATRIX) else -1]
        grows = grows or (place[1].use is Use.BIAS and len(without_ones(new)) == 2)
    else:
        grows = axes == [-1] or "embed" in name or order_by_name(name) is not Order.KERNEL
    is_window = place[1].use is Use.CONVOLUTION if place else len(new) > 3
    if axes == [-2] and is_window:
        return ["overlap", "input_channels"]
    return ["overlap", "vocabulary"] if grows and (axes == [-1] or not is_window) else []


def _is_split(layer: Layer, forward: ForwardPass) -> bool:
    return any(user.op in SPLITS for n in layer.nodes for user in forward.users(forward.nodes[n]))


def transpose_option(matching: Matching, names: Sequence[str], axes: Axes) -> str:
    patterns = _by_last_segment(matching, names, axes) if len(names) > _MAX_PATTERNS else []
    patterns = patterns or [exact_pattern(n, matching.target) for n in names[:_MAX_PATTERNS]]
    # Without axes after it, a name's own "=" would be taken for the start of them.
    ending = "" if axes == (1, 0) and "=" not in "".join(patterns) else f"={axes_text(axes)}"
    option = matching.options.spell("transpose", *(pattern + ending for pattern in patterns))
    complete = len(names) <= _MAX_PATTERNS or patterns[0].startswith("**/")
    return option if complete else f"{option}, and so on"


def _by_last_segment(matching: Matching, names: Sequence[str], axes: Axes) -> list[str]:
    """Patterns such as `**/kernel`, if the transpose fits all that they take and none has one."""
    leaves = dict.fromkeys(name.rpartition("/")[2] for name in names)
    for name in matching.found:
        old, new = shapes_of(matching, name)
        if len(old) == len(axes) and not leaves.keys().isdisjoint(name.split("/")):
            changed = (
                name not in names and name in matching.assigned and matching.assigned[name].steps
            )
            if changed or tuple(old[axis] for axis in axes) != new:
                return []
    plain = matching.options.settings["match"] == "auto" and all(
        leaf.isidentifier() for leaf in leaves
    )
    return [f"**/{leaf}" for leaf in leaves] if plain and len(leaves) <= _MAX_PATTERNS else []


def shapes_of(matching: Matching, name: str) -> tuple[Shape, Shape]:
    return matching.source.entries[matching.found[name]].shape, matching.target.entries[name].shape


def axes_text(axes: Sequence[int]) -> str:
    return ",".join(map(str, axes))
