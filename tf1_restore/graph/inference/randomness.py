"""Finds the random numbers that can change a result, and those that are dropout.

Dropout is known by what it computes: a random mask, and a division by the share that it keeps.
"""

from __future__ import annotations

import math
import operator
import random
from typing import Callable, Iterator

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.walking import walk

_SHIFTS_AND_SCALES = {"Add": operator.add, "AddV2": operator.add, "Mul": operator.mul}
_ARITHMETIC = {
    **_SHIFTS_AND_SCALES,
    **dict.fromkeys(("RealDiv", "Div", "DivNoNan"), lambda a, b: a / b if b else math.nan),
    "Sub": operator.sub,
}
_TAKES_A_SAMPLE = {
    *op_kinds.KERNELS,
    *op_kinds.CONCATS,
    *("Less", "LessEqual", "Greater", "GreaterEqual"),
}
_ROUNDING = 1e-2  # of a rate and its factor, each stored in 16 bits
_MAX_DEPTH = 8


def noisy_draws(forward: ForwardPass) -> list[Node]:
    """The random ops whose numbers matter. Those of a dropout that keeps everything do not."""
    draws = (node for node in forward if node.op in op_kinds.RANDOM)
    return [draw for draw in draws if not _has_no_effect(forward, draw, *_range(draw))]


def dropout_steps(forward: ForwardPass, draw: Node) -> list[tuple[Node, int]]:
    """The ops that mask and rescale, if the node draws for a dropout, with their data's positions.

    If each hands that operand on unchanged, the dropout is the identity. A mask that nothing makes
    up for is left out, since the graph does not say what inference does in its place.
    """
    if draw.op not in op_kinds.RANDOM:
        return []
    masks = _masks(forward, draw, 0, 1) if _range(draw) == (0, 1) else _around_one(forward, draw)
    return [step for mask in masks for step in _steps(forward, *mask)]


def disturbs_a_layer(forward: ForwardPass, draw: Node) -> bool:
    """Whether a draw masks, shifts or reorders what a layer takes, as noise for training does.

    A model that samples has a say in its numbers: it scales them, compares them with its
    probabilities, or takes them as an input.
    """

    flat = forward.flat  # which also shows a draw that picks a v1 branch

    def is_the_models(node: Node) -> bool:
        name = forward.origin(node.tensor).node
        return name in forward.activations or name in forward.weights

    def readers(node: Node) -> list[Node]:
        return [each for each in flat.users(node) if each.op not in op_kinds.SHAPE_ONLY]

    _, *noise = walk([flat.nodes[draw.name]], lambda n: [] if is_the_models(n) else readers(n))
    meetings = [
        node
        for node in noise
        if is_the_models(node) and node.op not in _TAKES_A_SAMPLE
        if not (node.op == "Mul" and "Normal" in draw.op)
    ]
    drawn = {node.name for node in noise if not is_the_models(node)}
    meetings += [  # the results of a v2 branch that it picks
        node
        for node in flat
        if any(c.op in op_kinds.IFS and c.inputs[0].node in drawn for c in node.calls_around)
    ]
    return any(node.op in op_kinds.KERNELS for node in walk(meetings, readers))


def _around_one(forward: ForwardPass, draw: Node) -> Iterator[tuple[Node, float]]:
    """Gaussian dropout has noise with a mean of 1 for its mask, which keeps everything."""
    for node in walk([draw], forward.users, 2) if "Normal" in draw.op else ():
        adds_one = node.op.startswith("Add") and (1,) in (n.numbers for n in forward.operands(node))
        if adds_one and node.name not in forward.activations:
            yield node, 1.0


def _range(draw: Node) -> tuple[float, float]:
    """The upper end is never quite reached."""
    return (0, 1) if "Uniform" in draw.op and "Int" not in draw.op else (-math.inf, math.inf)


def _has_no_effect(
    forward: ForwardPass, node: Node, low: float, high: float, depth: int = 0
) -> bool:
    """Whether each use of the node gives the same, whatever its value from `low` to `high`."""

    def is_constant(user: Node) -> bool:
        if user.op == "Floor":
            return high <= low // 1 + 1
        if len(user.inputs) != 2 or depth == _MAX_DEPTH:
            return False
        comes_first, other = _other_operand(forward, user, node)
        number = _scalar(forward, other, lambda _: math.nan)
        if user.op.startswith(("Greater", "Less")):
            # `u > 0` fails once in millions, so only the forms that dropout uses are certain.
            certain = user.op in (("GreaterEqual", "Less") if comes_first else ("LessEqual",))
            return number >= high or (certain and number <= low)
        if user.op not in _SHIFTS_AND_SCALES or math.isnan(number):
            return False
        if user.op == "Mul" and number == 0:
            return True
        ends = sorted(_SHIFTS_AND_SCALES[user.op](end, number) for end in (low, high))
        return _has_no_effect(forward, user, ends[0], ends[1], depth + 1)

    users = forward.users(node)
    return bool(users) and all(map(is_constant, users))


def _masks(
    forward: ForwardPass, node: Node, low: float, high: float
) -> Iterator[tuple[Node, float]]:
    """The masks that are made of a number from `low` to `high`, each with the share it keeps."""
    for user in _users(forward, node):
        if user.op == "Floor" and math.isclose(high - low, 1):  # floor(keep + uniform)
            yield user, low
        if len(user.inputs) != 2 or not low < high:
            continue
        comes_first, other = _other_operand(forward, user, node)
        number = _scalar(forward, other)
        if user.op.startswith(("Greater", "Less")):
            below = (number - low) / (high - low)
            yield user, below if user.op.startswith("Less") == comes_first else 1 - below
        elif user.op in _SHIFTS_AND_SCALES:
            apply = _SHIFTS_AND_SCALES[user.op]
            yield from _masks(forward, user, apply(low, number), apply(high, number))


def _steps(forward: ForwardPass, mask: Node, keep: float) -> Iterator[tuple[Node, int]]:
    """The division may be applied to the mask, to the data before it, or to their product."""
    for user in _users(forward, mask):
        if _rescaled_operand(forward, user, keep) is not None and keep != 1:
            yield from _steps(forward, user, 1.0)
            continue
        if user.op in op_kinds.CHOICES and _choices(forward, user) == [1, 0]:  # a cast, in effect
            yield from _steps(forward, user, keep)
            continue
        position = _masked_operand(forward, user, mask)
        if position is None:
            continue
        # A division that something else reads too is no part of the dropout.
        data = forward.operands(user)[position]
        beside = [data] if len(_users(forward, data)) == 1 else []
        beside += _users(forward, user)
        scalings = [(each, _rescaled_operand(forward, each, keep)) for each in beside]
        found = [(each, at) for each, at in scalings if at is not None][:1]
        if found or keep == 1:
            yield from [(user, position), *found]


def _choices(forward: ForwardPass, select: Node) -> list[float]:
    return [_scalar(forward, each) for each in forward.operands(select)[1:]]


def _masked_operand(forward: ForwardPass, node: Node, mask: Node) -> int | None:
    """The position of the data, in `data * mask` or `where(mask, data, 0)`."""
    operands = forward.operands(node)
    if node.op == "Mul" and len(operands) == 2:
        return 1 if operands[0] is mask else 0
    if node.op in ("Select", "SelectV2") and len(operands) == 3 and operands[0] is mask:
        return 1 if _scalar(forward, operands[2]) == 0 else None
    return None


def _rescaled_operand(forward: ForwardPass, node: Node, keep: float) -> int | None:
    """The position of the operand that the node divides by `keep`, if it does."""
    if node.op not in op_kinds.PRODUCTS or len(node.inputs) != 2:
        return None
    first, second = (_scalar(forward, each) for each in forward.operands(node))
    if node.op == "Mul":
        errors = [second * keep - 1, first * keep - 1]
    else:
        errors = [second / keep - 1] if keep else []
    # A factor of 1 must not pass for the one of a small rate.
    limit = min(_ROUNDING, abs(1 - keep) / 2)
    return next((at for at, error in enumerate(errors) if abs(error) <= limit), None)


def _arbitrary_rate(node: Node) -> float:
    """With it, `1 / (1 - rate)` is seen to undo `uniform >= rate`, whatever the rate will be."""
    return random.Random(node.name).uniform(0.1, 0.4)


def _scalar(
    forward: ForwardPass,
    node: Node,
    unknown: Callable[[Node], float] = _arbitrary_rate,
    depth: int = 0,
) -> float:
    """The value of a scalar such as `1 - keep_prob`. `unknown` gives one to what is fed."""
    numbers = {"ZerosLike": (0.0,), "OnesLike": (1.0,)}.get(node.op, node.numbers)
    if numbers and len(set(numbers)) == 1:
        return numbers[0]
    if node.constant and node.constant.fill is not None:
        return node.constant.fill
    operands = forward.operands(node) if depth < _MAX_DEPTH else []
    if node.op == "Fill" and operands:
        return _scalar(forward, operands[-1], unknown, depth + 1)
    if node.op == "StridedSlice" and operands and operands[0].op == "Const":  # one of equal rates
        return _scalar(forward, operands[0], lambda _: unknown(node), depth + 1)
    if node.op in _ARITHMETIC and len(operands) == 2 and any(e.op == "Const" for e in operands):
        first, second = (_scalar(forward, each, unknown, depth + 1) for each in operands)
        return float(_ARITHMETIC[node.op](first, second))
    return unknown(node)


def _other_operand(forward: ForwardPass, user: Node, node: Node) -> tuple[bool, Node]:
    """Whether `node` is the first of the user's two operands, and the other one."""
    first, second = forward.operands(user)
    return (True, second) if first is node else (False, first)


def _users(forward: ForwardPass, node: Node) -> list[Node]:
    """Without the ops by which control flow v2 keeps a value for the gradients."""
    return [user for user in forward.users(node) if user.op not in ("Merge", "TensorListPushBack")]
