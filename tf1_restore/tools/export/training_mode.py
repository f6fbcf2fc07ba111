"""Refuses an inference graph that would run in training mode, unless its user asked for that."""

from __future__ import annotations

import json
from typing import Callable, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.graph.flattening import calls_around
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.dropout import steps_from
from tf1_restore.graph.inference.noise import draws
from tf1_restore.graph.inference.switches import inference_settings
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.storage.graphs.graph_nodes import node_name
from tf1_restore.tools.compare.models.preparing import dataflow
from tf1_restore.tools.export.inference_graph import InferenceGraph
from tf1_restore.tools.export.trial_inputs import with_switches_set

_AS_BUILT = "If the model is meant to run so, add --training_mode (Python: training_mode=True)."


def check_mode(
    model: InferenceGraph,
    forward: ForwardPass,
    values: Mapping[str, np.ndarray],
    training_mode: bool,
) -> tuple[list[str], list[str]]:
    """Gives the warnings, for what the user asked to keep, and the notes, for an open switch."""
    remains = list(_training(forward))
    if not remains:
        return [], []
    if training_mode or _is_pinned_to_training(model):
        return remains, []
    fixed = _under(model, {}, certain=True)
    if fixed:
        raise Error(
            f"{fixed} No switch turns it off, so nothing is written. Take a graph that was built "
            f"for inference. {_AS_BUILT}"
        )
    settings = inference_settings(forward)
    on = {
        name: settings[name]
        for name, value in _when_not_fed(forward, settings, values)
        if value != settings[name] and _under(model, {f"{name}:0": np.asarray(value)})
    }
    if on:
        raise Error(
            f"{remains[0]} It is on unless a switch is set, so nothing is written. {_pins(on)} "
            f"{_AS_BUILT}"
        )
    return [], [f"{remains[0]} It is behind a switch. {_pins(settings)}"] if settings else []


def _pins(settings: Mapping[str, bool | float]) -> str:
    flags = [f"--constant={name}={json.dumps(value)}" for name, value in settings.items()]
    return f"For inference, pin it: {' '.join(flags[:4])} (Python: constants=)."


def _is_pinned_to_training(model: InferenceGraph) -> bool:
    whole = model.repaired.meta.graph_def
    settings = inference_settings(ForwardPass(dataflow_of(whole, {}))) if model.pins else {}
    given = ((settings.get(node_name(name)), value) for name, value in model.pins.items())
    return any(off is not None and np.any(np.asarray(value) != off) for off, value in given)


def _when_not_fed(
    forward: ForwardPass, switches: Mapping[str, object], values: Mapping[str, np.ndarray]
) -> Iterator[tuple[str, float]]:
    """The switches that have a value of their own: a variable's, or a placeholder's default."""
    for name in switches:
        defaults = (numbers_in(each) or () for each in forward.operands(forward.nodes[name]))
        own = np.ravel(values[name] if name in values else next(defaults, ()))
        yield from ((name, value) for value in own[:1])


def _under(model: InferenceGraph, switches: Mapping[str, np.ndarray], certain: bool = False) -> str:
    """What trains if the other switches are off."""
    pinned = with_switches_set(model.graph_def, switches, model.outputs)
    graph = dataflow(pinned.side)

    def counts(name: str) -> bool:
        """Inside a v2 loop a dead branch stays, so what lies in a branch may never run."""
        return not certain or not any("If" in call.op for call, _ in calls_around(graph, name)[0])

    return next(_training(pinned.forward, counts), "")


def _training(forward: ForwardPass, counts: Callable[[str], bool] = bool) -> Iterator[str]:
    drawing = (forward.nodes[each.name] for each in draws(forward))
    dropout = [n for n in drawing if "dropout" in n.name.lower() or steps_from(forward, n)]
    norms = [node for node in forward.nodes.values() if _takes_batch_moments(node, forward)]
    for noun, nodes in (("Dropout", dropout), ("Batch norm in training mode", norms)):
        names = [node.name for node in nodes if counts(node.name)]
        if names:
            yield f"{noun} remains, at {first_few(names, 2)}."


def _takes_batch_moments(node: Node, forward: ForwardPass) -> bool:
    """Layer norm and instance norm take moments too, but not over the batch."""
    if node.op in op_kinds.FUSED_NORMS:
        return node.attribute("is_training") is not False and not _norms_each_row(node, forward)
    if node.op != "Mean" or not any(each.op in op_kinds.SQUARES for each in forward.operands(node)):
        return False
    axes = numbers_in(forward.operands(node)[-1]) or ()
    rings = forward.rings([node], forward.users, op_kinds.SUMS | op_kinds.CHOICES | {"Mean"}, 4)
    rooted = any(each.op in (*op_kinds.ROOTS, "Pow") for ring in rings for each in ring)
    return 0 in axes and rooted and node.name in forward.activations


def _norms_each_row(fused: Node, forward: ForwardPass) -> bool:
    """Keras's layer norm borrows the op: each row is a channel, with a scale that is filled in."""
    is_channels_first = str(fused.attribute("data_format")).startswith("NC")
    return is_channels_first and all(name not in forward.weights for name, _ in fused.inputs[1:3])
