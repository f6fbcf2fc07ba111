"""Sets a training graph up for inference: its switches' defaults, dropout and batch norm."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Collection, Iterator, Sequence

import numpy as np

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.inference.statistics import stored_statistics
from tf1_restore.graph.inference.switches import Switches, controlled_by, training_switches
from tf1_restore.graph.nodes import Node, TensorId, const
from tf1_restore.graph.passes.batch_statistics import use_stored_statistics
from tf1_restore.graph.passes.dropout import remove_dropout
from tf1_restore.graph.passes.inlining import inline_calls
from tf1_restore.graph.passes.read_only_variables import remove_updates
from tf1_restore.graph.walking import walk
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.tensors.arrays import as_constant

_IN_A_NORM = op_kinds.FUSED_NORMS | op_kinds.ROOTS | {"Mean"}
_MAY_TRAIN = op_kinds.OpPattern(
    f"{op_kinds.RANDOM.pattern}|FusedBatchNorm|Mean|Sum|Switch|Select|.*(If|While|Call)$"
)


@dataclass
class InferenceEdits:
    """What was changed.

    Attributes:
        defaults: The placeholders that defaulted to training, each with its new default.
        variables: The switches that are variables, with the values to pin them to.
        dropout: The ops that applied a mask.
        statistics: The variables that stand in for the statistics of a batch.
        unclear: The statistics of a batch that are stored, but not as inference uses them.
        newly_read: The variables that the outputs may read only because of all this.
    """

    defaults: Switches = field(default_factory=dict)
    variables: Switches = field(default_factory=dict)
    dropout: Sequence[str] = ()
    statistics: Sequence[str] = ()
    unclear: Sequence[TensorId] = ()
    newly_read: Collection[str] = ()

    def notes(self) -> Iterator[str]:
        for name, value in {**self.defaults, **self.variables}.items():
            how = "now defaults to" if name in self.defaults else "is a variable, and is pinned to"
            yield f"The switch {name} {how} {str(value).lower()}, for inference."
        if self.dropout:
            yield f"Dropout is removed, at {first_few(self.dropout, 2)}."
        if self.statistics:
            count = counted(len(self.statistics), "stored statistic")
            yield f"Batch norm now uses {count}: {first_few(self.statistics, 2)}."


def set_up_for_inference(
    graph: Graph,
    outputs: Collection[str],
    inputs: Collection[str],
    pinned: Collection[str],
    shape_of: Callable[[TensorId], Shape],
) -> InferenceEdits:
    """Edits the graph between these nodes. What a switch or a pinned node controls stays."""
    if not any(graph.nodes[name].op in _MAY_TRAIN for name in leading_to(graph, outputs, inputs)):
        return InferenceEdits()
    while any(_averages_a_batch(each.nodes) for each in graph.functions.values()):
        if not inline_calls(graph):
            break
    forward, used = ForwardPass(graph), leading_to(graph, outputs, inputs)
    switches = {n: v for n, v in training_switches(forward).items() if n in used}
    controlled = controlled_by(forward, [*switches, *pinned])
    edits = InferenceEdits()
    for name, value in switches.items():
        node = graph.nodes[name]
        default = forward.operands(forward.nodes[name])[:1]
        if name in pinned:
            continue
        if name in forward.variables:
            edits.variables[name] = value
        elif default and default[0].numbers and default[0].numbers[0] != value:
            edits.defaults[name] = value
            shape = () if node.shape == ANY_SHAPE else np.maximum(node.shape, 1).astype(int)
            array = np.full(shape, value, tf.as_dtype(node.dtype).as_numpy_dtype)
            new = const(f"{name}/for_inference", as_constant(array, node.dtype))
            graph.put(new, node.with_inputs([new.tensor]))
    fixed = {node.name for node in forward.flat if node.outer_name in used} - controlled
    stored = stored_statistics(forward, fixed)
    edits.statistics = use_stored_statistics(graph, stored, shape_of)
    edits.unclear = [tensor for tensor, variable in stored.items() if not variable]
    remove_updates(graph, edits.statistics)
    edits.dropout = remove_dropout(graph, forward, fixed)
    switched = controlled_by(forward, [*edits.defaults, *edits.variables])
    operands = (tensor for name in switched for tensor in forward.flat.nodes[name].inputs)
    read = forward.variables.keys() & {forward.origin(tensor).node for tensor in operands}
    edits.newly_read = {*edits.statistics, *read}
    return edits


def leading_to(graph: Graph, outputs: Collection[str], inputs: Collection[str]) -> set[str]:
    """The nodes whose values go into the outputs. An update that they only wait for is none."""

    def earlier(name: str) -> list[str]:
        return [] if name in inputs else [each.node for each in graph.nodes[name].inputs]

    return set(walk(outputs, earlier))


def _averages_a_batch(nodes: Sequence[Node]) -> bool:
    return any(node.op in op_kinds.ASSIGNMENTS for node in nodes) and any(
        node.op in _IN_A_NORM for node in nodes
    )
