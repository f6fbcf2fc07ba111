"""One side of a comparison: a graph, and the values of its variables, whether saved or live."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.names import bare
from tf1_restore.graph.dataflow import GraphVariable
from tf1_restore.operations.arguments.parts import catalog_of
from tf1_restore.planning.catalog import Catalog
from tf1_restore.session.compat import internals
from tf1_restore.session.eager.eager_model import EagerModel
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.importing.stored_state import saved_model_startup
from tf1_restore.session.variables.model import model_variables
from tf1_restore.session.variables.reading import SessionSource
from tf1_restore.session.variables.replicas import copies
from tf1_restore.storage.formats.frozen_graph import FrozenGraph
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.storage.graphs.graph_files import GraphFile, graph_beside, read_graph
from tf1_restore.storage.graphs.variables import GraphVariables, with_graph_hints
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import Box
from tf1_restore.tools.editing.graph_editing import copy_of


@dataclass
class Side:
    """Variables go by their names in `catalog`."""

    source: Source
    catalog: Catalog
    graph_def: Any  # a copy, free to edit
    variables: dict[str, GraphVariable]  # by node
    boxes: Mapping[str, Box] = field(default_factory=dict)  # by node, for the parts of a variable
    assets: Mapping[str, str] = field(default_factory=dict)  # tensors, and the paths to feed them
    stand_ins: dict[str, str] = field(default_factory=dict)  # a variable, and the key to read
    # In a frozen graph, the constants that were variables only if the other side has them too.
    doubtful: set[str] = field(default_factory=set)

    def keep_doubtful(self, paired: Iterable[str]) -> None:
        for name in self.doubtful.difference(paired):
            del self.variables[name]

    def read(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Raw arrays, for those of the variables that have a value."""
        keys = {n: self.stand_ins.get(n) or self.catalog.keys.get(n) for n in names}
        present = {name: key for name, key in keys.items() if key is not None}
        if isinstance(self.source, SessionSource):
            lacking = self.source.lacking(list(present.values()))
            present = {name: key for name, key in present.items() if key not in lacking}
        return dict(zip(present, self.source.read_many(list(present.values()))))


def graph_file_of(source: Source) -> GraphFile | None:
    """None for a live model. Raises if the source has no graph."""
    if isinstance(source, (SessionSource, EagerModel)):
        return None
    if isinstance(source, FrozenGraph):
        return GraphFile(source.prefix, None)
    file = graph_beside(source.prefix) if source.saver_path else None
    if file is None:
        lack = f"There is no {source.label}.meta" if source.saver_path else ""
        raise UsageError(
            f"Comparing needs both graphs. {lack or source.label + ' holds tensors alone'}. Build "
            "that model, restore into it, and give its session; or compare the values with diff."
        )
    return file


def open_side(source: Source) -> Side:
    file = graph_file_of(source)
    if isinstance(source, SessionSource):
        return _live_side(source)
    if isinstance(source, EagerModel):
        graph_def, traced = source.traced()
        return Side(source, catalog_of(source), copy_of(graph_def), dict(traced))
    assert file
    meta = read_graph(file, None, internals.new_message)
    meta.ClearField("object_graph_def")  # a TensorFlow 2 SavedModel's graph runs like any other
    assets = saved_model_startup(meta, file)[1]
    graph_def = RepairedGraph(meta, file.path).meta.graph_def
    if isinstance(source, FrozenGraph):
        return _frozen_side(source, graph_def)
    catalog, saved = catalog_of(source), GraphVariables(read_graph(file), file.path)
    names, keys = {bare(key): name for name, key in catalog.keys.items()}, saved.keys()
    variables = {}
    for node in (*saved.nodes("variables"), *keys):
        stored = bare(keys.get(node) or saved.full_name(node))
        variables[node] = GraphVariable(names.get(stored, stored), saved.shape(node))
    return Side(source, catalog, graph_def, variables, saved.boxes(), assets)


def index_as_target(side: Side) -> dict[str, Entry]:
    """The variables that a restore into this side would fill."""
    source, catalog = side.source, side.catalog
    if isinstance(source, (SessionSource, EagerModel)):
        return dict(source.index)
    hinted = with_graph_hints(source) or source.index
    in_graph = {variable.name for variable in side.variables.values()}
    return {
        name: replace(hinted[key], hints=replace(hinted[key].hints, alias=None))
        for name, key in catalog.keys.items()
        if name in in_graph
    }


def _live_side(source: SessionSource) -> Side:
    graph: Any = source.session.graph
    variables, boxes = {}, {}
    for name, (entry, parts) in model_variables(graph).items():
        for part, box in parts:
            nodes = [copy.op.name for copy in copies(part)]
            variables.update(dict.fromkeys(nodes, GraphVariable(name, entry.shape)))
            boxes.update(dict.fromkeys(nodes, box) if box else {})
    try:
        graph_def = graph.as_graph_def(add_shapes=True)
    except ValueError as error:  # its constants are over 2 GiB
        raise Error(f"The graph cannot be read: {error}") from error
    return Side(source, catalog_of(source), graph_def, variables, boxes)


def _frozen_side(source: FrozenGraph, graph_def: Any) -> Side:
    """Freezing mostly leaves a variable's read in place. Any other array may be a mere constant."""
    graph = dataflow_of(graph_def, {})
    read = {node.inputs[0][0] for node in graph.nodes if node.op == "Identity" and node.inputs}
    variables = dict(graph.variables)
    return Side(source, catalog_of(source), graph_def, variables, doubtful=variables.keys() - read)
