"""Finds dropout by what it computes: a random mask, and a division by the share that it keeps."""

from __future__ import annotations

import math
import operator
import random
from typing import Iterator

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.training_ops import IN_GRADIENTS

_ARITHMETIC = {
    **dict.fromkeys(("Add", "AddV2"), operator.add),
    **dict.fromkeys(("RealDiv", "Div", "DivNoNan"), lambda a, b: a / b if b else math.nan),
    "Sub": operator.sub,
    "Mul": operator.mul,
}
_ROUNDING = 1e-2  # of a rate and its factor, each stored in 16 bits


def dropout_steps(forward: ForwardPass) -> dict[str, int]:
    """The ops that mask and rescale, each with the position of the operand that it acts on.

    If each hands that operand on unchanged, every dropout is the identity. A mask that nothing
    makes up for is left out, since the graph does not say what inference does in its place.
    """
    return dict(step for node in forward.nodes.values() for step in steps_from(forward, node))


def steps_from(forward: ForwardPass, node: Node) -> list[tuple[str, int]]:
    """Those of the dropout whose random numbers this node draws, if it does."""
    if not op_kinds.RANDOM.match(node.op) or "Uniform" not in node.op or "Int" in node.op:
        return []
    return [step for mask in _masks(forward, node, 0.0, 1.0) for step in _steps(forward, *mask)]


def _masks(
    forward: ForwardPass, draw: Node, low: float, high: float
) -> Iterator[tuple[Node, float]]:
    """The masks that are made of a number from `low` to `high`, each with the share it keeps."""
    for user in _users(forward, draw):
        if user.op == "Floor" and math.isclose(high - low, 1):  # floor(keep + uniform)
            yield user, low
        if len(user.inputs) != 2 or not low < high:
            continue
        comes_first = user.inputs[0][0] == draw.name
        other = _value(forward, forward.operands(user)[comes_first])
        if user.op.startswith(("Greater", "Less")):
            below = (other - low) / (high - low)
            yield user, below if user.op.startswith("Less") == comes_first else 1 - below
        elif user.op in ("Add", "AddV2", "Mul"):
            apply = _ARITHMETIC[user.op]
            yield from _masks(forward, user, apply(low, other), apply(high, other))


def _steps(forward: ForwardPass, mask: Node, keep: float) -> Iterator[tuple[str, int]]:
    """The division may be applied to the mask, to the data before it, or to their product."""
    for user in _users(forward, mask):
        if _rescaled(forward, user, keep) is not None and keep != 1:
            yield from _steps(forward, user, 1.0)
            continue
        position = _masked(forward, user, mask)
        if position is None:
            continue
        # A division that something else reads too is no part of the dropout.
        data = forward.operands(user)[position]
        beside = [data] if len(_users(forward, data)) == 1 else []
        beside += _users(forward, user)
        scalings = [(each.name, _rescaled(forward, each, keep)) for each in beside]
        found = [(name, at) for name, at in scalings if at is not None][:1]
        if found or keep == 1:
            yield from [(user.name, position), *found]


def _masked(forward: ForwardPass, node: Node, mask: Node) -> int | None:
    """The position of the data, in `data * mask` or `where(mask, data, 0)`."""
    operands = forward.operands(node)
    if node.op == "Mul" and len(operands) == 2:
        return int(operands[0] is mask)
    if node.op in ("Select", "SelectV2") and len(operands) == 3 and operands[0] is mask:
        return 1 if _value(forward, operands[2]) == 0 else None
    return None


def _rescaled(forward: ForwardPass, node: Node, keep: float) -> int | None:
    """The position of the operand that the node divides by `keep`, if it does."""
    if node.op not in op_kinds.PRODUCTS or len(node.inputs) != 2:
        return None
    first, second = (_value(forward, each) for each in forward.operands(node))
    if node.op == "Mul":
        errors = [second * keep - 1, first * keep - 1]
    else:
        errors = [second / keep - 1] if keep else []
    # A factor of 1 must not pass for the one of a small rate.
    limit = min(_ROUNDING, abs(1 - keep) / 2)
    return next((at for at, error in enumerate(errors) if abs(error) <= limit), None)


def _value(forward: ForwardPass, node: Node, depth: int = 8) -> float:
    """The value of a scalar. What is fed or computed stands for an arbitrary number of its own.

    So `1 / (1 - rate)` is seen to undo `uniform >= rate`, whatever the rate will be.
    """
    values = (0.0,) if node.op == "ZerosLike" else numbers_in(node)
    if values and len(set(values)) == 1:
        return values[0]
    operands = forward.operands(node)
    if node.op == "Fill" and operands:
        return _value(forward, operands[-1], depth - 1)
    has_a_constant = len(operands) == 2 and any(each.op == "Const" for each in operands)
    if node.op in _ARITHMETIC and has_a_constant and depth > 0:
        return float(_ARITHMETIC[node.op](*(_value(forward, e, depth - 1) for e in operands)))
    return random.Random(node.name).uniform(0.1, 0.4)


def _users(forward: ForwardPass, node: Node) -> list[Node]:
    """Without the gradients, and the ops by which control flow v2 keeps a value for them."""
    users = (user for user in forward.users(node) if not IN_GRADIENTS.search(user.name))
    return [user for user in users if user.op not in ("Merge", "TensorListPushBack")]
