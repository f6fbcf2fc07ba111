"""`pair_by="structure"`: each variable takes the tensor that the source has in its place."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Hashable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.graph.layers.structure import Companion, Layer, Member, Structure
from tf1_restore.planning.pairing.alignment import Alignment, Pair
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.cells import counterparts
from tf1_restore.planning.pairing.pairs import Choice, Pairs, Request, Tie
from tf1_restore.planning.pairing.telling_apart import OPERAND_ORDER, Candidates, weaker_clues


class _Outcome(NamedTuple):
    """The target's layers that found their sources, and those that found several."""

    pairs: Mapping[Layer, Pair]
    ties: Sequence[Candidates]


def pair_by_structure(request: Request, source: Structure, target: Structure) -> Pairs:
    """Pairs the layers of the two graphs, and then the variables within each pair of layers."""

    def is_wanted(layer: Layer) -> bool:
        return any(member.name in request.wanted for member in layer.members)

    def count(outcome: _Outcome) -> int:
        return sum(pair.alike and is_wanted(layer) for layer, pair in outcome.pairs.items())

    sources, targets = list(source.layers), list(target.layers)
    if request.same_graph:
        sources = _only(sources, lambda layer: not is_wanted(layer))
        targets = _only(targets, is_wanted)
    outcome = _align(request, sources, targets)
    # A layer that is left out holds its place. If that fails, it may be one that was put in.
    if count(outcome) < sum(map(is_wanted, targets)) < len(targets):
        outcome = max(outcome, _align(request, sources, _only(targets, is_wanted)), key=count)
    chosen, ties, unlike = {}, [], []
    for layer, pair in outcome.pairs.items():
        if not pair.alike:
            unlike.append(_names(layer.members))
        if layer.cell and pair.source.cell:
            why = f"{layer.cell.kind} cell; {pair.why}"
            tensors = counterparts(pair.source.cell, layer.cell)
            chosen.update({name: Choice(tensor, why) for name, tensor in tensors.items()})
            continue
        for olds, news in _alike_members(layer, pair):
            if len(olds) == len(news) == 1:
                chosen[news[0].name] = Choice(olds[0].name, f"{news[0].use}; {pair.why}")
            elif olds and news:
                ties.append(Tie(_names(news), _names(olds)))
    order = {layer.name: number for number, layer in enumerate(target.layers)}
    for group in sorted(outcome.ties, key=lambda group: order[group.targets[0].name]):
        # Kernels first on both sides, so that the first of each make a rename that anchors them.
        others = (member for layer in group.targets for member in layer.members[1:])
        ties.append(Tie(_names(group.targets), _names(group.sources), _names(others)))
    if not request.same_graph:
        origins = {**{name: each.tensor for name, each in chosen.items()}, **request.anchors}
        chosen.update(_pair_companions(source, target, origins))
    return Pairs(chosen, _in_layers(target), ties, unlike)


def _names(items: Iterable[Layer | Member]) -> tuple[str, ...]:
    return tuple(item.name for item in items)


def _in_layers(structure: Structure) -> set[str]:
    return {member.name for layer in structure.layers for member in layer.members}


def _pair_companions(
    source: Structure, target: Structure, origins: Mapping[str, str]
) -> Iterator[tuple[str, Choice]]:
    """Pairs slots and moving averages as their weights are, whatever their names."""
    source_members, target_members = _in_layers(source), _in_layers(target)
    like: dict[Companion, tuple[list[str], list[str]]] = {}
    for name, companion in source.companions.items():
        if name not in source_members:
            like.setdefault(companion, ([], []))[0].append(name)
    for name, (owner, kind) in target.companions.items():
        if name not in target_members and (owner is None or owner in origins):
            like.setdefault(Companion(owner and origins[owner], kind), ([], []))[1].append(name)
    for olds, news in like.values():
        if len(olds) == len(news) == 1:
            owner, kind = target.companions[news[0]]
            yield news[0], Choice(olds[0], f"{kind}; belongs to {owner or 'the optimizer'}")


def _align(request: Request, sources: Sequence[Layer], targets: Sequence[Layer]) -> _Outcome:
    """Aligns the layers in two ways, and keeps the pairs on which those do not disagree."""
    everything = (*sources, *targets)
    names = [member.name for layer in everything for member in layer.members]
    stored = {*targets, *(layer for layer in sources if layer.name in request.source.entries)}
    clues = weaker_clues(names, (each.tensor for x in everything for each in x.inputs), stored)
    anchors = _anchors(request, sources, targets)

    def both_ways() -> tuple[Alignment, dict[Layer, list[Layer]]]:
        """Settles doubts in two opposite ways, and gives the first result and the disputes."""
        first = Alignment(sources, targets, anchors, [OPERAND_ORDER, *clues])
        second = Alignment(sources, targets, anchors, [*clues, OPERAND_ORDER])
        first.run(from_the_inputs=True)
        second.run(from_the_inputs=False)
        return first, _disputes(first.pairs, second.pairs)

    alignment, disputed = both_ways()
    automatic = AutomaticNames(names)
    namesakes = {
        target: Pair(source, "has the same name, and the structure allows several")
        for target, candidates in disputed.items()
        for source in candidates
        if source.name == target.name and source.name not in automatic
    }
    if namesakes:
        anchors.update(namesakes)
        alignment, disputed = both_ways()
    ties = [*alignment.ties, *(Candidates(each, [target]) for target, each in disputed.items())]
    alignment.pair_unlike(held=(x for tie in ties for x in (*tie.sources, *tie.targets)))
    return _Outcome({t: pair for t, pair in alignment.pairs.items() if t not in disputed}, ties)


def _anchors(
    request: Request, sources: Iterable[Layer], targets: Iterable[Layer]
) -> dict[Layer, Pair]:
    """Pairs the layers of which the user has paired a variable by hand."""
    homes = {member.name: layer for layer in sources for member in layer.members}
    anchors: dict[Layer, Pair] = {}
    for target in targets:
        named = (
            member.name for member in target.members if request.anchors.get(member.name) in homes
        )
        name = next(named, None)
        if name is not None:
            anchors[target] = Pair(homes[request.anchors[name]], f"a rename leads to {name}")
    return anchors


def _disputes(
    first: Mapping[Layer, Pair], second: Mapping[Layer, Pair]
) -> dict[Layer, list[Layer]]:
    """Finds the target layers on which two alignments disagree, each with its candidates."""
    candidates: dict[Layer, dict[Layer, None]] = {}
    takers: dict[Layer, set[Layer]] = {}
    for target, (source, _, _) in (*first.items(), *second.items()):
        candidates.setdefault(target, {})[source] = None
        takers.setdefault(source, set()).add(target)
    return {
        target: list(each)
        for target, each in candidates.items()
        if len(each) > 1 or any(len(takers[source]) > 1 for source in each)
    }


def _alike_members(target: Layer, pair: Pair) -> list[tuple[list[Member], list[Member]]]:
    """Groups the variables of two paired layers, so that only those of one group can pair.

    They must have the same use. Shape, route and name then split a group only where that helps.
    """
    olds, news = list(pair.source.members), list(target.members)
    if not pair.alike:
        olds[0] = olds[0]._replace(use=news[0].use)
    automatic = AutomaticNames(member.name for member in (*olds, *news))

    def last_segment(member: Member) -> Hashable:
        return None if automatic.ends_automatically(member.name) else member.name.rpartition("/")[2]

    groups = _split(olds, news, lambda member: member.use)
    for key in (lambda member: member.shape, lambda member: member.route, last_segment):
        narrower = []
        for sources, targets in groups:
            parts = _split(sources, targets, key)
            helps = not len(sources) == len(targets) == 1 and any(old for old, _ in parts)
            narrower += parts if helps else [(sources, targets)]
        groups = narrower
    return groups


def _split(
    olds: list[Member], news: list[Member], key: Callable[[Member], Hashable]
) -> list[tuple[list[Member], list[Member]]]:
    return [
        ([m for m in olds if key(m) == value], [m for m in news if key(m) == value])
        for value in dict.fromkeys(map(key, news))
    ]


def _only(layers: Sequence[Layer], keep: Callable[[Layer], bool]) -> list[Layer]:
    """Copies the layers to keep, and links them to each other past those that are dropped."""
    copies = {layer: replace(layer, before={}, after={}) for layer in layers if keep(layer)}
    for layer, copy in copies.items():
        stack, seen = list(layer.before.items()), {layer}
        while stack:
            earlier, links = stack.pop()
            if earlier in seen:
                continue
            seen.add(earlier)
            if earlier in copies:
                copy.before[copies[earlier]] = copies[earlier].after[copy] = links
            else:
                stack += [(each, links) for each in earlier.before]
    return list(copies.values())
