"""The questions that planning asks about the ops around a variable.

The rest of planning sees only layers. Each answer is False for a variable that no graph shows.
"""

from __future__ import annotations

from tf1_restore.graph.layers.images import beside_a_pixel_shuffle, meets_channels_last
from tf1_restore.graph.layers.structure import Layer
from tf1_restore.graph.op_kinds import SPLITS
from tf1_restore.planning.catalog import Catalog


def meets_a_flattened_image(model: Catalog, name: str) -> bool:
    """Tells whether the variable's layer reads or makes a flattened channels-last image."""
    place = model.place(name)
    return place is not None and meets_channels_last(place.layer, model.structure().forward)


def is_beside_a_pixel_shuffle(model: Catalog, name: str) -> bool:
    """Tells whether the channels of the variable's layer are traded for pixels."""
    place = model.place(name)
    return place is not None and beside_a_pixel_shuffle(place.layer, model.structure().forward)


def is_summed(model: Catalog, name: str) -> bool:
    """Tells whether a result of the variable's layer goes straight into a `Sum`."""
    return "Sum" in _ops_after(model, name)


def is_split(model: Catalog, name: str) -> bool:
    """Tells whether a result of the variable's layer is split into parts."""
    return not _ops_after(model, name).isdisjoint(SPLITS)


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
