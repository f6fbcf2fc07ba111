"""Says what each node of a training graph is for.

Gradients, updates and savers show in their ops, and are labelled here. Telling a loss from the
model takes knowing the layers, so `inference/losses.py` refines the label FORWARD afterwards.
"""

from __future__ import annotations

import enum
import re

from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId

_GRADIENT_SCOPE = re.compile(r"(^|/)(gradients(_\d+)?|gradient_tape)/")


class Label(enum.Enum):
    FORWARD = enum.auto()  # the model itself
    LOSS = enum.auto()  # what trains or judges the model: a loss, a metric, a critic
    GRADIENT = enum.auto()  # with all that is computed from one
    UPDATE = enum.auto()  # it writes a variable
    SAVER = enum.auto()


def label_nodes(flat: Graph) -> dict[str, Label]:
    """Labels a flattened graph.

    Ops and dataflow decide, because public graphs call their scopes anything. TensorFlow's own
    scope for gradients adds the helpers that depend on the forward pass alone.
    """
    scoped = gradient_scopes(flat)
    labels: dict[str, Label] = {}
    gradients: set[str] = set()
    for name, node in flat.nodes.items():
        if node.op in op_kinds.UPDATES:
            labels[name] = Label.UPDATE
        elif node.op in op_kinds.SAVES or node.op in op_kinds.RESTORES:
            labels[name] = Label.SAVER
        elif node.op == "IdentityN":  # a call, of whose results only some may be gradients
            labels[name] = Label.FORWARD
        elif (
            name in scoped
            or (gradients and any(_source(flat, each) in gradients for each in node.inputs))
            or _starts_a_gradient(flat, node)
        ):
            labels[name] = Label.GRADIENT
            gradients.add(name)
        else:
            labels[name] = Label.FORWARD
    return labels


def gradient_scope(name: str) -> str:
    """The scope that the name lies in, if it is called as TensorFlow calls those of gradients."""
    found = _GRADIENT_SCOPE.search(name) if "gradient" in name else None
    return name[: found.end()] if found else ""


def gradient_scopes(graph: Graph) -> dict[str, str]:
    """The nodes that a call of `tf.gradients` or a tape made, each with that call's scope.

    A model may have a scope of that name too, as for an image's edges. It has no `x_grad` inside.
    """
    named = {
        name: scope for name, scope in zip(graph.nodes, map(gradient_scope, graph.nodes)) if scope
    }
    made = {scope for name, scope in named.items() if "_grad/" in name or "_tape/" in scope}
    return {name: scope for name, scope in named.items() if scope in made}


def _source(graph: Graph, tensor: TensorId) -> str:
    """The node that computes the tensor, past any calls that hand it on."""
    node = graph.nodes[tensor.node]
    while node.op == "IdentityN" and tensor.output < len(node.inputs):
        tensor = node.inputs[tensor.output]
        node = graph.nodes[tensor.node]
    return node.name


def _starts_a_gradient(graph: Graph, node: Node) -> bool:
    if node.op == "Fill":  # `tf.gradients` begins by filling the shape of a scalar loss with 1
        return [each.numbers for each in graph.operands(node)] == [(), (1.0,)]
    return node.op in op_kinds.GRADIENTS
