"""Ranks the ends of the forward pass by how likely each is what the model's users fetch."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Container, Iterator, NamedTuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Dataflow, Node, Ref, listed
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.inference.guards import Guards
from tf1_restore.graph.inference.noise import draws
from tf1_restore.graph.inference.training_ops import IN_GRADIENTS, TrainingOps

_PROBABILITIES = ("Softmax", "LogSoftmax", "Sigmoid")
_SQUASHING = ("Softmax", "Sigmoid", "Tanh")
_DECISIONS = ("ArgMax", "TopKV2", "Multinomial", "CTCGreedyDecoder", "CTCBeamSearchDecoder")
_OUTPUT_WORD = re.compile(
    r"(?<!drop)out(?!er)|logit|pred(?!_id)|prob|score|detect|result|embeddings|^y(_?hat)?$", re.I
)
_LOSS_WORD = re.compile(r"(?:^|[/_])loss(?:es)?(?:_\d+)?(?:/|$)")
_TRAINING_WORD = re.compile(r"loss|entropy|accura|cost|correct|moving_?avg|summar|metric", re.I)
_JUDGE_WORD = re.compile(r"critic|discrim|adversar|(^|/)(vf?|value(_fn|_net)?)(_\d+)?/", re.I)
_USE_WORD = re.compile(r"(^|[/_])(test|infer|deploy|predict|sampl|action)\w*/", re.I)
_FOR_A_SECOND_COPY = 5.0
_NUMBERED = re.compile(r"(_\d+)+(?=/|$)")


class Output(NamedTuple):
    tensor: Ref
    score: float
    is_random: bool


class _End(NamedTuple):
    node: Node
    users: list[Node]
    spellings: list[Ref]  # the tensors that hold its value and can be fetched
    named: list[Ref]  # those of them that are called an output
    unread: list[Ref]  # those that no op reads


class Outputs:
    """A set of variables or of inputs is a number, with a bit for each."""

    def __init__(
        self, graph: Dataflow, forward: ForwardPass, guards: Guards, unsaved: Container[str]
    ) -> None:
        self._forward, self._guards = forward, guards
        self._training = TrainingOps(forward, unsaved)
        self._nodes = {node.name: node for node in graph.nodes}
        self._read = {r for n in graph.nodes if n.op not in op_kinds.BLIND for r in n.inputs}
        self._assigned = {value for _, value in forward.assignments}
        self._copies = self._copied_variables()
        self._fed = {name: 1 << number for number, name in enumerate(forward.inputs)}
        self._piped = sum(
            b for n, b in self._fed.items() if "Placeholder" not in forward.nodes[n].op
        )
        self._noisy = {each.name for each in draws(forward)}
        self._last_layer: dict[str, int] = {}  # by its position
        self._decided: set[str] = set()  # what comes of a decision, through no further layer
        layers = self._training.layers.keys() - self._training.found
        self._model_scopes = {name.partition("/")[0] for name in layers if "/" in name}
        for position, node in enumerate(forward.nodes.values()):
            sources = [source for source, _ in node.inputs]
            earlier = max((self._last_layer.get(source, 0) for source in sources), default=0)
            self._last_layer[node.name] = position if node.name in layers else earlier
            if node.op in _DECISIONS or (node.name not in layers and self._decided & {*sources}):
                self._decided.add(node.name)
            for source in sources:
                self._fed[node.name] = self._fed.get(node.name, 0) | self._fed.get(source, 0)
            # A switch can choose the arm that has no noise.
            if sources and (all if node.op == "Merge" else any)(s in self._noisy for s in sources):
                self._noisy.add(node.name)

    def ranked(self) -> list[Output]:
        """Best first. A second copy of the same model comes after the first one's other ends."""
        ends = list(filter(self._may_be_fetched, self._values()))
        most = max((self._size(end.node) for end in ends), default=1) or 1
        # What holds for the copy that is trained holds for the one that is built for inference.
        judged = {self._kind(end.node) for end in ends if self._is_judged(end.node)}
        trained = {self._kind(end.node) for end in ends if self._training.is_trained_on(end.users)}
        scores = (self._score(end, most, judged, trained) for end in ends)
        firsts: dict[object, int] = {}
        outputs = []
        for score, end in sorted(zip(scores, ends), key=lambda pair: -pair[0]):
            node, tensors = end.node, self._tensors(end)
            key = (self._size(node), node.op, _NUMBERED.sub("", tensors[0][0].rpartition("/")[2]))
            marks = {
                key: self._fed.get(node.name, 0),
                self._kind(node): self._last_layer[node.name],
            }
            is_a_copy = [firsts.setdefault(each, mark) != mark for each, mark in marks.items()]
            if any(is_a_copy):
                score -= _FOR_A_SECOND_COPY
            outputs += [Output(each, score, node.name in self._noisy) for each in tensors]
        return sorted(outputs, key=lambda each: -each.score)

    def _kind(self, node: Node) -> tuple[int, str]:
        """Alike for two copies, though only one may read the moving statistics."""
        behind = self._training.behind[node.name]
        return behind & self._training.trained or behind, node.op

    def _own_name(self, node: Node) -> str:
        """A scope that holds layers is the model's, even if it is called `loss`."""
        scope, _, rest = node.name.partition("/")
        return rest if scope in self._model_scopes else node.name

    def _values(self) -> Iterator[_End]:
        forward, found = self._forward, defaultdict(list)
        later_outputs = sorted(ref for ref in self._read if ref[1] and ref[0] in self._nodes)
        for ref in (*((name, 0) for name in self._nodes), *later_outputs):
            origin = forward.origin(ref)
            is_of_the_model = self._training.behind.get(origin[0]) and not self._guards.of(ref)
            is_spare = (origin[0], 1) in self._read and origin not in self._read
            if not is_of_the_model or IN_GRADIENTS.search(ref[0]):
                continue
            if _is_a_result(forward.nodes[origin[0]].op, origin[1], is_spare):
                found[origin].append(ref)
        for origin, refs in found.items():
            node = forward.nodes[origin[0]]
            users = [user for user in forward.users(node) if origin in user.inputs]
            named = [ref for ref in refs if _is_called_an_output(self._nodes[ref[0]])]
            # A loop hands out all of its states, whether or not anyone wants them.
            wanted = [ref for ref in refs if not self._nodes[ref[0]].op.endswith("Exit")]
            if origin not in self._assigned or named:
                yield _End(
                    node, users, wanted or refs, named, [r for r in wanted if r not in self._read]
                )

    def _may_be_fetched(self, end: _End) -> bool:
        node, found = end.node, self._training.found
        is_trained_on = self._training.is_trained_on(end.users)
        if node.name in found or (_LOSS_WORD.search(self._own_name(node)) and not end.named):
            return False
        if self._leads_to_a_layer(end):
            is_named_for_it = bool(end.named) and (bool(end.unread) or self._lacks_a_bias(end))
            return is_named_for_it or (is_trained_on and node.op in _SQUASHING)
        if self._nodes[end.spellings[0][0]].op.endswith("Exit"):
            return is_trained_on or (node.name in self._decided and not end.users)
        is_read_out = any(each.op in (*_PROBABILITIES, *_DECISIONS) for each in (node, *end.users))
        return bool(end.named or end.unread or not end.users or is_trained_on or is_read_out)

    def _score(
        self, end: _End, most: int, judged: Container[object], trained: Container[object]
    ) -> float:
        training, node, shown = self._training, end.node, self._nodes[self._tensors(end)[0][0]]
        near = (node.name, *(source for source, _ in node.inputs))
        is_last = bool(end.unread or not end.users)
        evidence = {
            "most of the model": (4.0, (self._size(node) / most) ** 0.5),
            "called an output": (4.0, bool(end.named)),
            "named by hand": (1.0, _is_named_by_hand(shown)),
            "made to be fetched": (3.0, is_last),
            "probabilities": (2.5, node.op in _PROBABILITIES),
            "a decision": (1.0, node.op in _DECISIONS),
            "what a critic sees": (5.0, self._kind(node) in judged),
            "a copy for inference": (
                1.0,
                self._kind(node) in trained and not end.users,
            ),
            "a part of a larger end": (-3.0, any(map(self._gathers, end.users))),
            "from Python": (-4.0, "PyFunc" in node.op),
            "straight from a layer": (
                2.0,
                any(name in training.layers for name in near) and node.op not in _PROBABILITIES,
            ),
            "called a part of training": (-4.0, bool(_TRAINING_WORD.search(self._own_name(shown)))),
            "called a critic": (-3.0, bool(_JUDGE_WORD.search(shown.name))),
            "in a scope for its users": (1.5, bool(_USE_WORD.search(shown.name))),
            "short of its bias": (-4.0, self._lacks_a_bias(end)),
            "a target network": (-6.0, bool(training.behind[node.name] & self._copies)),
            "random": (-2.5, node.name in self._noisy),
            "from a pipeline": (-0.5, bool(self._fed.get(node.name, 0) & self._piped)),
            "a lone number": (-3.0, listed(shown, "_output_shapes")[:1] == ((),)),
        }
        return sum(weight * share for weight, share in evidence.values())

    def _tensors(self, end: _End) -> list[Ref]:
        """A result is often computed flat and then shaped back, and people fetch either."""
        tidying = ("Squeeze", "Cast") if end.node.op in _DECISIONS else ("Squeeze",)
        squeezed = [ref for ref in end.spellings[1:2] if self._nodes[ref[0]].op in tidying]
        best = (end.named[::-1] or end.unread[::-1] or squeezed or end.spellings)[0]
        is_flat = end.node.op == "Softmax" and self._nodes[best[0]].op == "Reshape"
        scope = end.node.name.rpartition("/")[0]
        for name, _ in end.spellings[1:2] if scope and best == end.spellings[0] else ():
            if self._nodes[name].op == "Reshape" and name.rpartition("/")[0] == scope:
                return [end.spellings[1], best]
        return list(dict.fromkeys([best, end.spellings[0]] if is_flat else [best]))

    def _gathers(self, user: Node) -> bool:
        is_further = user.name in self._training.found or user.name in self._training.before_a_layer
        return user.op == "ConcatV2" and not is_further and len(set(user.inputs[:-1])) > 2

    def _leads_to_a_layer(self, end: _End) -> bool:
        return any(user.name in self._training.before_a_layer for user in end.users)

    def _lacks_a_bias(self, end: _End) -> bool:
        """Only the last bias is still to come. Some authors name the product, and fetch that."""
        training = self._training
        ahead = [user for user in end.users if user.name in training.before_a_layer]
        beyond = (each.name for user in ahead for each in self._forward.users(user))
        adds = bool(ahead) and all(user.op in op_kinds.SUMS for user in ahead)
        return adds and training.before_a_layer.isdisjoint(beyond)

    def _is_judged(self, node: Node) -> bool:
        passable = frozenset({node.op, "ConcatV2", *op_kinds.PADDING, *op_kinds.SUMS, "Mul"})
        rings = self._forward.rings([node], self._forward.users, passable, 3)
        return any(each.name in self._training.judged for ring in rings for each in ring)

    def _size(self, node: Node) -> int:
        return bin(self._training.behind[node.name] & ~self._copies).count("1")

    def _copied_variables(self) -> int:
        """Those that are set from others of their shape, and that no optimizer trains."""
        forward, bits = self._forward, 0
        trained = {inputs[0][0] for _, inputs in forward.optimizer_steps}
        for target, (value, _) in forward.assignments:
            own = forward.variables.get(target)
            if own and own.shape and target not in trained and value in forward.weights:
                rings = forward.rings(
                    [forward.nodes[value]], forward.operands, op_kinds.ARITHMETIC, 4
                )
                sources = (forward.variables.get(node.name) for ring in rings for node in ring)
                if any(each and each != own and each.shape == own.shape for each in sources):
                    bits |= self._training.bits.get(own.name, 0)
        return bits


def _is_a_result(op: str, output: int, is_spare: bool) -> bool:
    """As opposed to a handle, a norm's statistics, a cell's gates, or the arm that was taken."""
    if op in op_kinds.CELLS or op.startswith("CudnnRNN"):
        return output in ((1, 6) if op in op_kinds.CELLS else (0,))
    if op in op_kinds.FUSED_NORMS and is_spare:
        return False
    if op.startswith(("TensorArray", "TensorList")):
        return any(word in op for word in ("Gather", "Stack", "Read", "Concat", "GetItem"))
    return not (output and op in op_kinds.FUSED_NORMS | op_kinds.CHOICES)


def _is_called_an_output(node: Node) -> bool:
    return _is_named_by_hand(node) and bool(_OUTPUT_WORD.search(node.name.rpartition("/")[2]))


def _is_named_by_hand(node: Node) -> bool:
    leaf = _NUMBERED.sub("", node.name.rpartition("/")[2]).replace("_", "").lower()
    return leaf not in node.op.lower() and leaf not in ("truediv", "sum", "add", "mul", "value")
