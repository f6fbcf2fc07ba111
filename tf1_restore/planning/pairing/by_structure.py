"""`pair_by="structure"`: each variable takes the tensor that the source has in its place."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Hashable, Iterable, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.graph.layers import Companion, Layer, Member, Structure
from tf1_restore.planning.pairing.alignment import Alignment, Pair
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.pairs import Pairs, Request, Tie
from tf1_restore.planning.pairing.telling_apart import OPERAND_ORDER, Candidates, weaker_clues

_MEMBER_KEYS: Sequence[Callable[[Member], Hashable]] = (
    lambda member: member.use,
    lambda member: member.shape,
    lambda member: member.route,
)


class _Outcome(NamedTuple):
    pairs: Mapping[Layer, Pair]
    ties: Sequence[Candidates]


def pair_by_structure(request: Request, source: Structure, target: Structure) -> Pairs:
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
    pairs = Pairs(considered={member.name for layer in target.layers for member in layer.members})
    for layer, pair in outcome.pairs.items():
        _pair_members(request, layer, pair, pairs)
    order = {layer.name: number for number, layer in enumerate(target.layers)}
    for group in sorted(outcome.ties, key=lambda group: order[group.targets[0].name]):
        # Kernels first on both sides, so that the first of each make a rename that anchors them.
        variables, tensors = (
            tuple(layer.name for layer in side) for side in (group.targets, group.sources)
        )
        others = tuple(member.name for layer in group.targets for member in layer.members[1:])
        pairs.ties.append(Tie(variables, tensors, others))
    if not request.same_graph:
        _pair_companions(request, source, target, pairs)
    return pairs


def _pair_companions(request: Request, source: Structure, target: Structure, pairs: Pairs) -> None:
    """Slots and shadows follow their weight, also where no name says whose they are."""
    origins = {**pairs.origins, **request.anchors}
    in_layers = {member.name for layer in source.layers for member in layer.members}
    like: dict[Companion, tuple[list[str], list[str]]] = {}
    for name, companion in source.companions.items():
        if name not in in_layers:
            like.setdefault(companion, ([], []))[0].append(name)
    for name, (owner, kind) in target.companions.items():
        if name not in pairs.considered and (owner is None or owner in origins):
            like.setdefault(Companion(owner and origins[owner], kind), ([], []))[1].append(name)
    for olds, news in like.values():
        if len(olds) == len(news) == 1:
            owner, kind = target.companions[news[0]]
            pairs.add(news[0], olds[0], f"{kind}; belongs to {owner or 'the optimizer'}")


def _align(request: Request, sources: Sequence[Layer], targets: Sequence[Layer]) -> _Outcome:
    everything = (*sources, *targets)
    names = [member.name for layer in everything for member in layer.members]
    stored = {*targets, *(layer for layer in sources if layer.name in request.source.entries)}
    clues = weaker_clues(names, (each.tensor for x in everything for each in x.inputs), stored)
    anchors = _anchors(request, sources, targets)

    def both_ways() -> tuple[Alignment, dict[Layer, list[Layer]]]:
        """Two readings that take opposite sides on what is doubtful, and where they differ."""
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
    """The target layers on which two readings contradict each other, each with its candidates."""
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


def _pair_members(request: Request, target: Layer, pair: Pair, pairs: Pairs) -> None:
    olds, news = list(pair.source.members), list(target.members)
    if not pair.alike:
        pairs.unlike.append(tuple(member.name for member in news))
        olds[0] = olds[0]._replace(use=news[0].use)
    for sources, targets in _alike_members(olds, news):
        if len(sources) == len(targets) == 1:
            pairs.add(targets[0].name, sources[0].name, f"{targets[0].use}; {pair.why}")
        elif sources and targets:
            pairs.ties.append(Tie(*(tuple(m.name for m in side) for side in (targets, sources))))


def _alike_members(
    olds: list[Member], news: list[Member]
) -> Iterator[tuple[list[Member], list[Member]]]:
    automatic = AutomaticNames(member.name for member in (*olds, *news))

    def last_segment(member: Member) -> Hashable:
        return None if automatic.ends_automatically(member.name) else member.name.rpartition("/")[2]

    groups = [(olds, news)]
    for key in (*_MEMBER_KEYS, last_segment):
        narrower = []
        for sources, targets in groups:
            parts = [
                ([m for m in sources if key(m) == value], [m for m in targets if key(m) == value])
                for value in dict.fromkeys(map(key, targets))
            ]
            optional = key is not _MEMBER_KEYS[0]
            as_it_was = len(sources) == len(targets) == 1 or not any(old for old, _ in parts)
            narrower += [(sources, targets)] if optional and as_it_was else parts
        groups = narrower
    return iter(groups)


def _only(layers: Sequence[Layer], keep: Callable[[Layer], bool]) -> list[Layer]:
    """Copies of some layers, linked past the others."""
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
