"""Finds the recurrent cells of a graph. A gate is known by what its value is multiplied with.

LSTM:  c = f * c + i * g,  h = o * tanh(c)
GRU:   h = z * h + (1 - z) * n,  where n = tanh(x @ w + (r * h) @ u), or ... + r * (h @ u)
"""

from __future__ import annotations

import re
from typing import Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.cells import Block, Cell, CellKind, Storage, Term
from tf1_restore.graph.layers.gates import Sum, Window
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import by_distance, walk

_REACH = 6  # the ops that may lie between a cell's output and its next use as the state
_FOR_THE_STATE = re.compile(r"recurrent|hidden|state|(?<![a-z])(u|w?h+)(?![a-z])", re.IGNORECASE)


class FoundCells(NamedTuple):
    cells: list[Cell]
    inner: set[str]  # the nodes that only join a cell's operands, or cut and squash its gates


class _Step(NamedTuple):
    """One application of a cell. An unrolled cell has many."""

    kind: CellKind
    gates: Mapping[str, Sum]
    states: tuple[str, ...]  # the nodes that are known to hold its state
    reset: Sum | None = None  # in a GRU that resets after the product, what r multiplies
    z_keeps: bool = True


def find_cells(forward: ForwardPass, sums: Mapping[TensorId, Sum]) -> FoundCells:
    finder = _Finder(forward, sums)
    steps: dict[frozenset[Window], list[_Step]] = {}
    fused: dict[Cell | None, None] = {}
    for node in forward.nodes.values() if sums else ():
        if node.op in op_kinds.CELLS or node.op == "GRUBlockCell":
            fused[_fused_cell(node, sums)] = None
        elif node.op in ("Add", "AddV2") and node.tensor not in sums:
            step = finder.step_at(node)
            if step:
                steps.setdefault(next(iter(step.gates.values())).place, []).append(step)
    cells = [cell for cell in (*fused, *map(finder.cell_of, steps.values())) if cell]
    blocks = [block for cell in cells for block in cell.blocks]
    variables, joined = {b.variable for b in blocks}, {b.variable for b in blocks if b.row}
    own = {t.node: s for t, s in sums.items() if s.windows[0].variable.name in variables}
    kernels = (w for each in own.values() for w in each.windows if w.variable.name in joined)
    return FoundCells(cells, {*own, *(window.operand.node for window in kernels if window.operand)})


class _Finder:
    def __init__(self, forward: ForwardPass, sums: Mapping[TensorId, Sum]) -> None:
        self._forward, self._sums = forward, sums

    def step_at(self, add: Node) -> _Step | None:
        """The cell that computes its new state in this sum, if any does."""
        for one, other in (add.inputs, add.inputs[::-1]) if len(add.inputs) == 2 else ():
            gates, rest = self._factors(one)
            if len(gates) != 1:
                continue
            pair, difference = self._factors(other)[0], self._forward.nodes[rest[0].node]
            if len(pair) == 2 and gates[0].place in (pair[0].place, pair[1].place):
                (new,) = (each for each in pair if each.place != gates[0].place)
                return self._gru(add, gates[0], new, rest[0], z_keeps=not gates[0].is_complement)
            if len(pair) == 2:
                return self._lstm(add, gates[0], pair)
            if difference.op == "Sub" and difference.inputs[1] == other:  # b + z * (a - b)
                a, b = difference.inputs
                keeps = self._is_a_gate(b)
                candidate, state = (b, a) if keeps else (a, b)
                if self._is_a_gate(candidate):
                    z_keeps = keeps != gates[0].is_complement
                    return self._gru(add, gates[0], self._sums[candidate], state, z_keeps)
        return None

    def _is_a_gate(self, tensor: TensorId) -> bool:
        return tensor in self._sums and bool(self._sums[tensor].activation)

    def _factors(self, tensor: TensorId) -> tuple[list[Sum], list[TensorId]]:
        """The gates among the operands of a product, and its other operands."""
        node = self._forward.nodes[tensor.node]
        operands = node.inputs if node.op == "Mul" and len(node.inputs) == 2 else ()
        gates = [self._sums[each] for each in operands if self._is_a_gate(each)]
        return gates, [each for each in operands if not self._is_a_gate(each)]

    def _lstm(self, add: Node, f: Sum, pair: Sequence[Sum]) -> _Step | None:
        i, g = pair if pair[0].activation == f.activation else pair[::-1]
        for node in walk([add], self._forward.users, 4):
            for o in self._factors(node.tensor)[0]:
                if o.place not in (i.place, f.place, g.place):
                    return _Step(CellKind.LSTM, {"i": i, "f": f, "g": g, "o": o}, (node.name,))
        return None

    def _gru(self, add: Node, z: Sum, n: Sum, state: TensorId, z_keeps: bool) -> _Step | None:
        nodes = self._forward.nodes
        operands = (nodes[window.operand.node] for window in n.windows if window.operand)
        before = walk(operands, self._forward.operands_through(op_kinds.CONCATS))
        for tensor in (*n.others, *(node.tensor for node in before)):
            gates, rest = self._factors(tensor)
            reset = self._sums.get(rest[0]) if rest and tensor in n.others else None
            if len(gates) == 1 and (reset or rest[0] == state or self._is_masked(rest[0], state)):
                states = (add.name, state.node)
                return _Step(CellKind.GRU, {"r": gates[0], "z": z, "n": n}, states, reset, z_keeps)
        return None

    def _is_masked(self, tensor: TensorId, state: TensorId) -> bool:
        return state in self._forward.nodes[tensor.node].inputs

    def cell_of(self, steps: Sequence[_Step]) -> Cell | None:
        """None unless each gate has one kernel for the input and one for the state."""
        step, states = steps[-1], {name for each in steps for name in each.states}
        units = next(iter(step.gates.values())).width
        blocks = []
        for gate, total in step.gates.items():
            reset = step.reset.windows if step.reset and gate == "n" else ()
            kernels = [window for window in (*total.windows, *reset) if window.operand]
            own = list(self._kernel_blocks(gate, kernels, units, states))
            if total.width != units or len(own) != 2:
                return None
            blocks += own
            blocks += (_bias(w, gate, Term.BIAS) for w in total.windows if not w.operand)
            blocks += (_bias(w, gate, Term.STATE_BIAS) for w in reset if not w.operand)
        # A hard sigmoid may add a constant to each gate.
        forget = step.gates["f"].constant - step.gates["i"].constant if "f" in step.gates else 0.0
        resets_after = step.reset is not None
        plain = (each for each in step.gates.items() if not each[1].activation[1:])
        constants = tuple((gate, total.constant) for gate, total in plain if gate in "rzn")
        return Cell(
            step.kind, units, tuple(blocks), forget, resets_after, step.z_keeps, True, constants
        )

    def _kernel_blocks(
        self, gate: str, kernels: Sequence[Window], units: int, states: set[str]
    ) -> Iterator[Block]:
        """Where the state is fed from outside, sizes, names and the usual order tell it."""
        operands = [window.operand for window in kernels if window.operand]
        if len(kernels) == 2:
            state = min(
                (1, 0),
                key=lambda n: (
                    self._distance(operands[n], states),
                    kernels[n].rows != units,
                    not _FOR_THE_STATE.search(kernels[n].variable.name.rpartition("/")[2]),
                ),
            )
            yield _kernel(kernels[1 - state], gate, Term.INPUT)
            yield _kernel(kernels[state], gate, Term.STATE)
        elif len(kernels) == 1 and kernels[0].rows > units:
            joined = self._forward.nodes[operands[0].node]
            if joined.op in op_kinds.CONCATS:
                values = joined.inputs[1:] if joined.op == "Concat" else joined.inputs[:-1]
                first, last = (self._distance(values[n], states) for n in (0, -1))
                yield from _joined_kernel(kernels[0], gate, units, state_first=first < last)

    def _distance(self, tensor: TensorId, states: set[str]) -> int:
        """How many ops lie between the cell's state and this tensor, also round a loop."""
        forward = self._forward

        def earlier(name: str) -> list[str]:
            node = forward.nodes[name]
            last_round = [forward.origin(node.next_value)] if node.next_value else []
            return [each.node for each in (*node.inputs, *last_round) if each.node in forward.nodes]

        levels = enumerate(by_distance([tensor.node], earlier, _REACH))
        return next((n for n, names in levels if not states.isdisjoint(names)), _REACH + 1)


def _kernel(window: Window, gate: str, term: Term) -> Block:
    storage = Storage.TRANSPOSED if window.is_transposed else Storage.PLAIN
    return Block(window.variable.name, gate, term, window.column, window.row, window.rows, storage)


def _joined_kernel(window: Window, gate: str, units: int, state_first: bool = False) -> list[Block]:
    inputs = window.rows - units
    input_row, state_row = (units, 0) if state_first else (0, inputs)
    return [
        _kernel(window._replace(row=window.row + input_row, rows=inputs), gate, Term.INPUT),
        _kernel(window._replace(row=window.row + state_row, rows=units), gate, Term.STATE),
    ]


def _bias(window: Window, gate: str, term: Term) -> Block:
    column = window.row * window.variable.shape[-1] + window.column
    return Block(window.variable.name, gate, term, column)


def _fused_cell(node: Node, sums: Mapping[TensorId, Sum]) -> Cell | None:
    """For an op that is a whole cell. Each group has some gates, their kernel and their bias."""
    if node.op == "GRUBlockCell":
        kind, groups = CellKind.GRU, [("rz", 2, 4), ("n", 3, 5)]
    else:
        order = "ifgo" if node.op == "BlockLSTMV2" else "igfo"
        kind, groups = CellKind.LSTM, [(order, *op_kinds.CELLS[node.op])]
    blocks, units = [], 0
    for gates, *positions in groups:
        kernel, bias = (sums.get(t) for n, t in enumerate(node.inputs) if n in positions)
        if not (kernel and bias):
            return None
        units = bias.width // len(gates)
        for number, gate in enumerate(gates):
            blocks += _joined_kernel(kernel.windows[0]._replace(column=number * units), gate, units)
            blocks.append(_bias(bias.windows[0]._replace(column=number * units), gate, Term.BIAS))
    forget = node.attribute("forget_bias")
    if forget is None:  # a default may have been stripped
        forget = float(node.op in ("LSTMBlockCell", "BlockLSTM"))
    return Cell(kind, units, tuple(blocks), float(str(forget)), is_from_ops=True)
