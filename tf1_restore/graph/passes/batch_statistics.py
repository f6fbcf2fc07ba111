"""Makes batch norm use its stored statistics, which are the variables that its updates write."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Container, Iterator

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import TypeName, integers
from tf1_restore.graph.control_flow import Contexts
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, const, new_node
from tf1_restore.graph.walking import walk

_AVERAGING = op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.PASS_THROUGH
_AFTER_A_REDUCTION = _AVERAGING | op_kinds.ROOTS | {"Maximum", "Square", "Relu"}
_REACH = 8


def use_stored_statistics(
    graph: Graph,
    forward: ForwardPass,
    used: Container[str],
    shape_of: Callable[[TensorId], Shape],
) -> list[str]:
    """Gives the variables that it put in. A norm whose variables are not certain stays as it is.

    Args:
        forward: The graph's forward pass, with its updates.
        used: The nodes to edit, which lead to the outputs.
    """
    contexts = Contexts(graph)
    stored = {
        tensor: variable
        for tensor, variable in _stored_statistics(forward, used).items()
        if tensor.node in graph.nodes and not contexts.in_a_loop(tensor.node)
    }
    taken = []
    for tensor, variable in stored.items():
        node = graph.nodes[tensor.node]
        if node.op not in op_kinds.FUSED_NORMS:
            shape, dtype = shape_of(tensor), graph.dtype(tensor)
            value = _read(
                graph, variable, node.name, dtype, variable.shape if shape == ANY_SHAPE else shape
            )
            graph.put(new_node(node.name, "Identity", [value], T=TypeName(dtype)))
            taken.append(variable.name)
        elif tensor.output == 1 and TensorId(node.name, 2) in stored:
            both = [stored[TensorId(node.name, output)] for output in (1, 2)]
            values = [
                _read(graph, v, f"{node.name}/{n}", "float32", (-1,)) for n, v in enumerate(both)
            ]
            graph.put(
                node.with_inputs([*node.inputs[:3], *values]).with_attributes(is_training=False)
            )
            taken += [each.name for each in both]
    return taken


def _stored_statistics(forward: ForwardPass, used: Container[str]) -> dict[TensorId, Node]:
    """Each statistic of a batch, with the one variable that keeps its average."""
    flat = forward.flat
    found: dict[TensorId, set[str]] = {}
    for update in (node for node in flat if node.op in op_kinds.ASSIGNMENTS and node.inputs[1:]):
        variable = forward.origin(update.inputs[0]).node
        averaged = list(_averaged(forward, update, used)) if variable in forward.variables else []
        is_stored = len(averaged) == 1 and _is_a_batch_statistic(forward, averaged[0])
        if is_stored and not _keeps_a_sum(forward, update, averaged[0]):
            found.setdefault(averaged[0], set()).add(variable)
    # With zero debiasing, `biased` is a step on the way to the average that inference uses.
    final = {t: [n for n in names if not n.endswith("/biased")] for t, names in found.items()}
    return {tensor: flat.nodes[names[0]] for tensor, names in final.items() if len(names) == 1}


def _averaged(forward: ForwardPass, update: Node, used: Container[str]) -> Iterator[TensorId]:
    """The data that goes into an update linearly, from where the model uses it too."""
    flat = forward.flat

    def earlier(tensor: TensorId) -> list[TensorId]:
        node = flat.nodes[tensor.node]
        waits_for = (flat.nodes[n] for n in node.controls if n in flat.nodes)
        updates = [n for n in (node, *waits_for) if n.op in op_kinds.ASSIGNMENTS]
        biased = [n for n in updates if forward.origin(n.inputs[0]).node.endswith("/biased")]
        if biased:
            return [each.inputs[1] for each in biased]
        if node.op in op_kinds.SWITCHES:
            return list(node.inputs[:1])
        return list(node.inputs) if node.op in _AVERAGING and not is_used(tensor) else []

    def is_used(tensor: TensorId) -> bool:
        return tensor.node in used and forward.is_data(tensor)

    for tensor in walk(update.inputs[1:2], earlier):
        if forward.is_data(tensor) and not earlier(tensor):
            yield tensor if is_used(tensor) else update.tensor  # which is no statistic


def _keeps_a_sum(forward: ForwardPass, update: Node, statistic: TensorId) -> bool:
    """After `stored * 0.9 + mean`, as Caffe has it, inference has to divide by a count."""

    def is_the_statistic(tensor: TensorId) -> bool:
        return forward.origin(tensor) == forward.origin(statistic)

    last = forward.nodes[forward.origin(update.inputs[1]).node]
    is_added = update.op.startswith("AssignAdd") and is_the_statistic(update.inputs[1])
    return is_added or (last.op in ("Add", "AddV2") and any(map(is_the_statistic, last.inputs)))


def _is_a_batch_statistic(forward: ForwardPass, tensor: TensorId) -> bool:
    node = forward.flat.nodes[tensor.node]
    if node.op in op_kinds.FUSED_NORMS:
        return tensor.output in (1, 2) and node.attribute("is_training") is not False
    earlier = walk([node], forward.flat.operands_through(_AFTER_A_REDUCTION), _REACH)
    reduction = next((each for each in earlier if each.op in ("Mean", "Sum")), None)
    axes = reduction and forward.nodes.get(forward.origin(reduction.inputs[-1]).node)
    return axes is not None and 0 in (axes.numbers or ())


def _read(graph: Graph, variable: Node, scope: str, dtype: str, shape: Shape) -> TensorId:
    """Adds the nodes that give the variable's value in this dtype and shape."""
    scope, stored = f"{scope}/stored", TypeName(variable.dtype)
    read = new_node(scope, "Identity", [variable.tensor], T=stored)
    if variable.op == "VarHandleOp":
        read = replace(read, op="ReadVariableOp", overrides={"dtype": stored})
    nodes = [read]
    if dtype != stored:
        nodes.append(
            new_node(f"{scope}/cast", "Cast", [read.tensor], SrcT=stored, DstT=TypeName(dtype))
        )
    if shape != variable.shape and (shape != (-1,) or len(variable.shape) != 1):
        sizes = const(f"{scope}/shape", integers(shape))
        inputs, types = [nodes[-1].tensor, sizes.tensor], TypeName(dtype)
        nodes += [
            sizes,
            new_node(f"{scope}/shaped", "Reshape", inputs, T=types, Tshape=TypeName("int32")),
        ]
    graph.put(*nodes)
    return nodes[-1].tensor
