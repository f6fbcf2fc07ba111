"""Tells a trainer's way to a fresh head from an initializer that undoes a load."""

from __future__ import annotations

from typing import Collection, Sequence

from tf1_restore.core.argument_types import Graph
from tf1_restore.core.errors import Error
from tf1_restore.graph.layers.structure import Layer
from tf1_restore.graph.walking import walk
from tf1_restore.session.variables.live_structure import structure_under
from tf1_restore.session.variables.model import model_variables


def layers_of(graph: Graph) -> Sequence[Layer]:
    try:
        return structure_under(graph, model_variables(graph)).layers
    except Error:  # a graph of over 2 GiB cannot be read
        return ()


def is_a_head(layers: Sequence[Layer], reset: Collection[str], kept: Collection[str]) -> bool:
    """Whether some weights keep their loaded values, and none of them comes after a reset one."""
    later = walk((layer for layer in layers if layer.name in reset), lambda layer: layer.after)
    return bool(kept) and not any(layer.name in kept for layer in later)
