"""Lets a CPU run a graph whose images have their channels first, which only a GPU could."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterator, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import TypeName, integers
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, const, identity_n, new_node

# Each takes an image as its first input, and gives one as its first output.
_ON_IMAGES = op_kinds.FUSED_NORMS | frozenset(
    "Conv2D Conv3D DepthwiseConv2dNative MaxPool AvgPool MaxPool3D AvgPool3D DepthToSpace "
    "SpaceToDepth".split()
)
# These take the shape of their result first, and the image third.
_TRANSPOSED = ("Conv2DBackpropInput", "Conv3DBackpropInputV2")
_BY_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")


def move_channels_last(graph: Graph) -> None:
    """Puts each such op between two transposes. Every tensor keeps its name and its value."""
    graph.put(*(new for node in graph if _is_due(node) for new in _rewritten(graph, node)))
    for name, function in graph.functions.items():
        if any(map(_is_due, function.nodes)):
            groups = (_rewritten(graph, n) if _is_due(n) else [n] for n in function.nodes)
            graph.functions[name] = function.edited(nodes=[n for group in groups for n in group])


def _is_due(node: Node) -> bool:
    return (node.op in _ON_IMAGES or node.op in _TRANSPOSED) and node.is_channels_first


def _rewritten(graph: Graph, node: Node) -> Iterator[Node]:
    rank, scope = len(str(node.attribute("data_format"))), f"{node.name}/channels_last"
    to_last, to_first = (0, *range(2, rank), 1), (0, rank - 1, *range(1, rank - 1))
    inputs, image = list(node.inputs), 2 if node.op in _TRANSPOSED else 0
    dtype, index = TypeName(node.dtype), TypeName("int32")
    yield from _transposed(f"{scope}/input", inputs[image], to_last, dtype)
    inputs[image] = TensorId(f"{scope}/input")
    if node.op in _TRANSPOSED:
        order = TensorId(f"{scope}/input/order")
        sizes = node.attribute("Tshape") or index
        yield new_node(
            f"{scope}/shape", "Gather", [inputs[0], order], Tparams=sizes, Tindices=index
        )
        inputs[0] = TensorId(f"{scope}/shape")
    moved = {key: _reordered(node.listed(key), to_last) for key in _BY_AXIS if node.listed(key)}
    data_format = "NHWC" if rank == 4 else "NDHWC"
    inner = node.with_inputs(inputs).with_attributes(data_format=data_format, **moved)
    yield replace(inner.with_attributes(_output_shapes=None), name=scope)
    yield from _transposed(f"{scope}/output", TensorId(scope), to_first, dtype)
    types_out = graph.output_types(node)
    results = [TensorId(f"{scope}/output"), *(TensorId(scope, n) for n in range(1, len(types_out)))]
    yield identity_n(node.name, results, types_out)


def _reordered(values: Sequence[object], order: Sequence[int]) -> tuple[object, ...]:
    """For an attribute with one value for each axis, or with two."""
    count = len(values) // len(order)
    return tuple(each for axis in order for each in values[axis * count : (axis + 1) * count])


def _transposed(name: str, tensor: TensorId, order: Sequence[int], dtype: TypeName) -> list[Node]:
    """The order waits for a pivot, which keeps it in the tensor's arm or loop."""
    pivot = new_node(f"{name}/pivot", "Rank", [tensor], T=dtype)
    axes = const(f"{name}/order", integers(order), [pivot.name])
    return [
        pivot,
        axes,
        new_node(name, "Transpose", [tensor, axes.tensor], T=dtype, Tperm=TypeName("int32")),
    ]
