"""What the ops between two cuts do, in words that do not depend on how they are spelt."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from tf1_restore.core.string_enum import StringEnum
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, Ref, listed, numbers_in
from tf1_restore.tools.compare.models.model import PreparedModel


class Topic(StringEnum):
    """In the order in which they are looked at: a change in one brings others with it."""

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
    topic: Topic
    key: str  # equal for two spellings of one thing
    text: str
    node: str
    op: str  # the node's type


MAX_POOLING, AVERAGE_POOLING = "max pooling", "average pooling"
_POOLS = {
    **dict.fromkeys(("MaxPool", "MaxPoolV2", "MaxPool3D"), MAX_POOLING),
    **dict.fromkeys(("AvgPool", "AvgPool3D"), AVERAGE_POOLING),
}
_GLOBAL_POOLS = {"Max": MAX_POOLING, "Mean": AVERAGE_POOLING, "Sum": "sum pooling"}
POOLINGS = {**_POOLS, **_GLOBAL_POOLS}
_VERBS = {
    "Mul": "multiplied by",
    "RealDiv": "divided by",
    "Div": "divided by",
    "Sub": "minus",
    "Add": "plus",
    "AddV2": "plus",
    "BiasAdd": "plus",
    "Pow": "to the power of",
    "Maximum": "at least",
    "Minimum": "at most",
}


def facts_of(model: PreparedModel, nodes: Iterable[Node], in_a_norm: bool) -> Iterator[Fact]:
    """With `in_a_norm`, a mean is no pooling."""
    for each in nodes:
        node = model.forward.nodes.get(each.name)
        for topic, key, *text in _facts(model, node, in_a_norm) if node else ():
            yield Fact(Topic(topic), key, text[0] if text else key, each.name, each.op)


def _facts(model: PreparedModel, node: Node, in_a_norm: bool) -> Iterator[tuple[str, ...]]:
    op = node.op
    if op in op_kinds.FUSED_NORMS:
        yield Topic.EPSILON, f"{node.attribute('epsilon') or 1e-4:.3g}"
    if op in op_kinds.CELLS:
        bias = node.attribute("forget_bias")
        yield Topic.FORGET_BIAS, f"{float(op != 'BlockLSTMV2') if bias is None else bias:g}"
        yield from ((Topic.ACTIVATION, each) for each in ("Sigmoid", "Tanh"))
    if op in _VERBS:
        yield from _arithmetic(model, node)
    if not model.is_data((node.name, 0)):
        return
    if op in op_kinds.ACTIVATIONS:
        yield Topic.ACTIVATION, op
    if op == "LeakyRelu":
        yield Topic.SLOPE, f"{node.attribute('alpha') or 0.2:g}"
    if op in ("Minimum", "ClipByValue"):
        yield Topic.ACTIVATION, "clipping"
    of_squares = any(each.op in op_kinds.SQUARES for each in model.forward.operands(node))
    if op in _POOLS or (op in _GLOBAL_POOLS and not in_a_norm and not of_squares):
        yield Topic.POOLING, _POOLS.get(op) or _GLOBAL_POOLS[op]
    if node.attribute("padding") is not None:
        yield from _window(model, node)
    if op.startswith("Reverse"):
        yield Topic.DIRECTION, "reversed"
    if op.startswith("Resize"):
        options = [key for key in ("align_corners", "half_pixel_centers") if node.attribute(key)]
        yield Topic.RESIZING, " with ".join([op[len("Resize") :], *options])
    order = _numbers(model, node.inputs[-1]) if op == "Transpose" and node.inputs else None
    if order and list(order) != sorted(order):
        yield Topic.TRANSPOSE, str([int(axis) for axis in order])


def _arithmetic(model: PreparedModel, node: Node) -> Iterator[tuple[str, ...]]:
    forward, op = model.forward, node.op
    constants = [_numbers(model, ref) for ref in node.inputs]
    if len(constants) != 2 or sum(each is not None for each in constants) != 1:
        return
    comes_first = constants[0] is not None
    values, other = constants[not comes_first] or (), forward.operands(node)[comes_first]
    number = ", ".join(f"{value:.6g}" for value in values)
    number, users = f"[{number}]" if values[1:] else number, forward.users(node)
    if op != "Sub" and op in op_kinds.SUMS | {"Maximum"} and len(values) == 1:
        if any(user.op in op_kinds.ROOTS for user in users):
            yield Topic.EPSILON, f"{values[0]:.3g}"
            return
        if other.op in op_kinds.SPLITS and any(user.op == "Sigmoid" for user in users):
            yield Topic.FORGET_BIAS, number
            return
    neutral = 1 if op in op_kinds.PRODUCTS else 0 if op in op_kinds.SUMS else None
    if other.name not in forward.activations or (set(values) == {neutral} and not comes_first):
        return
    if comes_first and op in ("Sub", "RealDiv", "Div", "Pow"):
        yield Topic.CONSTANT, f"{number} {_VERBS[op]} the value"
        return
    if set(values) == {neutral}:
        return
    inverse = {"Sub": [-v for v in values], "RealDiv": [1 / (v or 1) for v in values]}
    kind = "times" if op in op_kinds.PRODUCTS else "plus" if op in op_kinds.SUMS else op
    key = " ".join([kind, *(f"{value:.5g}" for value in inverse.get(op, values))])
    yield Topic.CONSTANT, key, f"{_VERBS[op]} {number}"


def _window(model: PreparedModel, node: Node) -> Iterator[tuple[str, ...]]:
    first = str(node.attribute("data_format")).startswith("NC")

    def spatial(values: Iterable[object]) -> list[object]:
        return list(values)[2:] if first else list(values)[1:-1]

    for topic, key in ((Topic.WINDOW, "ksize"), (Topic.STRIDE, "strides")):
        if listed(node, key):
            yield topic, "x".join(map(str, spatial(listed(node, key))))
    before = model.forward.operands(node)[:1]
    rates: Iterable[object] = spatial(listed(node, "dilations")) or [1]
    if before and before[0].op == "SpaceToBatchND":
        yield Topic.DILATION, str(max(_numbers(model, before[0].inputs[1]) or [1]))
        return
    if node.op in op_kinds.KERNELS:
        yield Topic.DILATION, max(map(str, rates))
    mode, amounts = str(node.attribute("padding")), listed(node, "explicit_paddings")
    if before and before[0].op in op_kinds.PADDING:
        amounts = _numbers(model, before[0].inputs[1]) or ()
        mode = " ".join([str(before[0].attribute("mode") or ""), "" if mode == "VALID" else mode])
    pairs = [list(each) for each in zip(amounts[::2], amounts[1::2])]
    explicit = str(spatial(pairs) if len(pairs) > 3 else pairs) if pairs else ""
    yield Topic.PADDING, f"{explicit} {mode.replace('EXPLICIT', '').strip()}".strip() or "explicit"


def _numbers(model: PreparedModel, ref: Ref) -> tuple[float, ...] | None:
    node = model.forward.nodes.get(ref[0])
    if node is None or node.name in model.forward.variables:
        return None
    return numbers_in(node)
