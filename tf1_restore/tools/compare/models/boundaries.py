"""Finds the tensors at which the data enters a layer and leaves it, however the layer is spelt."""

from __future__ import annotations

from typing import NamedTuple, Sequence

from tf1_restore.core.index import is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Ref
from tf1_restore.graph.uses import Usage, Use
from tf1_restore.tools.compare.models.model import PreparedModel

# They belong to the layer that follows: one model pads by hand where another says SAME.
_PREPARING = op_kinds.PLUMBING | op_kinds.PADDING | {"Transpose", "SpaceToBatchND", "IdentityN"}
_IN_A_NORM = op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.PLUMBING
_MAX_STEPS = 40


class LayerEntry(NamedTuple):
    tensor: Ref
    readers: set[str]  # the layer's own


class Application(NamedTuple):
    """One place at which a layer is applied. Some have no one entry, or no one exit."""

    entry: LayerEntry | None
    exit: Ref | None
    is_recurrent: bool = False


def applications(
    model: PreparedModel, usages: Sequence[Usage], normalizes: bool
) -> list[Application]:
    """In the order of the graph. The first usage is that of the kernel, if there is one."""
    sites = [
        sorted((n.name for n in each.sites), key=model.positions.__getitem__) for each in usages
    ]
    looped = [name for name in sites[0] if not model.runs_once(name)]
    if looped:
        return [Application(_loop_entry(model, looped), None, is_recurrent=True)]
    if model.nodes[sites[0][0]].op in op_kinds.CELLS:
        return [Application(_data_entry(model, name), None, True) for name in sites[0]]
    # Each part of a table is looked up, and a variance may meet the data twice in one formula.
    parts = _part_count(model, usages[0]) if usages[0].use == Use.TABLE else 1
    count = max(min(map(len, sites)) // parts, 1)
    if any(len(each) % count for each in sites):
        return []
    places = [
        [name for each in sites for name in each[n * len(each) // count :][: len(each) // count]]
        for n in range(count)
    ]
    uses = {usage.use for usage in usages}
    found = []
    for place in places:
        end = _meeting_of_all_paths(model, place) if normalizes else _first_meeting(model, place)
        if end and (normalizes or parts > 1):
            takes_moments = normalizes and Use.VARIANCE not in uses
            entry = _common_source(model, end, place, takes_moments)
        else:
            entry = _data_entry(model, place[0])
        found.append(Application(entry, _exit(model, end) if end else None))
    return found


def _part_count(model: PreparedModel, usage: Usage) -> int:
    side = model.side
    own = (node for node in side.boxes if side.variables.get(node) == usage.variable)
    return len({side.boxes[node] for node in own}) or 1


def _first_meeting(model: PreparedModel, sites: Sequence[str]) -> str | None:
    """The first node that comes after all the sites, or is the last of them."""
    reached = [{name} for name in sites]
    for _ in range(_MAX_STEPS // 4):
        common = set.intersection(*reached)
        if common:
            return min(common, key=model.positions.__getitem__)
        reached = [each.union(*(model.value_users(name) for name in each)) for each in reached]
    return None


def _meeting_of_all_paths(model: PreparedModel, sites: Sequence[str]) -> str | None:
    """In `x * scale + (offset - mean * scale)`, the last sum lies beyond every variable."""
    frontier = set(sites)
    for _ in range(_MAX_STEPS):
        if len(frontier) <= 1:
            break
        first = min(frontier, key=model.positions.__getitem__)
        frontier.remove(first)
        frontier.update(u for u in model.value_users(first) if model.nodes[u].op in _IN_A_NORM)
    return frontier.pop() if len(frontier) == 1 else None


def _exit(model: PreparedModel, name: str) -> Ref | None:
    users = model.value_users(name)
    if len(users) == 1 and model.nodes[users[0]].op == "BatchToSpaceND":  # a dilation's other half
        name = users[0]
    return (name, 0) if model.can_watch((name, 0)) else None


def _data_entry(model: PreparedModel, site: str) -> LayerEntry | None:
    forward, operands = model.forward, model.nodes[site].inputs
    data = [ref for ref in operands if model.is_data(ref)]
    drawn = [ref for ref in operands if forward.origin(ref)[0] not in forward.weights]
    floats = [ref for ref in data or drawn if is_float(model.dtype(ref))]
    return next((_before_preparing(model, ref, {site}) for ref in floats or data), None)


def _common_source(
    model: PreparedModel, end: str, sites: Sequence[str], takes_moments: bool
) -> LayerEntry | None:
    """The nearest tensor from which all the data in these ops comes."""
    frontier = {(end, 0)}
    passed: set[str] = set()
    for _ in range(_MAX_STEPS):
        last = max(frontier, key=lambda ref: model.positions[ref[0]])
        if len(frontier) == 1 and passed.issuperset(sites) and not takes_moments:
            return _before_preparing(model, last, passed)
        node = model.nodes[last[0]]
        takes_moments &= node.op not in op_kinds.ROOTS and node.op not in op_kinds.FUSED_NORMS
        passed.add(node.name)
        frontier = frontier - {last} | set(filter(model.is_data, model.operands(node)))
        if not frontier:
            break
    return None


def _loop_entry(model: PreparedModel, sites: Sequence[str]) -> LayerEntry | None:
    """The sequence that the loop reads, if it reads only one."""
    found: dict[Ref, set[str]] = {}
    stack, seen = list(sites), set(sites)
    while stack:
        node = model.nodes[stack.pop()]
        for ref in filter(model.is_data, model.operands(node)):
            if model.can_watch(ref) and not model.raw[ref[0]].op.endswith("Exit"):
                found.setdefault(ref, set()).add(node.name)
            elif ref[0] not in seen:
                seen.add(ref[0])
                stack.append(ref[0])
    floats = [ref for ref in found if is_float(model.dtype(ref))]
    stacked = [
        ref
        for ref in floats
        if any(model.nodes[n].op.startswith(("TensorArray", "TensorList")) for n in found[ref])
    ]
    chosen = stacked or floats
    return _before_preparing(model, chosen[0], found[chosen[0]]) if len(chosen) == 1 else None


def _before_preparing(model: PreparedModel, ref: Ref, readers: set[str]) -> LayerEntry | None:
    entry = None
    while model.runs_once(ref[0]):
        if model.can_watch(ref):
            entry = LayerEntry(ref, readers)
        node = model.nodes[ref[0]]
        if node.op not in _PREPARING or model.is_input(ref) or not node.inputs:
            break
        ref, readers = node.inputs[ref[1] if node.op == "IdentityN" else 0], {node.name}
    return entry
