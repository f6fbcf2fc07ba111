"""Groups the paired variables into the layers that both models have."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import Container, Mapping, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.grouping import VariableGroup, group_into_layers
from tf1_restore.graph.layers.uses import KERNEL_USES, Use, kernel_first
from tf1_restore.graph.walking import walk
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, ComparedModel, Models


@dataclass(eq=False)
class SharedLayer:
    """A layer of the target, with its counterpart in the source."""

    origins: dict[str, str]  # the target's variables that take a value, each with the source's
    groups: tuple[VariableGroup, VariableGroup]  # with any unpaired variable of the layer
    names: tuple[str, str]
    depth: int = 0  # how many shared layers lie before it in the target
    number: int = 0  # its place in the target's order

    @property
    def name(self) -> str:
        return self.names[TARGET]

    @property
    def normalizes(self) -> bool:
        return self.groups[TARGET].normalizes

    @property
    def rank(self) -> tuple[int, int]:
        """Where two layers lead to one node, the node counts for that of the higher rank."""
        return self.depth, self.number

    def unpaired(self, side: int) -> list[str]:
        paired = set(self.origins.values() if side == SOURCE else self.origins)
        return [name for name in self.groups[side].variables if name not in paired]


class MatchedLayers:
    """The layers of both models. Each attribute but `shared` has an item for each side.

    Args:
        origins: The target's variables that take their values whole, each with the source's.
        reshaped: Those that take a part, or values of another shape.
        converted: Those whose values are moved about or combined, each with all its tensors.

    Attributes:
        shared: The layers that both have, in the target's order.
        converted: Those of them whose inputs and outputs the models may hold in other ways.
        unshared: The layers that the other model lacks, such as a head.
        at: The shared layer of each node at which one meets the data.
        unshared_at: The name of the unshared layer at each such node.
        before: The last shared layer before each node, or the node's own.
    """

    def __init__(
        self,
        models: Models,
        origins: Mapping[str, str],
        reshaped: Container[str],
        converted: Mapping[str, Sequence[str]],
    ) -> None:
        groups = [_named(_groups(model.forward)) for model in models]
        in_scope = {n: g for n, g in groups[TARGET].items() if _is_in_scope(g, origins, reshaped)}
        homes = {variable: n for n, group in groups[SOURCE].items() for variable in group.variables}
        self.shared = [
            _shared_layer(names, groups, origins, homes, converted)
            for names in _joined(in_scope, origins, homes, converted)
        ]
        moved = {tensor for tensors in converted.values() for tensor in tensors}
        self.converted = {x for x in self.shared if moved.intersection(x.groups[SOURCE].variables)}
        positions = models[TARGET].positions
        self.shared.sort(key=lambda layer: min(positions[n] for n in layer.groups[TARGET].sites))
        for number, layer in enumerate(self.shared):
            layer.number = number
        self.unshared, self.unshared_at, self.at = [], [], []
        for side in SIDES:
            taken = {name for layer in self.shared for name in layer.groups[side].variables}
            rest = {n: g for n, g in groups[side].items() if taken.isdisjoint(g.variables)}
            self.unshared.append(list(rest.values()))
            self.unshared_at.append({site: n for n, group in rest.items() for site in group.sites})
            self.at.append({site: each for each in self.shared for site in each.groups[side].sites})
        # The target's pass also sets the depths, so that both sides choose alike at a join.
        in_the_target = self._last_layers(models[TARGET], TARGET)
        self.before = [self._last_layers(models[SOURCE], SOURCE), in_the_target]

    def _last_layers(self, model: ComparedModel, side: int) -> dict[str, SharedLayer]:
        last: dict[str, SharedLayer] = {}
        for node in model.flat:
            earlier = [last[name] for name, _ in model.value_inputs(node) if name in last]
            deepest = max(earlier, key=lambda layer: layer.rank, default=None)
            own = self.at[side].get(node.name)
            if side == TARGET and own and deepest and deepest is not own and not own.depth:
                own.depth = deepest.depth + 1
            found = own or deepest
            if found:
                last[node.name] = found
        return last


def _groups(forward: ForwardPass) -> list[VariableGroup]:
    """The layers as their author sees them, to whom `x @ w + h @ u + b` is one."""
    groups = group_into_layers(forward)
    lone = {n: group.usages[0] for n, group in enumerate(groups) if len(group.usages) == 1}
    kernel_at = {
        site: number
        for number, usage in lone.items()
        if usage.use in KERNEL_USES - {Use.TABLE}
        for site in usage.sites
    }
    absorbed: set[int] = set()
    for number, bias in lone.items():
        if bias.use == Use.BIAS:
            later = (user for site in bias.sites for user in forward.users(site))
            sums = [*bias.sites, *(user for user in later if user.op in op_kinds.SUMS)]
            near = walk(sums, forward.operands_through(op_kinds.SUMS), 2)
            kernels = sorted({kernel_at[node] for node in near if node in kernel_at} - absorbed)
            groups[number].usages[:0] = [lone[each] for each in kernels]
            absorbed.update(kernels)
    return [group for number, group in enumerate(groups) if number not in absorbed]


def _named(groups: Sequence[VariableGroup]) -> dict[str, VariableGroup]:
    """A layer goes by its variables' scope if no other layer has that, or else by its first one."""
    scopes = []
    for group in groups:
        levels = zip(*(name.split("/")[:-1] for name in group.variables))
        scopes.append("/".join(each[0] for each in takewhile(lambda e: len(set(e)) == 1, levels)))
    counts = Counter([*scopes, *(group.variables[0] for group in groups)])
    return {
        scope if scope and counts[scope] == 1 else group.variables[0]: group
        for scope, group in zip(scopes, groups)
    }


def _is_in_scope(group: VariableGroup, origins: Container[str], reshaped: Container[str]) -> bool:
    """Whether the layer takes values, and takes its kernel whole."""
    kernels = [usage.variable.name for usage in group.usages if usage.use in KERNEL_USES]
    if any(name in reshaped for name in group.variables):
        return False
    return all(name in origins for name in kernels) and any(n in origins for n in group.variables)


def _joined(
    groups: Mapping[str, VariableGroup],
    origins: Mapping[str, str],
    homes: Mapping[str, str],
    converted: Container[str],
) -> list[list[str]]:
    """Joins the target's layers that are one in the source, unless they copy the same variable."""
    joined: list[list[str]] = []
    by_home: dict[str, tuple[list[str], set[str]]] = {}
    for name, group in groups.items():
        own_homes = [homes[origins[v]] for v in group.variables if origins.get(v) in homes]
        olds = [origins[v] for v in group.variables if v in origins and v not in converted]
        known = (by_home[home] for home in own_homes if home in by_home)
        members, taken = next((each for each in known if each[1].isdisjoint(olds)), ([], set()))
        if not members:
            joined.append(members)
        members.append(name)
        taken.update(olds)
        by_home.update(dict.fromkeys(own_homes, (members, taken)))
    return joined


def _shared_layer(
    names: Sequence[str],
    groups: Sequence[Mapping[str, VariableGroup]],
    origins: Mapping[str, str],
    homes: Mapping[str, str],
    converted: Mapping[str, Sequence[str]],
) -> SharedLayer:
    """`names` are the target's layers that make it up, and `homes` the source's by variable."""
    normalizes = groups[TARGET][names[0]].normalizes
    own = VariableGroup(
        kernel_first(u for n in names for u in groups[TARGET][n].usages), normalizes
    )
    paired = {name: origins[name] for name in own.variables if name in origins}
    joined = [old for name in paired for old in converted.get(name, ())[1:]]
    olds = [*paired.values(), *(() if normalizes else joined)]  # a folded bias has its own layer
    old_names = list(dict.fromkeys(homes[old] for old in olds if old in homes))
    theirs = [usage for name in old_names for usage in groups[SOURCE][name].usages]
    theirs.sort(key=lambda usage: usage.variable.name != origins.get(own.variables[0]))
    old_name = old_names[0] if old_names else next(iter(paired.values()))
    return SharedLayer(paired, (VariableGroup(theirs, normalizes), own), (old_name, names[0]))
