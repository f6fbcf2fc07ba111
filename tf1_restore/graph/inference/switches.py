"""Finds a model's *switches*: the settings that turn training on, such as `keep_prob`."""

from __future__ import annotations

import re
from typing import Dict, Iterable, Iterator, Union

from tf1_restore.core.index import ANY_SHAPE, is_float
from tf1_restore.core.names import words_in
from tf1_restore.graph import op_kinds
from tf1_restore.graph.control_flow import Contexts
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.walking import walk

Switches = Dict[str, Union[bool, float]]  # each node, with its value for inference

# Whole words of a flag's name.
_MEANS_INFERENCE = re.compile(
    r"(is)?(test(ing)?|eval(uat(e|ing|ion))?|infer(ence)?|deterministic|predict(ing|ion)?|running"
    r"|frozen|freeze)"
)
_MEANS_TRAINING = re.compile(r"(is)?train(ing)?|learning|phase")
_ONLY_IN_TRAINING = op_kinds.OpPattern(
    f"{op_kinds.RANDOM.pattern}|{op_kinds.UPDATES.pattern}|FusedBatchNorm|SquaredDifference"
)
_LOGIC = frozenset({"LogicalNot", "LogicalAnd", "LogicalOr", "Equal", "NotEqual"})
_IN_AN_ARM = op_kinds.ARITHMETIC | op_kinds.PASS_THROUGH | {"Mean", "Floor", "GreaterEqual"}
_REACH = 5


def find_switches(forward: ForwardPass) -> Switches:
    """For inference a flag is off, a `keep_prob` is 1, and a dropout rate or a noise level is 0."""
    switches: Switches = {}
    for name, node in forward.nodes.items():
        is_set_outside = node.op.startswith("Placeholder") or name in forward.variables
        if not is_set_outside or node.inlined or node.shape not in ((), (1,), ANY_SHAPE):
            continue
        if node.dtype == "bool" and (node.shape == () or _only_chooses(forward, node)):
            switches[name] = _has_a_word(name, _MEANS_INFERENCE)
        elif is_float(node.dtype):
            value = _value_without_noise(forward, node)
            if value is not None:
                switches[name] = value
    return switches


def training_switches(forward: ForwardPass) -> Switches:
    """Without the flags that choose something else, such as `use_attention`."""

    def is_for_training(name: str) -> bool:
        is_named_so = any(_has_a_word(name, each) for each in (_MEANS_INFERENCE, _MEANS_TRAINING))
        if is_named_so or forward.nodes[name].dtype != "bool":
            return True
        controlled = (forward.nodes.get(each) for each in controlled_by(forward, [name]))
        return any(node and node.op in _ONLY_IN_TRAINING for node in controlled)

    return {name: value for name, value in find_switches(forward).items() if is_for_training(name)}


def controlled_by(forward: ForwardPass, settings: Iterable[str]) -> set[str]:
    """The nodes in the branches that these nodes choose among, and those that apply their rates."""
    flat, conditions = forward.flat, set(settings)  # which grows by what is made of them alone
    contexts = Contexts(flat if conditions else Graph())
    found: set[str] = set()
    for node in flat if conditions else ():
        others = [each for each in node.inputs if each.node not in conditions]
        if len(others) < len(node.inputs) and node.op not in op_kinds.SHAPE_ONLY:
            found.add(node.name)
            if not any(map(forward.is_data, others)):
                conditions.add(node.name)
        around = [each.condition for each in contexts.of(node.tensor) if each.condition]
        around += [call.inputs[0] for call in node.calls_around if call.op in op_kinds.IFS]
        if any(each.node in conditions for each in around):
            found.add(node.name)
        elif node.op.startswith("Select") and node.inputs[0].node in conditions:
            arms = walk([node], flat.operands_through(_IN_AN_ARM), _REACH)
            found.update(each.name for each in arms)
    return found


def _has_a_word(name: str, words: re.Pattern[str]) -> bool:
    return any(map(words.fullmatch, words_in(name.rpartition("/")[2])))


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
