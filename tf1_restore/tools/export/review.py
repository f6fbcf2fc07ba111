"""Looks an export over: what must be refused, and what its user may want to know."""

from __future__ import annotations

import logging
from typing import Iterable, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.layers.grouping import formula_of
from tf1_restore.graph.nodes import TensorId
from tf1_restore.graph.passes.side_effects import nodes_that_reach_out
from tf1_restore.graph.walking import walk
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.export.training_mode import check_mode

_HAS_ITS_OWN_VALUE = op_kinds.OpPattern(
    rf"{op_kinds.INPUTS.pattern}|{op_kinds.RANDOM.pattern}|Var|\w*Table|ReadFile|\w*PyFunc"
)


def review(
    export: ExportGraph, values: Mapping[str, np.ndarray], training_mode: bool, is_written: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Gives the warnings and the notes. Raises if the result could not serve as it is."""
    forward, effects = ForwardPass(export.graph), nodes_that_reach_out(export.graph)
    warnings, notes = check_mode(export, forward, values, training_mode)
    calls_python = next((name for name, op in effects.items() if "PyFunc" in op), None)
    if calls_python and is_written:
        raise Error(
            f"{calls_python} calls Python, so it cannot run in another process. Begin after it "
            f"with --inputs={calls_python} (Python: inputs=), or choose outputs that come before "
            "it."
        )
    _require_a_dependence(export)
    _require_no_lost_state(export)
    return tuple(warnings), (*export.edits.notes(), *notes, *_notes(export, forward, effects))


def _require_a_dependence(export: ExportGraph) -> None:
    """A name such as `y` may have gone to a constant operand of the op that was meant."""
    graph = export.graph
    for tensor in export.outputs:
        ops = (graph.nodes[name].op for name in graph.ancestors([tensor.node]))
        if not any(op in _HAS_ITS_OWN_VALUE or op in graph.functions for op in ops):
            users = first_few(
                [user.name for user in export.whole.users(export.whole.nodes[tensor.node])]
            )
            raise Error(
                f"{tensor} depends on no input and no variable, so it is no result of the model. "
                + (f"It goes into {users}. " if users else "")
                + "Name another output, or pin fewer inputs."
            )


def _require_no_lost_state(export: ExportGraph) -> None:
    """Finds a state that its user sets after each step, by an op that the outputs do not need."""
    needed = {node.name for node in export.graph.variable_nodes()} - {*export.edits.statistics}
    writes = [
        node
        for node in export.whole
        if node.op in op_kinds.PLAIN_ASSIGNMENTS and node.inputs[0].node in needed
        if node.name not in export.reference.nodes and _is_computed(export.whole, node.inputs[1])
    ]
    forward = ForwardPass(export.whole if writes else Graph())
    for node in writes:
        state, value = node.inputs[0].node, forward.origin(node.inputs[1])
        formula = formula_of(forward, value) if forward.is_data(value) else []
        is_a_statistic = any(n.op in op_kinds.REDUCTIONS | op_kinds.FUSED_NORMS for n in formula)
        earlier = forward.flat.ancestors([value.node]) if formula and not is_a_statistic else set()
        if state in earlier and not earlier.isdisjoint(_fed(export)):
            raise Error(
                f"The model carries a state in {state}, and its update {node.name} would be "
                f"dropped, so a second run would be wrong. In freeze, keep both, with "
                f"--keep_variables={state} and {node.name} among the outputs. Or name the tensor "
                "that reads the state with --inputs (Python: keep_variables=, inputs=)."
            )


def _is_computed(graph: Graph, tensor: TensorId) -> bool:
    """Tells most initializers and loads from updates, without reading the whole graph."""
    *_, origin = walk([graph.nodes[tensor.node]], graph.operands_through({"Identity"}))
    is_loaded = origin.op in op_kinds.RESTORES or origin.op.startswith("Placeholder")
    return not (is_loaded or "/Initializer/" in origin.name or origin.op == "Const")


def _fed(export: ExportGraph) -> set[str]:
    placeholders = (node.name for node in export.graph if node.op.startswith("Placeholder"))
    return {*placeholders, *(tensor.node for tensor in export.inputs)}


def log(warnings: Iterable[str], notes: Iterable[str]) -> None:
    for level, lines in ((logging.WARNING, warnings), (logging.INFO, notes)):
        for line in lines:
            logging.getLogger("tf1_restore").log(level, "%s", line)


def _notes(export: ExportGraph, forward: ForwardPass, effects: Mapping[str, str]) -> Iterator[str]:
    if export.quantizers:
        yield (
            f"Quantization was in training mode, at {first_few(export.quantizers, 2)}. It now uses "
            "the stored ranges, as in evaluation, and not those of each batch."
        )
    if export.updated:
        count = counted(len(export.updated), "variable")
        yield f"Updates of {count} were removed: {first_few(export.updated, 2)}."
    if effects and not any(op in op_kinds.PIPELINES for op in effects.values()):
        listed = first_few([f"{name} ({op})" for name, op in effects.items()], 3)
        yield f"Each run of the result also runs {listed}. The check did not."
    for node in forward:
        if node.op == "ReadFile" and forward.operands(node)[0].op == "Const":
            yield f"{node.name} reads a file at a fixed path on each run. That file is not copied."
    for tensor in export.idle:
        yield f"The outputs do not depend on {tensor}."
