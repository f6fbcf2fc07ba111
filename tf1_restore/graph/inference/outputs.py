"""Guesses which tensors of a training graph its users would fetch, and ranks them.

Each piece of evidence here changes the choice for some real model. Add none that does not.
"""

from __future__ import annotations

import re
from typing import Container, Iterator, NamedTuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.control_flow import Contexts
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.inference.losses import TrainingSetup, measures_an_error
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk

_PROBABILITIES = ("Softmax", "LogSoftmax", "Sigmoid")
_DECISIONS = ("ArgMax", "TopKV2", "Multinomial", "CTCGreedyDecoder", "CTCBeamSearchDecoder")
_OUTPUT_WORD = re.compile(
    r"(?<!drop)out(?!er)|logit|pred(?!_id)|prob|score|detect|result|embeddings|^y(_?hat)?$", re.I
)
_LOSS_WORD = re.compile(r"(?:^|[/_])loss(?:es)?(?:_\d+)?(?:/|$)")
_TRAINING_WORD = re.compile(r"loss|entropy|accura|cost|correct|moving_?avg|summar|metric", re.I)
_NUMBERED = re.compile(r"(_\d+)+$")
_TO_A_CRITIC = op_kinds.PADDING | op_kinds.SUMS | {"ConcatV2", "Mul"}
_FOR_A_SECOND_COPY = -5.0
_TO_AN_ERROR = 3  # ops, from a head to the one that holds it against its label


class Output(NamedTuple):
    """A likely output. A higher score is likelier."""

    tensor: TensorId
    score: float
    feeds_a_loss: bool = False


class _Value(NamedTuple):
    """A result of the forward pass, which the whole graph may hold under several names."""

    node: Node
    users: list[Node]
    aliases: list[TensorId]  # the tensors that hold it and can be fetched, in the graph's order
    named: list[TensorId]  # those of them that are called an output
    unread: list[TensorId]  # those that no op reads

    @property
    def is_an_end(self) -> bool:
        return bool(self.unread or not self.users)


class OutputRanker:
    """Picks the values that might be outputs, and scores each by the evidence in `_score`."""

    def __init__(self, graph: Graph, forward: ForwardPass, unsaved: Container[str]) -> None:
        """`unsaved` has the nodes of the variables that no checkpoint holds."""
        self._graph, self._forward = graph, forward
        self._setup = setup = TrainingSetup(forward, unsaved)
        self._read = {t for n in graph if n.op not in op_kinds.SHAPE_ONLY for t in n.inputs}
        layers = (name for name in setup.layers if setup.is_model(forward.nodes[name]))
        self._model_scopes = {name.partition("/")[0] for name in layers if "/" in name}
        self._candidates = list(filter(self._may_be_fetched, self._values()))
        self._most = max((self._size(each.node) for each in self._candidates), default=1) or 1
        # What a critic sees of the copy that is trained also holds for a copy built for inference.
        self._judged = {self._kind(each.node) for each in self._candidates if self._is_judged(each)}

    def ranked(self) -> list[Output]:
        """Best first. A copy of the model on other inputs comes after the first one's results."""
        scored = sorted(
            ((self._score(each), each) for each in self._candidates), key=lambda p: -p[0]
        )
        fed = self._inputs_behind()
        first_inputs: dict[object, frozenset[str]] = {}
        outputs = []
        for score, value in scored:
            tensors, inputs = self._tensors(value), fed[value.node.name]
            likeness = self._size(value.node), value.node.op, _leaf(tensors[0].node)
            is_a_copy = first_inputs.setdefault(likeness, inputs) != inputs
            is_a_head = self._is_a_head(value) and not is_a_copy
            score += _FOR_A_SECOND_COPY if is_a_copy else 0
            outputs += [Output(t, score, is_a_head and t == tensors[0]) for t in tensors]
        return sorted(outputs, key=lambda each: -each.score)

    def _is_a_head(self, value: _Value) -> bool:
        """Whether a loss takes it. A target network's is none."""
        setup = self._setup
        is_trained = setup.behind[value.node.name] & setup.trained or not setup.trained
        losses = list(filter(setup.is_loss, value.users))
        if not setup.before_a_layer.isdisjoint(value.users):  # a summary may read any layer
            near = walk(losses, self._forward.users, _TO_AN_ERROR)
            losses = [each for each in near if measures_an_error(self._forward, each)]
        return bool(is_trained and losses)

    def _score(self, value: _Value) -> float:
        node, shown = value.node, self._graph.nodes[self._tensors(value)[0].node]
        is_probabilities = node.op in _PROBABILITIES
        is_near_a_layer = any(
            n.name in self._setup.layers for n in (node, *self._forward.operands(node))
        )
        evidence = {
            "it needs most of the model": (4.0, (self._size(node) / self._most) ** 0.5),
            "a critic sees it": (5.0, self._kind(node) in self._judged),
            "it is called an output": (4.0, bool(value.named)),
            "nothing computes with it": (3.0, value.is_an_end),
            "it holds probabilities": (2.5, is_probabilities),
            "it comes straight from a layer": (2.0, is_near_a_layer and not is_probabilities),
            "it is a decision": (1.0, node.op in _DECISIONS),
            "its author named it": (1.0, _is_named_by_hand(shown)),
            "it is called a part of training": (
                -4.0,
                bool(_TRAINING_WORD.search(self._own_name(shown))),
            ),
            "its bias is still to come": (-4.0, self._lacks_a_bias(value)),
        }
        return sum(weight * share for weight, share in evidence.values())

    def _values(self) -> Iterator[_Value]:
        """All that come of a layer, and lie in no branch or loop."""
        graph, forward, contexts = self._graph, self._forward, Contexts(self._graph)
        later_outputs = sorted(t for t in self._read if t.output and t.node in graph.nodes)
        aliases: dict[TensorId, list[TensorId]] = {}
        for tensor in (*(node.tensor for node in graph), *later_outputs):
            origin = forward.origin(tensor)
            is_a_handle = graph.nodes[tensor.node].dtype in ("variant", "resource")
            if self._setup.behind.get(origin.node) and not (is_a_handle or contexts.of(tensor)):
                aliases.setdefault(origin, []).append(tensor)
        assigned = {value for _, value in forward.assignments}
        for origin, tensors in aliases.items():
            named = [each for each in tensors if _is_called_an_output(graph.nodes[each.node])]
            # A loop hands out all of its states, whether or not anyone wants them.
            wanted = [each for each in tensors if graph.nodes[each.node].op not in op_kinds.EXITS]
            unread = [each for each in wanted if each not in self._read]
            if self._is_a_result(origin) and (named or origin not in assigned):
                node, users = forward.nodes[origin.node], forward.readers(origin)
                yield _Value(node, users, wanted or tensors, named, unread)

    def _is_a_result(self, tensor: TensorId) -> bool:
        """It is none if it is a handle, a norm's statistic, a gate, or the arm that was taken."""
        op, output = self._forward.nodes[tensor.node].op, tensor.output
        if op in op_kinds.CELLS:
            return output in (1, 6)  # its state and its output
        if op in op_kinds.FUSED_NORMS and not output:  # it may serve to take moments alone
            return tensor in self._read or TensorId(tensor.node, 1) not in self._read
        if op.startswith(("TensorArray", "TensorList")):
            return any(word in op for word in ("Gather", "Stack", "Read", "Concat", "GetItem"))
        has_one_result = op in op_kinds.FUSED_NORMS | op_kinds.CHOICES or op.startswith("CudnnRNN")
        return not (output and has_one_result)

    def _may_be_fetched(self, value: _Value) -> bool:
        feeds_a_loss = any(map(self._setup.is_loss, value.users))
        is_called_a_loss = _LOSS_WORD.search(self._own_name(value.node)) and not value.named
        if is_called_a_loss or not self._setup.is_model(value.node):
            return False
        if value.node.inlined and not (value.users or value.unread):
            return False  # a branch or a loop hands it out for the gradients alone
        if not self._setup.before_a_layer.isdisjoint(value.users):
            is_named = bool(value.named) and (bool(value.unread) or self._lacks_a_bias(value))
            return is_named or self._is_a_head(value)
        if self._graph.nodes[value.aliases[0].node].op in op_kinds.EXITS:
            return feeds_a_loss or (not value.users and self._is_decided(value.node))
        is_read_out = any(
            n.op in (*_PROBABILITIES, *_DECISIONS) for n in (value.node, *value.users)
        )
        return bool(value.named) or value.is_an_end or feeds_a_loss or is_read_out

    def _is_decided(self, node: Node) -> bool:
        """Whether it comes of a decision through no further layer, as a decoder's tokens do."""
        earlier = walk(
            [node], lambda n: [] if n.name in self._setup.layers else self._forward.operands(n)
        )
        return any(each.op in _DECISIONS for each in earlier)

    def _tensors(self, value: _Value) -> list[TensorId]:
        """The names to offer. Where a result is computed flat and shaped back, that is both."""
        nodes, (first, *others) = self._graph.nodes, value.aliases
        second = nodes[others[0].node] if others else None
        tidying = ("Squeeze", "Cast") if value.node.op in _DECISIONS else ("Squeeze",)
        best = (value.named or value.unread or [first])[-1]
        if second and second.op in tidying and not (value.named or value.unread):
            return [others[0]]
        scope = value.node.name.rpartition("/")[0]
        if (
            best == first
            and second
            and second.op == "Reshape"
            and scope == second.name.rpartition("/")[0] != ""
        ):
            return [others[0], first]
        if best != first and value.node.op == "Softmax" and nodes[best.node].op == "Reshape":
            return [best, first]
        return [best]

    def _inputs_behind(self) -> dict[str, frozenset[str]]:
        fed = {name: frozenset([name]) for name in self._forward.inputs}
        for node in self._forward:
            fed[node.name] = fed.get(node.name, frozenset()).union(
                *(fed[n] for n, _ in node.inputs)
            )
        return fed

    def _size(self, node: Node) -> int:
        """How many variables lead to it. Those of a target network do not count."""
        return bin(self._setup.behind[node.name] & ~self._setup.copies).count("1")

    def _kind(self, node: Node) -> tuple[int, str]:
        """Alike for two copies of a model, though only one may read the moving statistics."""
        behind = self._setup.behind[node.name]
        return behind & self._setup.trained or behind, node.op

    def _is_judged(self, value: _Value) -> bool:
        later = walk([value.node], self._forward.users_through({value.node.op, *_TO_A_CRITIC}), 3)
        return not self._setup.critics.isdisjoint(later)

    def _own_name(self, node: Node) -> str:
        """Without a scope that holds layers, which is the model's even if it is called `loss`."""
        scope, _, rest = node.name.partition("/")
        return rest if scope in self._model_scopes else node.name

    def _lacks_a_bias(self, value: _Value) -> bool:
        """Whether only the last bias follows. Some authors name the product, and fetch that."""
        before_a_layer = self._setup.before_a_layer
        ahead = [user for user in value.users if user in before_a_layer]
        beyond = (each for user in ahead for each in self._forward.users(user))
        adds = bool(ahead) and all(user.op in op_kinds.SUMS for user in ahead)
        return adds and before_a_layer.isdisjoint(beyond)


def _leaf(name: str) -> str:
    """The last segment, without the numbers that make it unique."""
    return _NUMBERED.sub("", name.rpartition("/")[2])


def _is_called_an_output(node: Node) -> bool:
    return _is_named_by_hand(node) and bool(_OUTPUT_WORD.search(node.name.rpartition("/")[2]))


def _is_named_by_hand(node: Node) -> bool:
    leaf = _leaf(node.name).replace("_", "").lower()
    return leaf not in node.op.lower() and leaf not in ("truediv", "sum", "add", "mul", "value")
