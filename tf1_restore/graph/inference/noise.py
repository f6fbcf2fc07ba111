"""Finds the random numbers that can change a result. A dropout that keeps everything has none."""

from __future__ import annotations

import operator
from typing import Iterator, NamedTuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass

_ARITHMETIC = {"Sub": operator.sub, "Add": operator.add, "AddV2": operator.add, "Mul": operator.mul}
_MAX_DEPTH = 6


class _Range(NamedTuple):
    low: float
    high: float  # never quite reached


class Draw(NamedTuple):
    name: str
    is_seeded: bool  # by its input, so that it gives the same each time


def draws(forward: ForwardPass) -> Iterator[Draw]:
    for node in forward.nodes.values():
        if op_kinds.RANDOM.match(node.op):
            uniform = "Uniform" in node.op and "Int" not in node.op
            if not _is_quiet(forward, node, _Range(0, 1) if uniform else None, _MAX_DEPTH):
                yield Draw(node.name, node.op.startswith("Stateless"))


def _is_quiet(forward: ForwardPass, node: Node, values: _Range | None, depth: int) -> bool:
    """Whether every use of the node gives the same, whatever is drawn."""
    for user in forward.users(node):
        operands = forward.operands(user)
        others = [_number(forward, each, _MAX_DEPTH) for each in operands if each is not node]
        if user.op == "Floor" and values and values.high <= values.low // 1 + 1:
            continue
        if len(others) != 1 or others[0] is None or not depth:
            return False
        number, comes_first = others[0], operands[0] is node
        if user.op == "Mul" and number == 0:
            continue
        if user.op.startswith(("Greater", "Less")):
            # `u > 0` fails once in millions, so only the forms that dropout uses are certain.
            certain = user.op in (("GreaterEqual", "Less") if comes_first else ("LessEqual",))
            if values and (number >= values.high or (certain and number <= values.low)):
                continue
            return False
        if user.op not in ("Add", "AddV2", "Mul"):
            return False
        moved = values and _Range(*sorted(_ARITHMETIC[user.op](end, number) for end in values))
        if not _is_quiet(forward, user, moved, depth - 1):
            return False
    return bool(forward.users(node))


def _number(forward: ForwardPass, node: Node, depth: int) -> float | None:
    """The value of a scalar that is made of constants, such as `1 - keep_prob`."""
    values = numbers_in(node)
    if values is not None:
        return values[0] if len(set(values)) == 1 else None
    if node.op == "StridedSlice" and depth:  # one of several rates that are all the same
        return _number(forward, forward.operands(node)[0], depth - 1)
    if node.op not in _ARITHMETIC or len(node.inputs) != 2 or not depth:
        return None
    first, second = (_number(forward, each, depth - 1) for each in forward.operands(node))
    return None if first is None or second is None else _ARITHMETIC[node.op](first, second)
