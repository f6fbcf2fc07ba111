"""The part of a graph that its outputs need, for inference."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Container, Mapping

import numpy as np

from tf1_restore.core.argument_types import Names, Tags
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.wording import did_you_mean
from tf1_restore.graph import op_kinds
from tf1_restore.operations.describe_graph import likely_outputs
from tf1_restore.planning.filters.patterns import split_list
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.importing.stored_state import saved_model_startup
from tf1_restore.session.variables.reading import require_session
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_files import GraphFile, find_graph
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, node_name
from tf1_restore.storage.graphs.messages import MESSAGES
from tf1_restore.storage.graphs.saver_ops import RESTORE_OPS
from tf1_restore.tools.editing.dead_branches import remove_dead_branches
from tf1_restore.tools.editing.graph_editing import become_constant, copy_of, prune
from tf1_restore.tools.editing.quantization import use_stored_ranges
from tf1_restore.tools.editing.stand_ins import substitute
from tf1_restore.tools.editing.variable_uses import remove_updates, turn_into_constants

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TABLE_INITIALIZER = "init_all_tables"


class InferenceGraph:
    """There are three graphs.

    `original` is the saved one, imported, and lacks the training ops if nobody names one.
    `reference` is its part between the inputs and the outputs, with the constants in.
    `graph_def` is the copy of that which is edited for inference.
    """

    def __init__(
        self,
        source: object,
        outputs: Names,
        inputs: Names,
        constants: Mapping[str, ArrayLike] | None,
        initializer_nodes: Names,
        tags: Tags,
        clear_devices: bool = True,
    ) -> None:
        self.repaired, self.file = _read(source, tags, clear_devices)
        self.initializers = name_list(initializer_nodes)
        named = [*name_list(outputs), *name_list(inputs), *(constants or ()), *self.initializers]
        if name_list(outputs):  # else they are to be guessed, which takes the training ops
            self.repaired.leave_out_training(map(node_name, named))
        self.graph_def = copy_of(self.repaired.meta.graph_def)
        for node in graph_nodes.every_node(self.repaired.meta.graph_def):
            node.device = ""  # the original has to run here
        self.original = self.repaired.new_graph()
        self.outputs = self._outputs(outputs)
        self.assets = saved_model_startup(self.repaired.meta, self.file)[1]
        self.constants: dict[str, np.ndarray] = {}  # by the original's tensors
        self.pins = dict(constants or {})  # as the caller gave them
        self.inputs: dict[str, str] = {}  # a tensor of the original, and its placeholder
        self.idle: list[str] = []  # the inputs and constants that make no difference
        self.updated: list[str] = []
        self._cut(inputs, self.pins)
        self.quantizers = use_stored_ranges(self.graph_def)
        self._add_table_initializer()
        self.reference = copy_of(self.graph_def)
        if constants:
            remove_dead_branches(self.graph_def, self.roots(self.graph_def))

    def roots(self, graph_def: Any) -> list[str]:
        has_tables = any(node.name == TABLE_INITIALIZER for node in graph_def.node)
        return [*self.outputs, TABLE_INITIALIZER] if has_tables else list(self.outputs)

    def files_read(self) -> dict[str, str]:
        """The constants that hold the paths of files which the graph reads, each with its path."""
        nodes = graph_nodes.by_name(self.graph_def)
        listed = self.original.get_collection(tf.GraphKeys.ASSET_FILEPATHS)
        names = [*self.assets, *(tensor.name for tensor in listed), *table_files(self.graph_def)]
        return {
            graph_nodes.canonical(name): os.fsdecode(path)
            for name in names
            if node_name(name) in nodes and nodes[node_name(name)].op == "Const"
            for path in nodes[node_name(name)].attr["value"].tensor.string_val[:1]
        }

    def tensor(self, name: str) -> str:
        """The full name of one of the original's tensors."""
        missing = self.repaired.lost.get(node_name(name))
        try:
            tensor = self.original.get_tensor_by_name(name if ":" in name else f"{name}:0")
        except (KeyError, ValueError):
            ops = (op.name for op in self.original.get_operations() if op.outputs)
            advice = (
                f" It needs the op {missing}." if missing else did_you_mean(node_name(name), ops)
            )
            raise UsageError(f"The graph has no tensor {name!r}.{advice}") from None
        if tensor.dtype in (tf.resource, tf.variant):
            raise UsageError(
                f"{name} is a handle, not a value. Name a tensor that is read from it."
            )
        return str(tensor.name)

    def finish(self, read_only: Container[str]) -> None:
        """Makes the last edits, after which those variables are never written."""
        graph_def = self.graph_def
        self.updated, asked = remove_updates(graph_def, read_only)
        if asked:
            remove_dead_branches(graph_def, self.roots(graph_def))
        for node in graph_def.node:
            if node.name == TABLE_INITIALIZER:
                node.input[:] = [f"^{name}" for name in self._table_initializers()]
        tables = [TABLE_INITIALIZER] if self._table_initializers() else []
        prune(graph_def, [*self.outputs, *tables])
        for node in graph_def.node:
            self._require_whole(node)

    def _require_whole(self, node: Any) -> None:
        if node.op.startswith("Mutable") and "Table" in node.op:
            raise Error(
                f"The outputs need the mutable table {node.name}, whose contents would be lost. "
                "Name the result of its look-up as an input."
            )
        if node.name in self.repaired.lost and node.op == "IdentityN":
            raise Error(
                f"The outputs need {node.name}, and this TensorFlow has no op "
                f"{self.repaired.lost[node.name]}. Use a TensorFlow that has it, load its library "
                f"first, or begin after it with --inputs={node.name} (Python: inputs=)."
            )

    def _cut(self, inputs: Names, constants: Mapping[str, ArrayLike]) -> None:
        cuts = {name: self._tensors_of(name) for name in name_list(inputs)}
        stand_ins = {each: self._placeholder(each) for group in cuts.values() for each in group}
        fed, variables = list(stand_ins), variables_in(self.graph_def)
        pinned, asked = {}, list(cuts.values())
        for name, value in {**self.assets, **constants}.items():
            if node_name(name) in variables:
                pinned[node_name(name)] = self._variable_value(node_name(name), value)
                continue
            tensor = self.original.get_tensor_by_name(self.tensor(name))
            dtype, stand_in = tensor.dtype.base_dtype, tf.NodeDef()
            self.constants[tensor.name] = _array(tensor.name, dtype, tensor.shape, value)
            become_constant(stand_in, self.constants[tensor.name], dtype.as_datatype_enum)
            stand_ins[tensor.name] = stand_in
            if name in constants:
                asked.append([tensor.name])
        if stand_ins.keys() & set(self.outputs):
            raise UsageError("An output cannot be an input or a constant too.")
        names = substitute(self.graph_def, stand_ins, [*self.outputs, *self._table_initializers()])
        prune(self.graph_def, [*self.outputs, *self._table_initializers()])
        nodes = graph_nodes.by_name(self.graph_def)
        self.inputs = {tensor: f"{names[tensor]}:0" for tensor in fed}
        self.idle = [group[0] for group in asked if not any(names[t] in nodes for t in group)]
        self.idle += [name for name in pinned if name not in nodes]
        turn_into_constants(self.graph_def, pinned)

    def _tensors_of(self, name: str) -> list[str]:
        """The name of an op at which the data comes in stands for all of its outputs."""
        op = self.original.get_tensor_by_name(self.tensor(name)).op
        lets_data_in = op_kinds.INPUT.match(op.type) or op.type.startswith(("Decode", "Parse"))
        if ":" not in name and (lets_data_in or op.name in self.repaired.lost):
            return [tensor.name for tensor in op.outputs]
        return [self.tensor(name)]

    def _variable_value(self, name: str, value: ArrayLike) -> np.ndarray:
        op = self.original.get_operation_by_name(name)
        return _array(name, op.get_attr("dtype"), tf.TensorShape(op.get_attr("shape")), value)

    def _add_table_initializer(self) -> None:
        tables = self._table_initializers()
        prune(self.graph_def, [*self.outputs, *tables])
        if tables:
            self.graph_def.node.add(
                name=TABLE_INITIALIZER, op="NoOp", input=[f"^{t}" for t in tables]
            )

    def _outputs(self, outputs: Names) -> list[str]:
        try:
            if not name_list(outputs):
                raise UsageError("No outputs were named.")
            return [self.tensor(name) for name in name_list(outputs)]
        except UsageError as error:
            data = self.repaired.meta.SerializeToString()
            label = self.repaired.label
            likely = likely_outputs(MESSAGES.parse("MetaGraphDef", data, label), label)
            raise UsageError(f"{error} The likely outputs are: {', '.join(likely)}") from None

    def _table_initializers(self) -> list[str]:
        nodes = graph_nodes.by_name(self.graph_def)
        needed = graph_nodes.ancestors(nodes, self.outputs)
        return [
            name
            for name, node in nodes.items()
            if node.op.startswith(("InitializeTable", "LookupTableImport"))
            and node_name(node.input[0]) in needed
            and all(nodes[n].op not in RESTORE_OPS for n in graph_nodes.ancestors(nodes, [name]))
        ]

    def _placeholder(self, name: str) -> Any:
        tensor, node = self.original.get_tensor_by_name(name), tf.NodeDef(op="Placeholder")
        node.attr["dtype"].type = tensor.dtype.base_dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(tensor.shape.as_proto())
        return node


def _read(source: Any, tags: Tags, clear_devices: bool) -> tuple[RepairedGraph, GraphFile]:
    if isinstance(source, tf.GraphDef):
        meta, label = tf.MetaGraphDef(graph_def=source), "the GraphDef"
    elif internals.raw_session(source) is not None:
        with require_session(source).graph.as_default():
            meta, label = tf.train.export_meta_graph(), "the session's graph"
    else:
        file = find_graph(source)
        return RepairedGraph.read(file, tags, clear_devices), file
    return RepairedGraph(meta, label, clear_devices), GraphFile(label, None)


def _array(name: str, dtype: Any, shape: Any, value: ArrayLike) -> np.ndarray:
    try:
        given = np.array(value, object if dtype == tf.string else None)
        array = given.astype(dtype.as_numpy_dtype)
        exact = (dtype.is_floating and given.dtype.kind in "iuf") or np.array_equal(array, given)
        if not (exact and shape.is_compatible_with(array.shape)):
            raise ValueError(value)
        tf.make_tensor_proto(array, dtype)  # text must be text throughout
    except (ValueError, TypeError, KeyError):
        raise UsageError(
            f"{name} is {dtype.name} of shape {shape}, and cannot be {value!r:.80}."
        ) from None
    return array


def variables_in(graph_def: Any) -> set[str]:
    return {node.name for node in graph_def.node if node.op in VARIABLE_OPS}


def table_files(graph_def: Any) -> list[str]:
    """The tensors that hold the paths from which tables are filled."""
    return [n.input[1] for n in graph_def.node if n.op.startswith("InitializeTableFromTextFile")]


def name_list(names: Names) -> list[str]:
    """From a comma-separated string, a tensor, or a list of either."""
    items = names if isinstance(names, (list, tuple)) else [] if names is None else [names]
    return [name for item in items for name in split_list(str(getattr(item, "name", item)))]
