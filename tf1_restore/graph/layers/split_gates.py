"""Finds the gates into which a variable's columns are cut, in a recurrent cell of any kind.

`cell_finding.py` understands plain cells well enough to convert them. This shows less, but also
where a cell normalizes, convolves or has other gates.
"""

from __future__ import annotations

from typing import Container, Iterator, Mapping, NamedTuple

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.gates import ADDS, Sum, Window, part_count, slice_bounds
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk

_SIGMOIDS = ("Sigmoid", "Minimum", "ClipByValue")  # the last two end a hard sigmoid
_SQUASHES = {*op_kinds.ACTIVATIONS, *_SIGMOIDS}
_FROM_DATA = op_kinds.BY_FEATURE | op_kinds.CONCATS
_FROM_WEIGHTS = _FROM_DATA.union(op_kinds.KERNELS)
_REACH = 10


class Gate(NamedTuple):
    """One part of a cut.

    Attributes:
        letter: What it would be in an LSTM, by what it is multiplied with: i, f, g or o.
        constant: What the graph adds before it squashes the part, such as a `forget_bias`.
            None if it is no plain number.
        bias: Where a variable is added beside that constant, if one is.
    """

    letter: str
    constant: float | None
    bias: Window | None
    width: int


def split_gates(forward: ForwardPass, sums: Mapping[TensorId, Sum]) -> dict[str, list[Gate]]:
    """Gives each variable that is cut its gates, in the order of its columns."""
    squashes: dict[str, dict[int, Node]] = {}
    for cut in forward.nodes.values():
        for place, part in _parts(forward, cut):
            squash = _squash_after(forward, part)
            if squash:  # a later step in time replaces the first, whose state may be a constant
                for name in _variables_before(forward, cut):
                    squashes.setdefault(name, {})[place] = squash
    return {
        name: [_gate(forward, sums, own[place], own.values()) for place in sorted(own)]
        for name, own in squashes.items()
    }


def _parts(forward: ForwardPass, cut: Node) -> list[tuple[int, TensorId]]:
    """What the op cuts out, each with a number that grows along the axis."""
    if cut.op in op_kinds.SPLITS:
        return [(number, TensorId(cut.name, number)) for number in range(part_count(cut))]
    if cut.op not in ("Slice", "StridedSlice") or len(cut.inputs) < 3:
        return []
    bounds = slice_bounds(cut, [each.numbers or () for each in forward.operands(cut)])
    start = (bounds[-1].start or 0) if bounds else -1
    return [(start, cut.tensor)] if start >= 0 else []


def _squash_after(forward: ForwardPass, part: TensorId) -> Node | None:
    passed = _FROM_WEIGHTS if part.node in forward.weights else _FROM_DATA
    later = walk(forward.readers(part), forward.users_through(passed), _REACH)
    return next((node for node in later if node.op in _SQUASHES), None)


def _variables_before(forward: ForwardPass, cut: Node) -> Iterator[str]:
    """Those that have a column for each feature that is cut: kernels, biases and scales."""

    def earlier(node: Node) -> list[Node]:
        if node.op in op_kinds.KERNELS:
            return [each for each in forward.operands(node) if each.name in forward.weights]
        return forward.operands(node) if node is cut or node.op in op_kinds.BY_FEATURE else []

    names = (node.name for node in walk([cut], earlier, _REACH))
    return (forward.variables[name].name for name in names if name in forward.variables)


def _gate(
    forward: ForwardPass, sums: Mapping[TensorId, Sum], squash: Node, gates: Container[Node]
) -> Gate:
    letter, total = _letter(forward, squash, gates), sums.get(squash.tensor)
    if total:
        bias = next((window for window in total.windows if not window.operand), None)
        return Gate(letter, total.constant, bias, total.width)
    return Gate(letter, _constant_before(forward, squash), None, 0)


def _constant_before(forward: ForwardPass, squash: Node) -> float | None:
    def terms(node: Node) -> list[Node]:
        if node.op in op_kinds.SPLITS:
            return [each for each in forward.operands(node) if each.name in forward.activations]
        return forward.operands(node) if node is squash or node.op in ADDS else []

    added = (node for node in walk([squash], terms, _REACH) if not terms(node))
    fixed = [
        n for n in added if n.name not in forward.activations and n.name not in forward.weights
    ]
    numbers = [set(node.numbers or ()) for node in fixed]
    is_known = squash.op == "Sigmoid" and all(len(each) == 1 for each in numbers)
    return sum(min(each) for each in numbers) if is_known else None


def _letter(forward: ForwardPass, squash: Node, gates: Container[Node]) -> str:
    if squash.op not in _SIGMOIDS:
        return "g"
    later = walk(forward.users(squash), forward.users_through({"Maximum"}))
    factors = [each for node in later if node.op == "Mul" for each in forward.operands(node)]
    squashed = [each for each in factors if each.op in op_kinds.ACTIVATIONS and each is not squash]
    if not squashed:
        return "f"
    return "i" if squashed[0] in gates else "o"
