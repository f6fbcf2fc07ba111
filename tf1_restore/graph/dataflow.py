"""A graph as it comes in: nodes, the functions that they call, and which nodes are variables."""

from __future__ import annotations

from typing import Callable, Mapping, NamedTuple, Sequence, Tuple

from tf1_restore.core.index import Shape

# A node's name, and the number of one of its outputs.
Ref = Tuple[str, int]


class Constant(NamedTuple):
    dtype: str
    shape: Shape
    values: tuple[float, ...] | None  # None unless they are a few numbers


def _no_attributes(key: str) -> object:
    return None


class Node(NamedTuple):
    name: str
    op: str
    inputs: tuple[Ref, ...]  # data alone, no control inputs
    # Gives text, a number, a `Constant`, a tuple of these, or None. Few are ever asked for.
    attribute: Callable[[str], object] = _no_attributes
    next_value: Ref | None = None  # of a loop's state: what it becomes in the next round


class Function(NamedTuple):
    arguments: Sequence[str]
    nodes: Sequence[Node]
    results: Sequence[Ref]


class GraphVariable(NamedTuple):
    """The parts of a partitioned variable, and the replicas of a distributed one, are one."""

    name: str
    shape: Shape


class Dataflow(NamedTuple):
    nodes: Sequence[Node]
    functions: Mapping[str, Function]
    variables: Mapping[str, GraphVariable]  # by node; in a frozen graph, its constants


def numbers_in(node: Node | None) -> tuple[float, ...] | None:
    """The values of a small constant; None for any other node."""
    value = node.attribute("value") if node and node.op == "Const" else None
    return value.values if isinstance(value, Constant) else None


def listed(node: Node, key: str) -> tuple[object, ...]:
    value = node.attribute(key)
    return value if isinstance(value, tuple) else ()
