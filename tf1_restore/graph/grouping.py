"""Groups variables into layers: a kernel with its bias, or the variables of one normalization."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Node, Ref
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.uses import KERNEL_USES, Route, Usage, Use

# How many ops may lie between two parts of one normalization, however it is spelt.
_REACH = 6
_TO_STATISTICS = op_kinds.ARITHMETIC | op_kinds.REDUCTIONS


class Grouped(NamedTuple):
    usages: list[Usage]
    normalizes: bool


def group_into_layers(forward: ForwardPass, found: list[Usage]) -> list[Grouped]:
    """Variables are one layer if they share a heart: a kernel's op, or a norm's square root."""
    statistics = {usage.variable: usage for usage in _running_statistics(forward)}
    kernels = {site.name for usage in found if usage.use in KERNEL_USES for site in usage.sites}
    everything = [*(usage for usage in found if usage.variable not in statistics)]
    everything += statistics.values()
    hearts = [_hearts(usage, forward, kernels) for usage in everything]
    _keep_the_nearest(everything, hearts)
    by_heart: dict[str, list[int]] = {}
    for number, (_, names) in enumerate(hearts):
        for name in names:
            by_heart.setdefault(name, []).append(number)
    layers, placed = [], set()
    for start in range(len(everything)):
        members, stack = [], [start]
        while stack:
            number = stack.pop()
            if number not in placed:
                placed.add(number)
                members.append(everything[number])
                stack += [other for name in hearts[number][1] for other in by_heart.pop(name, ())]
        if members:
            plain = all(usage.use not in (*KERNEL_USES, Use.OTHER) for usage in members)
            layers.append(Grouped(members, normalizes=plain and bool(hearts[start][1])))
    return layers


def _hearts(usage: Usage, forward: ForwardPass, kernels: set[str]) -> tuple[int, set[str]]:
    """How far away the variable's hearts are, and their names."""
    if usage.use in KERNEL_USES or usage.use == Use.OTHER:
        return 0, {site.name for site in usage.sites}
    found = [_heart(site, usage.use, forward, kernels) for site in usage.sites]
    near = [(distance, names) for distance, names in found if names]
    return min((d for d, _ in near), default=0), {name for _, names in near for name in names}


def _heart(site: Node, use: Use, forward: ForwardPass, kernels: set[str]) -> tuple[int, set[str]]:
    if site.name in kernels or _is_norm(site):
        return 0, {site.name}
    if use == Use.BIAS:
        data = [node for node in forward.operands(site) if node.name in forward.activations]
        for distance, ring in enumerate(
            forward.rings(data, forward.operands, op_kinds.REARRANGING, 3)
        ):
            own = {node.name for node in ring if _takes_a_bias(node, kernels)}
            if own:
                return distance, set() if _is_shared_by_a_sum(site, forward, kernels) else own
    starts = [site]
    if use in (Use.MEAN, Use.SCALE):  # in (x - mean) * scale / root, the root comes afterwards
        for _ in range(2):
            starts += [u for s in starts for u in forward.users(s) if u.op in op_kinds.PRODUCTS]
    return _nearest_norms(forward.rings(starts, forward.operands, op_kinds.ARITHMETIC, _REACH))


def _is_shared_by_a_sum(bias: Node, forward: ForwardPass, kernels: set[str]) -> bool:
    """In (x @ w + b) + h @ u it is no more w's than it is in (x @ w + h @ u) + b."""
    sums = (user for user in forward.users(bias) if user.op in op_kinds.SUMS)
    return any(_takes_a_bias(node, kernels) for each in sums for node in forward.operands(each))


def _takes_a_bias(node: Node, kernels: set[str]) -> bool:
    return node.name in kernels and op_kinds.KERNELS.get(node.op) != "table"


def _is_norm(node: Node) -> bool:
    return node.op in op_kinds.ROOTS or node.op in op_kinds.FUSED_NORMS


def _nearest_norms(rings: Iterable[list[Node]]) -> tuple[int, set[str]]:
    found = ((n, {node.name for node in ring if _is_norm(node)}) for n, ring in enumerate(rings))
    return next((each for each in found if each[1]), (0, set()))


def _keep_the_nearest(everything: list[Usage], hearts: list[tuple[int, set[str]]]) -> None:
    """A layer has one bias and one scale. A further one, such as a position's, stands alone."""
    nearest: dict[tuple[str, Use], int] = {}
    for usage, (distance, names) in zip(everything, hearts):
        for name in names:
            nearest[name, usage.use] = min(distance, nearest.get((name, usage.use), distance))
    for usage, (distance, names) in zip(everything, hearts):
        if any(nearest[name, usage.use] < distance for name in names):
            names.clear()


def _running_statistics(forward: ForwardPass) -> Iterator[Usage]:
    """In training, only its update shows that a variable belongs to a batch norm."""
    for target, value in forward.assignments:
        if target not in forward.variables or value[0] not in forward.activations:
            continue
        nodes = ingredients(forward, value)
        refs = [value, *(ref for n in nodes if n.op in op_kinds.ARITHMETIC for ref in n.inputs)]
        fused = {
            (name, output)
            for name, output in refs
            if forward.nodes[name].op in op_kinds.FUSED_NORMS and output in (1, 2)
        }
        moments = [
            n for n in nodes if n.op in op_kinds.REDUCTIONS and n.name in forward.activations
        ]
        rings = forward.rings(moments, forward.users, _TO_STATISTICS, _REACH)
        norms = {name for name, _ in fused} or _nearest_norms(rings)[1]
        squared = any(each.op in op_kinds.SQUARES for n in moments for each in forward.operands(n))
        if norms:
            use = Use.VARIANCE if squared or any(n == 2 for _, n in fused) else Use.MEAN
            sites = tuple(forward.nodes[name] for name in sorted(norms))
            yield Usage(forward.variables[target], use, Route(), sites)


def ingredients(forward: ForwardPass, value: Ref) -> list[Node]:
    rings = forward.rings([forward.nodes[value[0]]], forward.operands, op_kinds.ARITHMETIC, _REACH)
    return [node for ring in rings for node in ring]
