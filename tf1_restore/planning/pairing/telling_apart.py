"""Splits layers that are alike into smaller groups, by what surrounds them on both sides.

Only what both sides have counts. So a loss, a new head or an extra layer hides nothing.
"""

from __future__ import annotations

from collections import Counter
from typing import Callable, Container, Hashable, Iterable, Iterator, Mapping, NamedTuple

from tf1_restore.graph.layers.structure import Layer, Link
from tf1_restore.planning.pairing.automatic_names import AutomaticNames

Features = Iterable[Hashable]


class Candidates(NamedTuple):
    """Layers of the two sides, of which any two could be a pair."""

    sources: list[Layer]
    targets: list[Layer]
    told_by: str = ""  # the last clue that narrowed it

    @property
    def is_pair(self) -> bool:
        return len(self.sources) == len(self.targets) == 1


class Clue(NamedTuple):
    """One way to tell layers apart. The plan shows its name."""

    name: str
    describe: Callable[[Layer, Iterable[Link]], Features]  # a layer, and the links that led to it
    # Fine-tuning may change it, so it counts only if one side has nothing that the other lacks.
    fragile: bool = False


# Where no paired layer follows, the op may belong to a loss or a head, whose order is arbitrary.
OPERAND_ORDER = Clue("where its output goes", lambda layer, _: layer.paths)


def weaker_clues(
    names: Iterable[str], inputs: Iterable[str], stored: Container[Layer]
) -> list[Clue]:
    """Lists the clues for the ties that position leaves, best first. Automatic names are none."""
    automatic = AutomaticNames(names)
    numbered_inputs = AutomaticNames(name.partition(":")[0] for name in inputs)

    def input_names(layer: Layer, _: object) -> Features:
        nodes = (each.tensor.partition(":")[0] for each in layer.inputs if each.dtype)
        return [
            node.rpartition("/")[2]
            for node in nodes
            if not numbered_inputs.ends_automatically(node)
        ]

    def last_segments(layer: Layer, _: object) -> Features:
        chosen = (
            each.name for each in layer.members if not automatic.ends_automatically(each.name)
        )
        return [name.rpartition("/")[2] for name in chosen]

    def ops(layer: Layer, links: Iterable[Link]) -> Features:
        from_inputs = (link for each in layer.inputs.values() for link in each)
        between = (link.ops for link in (*links, *from_inputs) if link.ops)
        return [*layer.activations, *layer.settings, *between]

    return [
        Clue("being no copy of another", lambda layer, _: [] if layer.is_copy else [True]),
        Clue("being in the checkpoint", lambda layer, _: [True] if layer in stored else []),
        Clue("its input", lambda layer, _: [each[1:] for each in layer.inputs], fragile=True),
        Clue("the name of its input", input_names),
        Clue("the last segment of its name", last_segments),
        Clue("its name", lambda layer, _: [] if layer.name in automatic else [layer.name]),
        Clue("the ops around it", ops, fragile=True),
    ]


def narrow(group: Candidates, clues: Iterable[Clue], reach: int) -> list[Candidates]:
    """Splits a group by each clue in turn: on the layers, before them, and after them."""
    groups = [group]
    for clue in clues:
        for upstream in (True, False):
            if all(each.is_pair for each in groups):
                return groups
            groups = [part for each in groups for part in _by_walking(each, clue, upstream, reach)]
    return groups


def _by_walking(group: Candidates, clue: Clue, upstream: bool, reach: int) -> list[Candidates]:
    """Splits a group by one clue, looking one layer further from its members in each round."""
    walks = {layer: _frontiers(layer, upstream) for layer in (*group.sources, *group.targets)}
    finished: list[Candidates] = []
    pending = [group]
    for _ in range(reach + 1):
        current, pending = pending, []
        for each in current:
            if each.is_pair:
                finished.append(each)
                continue
            sides = (each.sources, each.targets)
            reached = {layer: next(walks[layer]) for side in sides for layer in side}
            features = {layer: _described(frontier, clue) for layer, frontier in reached.items()}
            # Once the walks of each side have met or ended, nothing further can differ.
            met = all(reached[x].keys() == reached[side[0]].keys() for side in sides for x in side)
            (finished if met else pending).extend(_split(each, features, clue))
        if not pending:
            break
    return finished + pending


def _frontiers(start: Layer, upstream: bool) -> Iterator[dict[Layer, list[Link]]]:
    """Yields the layers at each distance in turn, with the links that lead to them."""
    frontier: dict[Layer, list[Link]] = {start: []}
    seen = {start}
    while True:
        yield frontier
        further: dict[Layer, list[Link]] = {}
        for layer in frontier:
            for neighbour, links in (layer.before if upstream else layer.after).items():
                if neighbour not in seen:
                    further.setdefault(neighbour, []).extend(links)
        seen.update(further)
        frontier = further


def _described(frontier: Mapping[Layer, list[Link]], clue: Clue) -> frozenset[Hashable]:
    """Collects the layers' features. Repeats are numbered, so that a set keeps their count."""
    counts = Counter(
        each for layer, links in frontier.items() for each in set(clue.describe(layer, links))
    )
    return frozenset((each, n) for each, count in counts.items() for n in range(count))


def _split(
    group: Candidates, features: Mapping[Layer, frozenset[Hashable]], clue: Clue
) -> list[Candidates]:
    """Splits a group by the features that occur on both sides."""
    sides = (group.sources, group.targets)
    old, new = (frozenset().union(*(features[layer] for layer in side)) for side in sides)
    if clue.fragile and not (old <= new or new <= old):
        return [group]
    shared = old & new
    parts: dict[frozenset[Hashable], Candidates] = {}
    for number, side in enumerate(sides):
        for layer in side:
            part = parts.setdefault(features[layer] & shared, Candidates([], [], clue.name))
            (part.targets if number else part.sources).append(layer)
    on_both_sides = [part for part in parts.values() if part.sources and part.targets]
    return on_both_sides if len(parts) > 1 and on_both_sides else [group]
