"""A layout says which of an image's axes lie in each axis of a tensor. Ops change it so."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Tuple

from tf1_restore.core.index import ANY_SHAPE, Shape, element_count

# The labels of an image's axes. Height, width and so on count from 0.
CHANNELS, BATCH, OTHER = -1, -2, -3
STEPS, FEATURES = -4, -5  # those of a sequence
_COLOURS = 3


class Factor(NamedTuple):
    """An image's axis inside another axis. The last factor of an axis varies fastest.

    It `is_certain` if PyTorch's twin of the model would still have the channels first here.
    """

    label: int
    size: int  # -1 if unknown
    is_certain: bool = True


Flattened = Tuple[Factor, ...]
Axis = Tuple[Flattened, ...]  # with a part for each tensor that was concatenated along it
Layout = Tuple[Axis, ...]


def plain(label: int, size: int) -> Axis:
    return ((Factor(label, size),),)


def size_of(part: Flattened) -> int:
    sizes = tuple(factor.size for factor in part)
    return -1 if -1 in sizes else element_count(sizes)


def in_pytorch(part: Flattened) -> Flattened:
    """PyTorch has an image's channels first. A sequence has the same axes there as here."""
    return part if any(factor.label == FEATURES for factor in part) else tuple(sorted(part))


def doubted(layout: Layout) -> Layout:
    return tuple(
        tuple(tuple(factor._replace(is_certain=False) for factor in part) for part in axis)
        for axis in layout
    )


def with_pixels(layout: Layout, axis: int, block: Shape, size: int) -> Layout:
    """After a block of pixels has moved into the channels, whose axis now has this size."""
    channels = layout[axis][0] if len(layout[axis]) == 1 else (Factor(CHANNELS, -1, False),)
    if len(channels) == 1:
        channels = (channels[0]._replace(size=max(size // element_count(block), -1)),)
    pixels = [Factor(label, each) for label, each in enumerate(block)]
    return (*layout[:axis], (_tidied([*pixels, *channels]),), *layout[axis + 1 :])


def of_an_image(shape: Shape, channels_first: bool, rank: int, is_certain: bool = True) -> Layout:
    spatial = range(rank - 2)
    labels = (BATCH, CHANNELS, *spatial) if channels_first else (BATCH, *spatial, CHANNELS)
    sizes = shape if len(shape) == rank else (-1,) * rank
    return tuple(((Factor(label, size, is_certain),),) for label, size in zip(labels, sizes))


def guessed_image(shape: Shape) -> Layout | None:
    """For a model's input or output, which is an image if it has colours or is square."""
    if len(shape) != 4:
        return None
    if shape[3] == _COLOURS or (shape[1] == shape[2] and shape[1] != _COLOURS):
        return of_an_image(shape, False, 4, is_certain=shape[3] == _COLOURS)
    is_one = shape[1] == _COLOURS or shape[2] == shape[3]
    return of_an_image(shape, True, 4, is_certain=shape[1] == _COLOURS) if is_one else None


def resized(axis: Axis, size: int) -> Axis:
    """After an op that moves nothing, though it may pool, pad or slice."""
    if len(axis) == len(axis[0]) == 1:
        return ((axis[0][0]._replace(size=size),),)
    sizes = list(map(size_of, axis))
    return axis if -1 in (size, *sizes) or sum(sizes) == size else ((Factor(OTHER, size),),)


def regrouped(layout: Layout, shape: Shape) -> Layout | None:
    """After a reshape. Each axis takes its factors, from the last on, while sizes are known."""
    if shape == ANY_SHAPE or not shape or any(len(axis) > 1 for axis in layout):
        return layout if len(shape) == len(layout) == 2 else None
    factors = [factor for axis in layout for factor in axis[0]]
    axes: list[Axis] = []
    for size in reversed(shape[1:]):
        taken = _take_last(factors, size)
        if taken is None and len(shape) == 2:  # a flatten, of an image whose size is open
            taken, factors = factors[1:], factors[:1]
        elif taken is None:
            taken, factors = [Factor(OTHER, size)], []
        axes.insert(0, (_tidied(taken),))
    return ((_tidied(factors),), *axes)


def _take_last(factors: list[Factor], size: int) -> list[Factor] | None:
    """Removes the last factors, which make up this size, and gives them. It may split one."""
    rest = list(factors)
    taken: list[Factor] = []
    while size > 1 and rest and rest[-1].size > 0:
        factor = rest.pop()
        if size % factor.size and factor.size % size:
            return None
        if factor.size > size:
            rest.append(Factor(factor.label, factor.size // size, is_certain=False))
            factor = Factor(factor.label, size, is_certain=False)
        taken.insert(0, factor)
        size //= factor.size
    if size != 1:
        return None
    factors[:] = rest
    return taken


def _tidied(factors: Iterable[Factor]) -> Flattened:
    """Without those of size 1, and with the neighbours that were one axis joined again."""
    tidy: list[Factor] = []
    for factor in (each for each in factors if each.size != 1):
        if tidy and tidy[-1].label == factor.label:
            outer = tidy.pop()
            factor = Factor(factor.label, size_of((outer, factor)), outer.is_certain)
        tidy.append(factor)
    return tuple(tidy) or (Factor(OTHER, 1),)
