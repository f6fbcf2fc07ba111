"""Groups the paired variables into layers that both models have."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import Container, Iterable, Mapping, Sequence, Tuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.grouping import Grouped, group_into_layers
from tf1_restore.graph.uses import KERNEL_USES, Usage, Use, usages
from tf1_restore.tools.compare.models.model import PreparedModel

# Whatever both models have comes as a tuple in this order.
SOURCE, TARGET = SIDES = (0, 1)
Models = Tuple[PreparedModel, PreparedModel]

_USE_ORDER = list(Use)


@dataclass(eq=False)
class LayerPair:
    origins: dict[str, str]  # the target's variables, each with the source's
    usages: tuple[list[Usage], list[Usage]]  # with those of any unpaired variable in the layer
    normalizes: bool
    names: tuple[str, str] = ("", "")
    rank: tuple[int, int] = (0, 0)  # how many layers lie before it, and then its place in the list

    @property
    def name(self) -> str:
        return self.names[TARGET]

    def sites(self, side: int) -> set[str]:
        return {site.name for usage in self.usages[side] for site in usage.sites}

    def unpaired(self, side: int) -> list[str]:
        paired = set(self.origins.values() if side == SOURCE else self.origins)
        return [
            each.variable.name for each in self.usages[side] if each.variable.name not in paired
        ]


class Layers:
    """`origins` has the variables that take their values whole, and `reshaped` the others."""

    def __init__(
        self, models: Models, origins: Mapping[str, str], reshaped: Container[str]
    ) -> None:
        groups = [_groups(each.forward) for each in models]
        names = [_names(each) for each in groups]
        homes = {u.variable.name: n for n, g in enumerate(groups[SOURCE]) for u in g.usages}
        in_scope = [
            number
            for number, group in enumerate(groups[TARGET])
            if _is_in_scope(group, origins, reshaped)
        ]
        self.pairs: list[LayerPair] = []
        taken: tuple[set[int], set[int]] = (set(), set(in_scope))
        for numbers in _joined(groups[TARGET], in_scope, origins, homes):
            own = _kernel_first(u for number in numbers for u in groups[TARGET][number].usages)
            paired = {
                u.variable.name: origins[u.variable.name] for u in own if u.variable.name in origins
            }
            theirs = list(dict.fromkeys(homes[old] for old in paired.values() if old in homes))
            other = [usage for number in theirs for usage in groups[SOURCE][number].usages]
            other.sort(key=lambda each: each.variable.name != origins.get(own[0].variable.name))
            taken[SOURCE].update(theirs)
            old_name = names[SOURCE][theirs[0]] if theirs else next(iter(paired.values()))
            normalizes = groups[TARGET][numbers[0]].normalizes
            self.pairs.append(
                LayerPair(paired, (other, own), normalizes, (old_name, names[TARGET][numbers[0]]))
            )
        self.pairs.sort(
            key=lambda pair: min(map(models[TARGET].positions.__getitem__, pair.sites(TARGET)))
        )
        # For each side: the ops of layers that the other side lacks, with the layers' names.
        self.foreign = [
            {
                site.name: names[side][number]
                for number, group in enumerate(groups[side])
                if number not in taken[side]
                for usage in group.usages
                for site in usage.sites
            }
            for side in SIDES
        ]
        self.heads = [
            [
                Grouped(_kernel_first(group.usages), group.normalizes)
                for number, group in enumerate(groups[side])
                if number not in taken[side]
            ]
            for side in SIDES
        ]
        self.at = [{site: pair for pair in self.pairs for site in pair.sites(s)} for s in SIDES]
        for number, pair in enumerate(self.pairs):
            pair.rank = (0, number)
        # For each side: the last layer before each node, or the node's own.
        self.before = [self._last_layers(models[side], side) for side in (TARGET, SOURCE)][::-1]

    def _last_layers(self, model: PreparedModel, side: int) -> dict[str, LayerPair]:
        """The target's pass also ranks the layers, so that both sides choose alike at a join."""
        last: dict[str, LayerPair] = {}
        for name, node in model.nodes.items():
            earlier = [last[each] for each, _ in model.operands(node) if each in last]
            deepest, own = max(earlier, key=lambda p: p.rank, default=None), self.at[side].get(name)
            if own and deepest and deepest is not own and side == TARGET and not own.rank[0]:
                own.rank = (deepest.rank[0] + 1, own.rank[1])
            found = own or deepest
            if found:
                last[name] = found
        return last


def _kernel_first(members: Iterable[Usage]) -> list[Usage]:
    return sorted(members, key=lambda u: (_USE_ORDER.index(u.use), -len(u.variable.shape)))


def _groups(forward: ForwardPass) -> list[Grouped]:
    """Here `x @ w + h @ u + b` is one layer, as its author sees it."""
    groups = group_into_layers(forward, usages(forward))
    bare_kernels = {
        site.name: number
        for number, (members, _) in enumerate(groups)
        if len(members) == 1 and members[0].use in KERNEL_USES - {Use.TABLE}
        for site in members[0].sites
    }
    absorbed: set[int] = set()
    for number, (members, _) in enumerate(groups):
        if len(members) == 1 and members[0].use == Use.BIAS:
            sites = members[0].sites
            later = (user for site in sites for user in forward.users(site))
            sums = [*sites, *(user for user in later if user.op in op_kinds.SUMS)]
            near = (
                node
                for ring in forward.rings(sums, forward.operands, op_kinds.SUMS, 2)
                for node in ring
            )
            kernels = {bare_kernels[node.name] for node in near if node.name in bare_kernels}
            for kernel in sorted(kernels - absorbed, reverse=True):
                groups[number].usages.insert(0, groups[kernel].usages[0])
            absorbed |= kernels
    return [group for number, group in enumerate(groups) if number not in absorbed]


def _is_in_scope(group: Grouped, origins: Container[str], reshaped: Container[str]) -> bool:
    names = [usage.variable.name for usage in group.usages]
    kernels = [usage.variable.name for usage in group.usages if usage.use in KERNEL_USES]
    whole = all(name in origins for name in kernels) and not any(n in reshaped for n in names)
    return whole and any(name in origins for name in names)


def _joined(
    groups: Sequence[Grouped],
    numbers: Sequence[int],
    origins: Mapping[str, str],
    homes: Mapping[str, int],
) -> list[list[int]]:
    """What is one layer in the source is one here too, unless it is taken twice."""
    joined: list[list[int]] = []
    by_home: dict[int, tuple[list[int], set[str]]] = {}
    for number in numbers:
        olds = {
            origins[u.variable.name] for u in groups[number].usages if u.variable.name in origins
        }
        places = sorted({homes[old] for old in olds if old in homes})
        known = (by_home[home] for home in places if home in by_home)
        members, taken = next((each for each in known if each[1].isdisjoint(olds)), ([], set()))
        joined += [] if members else [members]
        members.append(number)
        taken.update(olds)
        by_home.update(dict.fromkeys(places, (members, taken)))
    return joined


def _names(groups: Sequence[Grouped]) -> list[str]:
    """The scope of a layer's variables, if no other layer has it, or else its first variable."""
    firsts, scopes = [], []
    for group in groups:
        ordered = sorted(group.usages, key=lambda usage: _USE_ORDER.index(usage.use))
        firsts.append(ordered[0].variable.name)
        levels = zip(*(usage.variable.name.split("/")[:-1] for usage in ordered))
        scopes.append("/".join(each[0] for each in takewhile(lambda e: len(set(e)) == 1, levels)))
    counts = Counter(scopes)
    return [s if s and counts[s] == 1 else first for s, first in zip(scopes, firsts)]
