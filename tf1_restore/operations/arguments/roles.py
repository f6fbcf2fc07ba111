"""The roles of a source's tensors, as every command that reads it sees them."""

from __future__ import annotations

from tf1_restore.core.index import Index
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.roles.classify import in_doubt
from tf1_restore.storage.source import Source

# Reading a larger graph would take longer than all the rest of a listing.
_MAX_GRAPH_BYTES = 4 << 20


def catalog_with_roles(source: Source) -> Catalog:
    """Asks the graph beside the source only where the names leave a doubt."""
    catalog = Catalog(source.index)
    if source.saver_path and in_doubt(catalog.entries, catalog.classified):
        index = marked_by_graph(source, _MAX_GRAPH_BYTES)
        return Catalog(index) if index else catalog
    return catalog


def marked_by_graph(source: Source, max_bytes: int | None = None) -> Index | None:
    from tf1_restore.storage.graphs.variables import with_graph_hints  # `ls` starts sooner

    return with_graph_hints(source, max_bytes)
