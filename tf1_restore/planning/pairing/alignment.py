"""Pairs the layers of two structures, spreading from sure pairs to their neighbours."""

from __future__ import annotations

from collections import deque
from typing import Callable, Hashable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.graph.layers.structure import Layer, Link
from tf1_restore.graph.layers.uses import KERNEL_USES, Use
from tf1_restore.planning.pairing.telling_apart import Candidates, Clue, Features, narrow

# How far to look around a layer that has no paired neighbour, as no layer of twin towers has.
_REACH = 6


class Pair(NamedTuple):
    """The source's layer for one of the target's, with the reason that the plan shows."""

    source: Layer
    why: str
    alike: bool = True  # else it only stands in the same place, and its shape or use differs


def signature(layer: Layer) -> Hashable:
    """Gives what paired layers must share: the kernel's use and shape, or else the channels."""
    first = layer.members[0]
    if layer.cell:
        return layer.cell.size
    if first.use in KERNEL_USES:
        return first.use, tuple(sorted(m.shape for m in layer.members if m.use == first.use))
    return _kind(layer), tuple(size for size in first.shape if size != 1)


def _kind(layer: Layer) -> Hashable:
    """Gives what two layers must share for one to stand in the other's place."""
    if layer.normalizes:
        return "norm"
    use = layer.members[0].use
    return "kernel" if use in KERNEL_USES - {Use.TABLE} else use


class Alignment:
    """One attempt to pair layers. It starts from the anchors and from layers of a unique shape.

    Each new pair is queued, so that the layers before and after it are tried next.

    Attributes:
        pairs: Each of the target's layers that found its source.
        ties: The layers that found several.
    """

    def __init__(
        self,
        sources: Sequence[Layer],
        targets: Sequence[Layer],
        anchors: Mapping[Layer, Pair],
        clues: Sequence[Clue],
    ) -> None:
        self._sources, self._targets = sources, targets
        self._clues = [Clue("its position", self._position), *clues]
        self._signatures = {layer: signature(layer) for layer in (*sources, *targets)}
        self._key: Callable[[Layer], Hashable] = self._signatures.__getitem__
        self._alike = True
        self._taken: dict[Layer, Layer] = {}  # each layer of a pair, with the pair's source
        self._onward: deque[Layer] = deque()
        self._backward: deque[Layer] = deque()
        self._held: set[Layer] = set()
        self.pairs: dict[Layer, Pair] = {}
        self.ties: list[Candidates] = []
        self._anchors = anchors
        for target, pair in anchors.items():
            self._record(target, pair)

    def run(self, *, from_the_inputs: bool) -> None:
        """Pairs the layers that have the same signature.

        The direction matters only where one side has more layers in a run of equal ones.
        """
        self._spread(onward_first=True)
        if from_the_inputs:
            self._pair_first_layers()
            self._spread(onward_first=True)
        for group in self._groups(self._sources, self._targets):
            if group.is_pair:
                self._accept(group, "the only layer of its kind and shape")
        self._spread(onward_first=from_the_inputs)
        self._pair_first_layers()
        self._spread(onward_first=from_the_inputs)
        while self._pair_by_surroundings(from_the_inputs):
            pass
        self._drop_isolated_pairs()

    def pair_unlike(self, held: Iterable[Layer]) -> None:
        """Pairs what is left and stands in the same place, such as a new head, but not `held`."""
        self._key, self._alike, self._held = _kind, False, set(held)
        self._onward.extend(self.pairs)
        self._backward.extend(self.pairs)
        self._spread(onward_first=True)
        self._pair_first_layers()
        self._spread(onward_first=True)

    def _position(self, layer: Layer, links: Iterable[Link]) -> Features:
        """Describes a layer by its signature, its pair and the operands that lead to it."""
        from_inputs = [link.path for each in layer.inputs.values() for link in each if link.path]
        identities = [self._signatures[layer], *filter(None, [self._taken.get(layer)])]
        by_path = [(each, link.path) for each in identities for link in links]
        return [*identities, *by_path, *from_inputs]

    def _groups(self, sources: Iterable[Layer], targets: Iterable[Layer]) -> list[Candidates]:
        """Groups the free layers that could pair with each other."""
        groups: dict[Hashable, Candidates] = {}
        for layer in filter(self._is_free, targets):
            groups.setdefault(self._key(layer), Candidates([], [])).targets.append(layer)
        for layer in filter(self._is_free, sources):
            if self._key(layer) in groups:
                groups[self._key(layer)].sources.append(layer)
        return [group for group in groups.values() if group.sources]

    def _is_free(self, layer: Layer) -> bool:
        return layer not in self._taken and layer not in self._held

    def _pair_among(self, sources: Iterable[Layer], targets: Iterable[Layer], why: str) -> None:
        for group in self._groups(sources, targets):
            for part in narrow(group, self._clues, reach=len(self._signatures)):
                if part.is_pair:
                    self._accept(part, why)

    def _pair_first_layers(self) -> None:
        sources = [layer for layer in self._sources if not layer.before]
        targets = [layer for layer in self._targets if not layer.before]
        self._pair_among(sources, targets, "the first layer after an input")

    def _spread(self, *, onward_first: bool) -> None:
        """Pairs the neighbours of the queued pairs, and theirs in turn."""
        while self._onward or self._backward:
            onward = bool(self._onward) if onward_first else not self._backward
            target = (self._onward if onward else self._backward).popleft()
            source = self.pairs[target].source
            if onward:
                self._pair_among(source.after, target.after, f"follows {target.name}")
            else:
                self._pair_among(source.before, target.before, f"comes before {target.name}")

    def _pair_by_surroundings(self, onward_first: bool) -> bool:
        """Pairs layers that have no paired neighbour, and tells whether it found any."""
        groups = self._groups(self._sources, self._targets)
        parts = [part for group in groups for part in narrow(group, self._clues, _REACH)]
        self.ties = [part for part in parts if not part.is_pair]
        count = len(self.pairs)
        for part in parts:
            if part.is_pair and all(map(self._is_free, (*part.sources, *part.targets))):
                self._accept(part, "the only one left of its kind and shape")
                self._spread(onward_first=onward_first)
        return len(self.pairs) > count

    def _accept(self, group: Candidates, why: str) -> None:
        """Records a pair, unless the nearest pairs around its two layers contradict it."""
        (source,), (target,) = group.sources, group.targets
        for upstream in (True, False):
            old, new = (set(self._nearest_pairs(layer, upstream)) for layer in (source, target))
            if old and new and old.isdisjoint(new):
                return  # they hang on different parts of the model
            if old and new:
                break  # what follows a layer changes more freely than what feeds it
        told = f", told from its like by {group.told_by}" if group.told_by else ""
        self._record(target, Pair(source, why + told, self._alike))

    def _record(self, target: Layer, pair: Pair) -> None:
        self.pairs[target] = pair
        self._taken[target] = self._taken[pair.source] = pair.source
        self._onward.append(target)
        self._backward.append(target)

    def _nearest_pairs(self, layer: Layer, upstream: bool) -> Iterator[Layer]:
        """Gives the first pair on each path from the layer, as that pair's source."""
        frontier, seen = {layer}, {layer}
        for _ in range(_REACH):
            frontier = {
                x for each in frontier for x in (each.before if upstream else each.after)
            } - seen
            seen |= frontier
            yield from (self._taken[each] for each in frontier if each in self._taken)
            frontier = {each for each in frontier if each not in self._taken}

    def _drop_isolated_pairs(self) -> None:
        """Undoes each pair that has no kernel and no paired neighbour, as channels prove little."""
        for target, (source, _, _) in list(self.pairs.items()):
            old, new = ([*layer.before, *layer.after] for layer in (source, target))
            if target in self._anchors or target.members[0].use in KERNEL_USES or not (old or new):
                continue
            both_first = not source.before and not target.before
            if not both_first and set(old).isdisjoint(map(self._taken.get, new)):
                del self.pairs[target], self._taken[target], self._taken[source]
