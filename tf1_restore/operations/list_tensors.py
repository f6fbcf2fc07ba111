"""Lists a source's tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Index, Shape
from tf1_restore.core.roles import Role
from tf1_restore.operations.arguments.accepting import selected_in_order
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.roles.classify import in_doubt
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.source import Source

# Reading a larger graph would take longer than all the rest of a listing.
_MAX_GRAPH_BYTES = 4 << 20


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    dtype: str
    role: Role
    size: int  # in bytes


def list_tensors(source: Any, *, trainable: bool = False, **filters: Any) -> list[Tensor]:
    """The tensors in natural order. `trainable` keeps those that the saved graph marks so."""
    opened = open_source(source)
    if trainable:
        index = _marked_by_graph(opened, None)
        if not index:
            raise CheckpointError(
                f"Only a TensorFlow 1 graph says what is trainable, and {opened.prefix} has no "
                "readable .meta beside it. Go by the role 'weight' instead."
            )
        catalog = Catalog(index)
    else:
        catalog = Catalog(opened.index)
        if opened.saver_path and in_doubt(catalog.entries, catalog.classified):
            index = _marked_by_graph(opened, _MAX_GRAPH_BYTES)
            catalog = Catalog(index) if index else catalog
    tensors = []
    for name in selected_in_order(opened, catalog, filters):
        key, entry = catalog.keys[name], catalog.entries[name]
        if entry.hints.trainable or not trainable:
            role = catalog.classified[name].role
            tensors.append(Tensor(key, entry.shape, entry.dtype, role, opened.byte_size(key)))
    return tensors


def _marked_by_graph(source: Source, max_bytes: int | None) -> Index | None:
    from tf1_restore.storage.graphs.variables import with_graph_hints

    return with_graph_hints(source, max_bytes)
