"""Finds the weights that no transpose mends, because PyTorch orders the values within an axis
differently.
"""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.index import Index, without_ones
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import first_few
from tf1_restore.graph.layers.layouts import in_pytorch
from tf1_restore.graph.layers.uses import KERNEL_USES, Use
from tf1_restore.planning import graph_queries
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.layouts.axes import Order, is_table, order_of
from tf1_restore.planning.options import Options

_MAX_SIDE = 33  # of the first image of a generator
_RECURRENT = re.compile(r"weight_(ih|hh)(_l[0-9]+(_reverse)?)?\Z|recurrent_kernel\Z|_cell/")


def other_arrangements(
    model: Catalog, in_torch: Mapping[str, str], options: Options
) -> Iterator[Problem]:
    """Gives a problem for each kind of weight that PyTorch arranges differently.

    `in_torch` has the model's weights to look at, each with its name in PyTorch.
    """
    kinds = (
        (
            across_a_flatten(model, in_torch),
            "meets a flattened image. PyTorch flattens it with the channels first, and this model "
            "with the channels last.",
            "Make both models flatten alike: in TensorFlow, tf.transpose(x, [0, 3, 1, 2]) before "
            "the flatten, or in PyTorch, x.permute(0, 2, 3, 1).",
        ),
        (
            [name for name in in_torch if _is_shuffled_kernel(model, name)],
            "is beside an op that trades channels for pixels. PyTorch's PixelShuffle orders those "
            "channels as (channel, row, column), and TensorFlow as (row, column, channel).",
            "Reorder the channels beside that op.",
        ),
        (
            [name for name, other in in_torch.items() if _has_other_gates(model, name, other)],
            "holds the gates of a recurrent layer, whose order differs. PyTorch's LSTM has "
            "i,f,g,o, and TensorFlow's own cells have i,g,f,o and add a forget_bias. PyTorch's GRU "
            "has r,z,n, and Keras's z,r,n.",
            "Rearrange the arrays, and pass those as a dict under the model's names.",
        ),
        (
            [name for name in in_torch if _fits_in_any_order(model, name)],
            "is as long on each axis, and is no kernel of a MatMul or a convolution. PyTorch may "
            "have it as (channel, row, column), or as (out, in).",
            "Find out how each side applies it.",
        ),
    )
    for names, cause, cure in kinds:
        if names:
            yield Problem(
                ProblemKind.LAYOUT,
                f"{first_few(names)} {cause}",
                f"{cure}\nWhere only the axes differ, give their order with "
                f"--{options.spell.flag_name('transpose')}, which settles it.",
                tuple(names),
            )


def across_a_flatten(model: Catalog, names: Iterable[str]) -> list[str]:
    """Finds the matrices among `names` that read a flattened image, or whose result becomes one."""
    matrices = [n for n in model.entries if len(model.shape(n)) == 2 and not is_table(model, n)]
    guessed, wanted = _flattened_by_their_sizes(matrices, model.entries), set(names)

    def is_across(name: str) -> bool:
        return _has_channels_last(model, name) if model.place(name) else name in guessed

    return [name for name in matrices if name in wanted and is_across(name)]


def _flattened_by_their_sizes(names: Sequence[str], model: Index) -> set[str]:
    """Guesses without a graph: such a matrix is as wide as an image's channels times its pixels."""
    shapes = [entry.shape for entry in model.values() if len(entry.shape) > 1]
    channels = {size for shape in shapes if len(shape) > 2 for size in shape[-2:] if size > 1}
    produced = {shape[-1] for shape in shapes if len(shape) > 2 and shape[-1] > 1}
    widths = {shape[-1] for shape in shapes}
    is_pooled = any(len(shape) == 2 and shape[0] in produced for shape in shapes)
    multiples = [n for n in names if any(model[n].shape[0] % count == 0 for count in produced)]
    # An autoencoder's last dense layer is as wide as what its first one reads.
    found = {n for n in multiples if model[n].shape[0] not in widths}
    if is_pooled:
        return found
    read = {shape[0] for shape in shapes if len(shape) == 2}
    images = {count * side * side for count in channels for side in range(2, _MAX_SIDE)} - read
    return (found or set(multiples)) | {n for n in names if model[n].shape[1] in images}


def _has_channels_last(model: Catalog, name: str) -> bool:
    orders = (each.stretch.factors for each in graph_queries.flat_axes(model, name))
    return any(order != in_pytorch(order) for order in orders)


def _is_shuffled_kernel(model: Catalog, name: str) -> bool:
    return len(model.shape(name)) > 2 and _has_channels_last(model, name)


def _has_other_gates(model: Catalog, name: str, in_torch: str) -> bool:
    if len(model.shape(name)) != 2 or not any(map(_RECURRENT.search, (name, in_torch))):
        return False
    recurrent = model.entries.get(name.rpartition("/")[0] + "/recurrent_kernel")
    units, width = recurrent.shape[-2:] if recurrent else model.shape(name)
    # A plain RNN has no gates, and Keras's LSTM has them in PyTorch's order.
    return width not in ((units, 4 * units) if recurrent else (units,))


def _fits_in_any_order(model: Catalog, name: str) -> bool:
    """Finds a cube-shaped parameter, or a square matrix that is applied by a product and a sum."""
    shape, place = without_ones(model.shape(name)), model.place(name)
    if len(set(shape)) != 1 or not place or order_of(model, name) is not Order.SAME:
        return False
    if len(shape) == 2:
        is_applied_by_hand = place.member.use is Use.SCALE and graph_queries.is_summed(model, name)
        is_by_element = place.member.use not in KERNEL_USES
        return is_applied_by_hand or (is_by_element and graph_queries.meets_an_image(model, name))
    return len(shape) == 3
