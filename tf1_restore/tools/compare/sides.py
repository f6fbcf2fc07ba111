"""One side of a comparison: a graph, and the values of its variables, whether saved or live."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Iterable, Mapping, Sequence

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.names import bare
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.variables import GraphVariable, is_read_as_a_variable, weights_of
from tf1_restore.operations.arguments.parts import catalog_of
from tf1_restore.planning.catalog import Catalog
from tf1_restore.session.compat import internals
from tf1_restore.session.eager.eager_model import EagerModel
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.importing.stored_state import saved_model_startup
from tf1_restore.session.variables.live_structure import graph_def_of, variables_by_node
from tf1_restore.session.variables.model import model_variables
from tf1_restore.session.variables.reading import SessionSource
from tf1_restore.session.variables.replicas import copies
from tf1_restore.storage.formats.frozen_graph import FrozenGraph
from tf1_restore.storage.graphs.graph_files import GraphFile, graph_beside, read_graph
from tf1_restore.storage.graphs.saved_graph import SavedGraph, with_graph_hints
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import Box
from tf1_restore.tools.sandbox.sandbox import runnable_graph


@dataclass
class Side:
    """A model to compare, with a way to read its variables. They go by their names in `catalog`."""

    source: Source
    catalog: Catalog
    graph: Graph
    variables: dict[str, GraphVariable]  # by node
    boxes: Mapping[str, Box] = field(default_factory=dict)  # by node, for the parts of a variable
    assets: Mapping[str, str] = field(default_factory=dict)  # tensors, and the paths to feed them
    read_instead: dict[str, str] = field(default_factory=dict)  # a variable, and the key to read
    # In a frozen graph, the constants that were variables only if the other side has them too.
    unconfirmed: set[str] = field(default_factory=set)

    def confirm_variables(self, paired: Iterable[str]) -> None:
        """Takes each unconfirmed variable that is not paired for a mere constant."""
        for name in self.unconfirmed.difference(paired):
            del self.variables[name]

    def read(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Raw arrays, for those of the variables that have a value."""
        keys = {n: self.read_instead.get(n) or self.catalog.keys.get(n) for n in names}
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
        return Side(source, catalog_of(source), runnable_graph(graph_def), dict(traced))
    assert file
    meta = read_graph(file, None, internals.new_message)
    meta.ClearField("object_graph_def")  # a TensorFlow 2 SavedModel's graph runs like any other
    assets = saved_model_startup(meta, file)[1]
    graph, catalog = (
        runnable_graph(RepairedGraph(meta, file.path).meta.graph_def),
        catalog_of(source),
    )
    if isinstance(source, FrozenGraph):
        weights = weights_of(graph)
        unconfirmed = {name for name in weights if not is_read_as_a_variable(graph, name)}
        return Side(source, catalog, graph, weights, unconfirmed=unconfirmed)
    saved = SavedGraph(read_graph(file), file.path)
    names = {bare(key): name for name, key in catalog.keys.items()}
    variables = {
        node: GraphVariable(names.get(key, key), shape)
        for node, (key, shape) in saved.variables(by_key=True).items()
    }
    return Side(source, catalog, graph, variables, saved.boxes(), assets)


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
    model = model_variables(source.session.graph)
    parts = (each for variable in model.values() for each in variable.parts)
    boxes = {copy.op.name: box for part, box in parts if box for copy in copies(part)}
    graph = runnable_graph(graph_def_of(source.session.graph, add_shapes=True))
    return Side(source, catalog_of(source), graph, variables_by_node(model), boxes)
