"""The part of a graph that its outputs need, ready to have its variables turned into constants."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Iterator, Mapping

import numpy as np

from tf1_restore.core.argument_types import Names
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.wording import counted, did_you_mean, first_few
from tf1_restore.operations.describe_graph import likely_outputs
from tf1_restore.planning.filters.patterns import split_list
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.convert import graph_editing
from tf1_restore.runtime.convert.dead_branches import remove_dead_branches
from tf1_restore.runtime.importing.repairing import RepairedGraph
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, node_name
from tf1_restore.storage.graphs.messages import MESSAGES
from tf1_restore.storage.graphs.saver_ops import RESTORE_OPS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TABLE_INITIALIZER = "init_all_tables"


class InferenceGraph:
    """`original` is the whole graph, imported. `graph_def` is the copy that gets edited."""

    def __init__(self, repaired: RepairedGraph, outputs: Names) -> None:
        self._repaired = repaired
        self.graph_def = tf.GraphDef()
        self.graph_def.CopyFrom(repaired.meta.graph_def)
        for node in graph_nodes.every_node(repaired.meta.graph_def):
            node.device = ""  # the original has to run here
        self.original = repaired.new_graph()
        self.outputs = self._outputs(outputs)
        self.inputs: dict[str, str] = {}  # a tensor of the original, and its placeholder
        self.constants: dict[str, Any] = {}
        self.placeholders: list[str] = []  # the original's own, those of dead branches included
        self.original_variables: set[str] = set()
        self.tables: list[str] = []
        self.updated: list[str] = []
        self._idle: list[str] = []

    def tensor(self, name: str) -> str:
        """The full name of one of the original's tensors."""
        missing = self._repaired.lost.get(node_name(name))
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

    def cut(
        self, inputs: Names, constants: Mapping[str, ArrayLike], assets: Mapping[str, str]
    ) -> None:
        cuts = [self.tensor(name) for name in name_list(inputs)]
        stand_ins = {tensor: self._placeholder(tensor) for tensor in cuts}
        for name, value in {**assets, **constants}.items():
            tensor = self.tensor(name)
            stand_ins[tensor], self.constants[tensor] = self._constant(tensor, value)
        if stand_ins.keys() & set(self.outputs):
            raise UsageError("An output cannot be an input or a constant too.")
        everything = [*self.outputs, *self._table_initializers()]
        names = graph_editing.substitute(self.graph_def, stand_ins, everything)
        self.tables = self._table_initializers()
        graph_editing.prune(self.graph_def, [*self.outputs, *self.tables])
        nodes = graph_nodes.by_name(self.graph_def)
        self.inputs = {tensor: f"{names[tensor]}:0" for tensor in cuts}
        self.placeholders = [
            f"{name}:0"
            for name, node in nodes.items()
            if node.op in ("Placeholder", "PlaceholderV2") and name not in names.values()
        ]
        self.original_variables = self.variables()
        asked = [*cuts, *map(self.tensor, constants)]
        self._idle = [tensor for tensor in asked if names[tensor] not in nodes]
        if constants:
            remove_dead_branches(self.graph_def, [*self.outputs, *self.tables])

    def variables(self) -> set[str]:
        return {node.name for node in self.graph_def.node if node.op in VARIABLE_OPS}

    def finish(self, converted: set[str]) -> list[str]:
        """Makes the last edits, and gives the nodes that the frozen graph must keep."""
        self.updated = graph_editing.remove_updates(self.graph_def, converted)
        roots, tables = [node_name(name) for name in self.outputs], self._table_initializers()
        if tables:
            inputs = [f"^{name}" for name in tables]
            self.graph_def.node.add(name=TABLE_INITIALIZER, op="NoOp", input=inputs)
            roots.append(TABLE_INITIALIZER)
        graph_editing.prune(self.graph_def, roots)
        for node in self.graph_def.node:
            if node.op.startswith("Mutable") and "Table" in node.op:
                raise Error(
                    f"The outputs need the mutable table {node.name}, whose contents a frozen "
                    "graph cannot hold. Name the result of its look-up as an input."
                )
        return roots

    def warnings(self) -> Iterator[str]:
        nodes = graph_nodes.every_node(self.graph_def)
        pin = "Pin its switch to a constant, or freeze a graph that was built for inference."
        dropout = [n.name for n in nodes if n.op == "RandomUniform" and "dropout" in n.name.lower()]
        if dropout:
            yield f"Dropout remains, at {first_few(dropout, 2)}. Unless its rate is 0: {pin}"
        training = [node.name for node in nodes if _uses_batch_statistics(node)]
        if training:
            yield f"Batch norm in training mode remains, at {first_few(training, 2)}. {pin}"
        if self.updated:
            count = counted(len(self.updated), "variable")
            yield f"Updates of {count} were removed: {first_few(self.updated, 2)}."
        for node in nodes:
            if "PyFunc" in node.op or "/missing_op_" in node.name:
                yield f"{node.name} cannot run in another process. Name its result as an input."
        for tensor in self._idle:
            yield f"The outputs do not depend on {tensor}."

    def _outputs(self, outputs: Names) -> list[str]:
        try:
            if not name_list(outputs):
                raise UsageError("No outputs were named.")
            return [self.tensor(name) for name in name_list(outputs)]
        except UsageError as error:
            data = self._repaired.meta.SerializeToString()
            label = self._repaired.label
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

    def _constant(self, name: str, value: ArrayLike) -> tuple[Any, np.ndarray]:
        tensor, node = self.original.get_tensor_by_name(name), tf.NodeDef(op="Const")
        dtype = tensor.dtype.base_dtype
        try:
            given = np.array(value, object if dtype == tf.string else None)
            array = given.astype(dtype.as_numpy_dtype)
            exact = (dtype.is_floating and given.dtype.kind in "iuf") or np.array_equal(
                array, given
            )
            if not (exact and tensor.shape.is_compatible_with(array.shape)):
                raise ValueError(value)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(array, dtype))
        except (ValueError, TypeError, KeyError):
            raise UsageError(
                f"{name} is {dtype.name} of shape {tensor.shape}, and cannot be {value!r:.80}."
            ) from None
        node.attr["dtype"].type = dtype.as_datatype_enum
        return node, array


def name_list(names: Names) -> list[str]:
    """From a comma-separated string, a tensor, or a list of either."""
    items = names if isinstance(names, (list, tuple)) else [] if names is None else [names]
    return [name for item in items for name in split_list(str(getattr(item, "name", item)))]


def _uses_batch_statistics(node: Any) -> bool:
    if node.op.startswith("FusedBatchNorm"):
        return "is_training" not in node.attr or bool(node.attr["is_training"].b)
    # Unfused, it takes moments. So does layer norm, under another name.
    name = node.name.lower().replace("_", "")
    return (
        "moments/variance" in name and node.op == "Mean" and ("batchnorm" in name or "bn" in name)
    )
