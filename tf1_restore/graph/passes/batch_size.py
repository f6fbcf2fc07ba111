"""Opens a batch size that a graph has fixed, in its inputs and in the sizes that came of them.

It goes by the number alone, so the result must be checked by running it.
"""

from __future__ import annotations

import re
from typing import Callable, Sequence

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.graph.attributes import Constant, Dimensions, TypeName, integers
from tf1_restore.graph.control_flow import Contexts
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, const, new_node

# For each op that takes the size of its result, the position of that operand.
_SIZE_OPERANDS = {
    **dict.fromkeys(("Reshape", "Tile", "BroadcastTo"), 1),
    **dict.fromkeys(("Fill", "Conv2DBackpropInput", "Conv3DBackpropInputV2"), 0),
    **dict.fromkeys(("RandomUniform", "RandomStandardNormal", "TruncatedNormal"), 0),
    "Slice": 2,
}
_FOLDED = re.compile(r"(^|/)(Shape|Size|element_shape)(_\d+)?$")
_INT = TypeName("int32")


def open_batch_size(
    graph: Graph,
    inputs: Sequence[str],
    size: int,
    shape_of: Callable[[TensorId], Shape],
    folded_too: bool,
) -> None:
    """Afterwards these placeholders take any number of examples, where they took `size`.

    Args:
        folded_too: Also opens the constants that TensorFlow put in place of `tf.shape` and
            `tf.size`. Nothing shows whether one was of the data, or of a weight.
    """
    forward, contexts = ForwardPass(graph), Contexts(graph)
    opener = _Opener(graph, inputs[0], size)
    for node in graph:
        if node.name in inputs:
            graph.put(node.with_attributes(shape=Dimensions((-1, *node.shape[1:]))))
        elif node.name in forward.weights and node.op != "Tile":
            continue
        elif node.op == "Reshape" and forward.is_data(node.inputs[0]):
            opener.reshape(node, shape_of(node.tensor), contexts.in_a_loop(node.name))
        elif contexts.in_a_loop(node.name):
            continue
        elif folded_too and node.constant and node.dtype == "int32" and _FOLDED.search(node.name):
            opener.folded(node, node.constant)
        else:
            opener.other(node)
    for node in graph:
        graph.put(_without_recorded_shapes(node))
    for name, function in graph.functions.items():
        graph.functions[name] = function.edited(
            nodes=list(map(_without_recorded_shapes, function.nodes))
        )


def _without_recorded_shapes(node: Node) -> Node:
    unknown = Dimensions(ANY_SHAPE)
    stale: dict[str, object] = {"_output_shapes": None}
    if node.attribute("element_shape") is not None:
        stale["element_shape"] = unknown
    if node.listed("output_shapes"):
        stale["output_shapes"] = (unknown,) * len(node.listed("output_shapes"))
    return node.with_attributes(**stale)


class _Opener:
    def __init__(self, graph: Graph, first_input: str, size: int) -> None:
        self._graph, self._size, self._input = graph, size, graph.nodes[first_input]

    def reshape(self, node: Node, result: Shape, is_in_a_loop: bool) -> None:
        """A constant shape gets a -1, which any tool can read. Any other is scaled in each run."""
        operand = self._graph.nodes[node.inputs[1].node]
        sizes = self._known_sizes(operand)
        # A sequence may have its time first.
        axis = 1 if sizes[1:2] == [self._size] and sizes[0] > 0 and sizes[0] % self._size else 0
        if not sizes or sizes[axis] <= 0 or sizes[axis] % self._size:
            return
        resolved = [new if old == -1 else old for old, new in zip(sizes, result)]
        if operand.numbers and len(resolved) == len(sizes) and -1 not in resolved:
            resolved[axis] = -1
            shape = const(f"{node.name}/open_shape", integers(resolved), operand.controls)
            self._graph.put(
                shape, self._with_operand(node, 1, shape.tensor).with_attributes(Tshape=_INT)
            )
        elif not is_in_a_loop:
            self._scale(node, 1, len(sizes), axis)

    def folded(self, node: Node, value: Constant) -> None:
        sizes = [int(each) for each in value.numbers or ()]
        axis = next((n for n, each in enumerate(sizes[:2]) if each % self._size == 0), None)
        if axis is None or sizes[axis] < 0:
            return
        if "element_shape" in node.name:  # that of a list's items, which may be open
            self._graph.put(const(node.name, integers([-1, *sizes[1:]])))
            return
        old = const(f"{node.name}/as_built", integers(sizes), node.controls)
        new = new_node(node.name, "Identity" if value.shape else "Squeeze", [old.tensor], T=_INT)
        self._graph.put(old, new)
        self._scale(new, 0, len(sizes), axis)

    def other(self, node: Node) -> None:
        value, position = node.constant, _SIZE_OPERANDS.get(node.op)
        if (
            value
            and value.shape[:1] == (self._size,)
            and value.shape[1:]
            and value.fill is not None
        ):
            self._fill(node, value)
        elif node.op == "Range" and self._graph.operands(node)[1].numbers == (self._size,):
            self._count_the_examples(node)
        elif position is not None and node.op != "Reshape":
            sizes = self._known_sizes(self._graph.nodes[node.inputs[position].node])
            if sizes[:1] == [self._size]:
                self._scale(node, position, len(sizes), 0)

    def _known_sizes(self, operand: Node) -> list[int]:
        """Those of a shape of 32-bit integers. One that is computed is 0."""
        parts = self._graph.operands(operand) if operand.op in ("Pack", "ConcatV2") else []
        if operand.op == "ConcatV2":  # as a cell builds its zero state
            sizes = [self._known_sizes(each) for each in parts[:-1]]
            return [size for each in sizes for size in each] if all(sizes) else []
        numbers = [(each.numbers or (0,))[0] for each in parts] or operand.numbers or ()
        return list(map(int, numbers)) if operand.dtype == "int32" else []

    def _fill(self, node: Node, value: Constant) -> None:
        """For a constant such as `tf.zeros([batch, units])`."""
        shape = const(f"{node.name}/shape", integers(value.shape), node.controls)
        element = const(f"{node.name}/element", Constant(value.dtype, (), (value.fill or 0,)))
        fill = new_node(node.name, "Fill", [shape.tensor, element.tensor], T=TypeName(value.dtype))
        self._graph.put(shape, element, fill)
        self._scale(fill, 0, len(value.shape), 0)

    def _count_the_examples(self, node: Node) -> None:
        """For `tf.range(batch)`, whose limit is a scalar."""
        limit = const(f"{node.name}/limit_as_sizes", integers([self._size]))
        scalar = new_node(f"{node.name}/open_limit", "Squeeze", [limit.tensor], T=_INT)
        self._graph.put(limit, self._with_operand(node, 1, scalar.tensor))
        self._scale(scalar, 0, 1, 0)

    def _scale(self, node: Node, position: int, rank: int, axis: int) -> None:
        """Multiplies one size in an operand by the real batch size over the old one."""
        scope, sizes = f"{node.name}/open", node.inputs[position]

        def add(name: str, op: str, *inputs: TensorId, **attributes: object) -> TensorId:
            self._graph.put(
                new_node(f"{scope}/{name}", op, inputs, (), **{"T": _INT, **attributes})
            )
            return TensorId(f"{scope}/{name}")

        def vector(name: str, numbers: Sequence[int]) -> TensorId:
            self._graph.put(const(f"{scope}/{name}", integers(numbers)))
            return TensorId(f"{scope}/{name}")

        shape = add("input_shape", "Shape", self._input.tensor, T=TypeName(self._input.dtype))
        batch = add("batch", "Slice", shape, vector("start", [0]), vector("one", [1]), Index=_INT)
        here = [int(n == axis) for n in range(rank)]
        factors = add("at_the_axis", "Mul", batch, vector("axis", here))
        factors = add("factors", "Add", factors, vector("others", [1 - n for n in here]))
        old = vector("old", [self._size if n else 1 for n in here])
        scaled = add("sizes", "FloorDiv", add("product", "Mul", sizes, factors), old)
        self._graph.put(self._with_operand(node, position, scaled))

    @staticmethod
    def _with_operand(node: Node, position: int, tensor: TensorId) -> Node:
        return node.with_inputs([*node.inputs[:position], tensor, *node.inputs[position + 1 :]])
