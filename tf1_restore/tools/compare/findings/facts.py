"""States what the ops of a region do, in words that do not depend on how a library writes them."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from tf1_restore.core.string_enum import StringEnum
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.nodes import Node


class Topic(StringEnum):
    """What a fact is about, in the order in which they are looked at. One change brings others."""

    POOLING = "pooling"
    FORGET_BIAS = "forget_bias"
    ACTIVATION = "activation"
    EPSILON = "epsilon"
    SLOPE = "alpha"
    WINDOW = "the window"
    STRIDE = "the stride"
    DILATION = "the dilation"
    PADDING = "padding"
    RESIZING = "resizing"
    DIRECTION = "the direction"
    CONSTANT = "constant"
    TRANSPOSE = "the transpose"


class Fact(NamedTuple):
    """One thing that a node does, such as that its stride is 2x2."""

    topic: Topic
    text: str
    node: Node
    meaning: str = (
        ""  # where two texts can mean the same, as "divided by 2" and "multiplied by 0.5"
    )

    @property
    def key(self) -> str:
        return self.meaning or self.text


MAX_POOLING, AVERAGE_POOLING = "max pooling", "average pooling"
_POOLS = {
    **dict.fromkeys(("MaxPool", "MaxPoolV2", "MaxPool3D"), MAX_POOLING),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), AVERAGE_POOLING),
}
POOLINGS = {**_POOLS, "Max": MAX_POOLING, "Mean": AVERAGE_POOLING, "Sum": "sum pooling"}
_VERBS = {
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), "plus"),
    **dict.fromkeys(("RealDiv", "Div"), "divided by"),
    "Mul": "multiplied by",
    "Sub": "minus",
    "Pow": "to the power of",
    "Maximum": "at least",
    "Minimum": "at most",
}


def facts_of(forward: ForwardPass, nodes: Iterable[Node], in_a_norm: bool) -> Iterator[Fact]:
    """With `in_a_norm`, a mean is no pooling."""
    for node in (forward.nodes[each.name] for each in nodes if each.name in forward.nodes):
        if node.op in op_kinds.FUSED_NORMS:
            yield Fact(Topic.EPSILON, f"{node.attribute('epsilon') or 1e-4:.3g}", node)
        if node.op in op_kinds.CELLS:
            yield from _of_a_cell(node)
        if node.op in _VERBS:
            yield from _of_arithmetic(forward, node)
        if node.name in forward.activations:
            yield from _of_an_op_on_data(forward, node, in_a_norm)


def settings_of(forward: ForwardPass, node: Node) -> dict[str, str]:
    """The node's constant inputs and plain attributes, for a difference that no fact explains."""
    settings = {}
    for position, tensor in enumerate(node.inputs):
        source = forward.flat.nodes.get(forward.origin(tensor).node)
        if source and source.numbers is not None:
            settings[f"input {position + 1}"] = _numbers_text(source.numbers)
    for key in node.attribute_names():
        if not key.startswith(("_", "T")) and isinstance(node.attribute(key), (str, int, float)):
            settings[key] = str(node.attribute(key))
    return settings


def _of_a_cell(node: Node) -> Iterator[Fact]:
    bias = node.attribute("forget_bias")
    if bias is None:
        bias = 0 if node.op == "BlockLSTMV2" else 1
    yield Fact(Topic.FORGET_BIAS, f"{bias:g}", node)
    yield from (Fact(Topic.ACTIVATION, each, node) for each in ("Sigmoid", "Tanh"))


def _of_an_op_on_data(forward: ForwardPass, node: Node, in_a_norm: bool) -> Iterator[Fact]:
    op = node.op
    if op in op_kinds.ACTIVATIONS:
        yield Fact(Topic.ACTIVATION, op, node)
    if op == "LeakyRelu":
        yield Fact(Topic.SLOPE, f"{node.attribute('alpha') or 0.2:g}", node)
    if op in ("Minimum", "ClipByValue"):
        yield Fact(Topic.ACTIVATION, "clipping", node)
    takes_moments = in_a_norm or any(each.op in op_kinds.SQUARES for each in forward.operands(node))
    if op in _POOLS or (op in POOLINGS and not takes_moments):
        yield Fact(Topic.POOLING, POOLINGS[op], node)
    if node.attribute("padding") is not None:
        yield from _of_a_window(forward, node)
    if op.startswith("Reverse"):
        yield Fact(Topic.DIRECTION, "reversed", node)
    if op.startswith("Resize"):
        options = [key for key in ("align_corners", "half_pixel_centers") if node.attribute(key)]
        yield Fact(Topic.RESIZING, " with ".join([op[len("Resize") :], *options]), node)
    order = _constant_operand(forward, node, -1) if op == "Transpose" and node.inputs else None
    if order and list(order) != sorted(order):
        yield Fact(Topic.TRANSPOSE, str([int(axis) for axis in order]), node)


def _of_arithmetic(forward: ForwardPass, node: Node) -> Iterator[Fact]:
    """For an op on a constant and one other value."""
    constants = [_constant_operand(forward, node, at) for at in range(len(node.inputs))]
    if len(constants) != 2 or constants.count(None) != 1:
        return
    op, constant_first = node.op, constants[1] is None
    values, other = (
        constants[0] or constants[1] or (),
        forward.operands(node)[constants.index(None)],
    )
    text, users = _numbers_text(values), forward.users(node)
    if op != "Sub" and op in op_kinds.SUMS | {"Maximum"} and len(values) == 1:
        if any(user.op in op_kinds.ROOTS for user in users):
            yield Fact(Topic.EPSILON, f"{values[0]:.3g}", node)
            return
        if other.op in op_kinds.SPLITS and any(user.op == "Sigmoid" for user in users):
            yield Fact(Topic.FORGET_BIAS, text, node)
            return
    if other.name not in forward.activations:
        return
    kind, neutral = op, None
    if op in op_kinds.PRODUCTS:
        kind, neutral = "times", 1
    elif op in op_kinds.SUMS:
        kind, neutral = "plus", 0
    if constant_first and op in ("Sub", "RealDiv", "Div", "Pow"):
        yield Fact(Topic.CONSTANT, f"{text} {_VERBS[op]} the value", node)
    elif set(values) != {neutral}:
        inverses = {
            "Sub": [-each for each in values],
            "RealDiv": [1 / (each or 1) for each in values],
        }
        meaning = " ".join([kind, *(f"{each:.5g}" for each in inverses.get(op, values))])
        yield Fact(Topic.CONSTANT, f"{_VERBS[op]} {text}", node, meaning)


def _of_a_window(forward: ForwardPass, node: Node) -> Iterator[Fact]:
    """For a convolution or a pooling. Padding or dilation by an op before it counts as its own."""

    def spatial(values: Iterable[object]) -> list[object]:
        return list(values)[2:] if node.is_channels_first else list(values)[1:-1]

    for topic, key in ((Topic.WINDOW, "ksize"), (Topic.STRIDE, "strides")):
        if node.listed(key):
            yield Fact(topic, "x".join(map(str, spatial(node.listed(key)))), node)
    before = next(iter(forward.operands(node)), node)
    if before.op == "SpaceToBatchND":
        yield Fact(Topic.DILATION, str(max(_constant_operand(forward, before, 1) or [1])), node)
        return
    if node.op in op_kinds.KERNELS:
        yield Fact(Topic.DILATION, max(map(str, spatial(node.listed("dilations")) or [1])), node)
    mode, amounts = str(node.attribute("padding")), node.listed("explicit_paddings")
    modes = [] if mode == "EXPLICIT" else [mode]
    if before.op in op_kinds.PADDING:
        amounts = _constant_operand(forward, before, 1) or ()
        modes = [str(before.attribute("mode") or ""), *(each for each in modes if each != "VALID")]
    pairs = [list(each) for each in zip(amounts[::2], amounts[1::2])]
    explicit = str(spatial(pairs) if len(pairs) > 3 else pairs) if pairs else ""
    yield Fact(Topic.PADDING, " ".join(filter(None, [explicit, *modes])) or "explicit", node)


def _constant_operand(forward: ForwardPass, node: Node, position: int) -> tuple[float, ...] | None:
    """Its numbers, unless it is a frozen graph's weight."""
    operand = forward.operands(node)[position]
    return None if operand.name in forward.variables else operand.numbers


def _numbers_text(numbers: tuple[float, ...]) -> str:
    text = ", ".join(f"{each:.6g}" for each in numbers)
    return text if len(numbers) == 1 else f"[{text}]"
