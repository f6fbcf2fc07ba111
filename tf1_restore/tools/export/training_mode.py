"""Refuses an export that would run in training mode, unless its user asked for that."""

from __future__ import annotations

import json
from typing import Callable, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.randomness import dropout_steps, noisy_draws
from tf1_restore.graph.inference.switches import Switches, find_switches
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.variables import weights_of
from tf1_restore.graph.walking import walk
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.sandbox.inference_model import InferenceModel

_AS_BUILT = "If the model is meant to run so, add --training_mode (Python: training_mode=True)."


def check_mode(
    export: ExportGraph, forward: ForwardPass, values: Mapping[str, np.ndarray], training_mode: bool
) -> tuple[list[str], list[str]]:
    """Gives the warnings, for what the user asked to keep, and the notes, for an open switch."""
    remains = list(_in_training_mode(forward))
    if not remains:
        return [], []
    if training_mode or _is_pinned_to_training(export):
        return remains, []
    fixed = next(_in_training_mode(_with_switches(export, {}), _always_runs), None)
    if fixed:
        raise Error(
            f"{fixed} No switch turns it off, so nothing is written. Take a graph that was built "
            f"for inference. {_AS_BUILT}"
        )
    switches = find_switches(forward)
    on_by_default = {
        name: switches[name]
        for name, value in _defaults(forward, switches, values)
        if value != switches[name]
        and any(_in_training_mode(_with_switches(export, {TensorId(name): np.asarray(value)})))
    }
    if on_by_default:
        raise Error(
            f"{remains[0]} It is on unless a switch is set, so nothing is written. "
            f"{_advice_to_pin(on_by_default)} {_AS_BUILT}"
        )
    return [], [
        f"{remains[0]} It is behind a switch. {_advice_to_pin(switches)}"
    ] if switches else []


def _advice_to_pin(switches: Switches) -> str:
    flags = [f"--constant={name}={json.dumps(value)}" for name, value in switches.items()]
    return f"For inference, pin it: {' '.join(flags[:4])} (Python: constants=)."


def _is_pinned_to_training(export: ExportGraph) -> bool:
    switches = find_switches(ForwardPass(export.whole)) if export.pins else {}
    pinned = switches.keys() & export.pins.keys()
    return any(np.any(np.asarray(export.pins[name]) != switches[name]) for name in pinned)


def _defaults(
    forward: ForwardPass, switches: Switches, values: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, float]]:
    """The switches that have a value when they are not fed: a variable's, or a default."""
    for name in switches:
        defaults = (each.numbers or () for each in forward.operands(forward.nodes[name]))
        own = np.ravel(values[name] if name in values else next(defaults, ()))
        if own.size:
            yield name, own[0]


def _with_switches(export: ExportGraph, given: Mapping[TensorId, np.ndarray]) -> ForwardPass:
    """The forward pass under these switches, with all others set for inference."""
    graph = export.graph
    return InferenceModel(graph, weights_of(graph), given, export.roots(graph), True).forward


def _always_runs(node: Node) -> bool:
    """Inside a v2 loop a dead branch stays, so what lies in a branch may never run."""
    return not any(call.op in op_kinds.IFS for call in node.calls_around)


def _in_training_mode(forward: ForwardPass, counts: Callable[[Node], bool] = bool) -> Iterator[str]:
    """A sentence on any dropout, and one on any batch norm that takes the batch's statistics."""
    draws = noisy_draws(forward)
    dropout = [n for n in draws if "dropout" in n.name.lower() or dropout_steps(forward, n)]
    norms = [node for node in forward if _takes_batch_moments(forward, node)]
    for noun, nodes in (("Dropout", dropout), ("Batch norm in training mode", norms)):
        names = [node.name for node in nodes if counts(node)]
        if names:
            yield f"{noun} remains, at {first_few(names, 2)}."


def _takes_batch_moments(forward: ForwardPass, node: Node) -> bool:
    """Layer norm and instance norm take moments too, but not over the batch."""
    if node.op in op_kinds.FUSED_NORMS:
        return node.attribute("is_training") is not False and not _norms_each_row(forward, node)
    operands = forward.operands(node)
    if node.op != "Mean" or not any(each.op in op_kinds.SQUARES for each in operands):
        return False
    later = walk([node], forward.users_through(op_kinds.SUMS | op_kinds.CHOICES | {"Mean"}), 4)
    is_rooted = any(each.op in op_kinds.ROOTS or each.op == "Pow" for each in later)
    return 0 in (operands[-1].numbers or ()) and is_rooted and node.name in forward.activations


def _norms_each_row(forward: ForwardPass, fused: Node) -> bool:
    """Keras's layer norm borrows the op: each row is a channel, with a scale that is filled in."""
    return fused.is_channels_first and all(n not in forward.weights for n, _ in fused.inputs[1:3])
