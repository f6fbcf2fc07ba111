"""Names what differs between two tensors that should be equal, and the layer that it belongs to."""

from __future__ import annotations

from collections import Counter
from typing import Container, Iterable, NamedTuple, Sequence

from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Ref
from tf1_restore.tools.compare.correspondence import Correspondence
from tf1_restore.tools.compare.cuts import Cut, Place
from tf1_restore.tools.compare.findings.facts import Fact, Topic, facts_of
from tf1_restore.tools.compare.findings.settings import other_setting
from tf1_restore.tools.compare.layer_pairs import SIDES, SOURCE, TARGET, LayerPair
from tf1_restore.tools.compare.models.model import Region, tensor_name

_ABSENT = {
    Topic.POOLING: "no pooling",
    Topic.ACTIVATION: "no activation",
    Topic.CONSTANT: "as it is",
    Topic.FORGET_BIAS: "0",
    Topic.DIRECTION: "forward",
}
_NAME_THEMSELVES = (Topic.POOLING, Topic.ACTIVATION, Topic.CONSTANT)
_UNPAIRED = ("nothing here takes the source's", "nothing in the source stands for")  # by side
_MAX_OPS = 10


class Cause(NamedTuple):
    layer: LayerPair
    text: str
    topic: Topic | None = None
    ops: frozenset[str] = frozenset()  # the types of the ops that differ, on either side


class Causes:
    def __init__(self, both: Correspondence, released: Container[Cut]) -> None:
        self._both = both
        self._starts = [{r for r, cut in at.items() if cut not in released} for at in both.cuts.at]
        self._exits = [
            {r for r, cut in at.items() if cut.place == Place.EXIT} for at in both.cuts.at
        ]

    def regions(self, cut: Cut) -> list[Region]:
        return [self._both.models[s].region(cut.refs[s], self._starts[s]) for s in SIDES]

    def name(self, cut: Cut, rearranged: bool = False) -> Cause:
        """`rearranged` says that the values are in another order at this cut, or the one before."""
        regions = self.regions(cut)
        cause = self._lost_layer(cut, regions) or self._within_the_layers(cut, regions)
        if cause.topic == Topic.TRANSPOSE if cause else rearranged:
            how = f" ({cause.text})" if cause else ""
            return Cause(cut.layer, f"{self._reordering(cut, regions)}{how}")
        if cause is None:
            text = self._other_ops(cut, regions)
            cause = Cause(self._owner(cut, regions, TARGET, cut.refs[TARGET][0]), text)
        if cut.place == Place.ENTRY:
            where = "its input" if cause.layer is cut.layer else f"on the way to {cut.layer.name}"
            text = (
                f"{where}: {cause.text}" if cause.layer is cut.layer else f"{cause.text}, {where}"
            )
            return cause._replace(text=text)
        return cause

    def in_the_ops(self, cut: Cut) -> Cause | None:
        regions, in_a_norm = self.regions(cut), cut.place == Place.EXIT and cut.layer.normalizes
        facts = [list(facts_of(self._both.models[s], regions[s].nodes, in_a_norm)) for s in SIDES]
        for topic in Topic:
            owned = [
                [(self._owner(cut, regions, s, f.node), f) for f in facts[s] if f.topic == topic]
                for s in SIDES
            ]
            cause = _contrast(topic, owned)
            if cause:
                return cause
        return None

    def _owner(self, cut: Cut, regions: Sequence[Region], side: int, node: str) -> LayerPair:
        """What lies between two layers belongs to the first. A layer's padding is its own."""
        layers, model = self._both.layers, self._both.models[side]
        while not model.is_data((node, 0)) and model.users.get(node):  # as from an epsilon
            node = model.users[node][0]
        owner = layers.before[side].get(node.partition("/port_")[0], cut.layer)
        within = any(layers.at[side].get(each.name) is owner for each in regions[side].nodes)
        prepares = model.nodes[node].op == "Transpose"
        return owner if within or (cut.place != Place.EXIT and not prepares) else cut.layer

    def _lost_layer(self, cut: Cut, regions: Sequence[Region]) -> Cause | None:
        foreign = self._both.layers.foreign[SOURCE]
        for node in regions[SOURCE].nodes:
            if node.name in foreign:
                text = f"the source has the layer {foreign[node.name]}, which is missing here"
                return Cause(self._owner(cut, regions, SOURCE, node.name), text)
        return None

    def _within_the_layers(self, cut: Cut, regions: Sequence[Region]) -> Cause | None:
        """A variable that only one side has may do nothing, as a bias of zeros does."""
        found = self._other_wiring(cut) or self.in_the_ops(cut)
        for layer in covered_layers(self._both, regions):
            for side, words in enumerate(_UNPAIRED):
                if layer.unpaired(side):
                    text = f"{words} {first_few(layer.unpaired(side))}"
                    if found is None:
                        return Cause(layer, text)
                    return Cause(found.layer, f"{found.text}; also, {text}")
        return found

    def _other_wiring(self, cut: Cut) -> Cause | None:
        if cut.place == Place.EXIT and any(
            self._both.cuts.at[TARGET][ref].place == Place.ENTRY
            for ref in self.regions(cut)[TARGET].starts
        ):
            return None
        old, new = (self._feeders(side, cut.refs[side]) for side in SIDES)
        only_old, only_new = ([n for n in a if n not in b] for a, b in ((old, new), (new, old)))
        if only_old and only_new:
            there, here = first_few(only_old, 3), first_few(only_new, 3)
            text = f"it comes from {there} there, and from {here} here"
        elif only_old or only_new:
            where = "in the source" if only_old else "here"
            text = f"it also comes from {first_few(only_old or only_new, 3)}, but only {where}"
        else:
            return None
        return Cause(cut.layer, text)

    def _feeders(self, side: int, ref: Ref) -> list[str]:
        """The layers and the paired inputs that lead to it, under the target's names."""
        both = self._both
        region = Region([], [ref], []) if ref in self._exits[side] else None
        region = region or both.models[side].region(ref, self._exits[side])
        inputs = (both.inputs.at[side].get(each) for each in region.inputs)
        names = [both.cuts.at[side][each].layer.name for each in region.starts]
        names += [tensor_name(each.refs[TARGET]) for each in inputs if each and len(each.refs) == 2]
        names += [
            tensor_name(r)
            for r in region.inputs
            if r[0] in both.models[1 - side].before.placeholders
            and r in both.inputs.at[side]
            and len(both.inputs.at[side][r].refs) == 1
        ]
        return list(dict.fromkeys(names))

    def _reordering(self, cut: Cut, regions: Sequence[Region]) -> str:
        ops = {node.op for region in regions for node in region.nodes}
        if ops & {"Concat", "ConcatV2"}:
            return "its input is concatenated in another order"
        if "Reshape" in ops and cut.place != Place.END:
            return "its input is flattened in another order"
        return "the values are in another order"

    def _other_ops(self, cut: Cut, regions: Sequence[Region]) -> str:
        old, new = (self._ops(side, cut, regions[side]) for side in SIDES)
        setting = other_setting(self._both.models, regions) if old == new else ""
        lead = "the ops are"
        if old != new and max(len(old), len(new)) > _MAX_OPS:
            lead, old, new = "the ops that differ are", old - new, new - old
        there, here = (
            first_few([op if n == 1 else f"{op} x{n}" for op, n in each.items()], _MAX_OPS)
            for each in (old, new)
        )
        return setting or f"{lead} {there or 'none'} there, and {here or 'none'} here"

    def _ops(self, side: int, cut: Cut, region: Region) -> Counter[str]:
        model = self._both.models[side]
        if cut.place == Place.END and cut.refs[side] in self._exits[side]:
            return Counter()
        ops = (node.op for node in region.nodes if model.is_data((node.name, 0)))
        return Counter(op for op in ops if op == "Reshape" or op not in op_kinds.PLUMBING)


def covered_layers(both: Correspondence, regions: Sequence[Region]) -> list[LayerPair]:
    """Those whose ops lie in the regions."""
    found = (
        both.layers.at[s].get(node.name) for s in (TARGET, SOURCE) for node in regions[s].nodes
    )
    return list(dict.fromkeys(filter(None, found)))


def _contrast(topic: Topic, owned: Sequence[Sequence[tuple[LayerPair, Fact]]]) -> Cause | None:
    """A loop has each op once, and its unrolled form many times, so the counts do not matter."""
    keys = [{(owner, fact.key) for owner, fact in each} for each in owned]
    neutral = {"0"} if topic == Topic.FORGET_BIAS else set()
    surplus = [
        [
            (o, fact)
            for o, fact in owned[s]
            if (o, fact.key) not in keys[1 - s] and fact.key not in neutral
        ]
        for s in SIDES
    ]
    if topic == Topic.EPSILON and not all(owned):  # the whole norm is missing
        return None
    if any(surplus) and len(owned[SOURCE]) == len(owned[TARGET]):  # one of two equal ones changed
        changed = [pair for pair in zip(*owned) if pair[SOURCE][1].key != pair[TARGET][1].key]
        surplus = [surplus[s] or [pair[s] for pair in changed] for s in SIDES]
    # One activation after a concatenation is the same as one on each of its parts.
    only_moved = not all(surplus) and len({frozenset(key for _, key in each) for each in keys}) == 1
    if not any(surplus) or (only_moved and topic != Topic.FORGET_BIAS):
        return None
    layer = min((owner for each in surplus for owner, _ in each), key=lambda each: each.rank)
    old, new = (_words(topic, (f for owner, f in each if owner is layer)) for each in surplus)
    ops = frozenset(fact.op for each in surplus for owner, fact in each if owner is layer)
    if topic in _NAME_THEMSELVES:
        return Cause(layer, f"{old} there, {new} here", topic, ops)
    return Cause(layer, f"{topic} is {old} in the source and {new} here", topic, ops)


def _words(topic: Topic, facts: Iterable[Fact]) -> str:
    return " and ".join(dict.fromkeys(fact.text for fact in facts)) or _ABSENT.get(topic, "none")
