"""Looks an inference graph over: what must be refused, and what its user may want to know."""

from __future__ import annotations

import logging
from typing import Iterable, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.tools.editing.side_effects import outward_nodes
from tf1_restore.tools.export.inference_graph import InferenceGraph
from tf1_restore.tools.export.training_mode import check_mode


def review(
    model: InferenceGraph, values: Mapping[str, np.ndarray], training_mode: bool, is_written: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Gives the warnings and the notes. Raises if the result could not serve as it is."""
    forward = ForwardPass(dataflow_of(model.graph_def, {}))
    warnings, notes = check_mode(model, forward, values, training_mode)
    return tuple(warnings), (*notes, *_notes(model, forward, is_written))


def log(warnings: Iterable[str], notes: Iterable[str]) -> None:
    for level, lines in ((logging.WARNING, warnings), (logging.INFO, notes)):
        for line in lines:
            logging.getLogger("tf1_restore").log(level, "%s", line)


def _notes(model: InferenceGraph, forward: ForwardPass, is_written: bool) -> Iterator[str]:
    if model.quantizers:
        yield (
            f"Quantization was in training mode, at {first_few(model.quantizers, 2)}. It now uses "
            "the stored ranges, as in evaluation, and not those of each batch."
        )
    if model.updated:
        count = counted(len(model.updated), "variable")
        yield f"Updates of {count} were removed: {first_few(model.updated, 2)}."
    outward = outward_nodes(model.graph_def)
    for name in (name for name, op in outward.items() if "PyFunc" in op and is_written):
        raise Error(
            f"{name} calls Python, so it cannot run in another process. Begin after it with "
            f"--inputs={name} (Python: inputs=), or choose outputs that come before it."
        )
    effects = [f"{name} ({op})" for name, op in outward.items()]
    if effects and not any(map(op_kinds.PIPELINE_OP.match, outward.values())):
        yield f"Each run of the result also runs {first_few(effects, 3)}. The check did not."
    for node in forward.nodes.values():
        if node.op == "ReadFile" and forward.operands(node)[0].op == "Const":
            yield f"{node.name} reads a file at a fixed path on each run. That file is not copied."
    for tensor in model.idle:
        yield f"The outputs do not depend on {tensor}."
