"""Warns of what the right order of axes does not make right."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Sequence

from tf1_restore.core.index import Index, Shape, element_count
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import first_few
from tf1_restore.planning.torch_layout.axes import Orders
from tf1_restore.structure.layers import Layer
from tf1_restore.structure.uses import KERNEL_USES, Use

_WINDOWED = (Use.CONVOLUTION, Use.DEPTHWISE, Use.DECONVOLUTION)
_MAX_SIDE = 33  # of the first image of a generator
_RECURRENT = re.compile(r"(weight|bias)_(ih|hh)(_l[0-9]+(_reverse)?)?\Z|recurrent_kernel\Z|_cell/")


def across_a_flatten(names: Iterable[str], orders: Orders, model: Index) -> list[str]:
    """The matrices among `names` that read a flattened image, or whose result becomes one."""
    matrices = [n for n in names if len(model[n].shape) == 2 and not orders.is_table(n)]
    guessed = _by_their_sizes(
        [n for n, entry in model.items() if len(entry.shape) == 2 and not orders.is_table(n)], model
    )
    places = ((name, orders.place(name)) for name in matrices)
    return [n for n, place in places if (_meets_an_image(place[0]) if place else n in guessed)]


def _by_their_sizes(names: Sequence[str], model: Index) -> set[str]:
    """Without a graph: a matrix is as wide as an image's channels times its pixels."""
    shapes = [entry.shape for entry in model.values() if len(entry.shape) > 1]
    channels = {size for shape in shapes if len(shape) > 2 for size in shape[-2:] if size > 1}
    produced = {shape[-1] for shape in shapes if len(shape) > 2 and shape[-1] > 1}
    widths = {shape[-1] for shape in shapes}
    is_pooled = any(len(shape) == 2 and shape[0] in produced for shape in shapes)
    multiples = [n for n in names if any(model[n].shape[0] % count == 0 for count in produced)]
    # An autoencoder's last dense layer is as wide as what its first one reads.
    found = {n for n in multiples if model[n].shape[0] not in widths}
    found = found or {n for n in multiples if not is_pooled}
    read = {shape[0] for shape in shapes if len(shape) == 2}
    images = {count * side * side for count in channels for side in range(2, _MAX_SIDE)} - read
    return found | {n for n in names if model[n].shape[1] in images and not is_pooled}


def _meets_an_image(layer: Layer) -> bool:
    kernel = layer.members[0]
    if kernel.use not in (Use.MATRIX, Use.TRANSPOSED_MATRIX) or len(kernel.shape) != 2:
        return False
    inputs, outputs = kernel.shape if kernel.use is Use.MATRIX else kernel.shape[::-1]
    before = [_channels(each, produced=True) for each in _nearest_kernels(layer, "before")]
    after = [_channels(each, produced=False) for each in _nearest_kernels(layer, "after")]
    images = [each.shape for each in layer.inputs if each.shape and len(each.shape) > 3]
    return (
        _is_flattened(inputs, before)
        or _is_flattened(outputs, after)
        or any(1 < shape[-1] < inputs == element_count(shape[1:]) for shape in images)
    )


def _is_flattened(width: int, channels: Sequence[int]) -> bool:
    """After global pooling, the width is one layer's channels, or those of several side by side."""
    return any(channels) and width not in channels and width > max(sum(channels), 1) > 1


def _nearest_kernels(layer: Layer, side: str) -> set[Layer]:
    seen, waiting = {layer}, [layer]
    for current in waiting:
        fresh = [each for each in getattr(current, side) if each not in seen]
        seen.update(fresh)
        waiting += [each for each in fresh if each.members[0].use not in KERNEL_USES]
    return seen.difference(waiting)


def _channels(layer: Layer, produced: bool) -> int:
    """0 for a layer that is no convolution."""
    shape: Shape = layer.members[0].shape
    use = layer.members[0].use
    if use not in _WINDOWED or len(shape) < 3:
        return 0
    if use is Use.DEPTHWISE:
        return shape[-2] * (shape[-1] if produced else 1)
    return shape[-1] if produced != (use is Use.DECONVOLUTION) else shape[-2]


def flatten_warning(names: Sequence[str], way_out: str) -> Iterator[Problem]:
    if names:
        yield Problem(
            ProblemKind.LAYOUT,
            f"{first_few(names)} meets a flattened image. PyTorch flattens it with the channels "
            "first, and TensorFlow usually with the channels last.",
            "Make both models flatten alike: in TensorFlow, tf.transpose(x, [0, 3, 1, 2]) before "
            f"the flatten, or in PyTorch, x.permute(0, 2, 3, 1).{way_out}",
            tuple(names),
        )


def shuffle_warning(orders: Orders) -> Iterator[Problem]:
    names = orders.structure.pixel_shuffles
    if names:
        yield Problem(
            ProblemKind.LAYOUT,
            f"{first_few(names)} trades channels for pixels. PyTorch's PixelShuffle orders those "
            "channels as (channel, row, column), and TensorFlow as (row, column, channel).",
            "Unless the image has one channel, reorder the channels beside that op.",
            names,
        )


def gates_warning(pairs: Iterable[tuple[str, str]]) -> Iterator[Problem]:
    """`pairs` has each variable's name, with its name in PyTorch."""
    names = [pair[0] for pair in pairs if any(map(_RECURRENT.search, pair))]
    if names:
        yield Problem(
            ProblemKind.LAYOUT,
            f"The gates of a recurrent layer stay in their order: {first_few(names)}.",
            "PyTorch's LSTM has i,f,g,o, as Keras's does; TensorFlow's own cells have i,g,f,o and "
            "add a forget_bias.\nPyTorch's GRU has r,z,n, and Keras's z,r,n. PyTorch also keeps "
            "two biases.\nWhere they differ, rearrange the arrays, and pass those as a dict.",
            tuple(names),
        )
