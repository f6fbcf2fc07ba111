"""Groups variables into layers: a kernel with its bias, or the variables of one normalization.

Each layer has a *core op*: the op of its kernel, or the square root or fused op of its
normalization. Each variable looks for the core ops near it, and those that share one are a layer.
"""

from __future__ import annotations

from typing import Container, Iterable, Iterator, NamedTuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.uses import KERNEL_USES, Route, Usage, Use, kernel_first, usages
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import by_distance, walk

# How many ops may lie between two parts of one normalization, however it is written.
_REACH = 6
# They move values about, and may stand between a kernel and its bias.
_REARRANGING = frozenset(
    "Transpose BatchToSpaceND BatchToSpace StridedSlice Slice Pad Merge".split()
)


class VariableGroup(NamedTuple):
    """The variables of one layer."""

    usages: list[Usage]  # the kernel first
    normalizes: bool

    @property
    def variables(self) -> list[str]:
        return [usage.variable.name for usage in self.usages]

    @property
    def sites(self) -> list[str]:
        """The nodes at which the layer meets the data."""
        return list(dict.fromkeys(site.name for usage in self.usages for site in usage.sites))


class _CoreOps(NamedTuple):
    distance: int  # from where the variable meets the data
    nodes: frozenset[Node]


_NONE = _CoreOps(0, frozenset())


def group_into_layers(forward: ForwardPass) -> list[VariableGroup]:
    used = usages(forward)
    kernels = {site for usage in used if usage.use in KERNEL_USES for site in usage.sites}
    statistics = {usage.variable: usage for usage in _running_statistics(forward)}
    members = [*(each for each in used if each.variable not in statistics), *statistics.values()]
    cores = _nearest_only(members, [_core_ops(forward, usage, kernels) for usage in members])
    sharing: dict[Node, list[int]] = {}
    for number, nodes in enumerate(cores):
        for node in nodes:
            sharing.setdefault(node, []).append(number)

    def neighbours(number: int) -> list[int]:
        return [other for node in cores[number] for other in sharing.pop(node, ())]

    groups: list[VariableGroup] = []
    placed: set[int] = set()
    for first in range(len(members)):
        if first not in placed:
            numbers = list(walk([first], neighbours))
            placed.update(numbers)
            own = kernel_first(members[number] for number in numbers)
            is_plain = all(usage.use not in (*KERNEL_USES, Use.OTHER) for usage in own)
            groups.append(VariableGroup(own, normalizes=is_plain and bool(cores[first])))
    return groups


def formula_of(forward: ForwardPass, value: TensorId) -> list[Node]:
    """The arithmetic that gives a value, with the nodes that go into it."""
    earlier = forward.operands_through(op_kinds.ARITHMETIC)
    return list(walk([forward.nodes[value.node]], earlier, _REACH))


def _core_ops(forward: ForwardPass, usage: Usage, kernels: Container[Node]) -> _CoreOps:
    if usage.use in KERNEL_USES or usage.use == Use.OTHER:
        return _CoreOps(0, frozenset(usage.sites))
    at_sites = [_core_ops_at(forward, site, usage.use, kernels) for site in usage.sites]
    distance = min((each.distance for each in at_sites if each.nodes), default=0)
    return _CoreOps(distance, frozenset(node for each in at_sites for node in each.nodes))


def _core_ops_at(forward: ForwardPass, site: Node, use: Use, kernels: Container[Node]) -> _CoreOps:
    """For a bias, a scale or a statistic that meets the data at `site`."""
    if site in kernels or _is_a_norm(site):
        return _CoreOps(0, frozenset([site]))
    if use == Use.BIAS:
        data = [node for node in forward.operands(site) if node.name in forward.activations]
        for distance, nodes in enumerate(
            by_distance(data, forward.operands_through(_REARRANGING), 3)
        ):
            own = frozenset(node for node in nodes if _takes_a_bias(node, kernels))
            if own:
                return _NONE if _is_shared(forward, site, kernels) else _CoreOps(distance, own)
    starts = [site]
    if use in (Use.MEAN, Use.SCALE):  # in (x - mean) * scale / root, the root comes afterwards
        starts += walk(
            starts, lambda n: (u for u in forward.users(n) if u.op in op_kinds.PRODUCTS), 2
        )
    return _nearest_norms(
        by_distance(starts, forward.operands_through(op_kinds.ARITHMETIC), _REACH)
    )


def _is_shared(forward: ForwardPass, bias: Node, kernels: Container[Node]) -> bool:
    """Whether the bias serves several kernels, as in `(x @ w + b) + h @ u`."""
    sums = (user for user in forward.users(bias) if user.op in op_kinds.SUMS)
    return any(_takes_a_bias(node, kernels) for each in sums for node in forward.operands(each))


def _takes_a_bias(node: Node, kernels: Container[Node]) -> bool:
    return node in kernels and node.op not in op_kinds.LOOKUPS


def _is_a_norm(node: Node) -> bool:
    return node.op in op_kinds.ROOTS or node.op in op_kinds.FUSED_NORMS


def _nearest_norms(levels: Iterable[list[Node]]) -> _CoreOps:
    found = (_CoreOps(n, frozenset(filter(_is_a_norm, nodes))) for n, nodes in enumerate(levels))
    return next((each for each in found if each.nodes), _NONE)


def _nearest_only(members: list[Usage], cores: list[_CoreOps]) -> list[frozenset[Node]]:
    """A layer has one bias and one scale. A further one, such as a position's, stands alone."""
    nearest: dict[tuple[Node, Use], int] = {}
    for usage, (distance, nodes) in zip(members, cores):
        for node in nodes:
            nearest[node, usage.use] = min(distance, nearest.get((node, usage.use), distance))
    return [
        nodes if all(nearest[node, usage.use] == distance for node in nodes) else frozenset()
        for usage, (distance, nodes) in zip(members, cores)
    ]


def _running_statistics(forward: ForwardPass) -> Iterator[Usage]:
    """Finds the moving means and variances by their updates, which is all that training shows."""
    for target, value in forward.assignments:
        if target not in forward.variables or value.node not in forward.activations:
            continue
        formula = formula_of(forward, value)
        read = [value, *(each for n in formula if n.op in op_kinds.ARITHMETIC for each in n.inputs)]
        # A fused norm gives the batch's mean as output 1, and its variance as output 2.
        fused = [
            t
            for t in read
            if forward.nodes[t.node].op in op_kinds.FUSED_NORMS and t.output in (1, 2)
        ]
        moments = [n for n in formula if n.op in op_kinds.REDUCTIONS and forward.is_data(n.tensor)]
        later = forward.users_through(op_kinds.ARITHMETIC | op_kinds.REDUCTIONS)
        norms = {forward.nodes[each.node] for each in fused} or set(
            _nearest_norms(by_distance(moments, later, _REACH)).nodes
        )
        squared = any(each.op in op_kinds.SQUARES for n in moments for each in forward.operands(n))
        if norms:
            use = Use.VARIANCE if squared or any(each.output == 2 for each in fused) else Use.MEAN
            sites = tuple(sorted(norms, key=lambda node: node.name))
            yield Usage(forward.variables[target], use, Route(), sites)
