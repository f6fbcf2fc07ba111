"""Finds the placeholders that are settings and not data, each with its value for inference."""

from __future__ import annotations

import re

from tf1_restore.core.index import ANY_SHAPE, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass

_MEANS_INFERENCE = re.compile(r"test|eval|infer|determin|predict|running|frozen|freeze", re.I)
_REACH = 6


def inference_settings(forward: ForwardPass) -> dict[str, bool | float]:
    """By node. A flag is off, a `keep_prob` is 1, and a dropout rate or a noise level is 0."""
    settings: dict[str, bool | float] = {}
    for name, node in forward.nodes.items():
        dtype, shape = node.attribute("dtype"), node.attribute("shape")
        is_set_outside = node.op.startswith("Placeholder") or name in forward.variables
        if not is_set_outside or shape not in ((), (1,), ANY_SHAPE, None):
            continue
        if dtype == "bool" and (shape == () or _chooses(node, forward)):
            settings[name] = bool(_MEANS_INFERENCE.search(name.rpartition("/")[2]))
        elif is_float(str(dtype)):
            quiet = _value_without_noise(node, forward)
            if quiet is not None:
                settings[name] = quiet
    return settings


def _chooses(flag: Node, forward: ForwardPass) -> bool:
    """Of unknown shape, it may be a mask. A condition's arms do not count among its users."""
    logic = frozenset({flag.op, "LogicalNot", "LogicalAnd", "LogicalOr", "Equal", "NotEqual"})
    reached = (node for ring in forward.rings([flag], forward.users, logic, 3) for node in ring)
    return all(node.op in logic for node in reached)


def _value_without_noise(setting: Node, forward: ForwardPass) -> float | None:
    """Follows the setting to where it meets a random number, through any `1 - setting`."""
    ring = [(setting, False)]
    for _ in range(_REACH):
        further = []
        for node, flipped in ring:
            for user in forward.users(node):
                operands = forward.operands(user)
                others = [each for each in operands if each.name != node.name]
                if any(_is_noise(each, forward) for each in others):
                    quiet = _quiet_value(user, comes_first=operands[0].name == node.name)
                    if quiet is not None:
                        return float(quiet != flipped)
                elif user.op == "Sub" and numbers_in(operands[0]) == (1.0,):
                    further.append((user, not flipped))
                elif user.op in op_kinds.CHOICES:
                    further.append((user, flipped))
        ring = further
    return None


def _quiet_value(meeting: Node, comes_first: bool) -> bool | None:
    """True where the setting is the share that is kept."""
    if meeting.op in ("Add", "AddV2"):  # floor(keep_prob + uniform)
        return True
    if meeting.op.startswith(("Greater", "Less")):  # uniform >= rate, or uniform < keep_prob
        return meeting.op.startswith("Greater") == comes_first
    return False if meeting.op == "Mul" else None


def _is_noise(node: Node, forward: ForwardPass) -> bool:
    """A random number, which `random_uniform` and its kin shift and stretch."""
    rings = forward.rings([node], forward.operands, op_kinds.SUMS | op_kinds.PRODUCTS, 2)
    drawn = any(op_kinds.RANDOM.match(each.op) for ring in rings for each in ring)
    return drawn and not any(name in forward.variables for name, _ in node.inputs)
