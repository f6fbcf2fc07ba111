"""Lists a source's tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Mapping

from tf1_restore.errors import CheckpointError
from tf1_restore.operations.request import FILTERS, parse_options
from tf1_restore.operations.selecting import select
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.index import Index, Shape
from tf1_restore.planning.roles import in_doubt
from tf1_restore.planning.text import natural_key
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.source import Source

# Reading a larger graph would take longer than all the rest of a listing.
_MAX_GRAPH_BYTES = 4 << 20


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: Shape
    dtype: str
    role: str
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
        if opened.saver_path and in_doubt(catalog.entries, catalog.kin):
            index = _marked_by_graph(opened, _MAX_GRAPH_BYTES)
            catalog = Catalog(index) if index else catalog
    tensors = []
    for name in _in_order(opened, catalog, filters):
        key, entry = catalog.keys[name], catalog.entries[name]
        if entry._hints.trainable or not trainable:
            role = catalog.kin[name].role
            tensors.append(Tensor(key, entry.shape, entry.dtype, role, opened.byte_size(key)))
    return tensors


def _marked_by_graph(source: Source, max_bytes: int | None) -> Index | None:
    from tf1_restore.storage.graph_variables import with_graph_hints

    return with_graph_hints(source, max_bytes)


def selected_keys(source: Source, filters: Mapping[str, Any]) -> list[str]:
    catalog = Catalog(source.index)
    return [catalog.keys[name] for name in _in_order(source, catalog, filters)]


def _in_order(source: Source, catalog: Catalog, filters: Mapping[str, Any]) -> list[str]:
    return sorted(select(source.prefix, catalog, parse_options(filters, FILTERS)), key=natural_key)
