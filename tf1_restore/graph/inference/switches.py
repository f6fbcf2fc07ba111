"""Finds a model's *switches*: the settings that turn training on, such as `keep_prob`."""

from __future__ import annotations

import re
from typing import Dict, Iterator, Union

from tf1_restore.core.index import ANY_SHAPE, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.walking import walk

Switches = Dict[str, Union[bool, float]]  # each node, with its value for inference

_MEANS_INFERENCE = re.compile(r"test|eval|infer|determin|predict|running|frozen|freeze", re.I)
_LOGIC = frozenset({"LogicalNot", "LogicalAnd", "LogicalOr", "Equal", "NotEqual"})
_REACH = 5


def find_switches(forward: ForwardPass) -> Switches:
    """For inference a flag is off, a `keep_prob` is 1, and a dropout rate or a noise level is 0."""
    switches: Switches = {}
    for name, node in forward.nodes.items():
        is_set_outside = node.op.startswith("Placeholder") or name in forward.variables
        if not is_set_outside or node.inlined or node.shape not in ((), (1,), ANY_SHAPE):
            continue
        if node.dtype == "bool" and (node.shape == () or _only_chooses(forward, node)):
            switches[name] = bool(_MEANS_INFERENCE.search(name.rpartition("/")[2]))
        elif is_float(node.dtype):
            value = _value_without_noise(forward, node)
            if value is not None:
                switches[name] = value
    return switches


def _only_chooses(forward: ForwardPass, flag: Node) -> bool:
    """Tells a flag of unknown shape from a mask. A condition's arms are not among its users."""
    return all(node.op in _LOGIC for node in walk(forward.users(flag), forward.users, 2))


def _value_without_noise(forward: ForwardPass, setting: Node) -> float | None:
    """Follows the setting to where it meets a random number, through any `1 - setting`."""

    def further(step: tuple[Node, bool]) -> Iterator[tuple[Node, bool]]:
        node, is_flipped = step
        for user in forward.users(node):
            if user.op == "Sub" and forward.operands(user)[0].numbers == (1.0,):
                yield user, not is_flipped
            elif user.op in op_kinds.CHOICES:
                yield user, is_flipped

    for node, is_flipped in walk([(setting, False)], further, _REACH):
        for user in forward.users(node):
            operands = forward.operands(user)
            if any(_is_noise(forward, each) for each in operands if each is not node):
                value = _value_that_silences(user, comes_first=operands[0] is node)
                if value is not None:
                    return 1 - value if is_flipped else value
    return None


def _value_that_silences(meeting: Node, comes_first: bool) -> float | None:
    """The value of a setting at which the random number that it meets makes no difference."""
    if meeting.op in ("Add", "AddV2"):  # floor(keep_prob + uniform)
        return 1.0
    if meeting.op.startswith(("Greater", "Less")):  # uniform < keep_prob, or uniform >= rate
        return 1.0 if meeting.op.startswith("Greater") == comes_first else 0.0
    return 0.0 if meeting.op == "Mul" else None


def _is_noise(forward: ForwardPass, node: Node) -> bool:
    """Whether it is a random number, which `random_uniform` and its kin shift and stretch."""
    near = walk([node], forward.operands_through(op_kinds.SUMS | op_kinds.PRODUCTS), 2)
    is_drawn = any(each.op in op_kinds.RANDOM for each in near)
    return is_drawn and not any(name in forward.variables for name, _ in node.inputs)
