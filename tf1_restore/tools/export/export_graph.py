"""Takes the part that its outputs need out of a graph, and edits that part for inference."""

from __future__ import annotations

import copy
import os
from typing import TYPE_CHECKING, Container, Iterable, Mapping

import numpy as np

from tf1_restore.core.argument_types import Names, Tags
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.index import ANY_SHAPE, Shape, shape_accepts
from tf1_restore.core.wording import did_you_mean, first_few, shape_text
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import shape_of
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.graph_def import every_node_def
from tf1_restore.graph.nodes import Node, TensorId, const, new_node, node_name, placeholder
from tf1_restore.graph.passes.dead_branches import remove_dead_branches
from tf1_restore.graph.passes.quantization import use_stored_ranges
from tf1_restore.graph.passes.read_only_variables import remove_updates, turn_into_constants
from tf1_restore.graph.passes.substitution import substitute
from tf1_restore.graph.walking import walk
from tf1_restore.operations.describe_graph import likely_outputs
from tf1_restore.planning.filters.patterns import split_list
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.importing.stored_state import saved_model_startup
from tf1_restore.session.variables.reading import require_session
from tf1_restore.storage.graphs.graph_files import GraphFile, find_graph
from tf1_restore.storage.tensors.arrays import as_constant
from tf1_restore.tools.export.inference import InferenceEdits, set_up_for_inference
from tf1_restore.tools.sandbox.sandbox import (
    evaluate_conditions,
    runnable_graph,
    table_initializers,
)

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

TABLE_INITIALIZER = "init_all_tables"


class ExportGraph:
    """A graph on its way to being exported. The arguments are those of `freeze`.

    Attributes:
        whole: The source's graph. It lacks the training ops, unless one of them is named.
        imported: The same as a `tf.Graph`, which knows shapes and can be restored into.
        reference: Its part between the inputs and the outputs, with the constants in. The check
            runs this as the original.
        graph: The copy of that which is edited for inference, and then written.
        outputs: The tensors to keep.
        kept_ops: The ops that were named among the outputs, and that give no tensor.
        edits: What was changed for inference.
        inputs: Each tensor that was named as an input, with its placeholder's name.
        pins: The caller's constants, by node.
        constants: Their arrays and the paths of assets, without those for variables.
        idle: The inputs and constants that make no difference.
        updated: The variables whose updates were removed.
        quantizers: The ops that were taken out of training mode.
    """

    def __init__(
        self,
        source: object,
        outputs: Names,
        inputs: Names,
        constants: Mapping[str, ArrayLike] | None,
        initializer_nodes: Names,
        tags: Tags,
        training_mode: bool,
        clear_devices: bool = True,
    ) -> None:
        self.repaired, self.file = _read(source, tags, clear_devices)
        self.initializers, constants = name_list(initializer_nodes), constants or {}
        named = [*name_list(outputs), *name_list(inputs), *constants, *self.initializers]
        if name_list(outputs):  # else they are to be guessed, which takes the training ops
            self.repaired.leave_out_training(map(node_name, named))
        self.whole = runnable_graph(copy.deepcopy(self.repaired.meta.graph_def))
        for node in every_node_def(self.repaired.meta.graph_def):
            node.device = ""  # the imported graph has to run here
        self.imported = self.repaired.new_graph()
        self.kept_ops = [name for name in name_list(outputs) if self._only_acts(name)]
        self.outputs = self._outputs([n for n in name_list(outputs) if n not in self.kept_ops])
        self.assets = saved_model_startup(self.repaired.meta, self.file)[1]
        self.pins = {node_name(name): value for name, value in constants.items()}
        self.constants: dict[str, np.ndarray] = {}
        self.inputs: dict[TensorId, str] = {}
        self.idle: list[str] = []
        self.updated: list[str] = []
        self.graph = self.whole.copy()
        self.edits = InferenceEdits()
        if not training_mode:
            ends, starts = (each.node for each in self.outputs), map(node_name, name_list(inputs))
            self.edits = set_up_for_inference(
                self.graph, list(ends), set(starts), self.pins, self.known_shape
            )
            constants = {**self.edits.variables, **constants}
        self._substitute(name_list(inputs), constants)
        self.quantizers = use_stored_ranges(self.graph)
        self.prune()
        self.reference = self.graph.copy()
        if constants:
            self._remove_dead_branches()

    def roots(self, graph: Graph) -> list[str]:
        """The nodes that users of the export run: the outputs, and what fills any tables."""
        return (
            [*self._ends(), TABLE_INITIALIZER] if TABLE_INITIALIZER in graph.nodes else self._ends()
        )

    def tensor(self, name: str) -> TensorId:
        """Checks a name that the caller gave."""
        try:
            tensor = self.imported.get_tensor_by_name(name if ":" in name else f"{name}:0")
        except (KeyError, ValueError):
            missing = self.repaired.lost.get(node_name(name))
            ops = (op.name for op in self.imported.get_operations() if op.outputs)
            advice = (
                f" It needs the op {missing}." if missing else did_you_mean(node_name(name), ops)
            )
            raise UsageError(f"The graph has no tensor {name!r}.{advice}") from None
        if tensor.dtype in (tf.resource, tf.variant):
            raise UsageError(
                f"{name} is a handle, not a value. Name a tensor that is read from it."
            )
        return TensorId.parse(tensor.name)

    def shape(self, tensor: TensorId) -> Shape:
        """As TensorFlow infers it."""
        return shape_of(self.imported.get_tensor_by_name(str(tensor)).shape.as_proto())

    def known_shape(self, tensor: TensorId) -> Shape:
        """The same for any tensor, also one that an edit has made."""
        return self.shape(tensor) if tensor.node in self.whole.nodes else ANY_SHAPE

    def files_read(self) -> dict[str, str]:
        """The constants that hold the paths of files which the graph reads, each with its path."""
        listed = (each.name for each in self.imported.get_collection(tf.GraphKeys.ASSET_FILEPATHS))
        names = [*map(node_name, (*self.assets, *listed)), *table_files(self.graph)]
        values = {
            name: self.graph.nodes[name].constant for name in names if name in self.graph.nodes
        }
        return {name: os.fsdecode(v.strings[0]) for name, v in values.items() if v and v.strings}

    def prune(self) -> None:
        """Keeps what the outputs need, with one node that fills the tables among that."""
        outputs = self._ends()
        tables = table_initializers(self.graph, outputs)
        self.graph.prune([*outputs, *tables])
        if tables:
            self.graph.put(new_node(TABLE_INITIALIZER, "NoOp", (), tables))

    def finish(self, read_only: Container[str]) -> None:
        """Makes the last edits, after which those variables are never written."""
        written = (self.graph.nodes[name] for name in self.graph.ancestors(self.kept_ops))
        for name in self.variables_written_by(written):
            if name in read_only:
                raise UsageError(
                    f"{first_few(self.kept_ops)} writes {name}, so that must stay a variable. Use "
                    f"freeze with --keep_variables={name} (Python: keep_variables=)."
                )
        self.updated, probed = remove_updates(self.graph, read_only)
        if probed:
            self._remove_dead_branches()
        self.prune()
        for node in self.graph:
            self._require_exportable(node)

    def variables_written_by(self, nodes: Iterable[Node]) -> list[str]:
        updates = (node for node in nodes if node.op in op_kinds.UPDATES)
        firsts = (self.whole.nodes[node.inputs[0].node] for node in updates)
        behind = walk(firsts, self.whole.operands_through(op_kinds.CONTROL_FLOW_V1))
        return [node.name for node in behind if node.op in op_kinds.VARIABLES]

    def _ends(self) -> list[str]:
        return [*(tensor.node for tensor in self.outputs), *self.kept_ops]

    def _only_acts(self, name: str) -> bool:
        node = self.whole.nodes.get(name)
        return node is not None and (
            node.op in op_kinds.ASSIGNMENTS or not self.whole.output_types(node)
        )

    def _outputs(self, names: list[str]) -> list[TensorId]:
        try:
            if not names:
                raise UsageError("No outputs were named.")
            return list(map(self.tensor, names))
        except UsageError as error:
            likely = likely_outputs(self.repaired.meta, self.repaired.label)
            raise UsageError(f"{error} The likely outputs are: {', '.join(likely)}") from None

    def _substitute(self, inputs: list[str], constants: Mapping[str, ArrayLike]) -> None:
        """Puts in the placeholders for the inputs, and the constants."""
        graph = self.graph
        groups = [self._input_tensors(name) for name in inputs]
        fed = [tensor for group in groups for tensor in group]
        substitutes = {t: placeholder("", graph.dtype(t), self.shape(t)) for t in fed}
        variables = {node.name: node for node in graph.variable_nodes()}
        pinned_variables = {}
        for name, value in {**self.assets, **constants}.items():
            node = variables.get(node_name(name))
            if node:
                array = _array(node.name, node.dtype, node.shape, value)
                pinned_variables[node.name] = as_constant(array, node.dtype)
                continue
            tensor = self.tensor(name)
            dtype = graph.dtype(tensor)
            array = self.constants[str(tensor)] = _array(
                str(tensor), dtype, self.shape(tensor), value
            )
            substitutes[tensor] = const("", as_constant(array, dtype))
            if name in constants:
                groups.append([tensor])
        if substitutes.keys() & set(self.outputs):
            raise UsageError("An output cannot be an input or a constant too.")
        outputs = self._ends()
        names = substitute(graph, substitutes, [*outputs, *table_initializers(graph, outputs)])
        self.prune()
        self.inputs = {tensor: names[tensor] for tensor in fed}
        self.idle = [str(g[0]) for g in groups if not any(names[t] in graph.nodes for t in g)]
        self.idle += [n for n in pinned_variables if n not in graph.nodes and n in self.pins]
        turn_into_constants(graph, pinned_variables)

    def _input_tensors(self, name: str) -> list[TensorId]:
        """The name of an op at which the data comes in stands for all of its outputs."""
        tensor = self.tensor(name)
        node = self.graph.nodes[tensor.node]
        lets_data_in = node.op in op_kinds.INPUTS or node.op.startswith(("Decode", "Parse"))
        if ":" not in name and (lets_data_in or node.name in self.repaired.lost):
            return [TensorId(node.name, n) for n in range(len(self.graph.output_types(node)))]
        return [tensor]

    def _remove_dead_branches(self) -> None:
        remove_dead_branches(self.graph, evaluate_conditions)
        for tensor in self.outputs:
            if tensor.node not in self.graph.nodes:
                raise UsageError(f"{tensor} lies in a branch that the constants rule out.")
        self.prune()

    def _require_exportable(self, node: Node) -> None:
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


def _read(source: object, tags: Tags, clear_devices: bool) -> tuple[RepairedGraph, GraphFile]:
    if isinstance(source, tf.GraphDef):
        meta, label = tf.MetaGraphDef(graph_def=source), "the GraphDef"
    elif internals.raw_session(source) is not None:
        with require_session(source).graph.as_default():
            meta, label = tf.train.export_meta_graph(), "the session's graph"
    else:
        file = find_graph(source)  # type: ignore[arg-type]
        return RepairedGraph.read(file, tags, clear_devices), file
    return RepairedGraph(meta, label, clear_devices), GraphFile(label, None)


def _array(name: str, dtype: str, shape: Shape, value: ArrayLike) -> np.ndarray:
    """The caller's value for a tensor, if the tensor can hold it exactly."""
    try:
        given = np.array(value, object if dtype == "string" else None)
        array = given.astype(tf.as_dtype(dtype).as_numpy_dtype)
        may_round = tf.as_dtype(dtype).is_floating and given.dtype.kind in "iuf"
        if not ((may_round or np.array_equal(array, given)) and shape_accepts(shape, array.shape)):
            raise ValueError(value)
        tf.make_tensor_proto(array, tf.as_dtype(dtype))  # text must be text throughout
    except (ValueError, TypeError, KeyError):
        size = "any shape" if shape == ANY_SHAPE else f"shape {shape_text(shape)}"
        raise UsageError(f"{name} is {dtype} of {size}, and cannot be {value!r:.80}.") from None
    return array


def table_files(graph: Graph) -> list[str]:
    """The nodes that hold the paths from which tables are filled."""
    return [n.inputs[1].node for n in graph if n.op.startswith("InitializeTableFromTextFile")]


def name_list(names: Names) -> list[str]:
    """From a comma-separated string, a tensor, or a list of either."""
    items = names if isinstance(names, (list, tuple)) else [] if names is None else [names]
    return [name for item in items for name in split_list(str(getattr(item, "name", item)))]
