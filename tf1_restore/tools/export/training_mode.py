"""Refuses an export that would run in training mode, unless its user asked for that."""

from __future__ import annotations

import json
from typing import Callable, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.randomness import disturbs_a_layer, dropout_steps, noisy_draws
from tf1_restore.graph.inference.switches import Switches, training_switches
from tf1_restore.graph.layers.grouping import group_into_layers
from tf1_restore.graph.layers.uses import Use
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.variables import weights_of
from tf1_restore.graph.walking import walk
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.sandbox.inference_model import InferenceModel

_AS_BUILT = "If the model is meant to run so, add --training_mode (Python: training_mode=True)."


def check_mode(
    export: ExportGraph, forward: ForwardPass, values: Mapping[str, np.ndarray], training_mode: bool
) -> tuple[list[str], list[str]]:
    """Gives the warnings, for what the user asked to keep, and the notes, for an open switch."""
    if export.edits.newly_read:
        _require_trained_statistics(export, values)
    remains = list(_in_training_mode(export, forward))
    if not remains:
        return [], []
    if training_mode or _is_pinned_to_training(export):
        return remains, []
    fixed = next(_in_training_mode(export, _for_inference(export), _always_runs), None)
    if fixed:
        raise Error(
            f"{fixed} No switch turns it off, and the graph does not show what inference does in "
            "its place. So nothing is written. Take a graph that was built for inference. "
            + _AS_BUILT
        )
    switches = training_switches(forward)
    return [], [
        f"{remains[0]} It is behind a switch. {_advice_to_pin(switches)}"
    ] if switches else []


def _require_trained_statistics(export: ExportGraph, values: Mapping[str, np.ndarray]) -> None:
    """A trainer that never ran its update ops has left them as they were initialized.

    That is no fault in a frozen layer, with which it was trained so.
    """
    for layer in group_into_layers(_for_inference(export)):
        names = {usage.use: usage.variable.name for usage in layer.usages}
        mean, variance = (
            values.get(names.get(use, ""), np.nan) for use in (Use.MEAN, Use.VARIANCE)
        )
        if (
            np.all(mean == 0)
            and np.all(variance == 1)
            and names[Use.MEAN] in export.edits.newly_read
        ):
            raise Error(
                f"{names[Use.MEAN]} and its variance are still exactly 0 and 1, so training never "
                f"updated them, and inference would be wrong. Nothing is written. {_AS_BUILT}"
            )


def _advice_to_pin(switches: Switches) -> str:
    flags = [f"--constant={name}={json.dumps(value)}" for name, value in switches.items()]
    return f"For inference, pin it: {' '.join(flags[:4])} (Python: constants=)."


def _is_pinned_to_training(export: ExportGraph) -> bool:
    switches = training_switches(ForwardPass(export.whole)) if export.pins else {}
    pinned = switches.keys() & export.pins.keys()
    return any(np.any(np.asarray(export.pins[name]) != switches[name]) for name in pinned)


def _for_inference(export: ExportGraph) -> ForwardPass:
    """The forward pass with all switches set for inference."""
    graph = export.graph
    return InferenceModel(graph, weights_of(graph), {}, export.roots(graph), True).forward


def _always_runs(node: Node) -> bool:
    """Inside a v2 loop a dead branch stays, so what lies in a branch may never run."""
    return not any(call.op in op_kinds.IFS for call in node.calls_around)


def _in_training_mode(
    export: ExportGraph, forward: ForwardPass, counts: Callable[[Node], bool] = bool
) -> Iterator[str]:
    """A sentence each on any dropout, other noise, and norms with the batch's statistics."""
    draws = noisy_draws(forward)
    dropout = [n for n in draws if "dropout" in n.name.lower() or dropout_steps(forward, n)]
    unclear = {forward.origin(each).node for each in export.edits.unclear}
    kinds = {
        "Dropout": dropout,
        "Noise for training": [
            n for n in draws if n not in dropout and disturbs_a_layer(forward, n)
        ],
        "Batch norm in training mode": [
            n for n in forward if n.name in unclear or _takes_batch_moments(forward, n)
        ],
    }
    for noun, nodes in kinds.items():
        names = [node.name for node in nodes if counts(node)]
        if names:
            yield f"{noun} remains, at {first_few(names, 2)}."


def _takes_batch_moments(forward: ForwardPass, node: Node) -> bool:
    """Layer norm and instance norm take moments too, but not over the batch."""
    if node.op in op_kinds.FUSED_NORMS:
        return node.attribute("is_training") is not False and not _norms_each_row(forward, node)
    operands = forward.operands(node)
    if node.op != "Mean" or not any(each.op in op_kinds.SQUARES | {"Pow"} for each in operands):
        return False
    later = walk(
        [node], forward.users_through(op_kinds.SUMS | op_kinds.CHOICES | {"Mean", "Maximum"}), 5
    )
    is_rooted = any(each.op in op_kinds.ROOTS or each.op == "Pow" for each in later)
    return 0 in (operands[-1].numbers or ()) and is_rooted and node.name in forward.activations


def _norms_each_row(forward: ForwardPass, fused: Node) -> bool:
    """Keras's layer norm borrows the op: each row is a channel, with a scale that is filled in."""
    return fused.is_channels_first and all(n not in forward.weights for n, _ in fused.inputs[1:3])
