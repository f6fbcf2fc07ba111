"""Finds the axes that hold several of an image's axes at once, and in which order they do.

That is so after a flatten, before a reshape into an image, and beside a pixel shuffle. Each
convolution shows which of its axes is which. Those labels are pushed through the ops after it, and
backwards through those before it. A flattened sequence gets labels too, from `sequences.py`.
"""

from __future__ import annotations

from typing import Iterable, NamedTuple

from tf1_restore.core.index import ANY_SHAPE, Shape, element_count, without_ones
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers import layouts
from tf1_restore.graph.layers.layouts import (
    BATCH,
    CHANNELS,
    OTHER,
    Factor,
    Flattened,
    Layout,
    plain,
)
from tf1_restore.graph.layers.operand_order import order_of_axes
from tf1_restore.graph.layers.sequences import Sequences
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk

_RESHAPES = ("Reshape", "Squeeze", "ExpandDims")
_SHOW_THEIR_AXES = {*op_kinds.CONVOLUTIONS, "SpaceToDepth", "DepthToSpace", "ExtractImagePatches"}
_MAX_RANK = 8


class Stretch(NamedTuple):
    """Where along an axis a flattened image lies."""

    start: int
    length: int
    factors: Flattened


class ImageAxes:
    """The labels of the axes of a forward pass's tensors, as far as they can be followed."""

    def __init__(self, forward: ForwardPass) -> None:
        self._forward, self._flat = forward, forward.flat
        self._sequences = Sequences(forward, self._shape)
        nodes = [
            node
            for node in forward.flat
            if node.op == "IdentityN" or forward.is_data(node.tensor)
            if node.op not in op_kinds.SINKS
        ]
        self._before: dict[TensorId, Layout] = {}  # by the images that a tensor comes from
        self._after: dict[TensorId, Layout] = {}  # by the images that it becomes
        self._outputs = {node.name: {node.tensor} for node in nodes}  # with all that are read
        for tensor in (each for node in forward.flat for each in node.inputs if each.output):
            self._outputs.get(tensor.node, set()).add(tensor)
        for node in nodes:
            self._label_outputs(node)
        kernels = (node for node in nodes if node.op in op_kinds.KERNELS)
        self._before_a_kernel = set(walk(kernels, self._flat.operands))
        for node in reversed(nodes):
            self._label_inputs(node)

    def read_at(self, site: str, width: int) -> list[Stretch]:
        """The flattened images along the axis of this width that a node reads."""
        return self._stretches(self._data(self._flat.nodes[site]), width)

    def is_an_image_at(self, site: str) -> bool:
        return any(
            f.label >= 0 for axis in self._before.get(TensorId(site), ()) for p in axis for f in p
        )

    def written_at(self, site: str, width: int) -> list[Stretch]:
        """The same for the node's result."""
        return self._stretches([TensorId(site)], width)

    def _stretches(self, tensors: Iterable[TensorId], width: int) -> list[Stretch]:
        found = (side.get(each, ()) for each in tensors for side in (self._before, self._after))
        for axis in (axis for layout in found for axis in layout):
            sizes = [layouts.size_of(part) for part in axis]
            rest = width - sum(size for size in sizes if size > 0)
            if (sizes.count(-1), rest > 0) != (1, True) and (-1 in sizes or rest):
                continue
            sizes = [rest if size == -1 else size for size in sizes]
            stretches = [
                Stretch(sum(sizes[:n]), sizes[n], part)
                for n, part in enumerate(axis)
                if len({f.label for f in part}) > 1 and all(f.label != BATCH for f in part)
            ]
            if stretches:
                return stretches
        return []

    def _data(self, node: Node) -> list[TensorId]:
        is_moved = node.op in (*_RESHAPES, "Transpose", *op_kinds.SWITCHES)
        return list(filter(self._forward.is_data, node.inputs[:1] if is_moved else node.inputs))

    def _shape(self, tensor: TensorId) -> Shape:
        """As the graph records it. Where it does not, a reshape or the kernel after it may say."""
        flat, node = self._flat, self._flat.nodes[tensor.node]
        shape = node.recorded_shape(tensor.output)
        if shape == ANY_SHAPE and node.op == "Reshape":
            sizes = flat.operands(node)[-1]
            packed = (-1,) * len(sizes.inputs) if sizes.op == "Pack" else ANY_SHAPE
            shape = tuple(map(int, sizes.numbers)) if sizes.numbers else packed
        for user in flat.users(node) if shape in (ANY_SHAPE, (-1, -1)) else ():
            if (
                user.op == "MatMul"
                and user.inputs[0] == tensor
                and not user.attribute("transpose_a")
            ):
                kernel = flat.nodes[user.inputs[1].node].recorded_shape(user.inputs[1].output)
                if len(kernel) == 2:
                    return -1, kernel[bool(user.attribute("transpose_b"))]
        return shape

    def _label_outputs(self, node: Node) -> None:
        before = self._before
        if node.op == "IdentityN":
            passed = enumerate(node.inputs)
            before.update({TensorId(node.name, n): before[t] for n, t in passed if t in before})
            return
        known = [each for each in self._data(node) if each in before]
        sequence = None if known else self._sequences.flattened_by(node)
        if sequence:
            before[node.tensor] = sequence
        if not (known or node.op in _SHOW_THEIR_AXES or node.name in self._forward.inputs):
            return
        for tensor in self._outputs[node.name]:
            shape, layout = self._shape(tensor), None
            if node.op in op_kinds.CONVOLUTIONS and not (known and _is_depthwise(node)):
                layout = _convolved(node, shape)
            elif node.name in self._forward.inputs:
                layout = layouts.guessed_image(shape)
            elif node.op in ("SpaceToDepth", "ExtractImagePatches"):
                layout = _deep_side(node, shape, before[known[0]] if known else None)
            elif known:
                largest = max(known, key=lambda each: element_count(self._shape(each)[1:]))
                layout = self._forwards(node, before[largest], shape)
            if layout:
                before[tensor] = layouts.doubted(layout) if self._is_mixed(node, layout) else layout

    def _is_mixed(self, node: Node, layout: Layout) -> bool:
        """Whether an image meets a tensor that has its channels last in PyTorch too."""
        if len(layout) < 3 or _is_a_kernel(node):
            return False
        others = (self._before.get(each) for each in node.inputs)
        return layouts.doubted(layout) in others or any(map(self._has_places, node.inputs))

    def _has_places(self, tensor: TensorId) -> bool:
        """Whether it is a table of positions, or the like."""
        is_a_weight = self._forward.origin(tensor).node in self._forward.weights
        return is_a_weight and len(without_ones(self._shape(tensor))) > 1

    def _forwards(self, node: Node, layout: Layout, shape: Shape) -> Layout | None:
        if node.op in op_kinds.CONCATS:
            return self._concatenated(node, layout, shape)
        if node.op in op_kinds.MATRIX_PRODUCTS:  # PyTorch too applies it with the channels last
            has_pixels = any(f.label >= 0 for axis in layout[:-1] for part in axis for f in part)
            return (
                layouts.doubted((*layout[:-1], plain(CHANNELS, shape[-1]))) if has_pixels else None
            )
        if node.op in op_kinds.REDUCTIONS and not node.attribute("keep_dims"):
            axes = {n % len(layout) for n in self._flat.operands(node)[-1].numbers or ()}
            return tuple(each for n, each in enumerate(layout) if n not in axes) if axes else None
        if node.op == "StridedSlice" and len(shape) != len(layout):
            layout = _indexed(node, layout)
            layout = layouts.doubted(layout) if node.attribute("ellipsis_mask") else layout
        return self._either_way(node, layout, shape, backwards=False)

    def _label_inputs(self, node: Node) -> None:
        after = self._after
        if node.op == "IdentityN":
            passed = ((t, TensorId(node.name, n)) for n, t in enumerate(node.inputs))
            after.update({t: after[result] for t, result in passed if result in after})
            return
        own = after.get(node.tensor) or after.get(TensorId(node.name, 1))
        if not own and node.op in op_kinds.ARITHMETIC - {"Transpose"}:
            own = self._before.get(node.tensor)  # what is added to a flattened image has its order
        if not own and node.op == "Reshape" and node not in self._before_a_kernel:
            own = layouts.guessed_image(self._shape(node.tensor))
        for tensor in self._data(node) if own or node.op in _SHOW_THEIR_AXES else ():
            shape, layout = self._shape(tensor), None
            if node.op in op_kinds.CONVOLUTIONS and not (own and _is_depthwise(node)):
                layout = _convolved(node, shape)
            elif node.op == "DepthToSpace":
                layout = _deep_side(node, shape, own)
            elif own and node.op in op_kinds.SPLITS and len(own) == len(shape) == 2:
                count = Factor(OTHER, max(shape[1] // layouts.size_of(own[1][0]), -1), False)
                layout = (own[0], ((count, *own[1][0]),)) if own[1][0][1:] else None
            elif own:
                layout = self._either_way(node, own, shape, backwards=True)
            if layout and _detail(layout) > _detail(after.get(tensor, ())):
                after[tensor] = layout

    def _either_way(
        self, node: Node, layout: Layout, shape: Shape, backwards: bool
    ) -> Layout | None:
        """The layout on the other side of the node, where the tensor has this shape."""
        if node.op == "Transpose":
            order = order_of_axes(self._flat, node, len(layout))
            if order:
                places = map(order.index, range(len(order))) if backwards else order
                return tuple(layout[n] for n in places)
            # `tensordot` computes the order, so only the sizes tell what moved.
            sizes = tuple(layouts.size_of(axis[0]) for axis in layout)
            unknown = (plain(BATCH, -1),) * len(shape[1:])
            leading = layouts.doubted(layout[:-1]) if shape == sizes else unknown
            return (*leading, layout[-1]) if shape[-1:] == sizes[-1:] else None
        if node.op in _RESHAPES:
            return layouts.regrouped(layout, shape)
        if _is_a_kernel(node) and not _is_depthwise(node):
            return None
        if node.op == "Unpack" or node.op.startswith(("TensorArray", "TensorList")):
            step = layout[-3:] if _is_a_frame(layout) else layout[-1:]  # or it is their holder
            return (plain(BATCH, -1),) * max(len(shape) - len(step), 1) + step
        if shape in (ANY_SHAPE, ()):
            return layout
        return tuple(map(layouts.resized, layout, shape)) if len(shape) == len(layout) else None

    def _concatenated(self, node: Node, first: Layout, shape: Shape) -> Layout | None:
        """Features that are joined to a flattened image, such as an action, stay apart."""
        values = node.inputs[1:] if node.op == "Concat" else node.inputs[:-1]
        given = self._flat.operands(node)[0 if node.op == "Concat" else -1].numbers or (0,)
        axis = int(given[0]) % len(first)
        parts: list[Flattened] = []
        for tensor in values:
            own, size = self._before.get(tensor, ()), (*self._shape(tensor)[axis:], -1)[0]
            parts += own[axis] if len(own) == len(first) else plain(OTHER, max(size, -1))
        if not axis or all(len(part) == 1 for part in parts):
            return self._either_way(node, first, shape, backwards=False)
        return (*first[:axis], tuple(parts), *first[axis + 1 :])


def _is_a_kernel(node: Node) -> bool:
    return node.op in op_kinds.KERNELS


def _is_a_frame(layout: Layout) -> bool:
    """Whether each step of a sequence is a whole image, as in a convolutional LSTM."""
    return len(layout) > 3 and all(axis[0][0].label >= CHANNELS for axis in layout[-3:])


def _is_depthwise(node: Node) -> bool:
    return op_kinds.KERNELS.get(node.op) == "depthwise"


def _convolved(node: Node, shape: Shape) -> Layout:
    return layouts.of_an_image(shape, node.is_channels_first, len(node.listed("strides")) or 4)


def _deep_side(node: Node, shape: Shape, shallow: Layout | None) -> Layout:
    """For an op that trades pixels for channels, the side on which the channels hold the pixels."""
    axis, layout = (
        1 if node.is_channels_first else 3,
        layouts.of_an_image(shape, node.is_channels_first, 4),
    )
    size = layouts.size_of(layout[axis][0])
    if shallow and len(shallow) == 4 and len(shallow[axis][0]) > 1:
        layout = (*layout[:axis], shallow[axis], *layout[axis + 1 :])
    block = node.listed("ksizes")[1:3] or (node.attribute("block_size"),) * 2
    layout = layouts.with_pixels(layout, axis, tuple(int(str(each)) for each in block), size)
    return layouts.doubted(layout) if node.op == "ExtractImagePatches" else layout


def _indexed(node: Node, layout: Layout) -> Layout:
    """Drops the axes of which a slice picks one place, and adds its new ones."""

    def is_in(mask: str, place: int) -> bool:
        return bool(int(str(node.attribute(mask) or 0)) >> place & 1)

    axes = list(layout)
    for place in range(_MAX_RANK):
        if is_in("new_axis_mask", place):
            axes.insert(place, plain(OTHER, 1))
    return tuple(axis for n, axis in enumerate(axes) if not is_in("shrink_axis_mask", n))


def _detail(layout: Layout) -> int:
    return sum(len(part) for axis in layout for part in axis)
