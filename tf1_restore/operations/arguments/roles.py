"""The roles of a source's tensors, as every command that reads it sees them."""

from __future__ import annotations

import contextlib
from functools import partial

from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.core.index import OBJECT_GRAPH_KEY, Index, with_settled_role
from tf1_restore.core.roles import Role
from tf1_restore.operations.arguments.parts import structure_in
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.options import Options
from tf1_restore.planning.roles.classify import in_doubt
from tf1_restore.storage.fs import files
from tf1_restore.storage.graphs.graph_files import graph_beside
from tf1_restore.storage.source import Source

# Reading a larger graph would take longer than all the rest of a listing.
_MAX_GRAPH_BYTES = 4 << 20


def catalog_for_filters(source: Source, options: Options, literal: bool = False) -> Catalog:
    """Gives a catalog to filter by. It reads beyond the index only for `roles`."""
    if options.roles:
        return catalog_with_roles(source, literal)
    return _catalog(source, source.index, literal)


def catalog_with_roles(source: Source, literal: bool = False) -> Catalog:
    """Gives a catalog with each tensor's role. It reads the graph only if names leave a doubt."""
    if OBJECT_GRAPH_KEY in source.index:
        return _catalog(source, _settled_by_variable_names(source), literal)
    catalog = _catalog(source, source.index, literal)
    if _has_a_small_graph(source) and in_doubt(catalog.entries, catalog.classified):
        index = marked_by_graph(source)
        return _catalog(source, index, literal) if index else catalog
    return catalog


def _catalog(source: Source, index: Index, literal: bool) -> Catalog:
    return Catalog(index, literal=literal, structure=partial(structure_in, source))


def _settled_by_variable_names(source: Source) -> Index:
    """Gives each object-based key the role that a restore gives to its variable."""
    try:
        named = Catalog(source.planning_index(), by_alias=True)
    except CheckpointError:  # the names lie in a data file, and a listing needs none
        return source.index
    index = dict(source.index)
    for name, key in named.keys.items():
        role = named.classified[name].role
        if role != Role.WEIGHT:  # which is no finding, so the key may still tell more
            index[key] = with_settled_role(index[key], role)
    return index


def _has_a_small_graph(source: Source) -> bool:
    graph = graph_beside(source.prefix) if source.saver_path else None
    with contextlib.suppress(Error):  # a listing needs no graph
        if graph:
            with files.File(graph.path) as file:
                return file.size <= _MAX_GRAPH_BYTES
    return False


def marked_by_graph(source: Source) -> Index | None:
    """Gives the index with what the graph beside the source says, or None without a graph."""
    from tf1_restore.storage.graphs.saved_graph import with_graph_hints  # `ls` starts sooner

    return with_graph_hints(source)
