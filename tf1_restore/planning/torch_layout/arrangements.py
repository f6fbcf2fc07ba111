"""Finds the weights whose values PyTorch arranges otherwise, even with the axes in its order."""

from __future__ import annotations

import re
from typing import Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.index import Index, without_ones
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.spelling import Spelling
from tf1_restore.core.wording import first_few
from tf1_restore.graph.images import beside_a_pixel_shuffle, meets_channels_last
from tf1_restore.graph.uses import Use
from tf1_restore.planning.torch_layout.axes import Order, Orders

_MAX_SIDE = 33  # of the first image of a generator
_RECURRENT = re.compile(r"weight_(ih|hh)(_l[0-9]+(_reverse)?)?\Z|recurrent_kernel\Z|_cell/")


def other_arrangements(
    orders: Orders, in_torch: Mapping[str, str], spell: Spelling
) -> Iterator[Problem]:
    """`in_torch` has the TensorFlow weights to look at, each with its name in PyTorch."""
    kinds = (
        (
            across_a_flatten(in_torch, orders),
            "meets a flattened image. PyTorch flattens it with the channels first, and this model "
            "with the channels last.",
            "Make both models flatten alike: in TensorFlow, tf.transpose(x, [0, 3, 1, 2]) before "
            "the flatten, or in PyTorch, x.permute(0, 2, 3, 1).",
        ),
        (
            [name for name in in_torch if _is_shuffled(name, orders)],
            "is beside an op that trades channels for pixels. PyTorch's PixelShuffle orders those "
            "channels as (channel, row, column), and TensorFlow as (row, column, channel).",
            "Reorder the channels beside that op.",
        ),
        (
            [name for name, old in in_torch.items() if _has_other_gates(name, old, orders)],
            "holds the gates of a recurrent layer, whose order differs. PyTorch's LSTM has "
            "i,f,g,o, and TensorFlow's own cells have i,g,f,o and add a forget_bias. PyTorch's GRU "
            "has r,z,n, and Keras's z,r,n.",
            "Rearrange the arrays, and pass those as a dict under the model's names.",
        ),
        (
            [name for name in in_torch if _fits_in_any_order(name, orders)],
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
                f"--{spell.flag_name('transpose')}, which settles it.",
                tuple(names),
            )


def across_a_flatten(names: Iterable[str], orders: Orders) -> list[str]:
    """The matrices among `names` that read a flattened image, or whose result becomes one."""
    model, forward = orders.model.entries, orders.forward
    matrices = [n for n, entry in model.items() if len(entry.shape) == 2 and not orders.is_table(n)]
    guessed = _by_their_sizes(matrices, model)
    wanted = set(names)
    places = ((name, orders.model.place(name)) for name in matrices if name in wanted)
    return [
        name
        for name, place in places
        if (meets_channels_last(place[0], forward) if place and forward else name in guessed)
    ]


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


def _is_shuffled(name: str, orders: Orders) -> bool:
    place, forward = orders.model.place(name), orders.forward
    is_kernel = place and place[1] is place[0].members[0] and len(place[1].shape) > 2
    return bool(place and forward and is_kernel and beside_a_pixel_shuffle(place[0], forward))


def _has_other_gates(name: str, in_torch: str, orders: Orders) -> bool:
    entries = orders.model.entries
    if len(entries[name].shape) != 2 or not any(map(_RECURRENT.search, (name, in_torch))):
        return False
    recurrent = entries.get(name.rpartition("/")[0] + "/recurrent_kernel")
    units, width = recurrent.shape[-2:] if recurrent else entries[name].shape
    # A plain RNN has no gates, and Keras's LSTM has them in PyTorch's order.
    return width not in ((units, 4 * units) if recurrent else (units,))


def _fits_in_any_order(name: str, orders: Orders) -> bool:
    """A parameter of an image's shape, or a matrix that is applied by a product and a sum."""
    shape, place = without_ones(orders.model.entries[name].shape), orders.model.place(name)
    if len(set(shape)) != 1 or orders.of(name) is not Order.SAME or not (place and orders.forward):
        return False
    users = (orders.forward.users(orders.forward.nodes[site]) for site in place[0].nodes)
    is_summed = place[1].use is Use.SCALE and any(n.op == "Sum" for each in users for n in each)
    return len(shape) == 3 or (len(shape) == 2 and is_summed)
