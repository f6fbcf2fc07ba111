"""Names what differs between two tensors that should be equal, and the layer that it belongs to."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Callable, Container, Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.tools.compare.findings.facts import Fact, Topic, facts_of, settings_of
from tf1_restore.tools.compare.matching.correspondence import Correspondence
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.matching.tensors import Place, TensorPair
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, Region

# What a side has that has no fact on the topic.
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
    """Why two tensors differ, as a clause."""

    layer: SharedLayer
    text: str
    topic: Topic | None = None
    ops: frozenset[str] = frozenset()  # the types of the ops that differ, on either side


class _OwnedFact(NamedTuple):
    layer: SharedLayer
    fact: Fact


class Causes:
    """Explains the mismatch at one pair of tensors, by holding the ops of its two regions together.

    Attributes:
        regions: On each side, what the pair is computed from, back to the pairs that are fed.
        layers: The shared layers that have ops in those regions.
    """

    def __init__(
        self, both: Correspondence, pair: TensorPair, unfed: Container[TensorPair]
    ) -> None:
        self._both, self._pair = both, pair
        self.regions = [
            model.region(tensor, _TensorsWhere(at, lambda each: each not in unfed))
            for model, tensor, at in zip(both.models, pair.tensors, both.pairs.at)
        ]
        found = (
            both.layers.at[s].get(n.name) for s in (TARGET, SOURCE) for n in self.regions[s].nodes
        )
        self.layers = list(dict.fromkeys(filter(None, found)))

    def likeliest(self, rearranged: bool = False) -> Cause:
        """`rearranged` says that the values are in another order here, or at the pair before."""
        pair, cause = self._pair, self._lost_layer() or self._within_the_layers()
        if cause and cause.topic == Topic.TRANSPOSE:
            return Cause(pair.layer, f"{self._reordering()} ({cause.text})")
        if not cause and rearranged:
            return Cause(pair.layer, self._reordering())
        if not cause:
            owner = self._owner(TARGET, self._both.models[TARGET].node(pair.tensors[TARGET]))
            cause = Cause(owner, self._other_ops())
        if pair.place != Place.ENTRY:
            return cause
        if cause.layer is pair.layer:
            return cause._replace(text=f"its input: {cause.text}")
        return cause._replace(text=f"{cause.text}, on the way to {pair.layer.name}")

    def in_the_ops(self) -> Cause | None:
        """The first topic on which the regions' facts differ, whether or not their values do."""
        in_a_norm = self._pair.place == Place.EXIT and self._pair.layer.normalizes
        facts = [
            [
                _OwnedFact(self._owner(side, fact.node), fact)
                for fact in facts_of(
                    self._both.models[side].forward, self.regions[side].nodes, in_a_norm
                )
            ]
            for side in SIDES
        ]
        causes = (
            _contrast(t, [[f for f in own if f.fact.topic == t] for own in facts]) for t in Topic
        )
        return next(filter(None, causes), None)

    def _owner(self, side: int, node: Node) -> SharedLayer:
        """The layer that an op counts for. What lies between two layers belongs to the first."""
        pair, layers, model = self._pair, self._both.layers, self._both.models[side]
        while not model.is_data(node.tensor) and model.flat.users(node):  # as from an epsilon
            node = model.flat.users(node)[0]
        owner = layers.before[side].get(model.unaliased(node.tensor).node, pair.layer)
        if any(layers.at[side].get(each.name) is owner for each in self.regions[side].nodes):
            return owner
        # What prepares a layer's input, such as its padding, is the layer's own.
        return pair.layer if pair.place == Place.EXIT or node.op == "Transpose" else owner

    def _lost_layer(self) -> Cause | None:
        unshared = self._both.layers.unshared_at[SOURCE]
        for node in self.regions[SOURCE].nodes:
            if node.name in unshared:
                text = f"the source has the layer {unshared[node.name]}, which is missing here"
                return Cause(self._owner(SOURCE, node), text)
        return None

    def _within_the_layers(self) -> Cause | None:
        """A variable of one side alone comes last: it may do nothing, as a bias of zeros does."""
        found = self._other_wiring() or self.in_the_ops()
        for layer in self.layers:
            for side, words in enumerate(_UNPAIRED):
                if layer.unpaired(side):
                    text = f"{words} {first_few(layer.unpaired(side))}"
                    return (
                        Cause(found.layer, f"{found.text}; also, {text}")
                        if found
                        else Cause(layer, text)
                    )
        return found

    def _other_wiring(self) -> Cause | None:
        """The two tensors come from different layers or inputs."""
        pair, pairs = self._pair, self._both.pairs.at[TARGET]
        starts = (pairs[each].place for each in self.regions[TARGET].starts)
        if pair.place == Place.EXIT and Place.ENTRY in starts:
            return None  # the wiring is judged at the layer's entry
        old, new = map(self._feeders, SIDES, pair.tensors)
        only_old, only_new = [n for n in old if n not in new], [n for n in new if n not in old]
        if only_old and only_new:
            there, here = first_few(only_old, 3), first_few(only_new, 3)
            return Cause(pair.layer, f"it comes from {there} there, and from {here} here")
        if only_old or only_new:
            names, where = (
                first_few(only_old or only_new, 3),
                "in the source" if only_old else "here",
            )
            return Cause(pair.layer, f"it also comes from {names}, but only {where}")
        return None

    def _feeders(self, side: int, tensor: TensorId) -> list[str]:
        """The layers and the inputs that lead to the tensor, under the target's names."""
        both, exits = self._both, self._exits(side)
        region = (
            Region([], [tensor], []) if tensor in exits else both.models[side].region(tensor, exits)
        )
        names = [both.pairs.at[side][each].layer.name for each in region.starts]
        for fed in filter(None, map(both.inputs.at[side].get, region.inputs)):
            if fed.is_shared:
                names.append(str(fed.tensors[TARGET]))
            elif fed.tensors[side].node in both.models[1 - side].placeholders:
                names.append(str(fed.tensors[side]))
        return list(dict.fromkeys(names))

    def _exits(self, side: int) -> Container[TensorId]:
        return _TensorsWhere(self._both.pairs.at[side], lambda pair: pair.place == Place.EXIT)

    def _reordering(self) -> str:
        ops = {node.op for region in self.regions for node in region.nodes}
        if ops & op_kinds.CONCATS:
            return "its input is concatenated in another order"
        if "Reshape" in ops and self._pair.place != Place.BEYOND:
            return "its input is flattened in another order"
        return "the values are in another order"

    def _other_ops(self) -> str:
        """The last resort: a setting that differs between equal ops, or else a list of the ops."""
        old, new = map(self._ops, SIDES)
        lead = "the ops are"
        if old != new and max(len(old), len(new)) > _MAX_OPS:
            lead, old, new = "the ops that differ are", old - new, new - old
        there, here = (
            first_few([op if n == 1 else f"{op} x{n}" for op, n in each.items()], _MAX_OPS)
            or "none"
            for each in (old, new)
        )
        setting = self._other_setting() if old == new else ""
        return setting or f"{lead} {there} there, and {here} here"

    def _ops(self, side: int) -> Counter[str]:
        if self._pair.place == Place.BEYOND and self._pair.tensors[side] in self._exits(side):
            return Counter()
        model = self._both.models[side]
        ops = (node.op for node in self.regions[side].nodes if model.is_data(node.tensor))
        return Counter(op for op in ops if op == "Reshape" or op not in op_kinds.PASS_THROUGH)

    def _other_setting(self) -> str:
        forwards = [model.forward for model in self._both.models]
        nodes = (
            [n for n in self.regions[s].nodes if n.name in forwards[s].activations] for s in SIDES
        )
        for old, new in zip(*nodes):
            theirs, ours = map(settings_of, forwards, (old, new))
            for key in ours if old.op == new.op else ():
                if theirs.get(key, ours[key]) != ours[key]:
                    return f"in {new.name}, {key} is {theirs[key]} there, and {ours[key]} here"
        return ""


@dataclass
class _TensorsWhere:
    """The tensors whose pairs pass a test, without making a set of them."""

    pairs: Mapping[TensorId, TensorPair]
    test: Callable[[TensorPair], bool]

    def __contains__(self, tensor: object) -> bool:
        return (
            isinstance(tensor, TensorId) and tensor in self.pairs and self.test(self.pairs[tensor])
        )


def _contrast(topic: Topic, facts: Sequence[Sequence[_OwnedFact]]) -> Cause | None:
    """How the two sides' facts on one topic differ.

    A loop has each op once, and its unrolled form many times, so the counts do not matter.
    """
    if topic == Topic.EPSILON and not all(facts):  # the whole norm is missing
        return None
    keys = [{(layer, fact.key) for layer, fact in each} for each in facts]
    surplus = [
        [
            f
            for f in facts[s]
            if (f.layer, f.fact.key) not in keys[1 - s] and f.fact.text != _ABSENT.get(topic)
        ]
        for s in SIDES
    ]
    if not any(surplus):
        return None
    if len(facts[SOURCE]) == len(facts[TARGET]):  # one of two equal ones may have changed
        changed = [both for both in zip(*facts) if both[SOURCE].fact.key != both[TARGET].fact.key]
        surplus = [surplus[s] or [both[s] for both in changed] for s in SIDES]
    # One activation after a concatenation is the same as one on each of its parts.
    old_keys, new_keys = ({key for _, key in each} for each in keys)
    if not all(surplus) and old_keys == new_keys and topic != Topic.FORGET_BIAS:
        return None
    layer = min((each.layer for side in surplus for each in side), key=lambda each: each.rank)
    own = [[each.fact for each in side if each.layer is layer] for side in surplus]
    old, new = (_words(topic, side) for side in own)
    ops = frozenset(fact.node.op for side in own for fact in side)
    if topic in _NAME_THEMSELVES:
        return Cause(layer, f"{old} there, {new} here", topic, ops)
    return Cause(layer, f"{topic} is {old} in the source and {new} here", topic, ops)


def _words(topic: Topic, facts: Iterable[Fact]) -> str:
    return " and ".join(dict.fromkeys(fact.text for fact in facts)) or _ABSENT.get(topic, "none")
