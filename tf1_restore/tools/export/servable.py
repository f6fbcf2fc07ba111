"""Lays an export out as a SavedModel: resource variables, a signature and assets."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Any, Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Variable
from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph_def import to_graph_def
from tf1_restore.graph.inference.features import feature_name
from tf1_restore.graph.nodes import TensorId, node_name
from tf1_restore.graph.passes.read_only_variables import turn_into_resources
from tf1_restore.graph.passes.substitution import feed_under_old_names
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf, unoptimized
from tf1_restore.session.importing.stored_state import saved_model_startup
from tf1_restore.session.variables.assigning import Assigner
from tf1_restore.session.variables.replicas import copies
from tf1_restore.storage.atomic.new_directory import Layout
from tf1_restore.storage.fs import files, inputs, limits
from tf1_restore.storage.graphs.graph_files import find_graph, read_graph
from tf1_restore.tools.export.export_graph import TABLE_INITIALIZER, ExportGraph
from tf1_restore.tools.export.original import Runnable
from tf1_restore.tools.sandbox.sandbox import imported, runnable_graph

LAYOUT = Layout(
    "SavedModel",
    "saved_model.pb",
    "saved_model.pb saved_model.pbtxt variables assets fingerprint.pb keras_metadata.pb".split(),
)
_SIGNATURE, _PREDICT = "serving_default", "tensorflow/serving/predict"


class Servable:
    """An export as a SavedModel holds it.

    Attributes:
        inputs: The keys of the signature's inputs, each with its tensor's name.
        outputs: The same for the outputs.
        renamed: The export's tensors that go by another name here.
    """

    def __init__(
        self, export: ExportGraph, variables: Sequence[Variable], values: Mapping[str, np.ndarray]
    ) -> None:
        self._export, graph = export, export.graph.copy()
        self._originals = {
            copy.op.name: variable if copy is copies(variable)[0] else None
            for variable in variables
            for copy in copies(variable)
        }
        fed = [node.tensor for node in graph if node.op in ("Placeholder", "PlaceholderV2")]
        self.renamed = {
            TensorId(export.inputs[t]): t for t in feed_under_old_names(graph, export.inputs)
        }
        self.renamed.update(turn_into_resources(graph, {n: np.shape(v) for n, v in values.items()}))
        for node in graph:
            # Only the program that trained it had that gradient.
            if node.attribute("_gradient_op_type") and "PartitionedCall" not in node.op:
                graph.put(node.with_attributes(_gradient_op_type=None))
        self._graph = graph
        declared = export.repaired.meta.signature_def.get(_SIGNATURE)
        asked_for = {TensorId(name): tensor for tensor, name in export.inputs.items()}
        inputs = {str(asked_for.get(each, each)): str(self.renamed.get(each, each)) for each in fed}
        outputs = {str(each): str(self.renamed.get(each, each)) for each in export.outputs}
        features = {
            str(t): feature_name(export.whole, t)
            for t in export.inputs
            if _is_from_a_pipeline(export, t)
        }
        self.inputs = _keyed(inputs, declared.inputs if declared else {}, features)
        self.outputs = _keyed(outputs, declared.outputs if declared else {})
        keys = {*self.inputs, *self.outputs}
        self._method = _PREDICT
        if declared and keys == {*declared.inputs, *declared.outputs}:
            self._method = declared.method_name or _PREDICT
        trainable = export.imported.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
        self._trainable = {variable.name for variable in trainable}

    def write(self, directory: str, values: dict[str, np.ndarray]) -> None:
        """Empties `values`."""
        graph = imported(to_graph_def(self._graph), "the SavedModel")
        config = unoptimized(tf.ConfigProto(allow_soft_placement=True))
        config.graph_options.place_pruned_graph = True  # the model itself may need a GPU
        with graph.as_default(), tf.Session(config=config) as session:
            present = self._graph.nodes
            variables = [self._variable(graph, name) for name in self._originals if name in present]
            assigner = Assigner(session, variables)
            arrays = {each.name: values.pop(each.op.name) for each in variables}
            assigner.assign(assigner.compile(), arrays)
            has_tables = TABLE_INITIALIZER in self._graph.nodes
            try:
                builder = tf.saved_model.Builder(directory)
                builder.add_meta_graph_and_variables(
                    session,
                    [tf.saved_model.SERVING],
                    {_SIGNATURE: self._signature(graph)},
                    assets_collection=list(map(graph.get_tensor_by_name, self._assets())),
                    main_op=graph.get_operation_by_name(TABLE_INITIALIZER) if has_tables else None,
                    strip_default_attrs=True,  # so that an older TensorFlow can load it
                )
                _without_new_ops(os.fsdecode(builder.save()))
            except tf.errors.OpError as error:
                raise CheckpointError(f"Cannot write the SavedModel: {gist(error)}") from error

    def _variable(self, graph: Graph, name: str) -> Variable:
        op, original = graph.get_operation_by_name(name), self._originals[name]
        handle, dtype = op.outputs[0], op.get_attr("dtype")
        with graph.name_scope(f"{name}/"):
            zeros = tf.zeros(tf.TensorShape(op.get_attr("shape")), dtype, "blank")
            initializer = tf.raw_ops.AssignVariableOp(resource=handle, value=zeros)
            read = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
        trainable = original is not None and original.name in self._trainable
        part = original is not None and internals.slice_info(original)
        fields = {"save_slice_info_def": part.to_proto()} if part else {}
        variable = internals.resource_variable(initializer, read.op, trainable=trainable, **fields)
        tf.add_to_collection(tf.GraphKeys.GLOBAL_VARIABLES, variable)
        if trainable:
            tf.add_to_collection(tf.GraphKeys.TRAINABLE_VARIABLES, variable)
        return variable

    def _signature(self, graph: Graph) -> Any:
        def described(tensors: Mapping[str, str]) -> dict[str, Any]:
            found = {key: graph.get_tensor_by_name(name) for key, name in tensors.items()}
            return {key: internals.tensor_info(tensor) for key, tensor in found.items()}

        inputs, outputs = described(self.inputs), described(self.outputs)
        return tf.saved_model.build_signature_def(inputs, outputs, self._method)

    def _assets(self) -> list[str]:
        """The constants that hold the paths of files which the graph reads."""
        constants = self._export.files_read()
        for name, path in constants.items():
            if not files.is_file(files.absolute(path)):
                raise Error(
                    f"The model reads {path}, and there is no such file. Say where it "
                    f"is, with --constant={name}=PATH (Python: constants=)."
                )
        return [f"{name}:0" for name in constants]


@inputs.job()  # what it reads is the output
def as_stock_loads_it(directory: str, renamed: Mapping[TensorId, TensorId]) -> Runnable:
    """The written graph, with the ops by which TensorFlow restores its variables and tables."""
    file = find_graph(directory)
    meta = read_graph(file, None, internals.new_message)
    graph, (startup, paths) = runnable_graph(meta.graph_def), saved_model_startup(meta, file)
    if graph.variable_nodes():
        startup.insert(0, meta.saver_def.restore_op_name)
        paths[meta.saver_def.filename_tensor_name] = files.join(directory, "variables", "variables")
    feeds = {TensorId.parse(name): path for name, path in paths.items()}
    return Runnable("SavedModel", graph, {}, list(map(node_name, startup)), feeds, renamed)


def _is_from_a_pipeline(export: ExportGraph, tensor: TensorId) -> bool:
    op = export.whole.nodes[tensor.node].op
    return op in op_kinds.PIPELINES or op.startswith("Parse")


@inputs.job()  # what it reads is the output
def _without_new_ops(path: str) -> None:
    """TensorFlow 2 saves a partition through `DisableCopyOnRead`, which older servers lack."""
    model = internals.new_message("SavedModel").FromString(
        files.read_whole(path, limits.MAX_GRAPH_BYTES)
    )
    (meta,) = model.meta_graphs
    hints = [node for node in meta.graph_def.node if node.op == "DisableCopyOnRead"]
    for node in hints:
        node.op = "NoOp"
        del node.input[:]
    if hints:
        listed = meta.meta_info_def.stripped_op_list.op
        del listed[[op.name for op in listed].index("DisableCopyOnRead")]
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(model.SerializeToString())


def _keyed(
    tensors: Mapping[str, str], declared: Mapping[str, Any], features: Mapping[str, str | None] = {}
) -> dict[str, str]:
    """By a key that can be a Python argument: the source's own, its feature's, or its tensor's."""
    known = {name: _identifier(feature) for name, feature in features.items() if feature}
    known.update({str(TensorId.parse(info.name)): key for key, info in declared.items()})
    short = {name: _identifier(name.rpartition("/")[2]) for name in tensors}
    counts, keyed = Counter(short.values()), {}
    for name, tensor in tensors.items():
        key = known.get(name) or (short[name] if counts[short[name]] == 1 else _identifier(name))
        while key in keyed:
            key += "_"
        keyed[key] = tensor
    return keyed


def _identifier(tensor: str) -> str:
    return re.sub(r"\W", "_", re.sub(":0$", "", tensor))
