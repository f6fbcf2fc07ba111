"""The questions that planning asks about the ops around a variable.

The rest of planning sees only layers. Each answer is False for a variable that no graph shows.
"""

from __future__ import annotations

from typing import NamedTuple

from tf1_restore.core.index import without_ones
from tf1_restore.graph.layers.cells import Storage, Term
from tf1_restore.graph.layers.images import Stretch
from tf1_restore.graph.layers.structure import Layer
from tf1_restore.graph.layers.uses import KERNEL_USES, Use
from tf1_restore.graph.op_kinds import CONCATS, RESAMPLING, SPLITS, OpPattern
from tf1_restore.graph.walking import walk
from tf1_restore.planning.catalog import Catalog, Place

_INTO_STEPS = OpPattern("TensorArray|TensorList|Transpose|Unpack|StridedSlice|Mul$|LoopState")
_MOVES = ("Reshape", "Transpose")
_TAKES_MOMENTS = ("Mean", "SquaredDifference", "Sub")
# A kernel's axes for its inputs and its outputs.
_KERNEL_AXES = {
    Use.MATRIX: (-2, -1),
    Use.CONVOLUTION: (-2, -1),
    Use.TRANSPOSED_MATRIX: (-1, -2),
    Use.DECONVOLUTION: (-1, -2),
}


class FlatAxis(NamedTuple):
    """Where a flattened image lies along one of a variable's axes."""

    axis: int
    is_input: bool
    stretch: Stretch


def flat_axes(model: Catalog, name: str) -> list[FlatAxis]:
    """Finds where the variable meets a flattened image, or channels that are traded for pixels."""
    place = model.place(name)
    if place is None:
        return []
    found: dict[int, list[FlatAxis]] = {}
    for axis, is_input in _feature_axes(place):
        images, width = model.image_axes(), place.member.shape[axis]
        look = images.read_at if is_input else images.written_at
        stretches = next(filter(None, (look(site, width) for site in place.layer.nodes)), ())
        found[axis] = found.get(axis) or [FlatAxis(axis, is_input, each) for each in stretches]
    return [each for along_one in found.values() for each in along_one]


def _feature_axes(place: Place) -> list[tuple[int, bool]]:
    """Gives the axes that go with the layer's features, each with whether those are its inputs."""
    layer, (name, shape, use, route) = place
    if layer.cell:
        blocks = [b for b in layer.cell.blocks if b.variable == name and b.term is Term.INPUT]
        return [(int(block.storage is Storage.TRANSPOSED), True) for block in blocks[:1]]
    if use in _KERNEL_AXES and len(shape) > 1 and not route.permuted:
        inputs, outputs = _KERNEL_AXES[use]
        return [(len(shape) + inputs, True), (len(shape) + outputs, False)]
    if use is Use.TABLE and len(shape) == 2:
        return [(1, False)]
    if use is Use.DEPTHWISE and shape[-1:] == (1,):
        axis = len(shape) - 2
    elif use not in KERNEL_USES and len(without_ones(shape)) == 1:
        axis = shape.index(max(shape))
    else:
        return []
    is_a_bias = layer.members[0].use in _KERNEL_AXES
    return [(axis, False)] if is_a_bias else [(axis, False), (axis, True)]


def covers_its_input(model: Catalog, name: str) -> bool:
    """Tells whether the variable is the kernel of a convolution that could be a dense layer."""
    place = model.place(name)
    if place is None or place.member.use is not Use.CONVOLUTION:
        return False
    site = model.structure().forward.nodes[place.layer.nodes[0]]
    is_one_pixel = not without_ones(place.member.shape[:-2])
    is_dilated = any(key == "dilations" for key, _ in place.layer.settings)
    return is_one_pixel or (site.attribute("padding") == "VALID" and not is_dilated)


def normalized_by(model: Catalog, name: str) -> Layer | None:
    """Gives the normalization that alone takes the result of the variable's layer, as it is."""
    place = model.place(name)
    if place is None or len(place.layer.after) != 1:
        return None
    ((norm, links),) = place.layer.after.items()
    if not norm.normalizes or len(norm.before) != 1 or norm.inputs:
        return None
    forward = model.structure().forward
    read = (user for site in place.layer.nodes for user in forward.users(forward.nodes[site]))
    own = {*place.layer.nodes, *norm.nodes}
    is_direct = all(user.name in own or user.op in _TAKES_MOMENTS for user in read)
    return norm if is_direct and not any(link.ops for link in links) else None


def reads_backwards(model: Catalog, name: str) -> bool:
    """Tells whether the sequence that the variable's cell reads is reversed just before it."""
    place, forward = model.place(name), model.structure().forward
    sites = [forward.nodes[site] for site in place.layer.nodes] if place else []
    operands = [each for site in sites for each in forward.operands(site)]
    starts = walk(operands, forward.operands_through(CONCATS), 1)  # the input beside the state
    earlier = walk(starts, forward.operands_through(_INTO_STEPS))
    return any(RESAMPLING.get(node.op) == "reversal" for node in earlier)


def meets_an_image(model: Catalog, name: str) -> bool:
    place = model.place(name)
    return place is not None and any(map(model.image_axes().is_an_image_at, place.layer.nodes))


def is_summed(model: Catalog, name: str) -> bool:
    """Tells whether a result of the variable's layer goes straight into a `Sum`."""
    return "Sum" in _ops_after(model, name)


def is_split(model: Catalog, name: str) -> bool:
    """Tells whether a result of the variable's layer is split into parts."""
    return not _ops_after(model, name).isdisjoint(SPLITS)


def has_heads_before_thirds(model: Catalog, name: str) -> bool:
    """Tells whether a fused projection's result is cut into heads, and then each head in three."""
    place, forward = model.place(name), model.structure().forward
    sites = [forward.nodes[site] for site in place.layer.nodes] if place else []
    readers = [user for site in sites for user in forward.users(site)]
    width, later = model.shape(name)[-1], walk(readers, forward.users_through(_MOVES))
    for node in (each for each in later if each.op in SPLITS):
        shape = forward.operands(node)[node.op == "Split"].recorded_shape(0)
        is_last_cut = node.op != "Unpack" and node.recorded_shape(0)[-1:] != shape[-1:]
        if is_last_cut and 0 < min(shape[-1:], default=0) < width:
            return True
    return False


def directly_before(model: Catalog, layer: Layer) -> list[Layer]:
    """Gives the layers whose results `layer` takes with no op between."""
    forward = model.structure().forward
    operands = {name for node in layer.nodes for name, _ in forward.nodes[node].inputs}
    return [earlier for earlier in layer.before if operands.intersection(earlier.nodes)]


def _ops_after(model: Catalog, name: str) -> set[str]:
    place = model.place(name)
    if place is None:
        return set()
    forward = model.structure().forward
    return {user.op for node in place.layer.nodes for user in forward.users(forward.nodes[node])}
