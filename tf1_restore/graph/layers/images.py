"""Where a matrix meets a flattened image, and in which order that image has its channels."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator

from tf1_restore.core.index import Shape, element_count
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.structure import Layer
from tf1_restore.graph.layers.uses import KERNEL_USES, Use
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.walking import walk

_WINDOWED = (Use.CONVOLUTION, Use.DEPTHWISE, Use.DECONVOLUTION)


def meets_channels_last(layer: Layer, forward: ForwardPass) -> bool:
    """Whether the layer reads, or makes, an image that is flattened with its channels last."""
    kernel = layer.members[0]
    if kernel.use not in (Use.MATRIX, Use.TRANSPOSED_MATRIX) or len(kernel.shape) != 2:
        return False
    inputs, outputs = kernel.shape if kernel.use is Use.MATRIX else kernel.shape[::-1]
    before = [
        _channels(each, produced=True) for each in _nearest_kernels(layer, lambda x: x.before)
    ]
    after = [_channels(each, produced=False) for each in _nearest_kernels(layer, lambda x: x.after)]
    sites = [forward.nodes[name] for name in layer.nodes]
    reads = _is_flattened(inputs, before) or any(
        _is_an_image(each.shape or (), inputs) for each in layer.inputs
    )
    makes = _is_flattened(outputs, after) or (
        not after
        and any(
            _is_an_image(shape, outputs)
            for node, _ in _up_to_kernels(forward, sites, forward.users)
            for shape in forward.reshapes.get(node.name, ())
        )
    )
    return (reads and not _channels_first(forward, sites, forward.operands)) or (
        makes and not _channels_first(forward, sites, forward.users)
    )


def beside_a_pixel_shuffle(layer: Layer, forward: ForwardPass) -> bool:
    """Whether the layer's channels are several channels' pixels. One channel has but one order."""
    sites = [forward.nodes[name] for name in layer.nodes]
    sides = (("DepthToSpace", forward.users, True), ("SpaceToDepth", forward.operands, False))
    return any(
        node.op == op and _channels(layer, produced) > int(str(node.attribute("block_size"))) ** 2
        for op, neighbours, produced in sides
        for node, _ in _up_to_kernels(forward, sites, neighbours)
    )


def _channels(layer: Layer, produced: bool) -> int:
    """How many channels a convolution reads or produces. It is 0 for any other layer."""
    shape, use = layer.members[0].shape, layer.members[0].use
    if use not in _WINDOWED or len(shape) < 3:
        return 0
    if use is Use.DEPTHWISE:
        return shape[-2] * (shape[-1] if produced else 1)
    return shape[-1] if produced != (use is Use.DECONVOLUTION) else shape[-2]


def _is_flattened(width: int, counts: list[int]) -> bool:
    """Whether a width holds pixels too. After global pooling it is the sum of some channels."""
    return any(counts) and width not in counts and width > max(sum(counts), 1) > 1


def _is_an_image(shape: Shape, size: int) -> bool:
    """Whether it is a batch of square or colour images of this size, with their channels last."""
    if len(shape) < 4 or not 1 < shape[-1] < size == element_count(shape[1:]):
        return False
    return shape[-1] == 3 or shape[1] == shape[2]


def _nearest_kernels(layer: Layer, neighbours: Callable[[Layer], Iterable[Layer]]) -> list[Layer]:
    def has_a_kernel(each: Layer) -> bool:
        return each is not layer and each.members[0].use in KERNEL_USES

    reached = walk([layer], lambda each: () if has_a_kernel(each) else neighbours(each))
    return list(filter(has_a_kernel, reached))


def _channels_first(
    forward: ForwardPass, sites: list[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> bool:
    """Whether each image on this side of the sites has its channels first when it is there."""
    orders = [
        node.is_channels_first != moved
        for node, moved in _up_to_kernels(forward, sites, neighbours)
        if node.op in op_kinds.CONVOLUTIONS
        or node.name in forward.inputs
        or not (forward.users(node) or node in sites)
    ]
    return bool(orders) and all(orders)


def _up_to_kernels(
    forward: ForwardPass, sites: list[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> Iterator[tuple[Node, bool]]:
    """Each node on the data's way, and whether the channels have changed ends by then."""

    def further(step: tuple[Node, bool]) -> list[tuple[Node, bool]]:
        node, moved = step
        if node.op in op_kinds.KERNELS and node not in sites:
            return []
        data = (each for each in neighbours(node) if each.name in forward.activations)
        return [(each, moved != _moves_the_channels(each, forward)) for each in data]

    return walk([(site, False) for site in sites], further)


def _moves_the_channels(node: Node, forward: ForwardPass) -> bool:
    order = forward.operands(node)[-1].numbers if node.op == "Transpose" else None
    last = len(order or ()) - 1
    return last > 1 and order in ((0, last, *range(1, last)), (0, *range(2, last + 1), 1))
