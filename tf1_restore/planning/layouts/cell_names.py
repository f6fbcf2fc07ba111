"""The recurrent cells that the libraries' names and shapes imply, where no graph shows them."""

from __future__ import annotations

import re
from typing import Iterator

from tf1_restore.core.index import Index, Shape
from tf1_restore.graph.layers.cells import Block, Cell, CellKind, Storage, Term

CUDNN_SCOPE = "cudnn_compatible_"
_TORCH = re.compile(r"(.*)weight_ih((_l\d+)?(_reverse)?)")
_KERAS = re.compile(r"(.*)recurrent_kernel")
_TF1 = re.compile(
    rf"((?:.*/)?({CUDNN_SCOPE}|basic_)?(lstm(?:_block|_fused)?|rnn|gru)_cell(?:_\d+)?/)"
    r"(?:gates/)?(kernel|weights)"
)
_KINDS = {1: CellKind.PLAIN, 3: CellKind.GRU, 4: CellKind.LSTM}  # by the number of gates


def cells_by_name(index: Index) -> Iterator[Cell]:
    for name, entry in index.items():
        if len(entry.shape) == 2 and min(entry.shape) > 0:
            cell = _pytorch(name, index) or _keras(name, index) or _tensorflow_1(name, index)
            if cell:
                yield cell


def _shape(index: Index, name: str) -> Shape:
    return index[name].shape if name in index else ()


def _kernel(
    name: str, gates: str, term: Term, shape: Shape, row: int = 0, storage: Storage = Storage.PLAIN
) -> list[Block]:
    """`shape` is that of one gate's block."""
    rows, units = shape
    return [Block(name, gate, term, n * units, row, rows, storage) for n, gate in enumerate(gates)]


def _bias(name: str, gates: str, units: int, second: bool = False, start: int = 0) -> list[Block]:
    """The second of two biases goes with the state, where a GRU resets it."""
    terms = {"n": Term.STATE_BIAS} if second else {}
    return [
        Block(name, gate, terms.get(gate, Term.BIAS), start + n * units)
        for n, gate in enumerate(gates)
    ]


def _pytorch(name: str, index: Index) -> Cell | None:
    found = _TORCH.fullmatch(name)
    if not found:
        return None
    state, *biases = (f"{found[1]}{each}{found[2]}" for each in ("weight_hh", "bias_ih", "bias_hh"))
    (width, inputs), units = index[name].shape, (*_shape(index, state), 0, 0)[1]
    gates = {units: "h", 3 * units: "rzn", 4 * units: "ifgo"}.get(width)
    if not gates or _shape(index, state) != (width, units):
        return None
    blocks = _kernel(name, gates, Term.INPUT, (inputs, units), storage=Storage.TRANSPOSED)
    blocks += _kernel(state, gates, Term.STATE, (units, units), storage=Storage.TRANSPOSED)
    for second, bias in enumerate(biases):
        blocks += _bias(bias, gates, units, bool(second)) if _shape(index, bias) == (width,) else ()
    return Cell(_KINDS[len(gates)], units, tuple(blocks), resets_after=gates == "rzn")


def _keras(name: str, index: Index) -> Cell | None:
    found = _KERAS.fullmatch(name)
    if not found:
        return None
    kernel, bias, (units, width) = f"{found[1]}kernel", f"{found[1]}bias", index[name].shape
    gates = {units: "h", 3 * units: "zrn", 4 * units: "ifgo"}.get(width)
    if not gates or _shape(index, kernel)[1:] != (width,):
        return None
    storage = Storage.CUDNN if _shape(index, bias) == (2 * width,) else Storage.PLAIN
    blocks = _kernel(kernel, gates, Term.INPUT, (index[kernel].shape[0], units), storage=storage)
    blocks += _kernel(name, gates, Term.STATE, (units, units), storage=storage)
    count = {(width,): 1, (2, width): 2, (2 * width,): 2}.get(_shape(index, bias), 0)
    for number in range(count):
        blocks += _bias(bias, gates, units, bool(number), number * width)
    resets_after = {0: None, 1: False, 2: True}[count] if gates == "zrn" else False
    return Cell(_KINDS[len(gates)], units, tuple(blocks), resets_after=resets_after)


def _tensorflow_1(name: str, index: Index) -> Cell | None:
    """Each of its linear maps has a kernel for the input and the state together, and a bias."""
    found = _TF1.fullmatch(name)
    if not found or f"{found[1]}recurrent_kernel" in index:
        return None
    scope, library, word, leaf = found.groups()
    bias_leaf, is_from_cudnn = "bias" if leaf == "kernel" else "biases", library == CUDNN_SCOPE
    gates = {"rnn": "h", "gru": "rz"}.get(word, "igfo")
    units = index[name].shape[1] // len(gates)
    inputs = index[name].shape[0] - units
    maps: list[tuple[str, str, tuple[Term, ...]]]
    maps = [(name[: -len(leaf)], gates, (Term.INPUT, Term.STATE))]
    if word == "gru" and is_from_cudnn:
        maps.append((f"{scope}candidate/input_projection/", "n", (Term.INPUT,)))
        maps.append((f"{scope}candidate/hidden_projection/", "n", (Term.STATE,)))
    elif word == "gru":
        maps.append((f"{scope}candidate/", "n", (Term.INPUT, Term.STATE)))
    blocks = []
    for own, letters, terms in maps:
        rows, width = (
            [inputs if term is Term.INPUT else units for term in terms],
            len(letters) * units,
        )
        shapes = _shape(index, own + leaf), _shape(index, own + bias_leaf)
        if inputs < 1 or shapes != ((sum(rows), width), (width,)):
            return None
        for number, term in enumerate(terms):
            blocks += _kernel(own + leaf, letters, term, (rows[number], units), sum(rows[:number]))
        blocks += _bias(own + bias_leaf, letters, units, second=Term.INPUT not in terms)
    kind = {"rnn": CellKind.PLAIN, "gru": CellKind.GRU}.get(word, CellKind.LSTM)
    forget_bias = None if kind is CellKind.LSTM and not is_from_cudnn else 0.0
    return Cell(kind, units, tuple(blocks), forget_bias, word == "gru" and is_from_cudnn)
