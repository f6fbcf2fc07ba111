"""Plans a restore from files alone, before TensorFlow is loaded or a GPU is taken."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Callable, cast

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import NoCheckpointError
from tf1_restore.core.index import OBJECT_GRAPH_KEY, Index
from tf1_restore.core.plan.plan import Plan
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.operations.arguments.parts import (
    StoredSources,
    catalog_of,
    index_source,
    open_parts,
)
from tf1_restore.planning import restore_planner as planner
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.fs import files
from tf1_restore.storage.graphs.graph_files import GraphFile, find_graph, is_graph_file, read_graph
from tf1_restore.storage.graphs.saved_graph import SavedGraph, with_graph_hints
from tf1_restore.storage.opening import StoredSource, open_source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import RestoreKeywords


def plan_restore(
    source: StoredSources, target: StoredSource, **options: Unpack[RestoreKeywords]
) -> Plan:
    """Gives the `Plan` of a restore from files alone. Its problems are not raised.

    Args:
        source: A path, an opened checkpoint, a dict of arrays, or a list of these and `Part`s.
        target: A checkpoint, a saved graph or a dict of arrays, which stands for the model.
        **options: Options from docs/options.md.

    Example:
        >>> tr.plan_restore("run/", "run/model.ckpt.meta", exclude="head").restored
        ('body/w',)
    """
    with collector_paused():
        indexed = [index_source(*part) for part in open_parts(source, options, open_source)]
        index, structure = _target(target)
        return planner.plan_restore(index, indexed, structure=structure)


def _target(target: StoredSource) -> tuple[Index, Callable[[], Structure]]:
    """Gives the variables of the model that a target stands for, and a way to get its layers."""
    path = files.absolute(target) if isinstance(target, (str, bytes, os.PathLike)) else None
    if path and is_graph_file(path) and not GraphFile(path, None).is_saved_model:
        index, structure = _graph_target(path)
        if index:  # a frozen graph has none, and stands for its constants
            return index, structure
    try:
        opened = open_source(target)
    except NoCheckpointError:
        return _graph_target(cast("Path", target))  # only a path can lead nowhere
    catalog = catalog_of(opened, with_graph_hints(opened))
    return {
        name: replace(entry, hints=replace(entry.hints, alias=None)) if entry.hints.alias else entry
        for name, entry in catalog.entries.items()
        if name != OBJECT_GRAPH_KEY
    }, catalog.structure


def _graph_target(path: Path) -> tuple[Index, Callable[[], Structure]]:
    file = find_graph(path)
    saved = SavedGraph(read_graph(file), file.path)
    return saved.index(), saved.structure
