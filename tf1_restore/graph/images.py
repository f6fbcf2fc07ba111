"""Where a matrix meets a flattened image, and in which order that image has its channels."""

from __future__ import annotations

from typing import Callable, Iterable, Iterator

from tf1_restore.core.index import Shape, element_count
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers import Layer
from tf1_restore.graph.uses import KERNEL_USES, Use

_WINDOWED = (Use.CONVOLUTION, Use.DEPTHWISE, Use.DECONVOLUTION)


def meets_channels_last(layer: Layer, forward: ForwardPass) -> bool:
    """Whether the layer reads, or makes, an image that is flattened with its channels last."""
    kernel = layer.members[0]
    if kernel.use not in (Use.MATRIX, Use.TRANSPOSED_MATRIX) or len(kernel.shape) != 2:
        return False
    inputs, outputs = kernel.shape if kernel.use is Use.MATRIX else kernel.shape[::-1]
    before = [_channels(each, produced=True) for each in _nearest_kernels(layer, "before")]
    after = [_channels(each, produced=False) for each in _nearest_kernels(layer, "after")]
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
    """0 for a layer that is no convolution."""
    shape, use = layer.members[0].shape, layer.members[0].use
    if use not in _WINDOWED or len(shape) < 3:
        return 0
    if use is Use.DEPTHWISE:
        return shape[-2] * (shape[-1] if produced else 1)
    return shape[-1] if produced != (use is Use.DECONVOLUTION) else shape[-2]


def _is_flattened(width: int, counts: list[int]) -> bool:
    """After global pooling, the width is one layer's channels, or those of several side by side."""
    return any(counts) and width not in counts and width > max(sum(counts), 1) > 1


def _is_an_image(shape: Shape, size: int) -> bool:
    """A batch of images of this size, which are square or in colour, with their channels last."""
    if len(shape) < 4 or not 1 < shape[-1] < size == element_count(shape[1:]):
        return False
    return shape[-1] == 3 or shape[1] == shape[2]


def _nearest_kernels(layer: Layer, side: str) -> set[Layer]:
    seen, waiting = {layer}, [layer]
    for current in waiting:
        fresh = [each for each in getattr(current, side) if each not in seen]
        seen.update(fresh)
        waiting += [each for each in fresh if each.members[0].use not in KERNEL_USES]
    return seen.difference(waiting)


def _channels_first(
    forward: ForwardPass, sites: list[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> bool:
    """Whether each image on this side of the sites has its channels first when it is there."""
    orders = [
        str(node.attribute("data_format")).startswith("NC") != moved
        for node, moved in _up_to_kernels(forward, sites, neighbours)
        if op_kinds.KERNELS.get(node.op) in ("convolution", "depthwise", "deconvolution")
        or node.name in forward.inputs
        or not (forward.users(node) or node in sites)
    ]
    return bool(orders) and all(orders)


def _up_to_kernels(
    forward: ForwardPass, sites: list[Node], neighbours: Callable[[Node], Iterable[Node]]
) -> Iterator[tuple[Node, bool]]:
    """Each node on the data's way, and whether the channels have changed ends by then."""
    waiting = [(site, False) for site in sites]
    seen = {site.name for site in sites}
    for position, (node, moved) in enumerate(waiting):
        moved = moved != _moves_the_channels(node, forward)
        yield node, moved
        if position < len(sites) or node.op not in op_kinds.KERNELS:
            fresh = {n.name: n for n in neighbours(node) if n.name in forward.activations}
            waiting += [(each, moved) for name, each in fresh.items() if name not in seen]
            seen.update(fresh)


def _moves_the_channels(node: Node, forward: ForwardPass) -> bool:
    order = numbers_in(forward.operands(node)[-1]) if node.op == "Transpose" else None
    last = len(order or ()) - 1
    return last > 1 and order in ((0, last, *range(1, last)), (0, *range(2, last + 1), 1))
