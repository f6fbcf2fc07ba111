"""Makes an old meta graph importable, imports it, and lists what had to be changed."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Iterator, Mapping

from tf1_restore.core.argument_types import Graph, Tags, TensorLike
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.graph_def import every_node_def, from_graph_def, to_graph_def
from tf1_restore.graph.nodes import node_name
from tf1_restore.graph.passes.missing_ops import remove_missing_ops
from tf1_restore.graph.protos import MetaGraphDef
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.importing.without_training import training_nodes
from tf1_restore.storage.graphs.collections import mend_collections
from tf1_restore.storage.graphs.graph_files import GraphFile, read_graph
from tf1_restore.storage.graphs.repairs import (
    forget_shapes,
    mend_batch_norm_gradients,
    mend_version,
)
from tf1_restore.storage.graphs.saved_graph import SavedGraph


class RepairedGraph:
    """A meta graph that this TensorFlow can import.

    Attributes:
        repairs: A line for each change that it took.
        keys: What its saver restores.
        lost: The nodes that needed an op that this TensorFlow lacks, each with that op.
        left_out: The training nodes that were removed on request, each with its op.
    """

    def __init__(self, meta: MetaGraphDef, label: str, clear_devices: bool = True) -> None:
        """Edits `meta` in place."""
        self.meta, self.label = meta, label
        if meta.HasField("object_graph_def"):
            raise CheckpointError(
                f"{label} is a TensorFlow 2 SavedModel, which has no graph variables. Read its "
                "weights with tf1_restore.open_checkpoint, or give its directory to restore."
            )
        self.repairs = [*self._mend_nodes(clear_devices), *mend_version(meta)]
        if not meta.HasField("saver_def") and "variables" not in meta.collection_def:
            meta.saver_def.restore_op_name = "save/restore_all"  # a bare GraphDef may have it
        self.keys = SavedGraph(meta, label).saver_keys()
        self.left_out: dict[str, str] = {}
        self.lost = self._remove_missing_ops()
        for op in sorted(set(self.lost.values())):
            names = sorted(name for name, blamed in self.lost.items() if blamed == op)
            self.repairs.append(f"Cut away {first_few(names, 3)}: this TensorFlow has no op {op}.")
        self.repairs += mend_collections(meta, self.keys.variables)
        self._drop_loaders_of_lost_state()

    @classmethod
    def read(cls, file: GraphFile, tags: Tags, clear_devices: bool = True) -> RepairedGraph:
        return cls(read_graph(file, tags, internals.new_message), file.path, clear_devices)

    def import_into(
        self,
        graph: Graph,
        scope: str | None = None,
        input_map: Mapping[str, TensorLike] | None = None,
    ) -> None:
        try:
            with graph.as_default(), graph.name_scope(None), graph.control_dependencies(None):
                internals.import_scoped(self.meta, scope, input_map)
        except (ValueError, KeyError, TypeError, tf.errors.OpError) as error:
            raise CheckpointError(f"Cannot import {self.label}: {error}") from error

    def leave_out_training(self, needed: Iterable[str] = ()) -> None:
        """Does nothing unless all the `needed` nodes would then be there."""
        saved = SavedGraph(self.meta, self.label)
        training = training_nodes(saved, self.keys.loaders)
        kept = saved.graph.nodes.keys() - training.keys()
        if not kept.issuperset(needed):
            return
        saved.graph.keep(kept)
        self.meta.graph_def.CopyFrom(to_graph_def(saved.graph))
        self.left_out = training
        self.keys.loaders[:] = [each for each in self.keys.loaders if each.op not in self.left_out]
        for _ in mend_collections(self.meta, self.keys.variables):
            pass  # what it drops was asked for

    def new_graph(
        self,
        make_input_map: Callable[[], Mapping[str, TensorLike]] = dict,
        scope: str | None = None,
    ) -> Graph:
        """Imports into a new graph, in which `make_input_map` is called first."""
        graph = tf.Graph()
        with graph.as_default():
            input_map = make_input_map()
        try:
            self.import_into(graph, scope, input_map or None)
        except CheckpointError:
            if not forget_shapes(every_node_def(self.meta.graph_def)):
                raise
            self.repairs.append("Removed all recorded output shapes, because some were stale.")
            return self.new_graph(make_input_map, scope)
        return graph

    def config(self) -> Any:
        """For a session in which this graph runs, whatever machine it was made for."""
        config = tf.ConfigProto(allow_soft_placement=True)
        # Otherwise one GPU-only op anywhere in the graph stops every run on a machine without one.
        gpu_only = any(node.op.startswith(("Cudnn", "Nccl")) for node in self.meta.graph_def.node)
        config.graph_options.place_pruned_graph = gpu_only
        return config

    def _remove_missing_ops(self) -> dict[str, str]:
        graph_def = self.meta.graph_def
        functions = {each.signature.name for each in graph_def.library.function}
        if all(map(internals.op_definition, {n.op for n in every_node_def(graph_def)} - functions)):
            return {}
        graph = from_graph_def(graph_def, internals.op_definition)
        lost = remove_missing_ops(
            graph, {op.name: op for op in self.meta.meta_info_def.stripped_op_list.op}
        )
        graph_def.CopyFrom(to_graph_def(graph))
        return lost

    def _drop_loaders_of_lost_state(self) -> None:
        """A table or a variable whose op is missing has nothing to load its values into."""
        nodes = self.meta.graph_def.node if self.lost else ()
        idle = {n.name for n in nodes if n.input and node_name(n.input[0]) in self.lost}
        self.keys.loaders[:] = [each for each in self.keys.loaders if each.op not in idle]

    def _mend_nodes(self, clear_devices: bool) -> Iterator[str]:
        nodes = every_node_def(self.meta.graph_def)
        pinned = [node for node in nodes if node.device and clear_devices]
        if pinned:
            devices = first_few(sorted({node.device for node in pinned}), 3)
            yield f"Cleared the devices of {counted(len(pinned), 'node')}: {devices}."
        for node in pinned:
            node.device = ""
        if tf.__version__.startswith("1."):
            named = [n for n in nodes if n.op == "VarHandleOp" and "debug_name" in n.attr]
            for node in named:
                del node.attr["debug_name"]
            if named:
                yield f"Removed the debug names of {counted(len(named), 'variable')}."
        else:
            yield from mend_batch_norm_gradients(self.meta)
