"""Looks an export over: what must be refused, and what its user may want to know."""

from __future__ import annotations

import logging
from typing import Iterable, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.passes.side_effects import nodes_that_reach_out
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.export.training_mode import check_mode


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
    return tuple(warnings), (*notes, *_notes(export, forward, effects))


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
