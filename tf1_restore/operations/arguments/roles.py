"""The roles of a source's tensors, as every command that reads it sees them."""

from __future__ import annotations

import contextlib

from tf1_restore.core.errors import Error
from tf1_restore.core.index import Index
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.roles.classify import in_doubt
from tf1_restore.storage.fs import files
from tf1_restore.storage.graphs.graph_files import graph_beside
from tf1_restore.storage.source import Source

# Reading a larger graph would take longer than all the rest of a listing.
_MAX_GRAPH_BYTES = 4 << 20


def catalog_with_roles(source: Source) -> Catalog:
    """Asks the graph beside the source only where the names leave a doubt."""
    catalog = Catalog(source.index)
    if _has_a_small_graph(source) and in_doubt(catalog.entries, catalog.classified):
        index = marked_by_graph(source)
        return Catalog(index) if index else catalog
    return catalog


def _has_a_small_graph(source: Source) -> bool:
    graph = graph_beside(source.prefix) if source.saver_path else None
    with contextlib.suppress(Error):  # a listing needs no graph
        if graph:
            with files.File(graph.path) as file:
                return file.size <= _MAX_GRAPH_BYTES
    return False


def marked_by_graph(source: Source) -> Index | None:
    from tf1_restore.storage.graphs.variables import with_graph_hints  # `ls` starts sooner

    return with_graph_hints(source)
