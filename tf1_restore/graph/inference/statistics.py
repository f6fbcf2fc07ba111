"""Finds the variables in which a training graph keeps the averages of its batch statistics."""

from __future__ import annotations

from typing import Container, Iterator, Mapping, Sequence

from tf1_restore.core.index import element_count, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk

_AVERAGING = op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.PASS_THROUGH
_AFTER_A_REDUCTION = _AVERAGING | op_kinds.ROOTS | {"Maximum", "Square", "Relu"}
_DIVISIONS = ("RealDiv", "Div", "DivNoNan")
_REACH = 8


def stored_statistics(forward: ForwardPass, used: Container[str]) -> dict[TensorId, Node | None]:
    """Each statistic of a batch that is stored, with the variable that inference takes for it.

    That is None where inference must compute it in some way that the graph does not show.
    """
    flat = forward.flat
    assignments = (node for node in flat if node.op in op_kinds.ASSIGNMENTS and node.inputs[1:])
    written = {node: forward.origin(node.inputs[0]).node for node in assignments}
    updates = {node: name for node, name in written.items() if name in forward.variables}
    successors = _successors(forward, updates)
    counted_scopes = set(map(_scope, _idle_counters(forward, updates)))
    found: dict[TensorId, set[str | None]] = {}
    for update, variable in updates.items():
        averaged = list(_averaged(forward, update, used))
        if len(averaged) == 1 and _is_a_batch_statistic(forward, averaged[0]):
            is_raw = _scope(variable) in counted_scopes or _keeps_a_sum(
                forward, update, averaged[0]
            )
            finals = successors.get(variable, [None if is_raw else variable])
            found.setdefault(averaged[0], set()).update(finals)
    return {
        tensor: flat.nodes[name] if name and not others else None
        for tensor, (name, *others) in found.items()
    }


def _averaged(forward: ForwardPass, update: Node, used: Container[str]) -> Iterator[TensorId]:
    """The data that goes into an update linearly, from where the model uses it too."""

    def earlier(tensor: TensorId) -> Sequence[TensorId]:
        node = forward.flat.nodes[tensor.node]
        if node.op in op_kinds.SWITCHES:
            return node.inputs[:1]
        return node.inputs if node.op in _AVERAGING and not is_used(tensor) else ()

    def is_used(tensor: TensorId) -> bool:
        return tensor.node in used and forward.is_data(tensor)

    for tensor in walk(update.inputs[1:2], earlier):
        if forward.is_data(tensor) and not earlier(tensor):
            yield tensor if is_used(tensor) else update.tensor  # which is no statistic


def _is_a_batch_statistic(forward: ForwardPass, tensor: TensorId) -> bool:
    node = forward.flat.nodes[tensor.node]
    if node.op in op_kinds.FUSED_NORMS:
        return tensor.output in (1, 2) and node.attribute("is_training") is not False
    earlier = walk([node], forward.flat.operands_through(_AFTER_A_REDUCTION), _REACH)
    reduction = next((each for each in earlier if each.op in ("Mean", "Sum")), None)
    axes = reduction and forward.nodes.get(forward.origin(reduction.inputs[-1]).node)
    return axes is not None and 0 in (axes.numbers or ())


def _keeps_a_sum(forward: ForwardPass, update: Node, statistic: TensorId) -> bool:
    """After `stored * 0.9 + mean`, as Caffe has it, inference has to divide by a count."""

    def is_the_statistic(tensor: TensorId) -> bool:
        return forward.origin(tensor) == forward.origin(statistic)

    last = forward.nodes[forward.origin(update.inputs[1]).node]
    is_added = update.op.startswith("AssignAdd") and is_the_statistic(update.inputs[1])
    return is_added or (last.op in ("Add", "AddV2") and any(map(is_the_statistic, last.inputs)))


def _successors(forward: ForwardPass, updates: Mapping[Node, str]) -> dict[str, list[str]]:
    """The variables that are only a step on the way, each with those that are computed from it.

    Either the graph divides one by a counter, or it holds the last batch's value and is averaged.
    """
    flat = forward.flat

    def behind(tensor: TensorId) -> str:
        origin = flat.nodes[forward.origin(tensor).node]
        return updates.get(origin, origin.name)  # an update gives its variable's value

    overwritten = {
        variable
        for update, variable in updates.items()
        if update.op in op_kinds.PLAIN_ASSIGNMENTS and forward.is_data(update.inputs[1])
        if forward.nodes[forward.origin(update.inputs[1]).node].op not in op_kinds.SUMS
    }
    found: dict[str, list[str]] = {}
    for update, variable in updates.items():
        if forward.is_data(update.inputs[1]):
            continue
        formula = list(walk(flat.operands(update)[1:], flat.operands_through(_AVERAGING), _REACH))
        divided = {behind(node.inputs[0]) for node in formula if node.op in _DIVISIONS}
        averaged = overwritten.intersection(behind(node.tensor) for node in formula)
        for earlier in (divided | averaged) - {variable}:
            found.setdefault(earlier, []).append(variable)
    return found


def _idle_counters(forward: ForwardPass, updates: Mapping[Node, str]) -> Iterator[str]:
    """The scalars that advance on their own and change no other variable, so inference needs them.

    An integer outside any scope counts steps or epochs.
    """
    flat = forward.flat

    def later(node: Node) -> list[Node]:
        return [] if forward.is_data(node.tensor) else flat.users(node)

    for update, name in updates.items():
        variable, value = flat.nodes[name], forward.origin(update.inputs[1]).node
        is_a_step = name.endswith("global_step") or not (_scope(name) or is_float(variable.dtype))
        if is_a_step or element_count(variable.shape) != 1 or value in forward.activations:
            continue
        is_increased = update.op not in op_kinds.PLAIN_ASSIGNMENTS
        if is_increased or name in forward.ancestors([value]):
            changing = (node for node in walk([variable], later) if node.op in op_kinds.UPDATES)
            if all(updates.get(node) == name for node in changing):
                yield name


def _scope(name: str) -> str:
    return name.rpartition("/")[0]
