"""Says what is left in an inference graph that may surprise its user."""

from __future__ import annotations

import json
from typing import Any, Iterator

from tf1_restore.core.wording import counted, first_few
from tf1_restore.runtime.convert.inference_graph import InferenceGraph
from tf1_restore.runtime.editing.side_effects import outward_nodes
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.structure import op_kinds
from tf1_restore.structure.dataflow import Node, numbers_in
from tf1_restore.structure.forward_pass import ForwardPass
from tf1_restore.structure.inference.noise import draws
from tf1_restore.structure.inference.switches import inference_settings


def cautions(model: InferenceGraph) -> Iterator[str]:
    forward = ForwardPass(dataflow_of(model.graph_def, {}))
    flags = [f"--constant={n}={json.dumps(v)}" for n, v in inference_settings(forward).items()]
    fix = f"Pin the training switch: {' '.join(flags[:4])} (Python: constants=)."
    if not flags:
        fix = "It has no switch left to pin, so take a graph that was built for inference."
    dropout = [d.name for d in draws(forward) if d.is_dropout or "dropout" in d.name.lower()]
    if dropout:
        yield f"Dropout remains, at {first_few(dropout, 2)}. {fix}"
    fused = (node for node in graph_nodes.every_node(model.graph_def) if _is_fused_and_trains(node))
    unfused = (node for node in forward.nodes.values() if _takes_batch_moments(node, forward))
    training = [node.name for node in (*fused, *unfused)]
    if training:
        yield f"Batch norm in training mode remains, at {first_few(training, 2)}. {fix}"
    if model.quantizers:
        yield (
            f"Quantization was in training mode, at {first_few(model.quantizers, 2)}. It now uses "
            "the stored ranges, as in evaluation, and not those of each batch."
        )
    if model.updated:
        count = counted(len(model.updated), "variable")
        yield f"Updates of {count} were removed: {first_few(model.updated, 2)}."
    yield from _reaching_out(model.graph_def)
    for node in forward.nodes.values():
        if node.op == "ReadFile" and forward.operands(node)[0].op == "Const":
            yield f"{node.name} reads a file at a fixed path on each run. That file is not copied."
    for tensor in model.idle:
        yield f"The outputs do not depend on {tensor}."


def _reaching_out(graph_def: Any) -> Iterator[str]:
    outward = outward_nodes(graph_def)
    for name, op in outward.items():
        if "PyFunc" in op:
            yield f"{name} cannot run in another process. Name its result as an input."
    effects = [f"{n} ({op})" for n, op in outward.items() if "PyFunc" not in op]
    if effects and not any(map(op_kinds.PIPELINE_OP.match, outward.values())):
        yield f"Each run of the result also runs {first_few(effects, 3)}. The check did not."


def _is_fused_and_trains(node: Any) -> bool:
    is_fused = node.op in op_kinds.FUSED_NORMS
    return is_fused and ("is_training" not in node.attr or bool(node.attr["is_training"].b))


def _takes_batch_moments(node: Node, forward: ForwardPass) -> bool:
    """Layer norm and instance norm take moments too, but not over the batch."""
    if node.op != "Mean" or not any(each.op in op_kinds.SQUARES for each in forward.operands(node)):
        return False
    axes = numbers_in(forward.operands(node)[-1]) or ()
    rings = forward.rings([node], forward.users, op_kinds.SUMS | op_kinds.CHOICES | {"Mean"}, 4)
    rooted = any(each.op in (*op_kinds.ROOTS, "Pow") for ring in rings for each in ring)
    return 0 in axes and rooted and node.name in forward.activations
