"""Finds the tensors at which the data enters a layer and leaves it, however that is written."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from tf1_restore.core.index import is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.layers.grouping import VariableGroup
from tf1_restore.graph.layers.uses import Usage, Use
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk
from tf1_restore.tools.compare.model import ComparedModel

# They belong to the layer that follows: one model pads by hand where another says SAME.
_PREPARING = op_kinds.PASS_THROUGH | op_kinds.PADDING | {"Transpose", "SpaceToBatchND", "IdentityN"}
_IN_A_NORM = op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.PASS_THROUGH
_MAX_STEPS_IN_A_NORM = 40
_MAX_STEPS_TO_A_BIAS = 9


class LayerEntry(NamedTuple):
    """The tensor that a layer takes."""

    tensor: TensorId
    readers: set[str]  # the layer's own nodes that read it


class Application(NamedTuple):
    """One place at which a layer is applied. Some have no one entry, or no one exit."""

    entry: LayerEntry | None
    exit: TensorId | None
    is_recurrent: bool = False


def applications(model: ComparedModel, layer: VariableGroup) -> list[Application]:
    """In the order of the graph."""
    sites = [
        sorted((model.flat.nodes[site.name] for site in usage.sites), key=model.position)
        for usage in layer.usages
    ]
    looped = [node for node in sites[0] if not model.runs_once(node.name)]
    if looped:
        return [Application(_loop_entry(model, looped), None, is_recurrent=True)]
    if sites[0][0].op in op_kinds.CELLS:
        return [Application(_data_entry(model, node), None, is_recurrent=True) for node in sites[0]]
    # Each part of a table is looked up, and a variance may meet the data twice in one formula.
    parts = _part_count(model, layer.usages[0])
    count = max(min(map(len, sites)) // parts, 1)
    if any(len(each) % count for each in sites):
        return []
    places: list[list[Node]] = [[] for _ in range(count)]
    for each in sites:
        for position, node in enumerate(each):
            places[position * count // len(each)].append(node)
    return [_application(model, layer, place, is_in_parts=parts > 1) for place in places]


def _application(
    model: ComparedModel, layer: VariableGroup, sites: Sequence[Node], is_in_parts: bool
) -> Application:
    end = _end_of_a_norm(model, sites) if layer.normalizes else _first_meeting(model, sites)
    if end and (layer.normalizes or is_in_parts):
        stores_moments = any(usage.use == Use.VARIANCE for usage in layer.usages)
        entry = _common_source(model, end, sites, layer.normalizes and not stores_moments)
    else:
        entry = _data_entry(model, sites[0])
    return Application(entry, _exit(model, end) if end else None)


def _part_count(model: ComparedModel, usage: Usage) -> int:
    """How many parts a partitioned table has. It is 1 for any other variable."""
    side = model.side
    boxes = {box for node, box in side.boxes.items() if side.variables.get(node) == usage.variable}
    return len(boxes) if boxes and usage.use == Use.TABLE else 1


def _first_meeting(model: ComparedModel, sites: Sequence[Node]) -> Node | None:
    """The first node that comes after all the sites, or is the last of them."""
    for steps in range(_MAX_STEPS_TO_A_BIAS + 1):
        common = set.intersection(*(set(walk([site], model.value_users, steps)) for site in sites))
        if common:
            return min(common, key=model.position)
    return None


def _end_of_a_norm(model: ComparedModel, sites: Sequence[Node]) -> Node | None:
    """Where all paths from the sites have joined.

    In `x * scale + (offset - mean * scale)`, that is the last sum, beyond every variable.
    """
    frontier = set(sites)
    for _ in range(_MAX_STEPS_IN_A_NORM):
        if len(frontier) <= 1:
            break
        first = min(frontier, key=model.position)
        frontier.remove(first)
        frontier.update(user for user in model.value_users(first) if user.op in _IN_A_NORM)
    return frontier.pop() if len(frontier) == 1 else None


def _exit(model: ComparedModel, end: Node) -> TensorId | None:
    users = model.value_users(end)
    if len(users) == 1 and users[0].op == "BatchToSpaceND":  # the other half of a dilation
        end = users[0]
    return end.tensor if model.can_watch(end.tensor) else None


def _data_entry(model: ComparedModel, site: Node) -> LayerEntry | None:
    """The data among the site's operands. Floats come before ids."""
    forward = model.forward
    data = [each for each in site.inputs if model.is_data(each)]
    not_weights = [each for each in site.inputs if forward.origin(each).node not in forward.weights]
    candidates = [each for each in data or not_weights if is_float(model.dtype(each))] or data
    return _before_preparing(model, candidates[0], {site.name}) if candidates else None


def _common_source(
    model: ComparedModel, end: Node, sites: Sequence[Node], takes_moments: bool
) -> LayerEntry | None:
    """The nearest tensor from which all the data in these ops comes.

    For a norm that takes its own moments, that lies before the root of the variance.
    """
    frontier = {end.tensor}
    passed: set[Node] = set()
    for _ in range(_MAX_STEPS_IN_A_NORM):
        last = max(frontier, key=lambda tensor: model.positions[tensor.node])
        if len(frontier) == 1 and passed.issuperset(sites) and not takes_moments:
            return _before_preparing(model, last, {node.name for node in passed})
        node = model.node(last)
        if node.op in op_kinds.ROOTS or node.op in op_kinds.FUSED_NORMS:
            takes_moments = False
        passed.add(node)
        frontier = frontier - {last} | set(filter(model.is_data, model.value_inputs(node)))
        if not frontier:
            break
    return None


def _loop_entry(model: ComparedModel, sites: Sequence[Node]) -> LayerEntry | None:
    """The sequence that the loop reads, if it reads only one."""

    def enters(tensor: TensorId) -> bool:
        return model.can_watch(tensor) and model.graph.nodes[tensor.node].op not in op_kinds.EXITS

    def data_of(node: Node) -> list[TensorId]:
        return list(filter(model.is_data, model.value_inputs(node)))

    readers: dict[TensorId, list[Node]] = {}
    for node in walk(
        sites, lambda n: (model.node(each) for each in data_of(n) if not enters(each))
    ):
        for tensor in filter(enters, data_of(node)):
            readers.setdefault(tensor, []).append(node)
    floats = [tensor for tensor in readers if is_float(model.dtype(tensor))]
    sequences = [
        tensor
        for tensor in floats
        if any(node.op.startswith(("TensorArray", "TensorList")) for node in readers[tensor])
    ]
    chosen = sequences or floats
    if len(chosen) != 1:
        return None
    return _before_preparing(model, chosen[0], {node.name for node in readers[chosen[0]]})


def _before_preparing(
    model: ComparedModel, tensor: TensorId, readers: set[str]
) -> LayerEntry | None:
    """Goes back over the ops that only prepare a layer's input, as far as can be watched."""
    entry = None
    while model.runs_once(tensor.node):
        if model.can_watch(tensor):
            entry = LayerEntry(tensor, readers)
        node = model.node(tensor)
        if node.op not in _PREPARING or model.is_input(tensor) or not node.inputs:
            break
        tensor, readers = model.computed_from(tensor)[0], {node.name}
    return entry
