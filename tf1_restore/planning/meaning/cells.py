"""Converts a recurrent cell from one form into another, gate by gate."""

from __future__ import annotations

import itertools
from typing import Iterator, Sequence

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import first_few
from tf1_restore.graph.layers.cells import Block, Cell, CellKind, Storage, Term
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.layouts.axes import MATRIX_TRANSPOSE
from tf1_restore.planning.layouts.cell_names import CUDNN_SCOPE
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.meaning.derived import AxesBy, Derived, joined, rearranged
from tf1_restore.planning.meaning.other_cells import BY_HAND, added_text, other_cells
from tf1_restore.planning.meaning.sides import Outcomes, Sides
from tf1_restore.planning.pairing.cells import cells_of, paired_cells

_USUAL_FORGET_BIAS = 1.0
_KERNELS = (Term.INPUT, Term.STATE)
_BY_RESET = {
    True: (
        "after",
        "keras.layers.GRU(units, reset_after=True), or CudnnCompatibleGRUCell",
    ),
    False: ("before", "keras.layers.GRU(units, reset_after=False), or TensorFlow 1's GRUCell"),
}


def converted_cells(sides: Sides) -> Outcomes:
    source, target = sides.source, sides.target
    if not (sides.reads_graphs or sides.may_have_cells):
        return
    wanted = set(sides.wanted)
    news = [cell for cell in cells_of(target) if not wanted.isdisjoint(cell.variables)]
    pairs = paired_cells(cells_of(source), news, sides) if news else []
    yield from other_cells(sides, {name for _, new in pairs for name in new.variables})
    lone = [name for cell in set(news) - {new for _, new in pairs} for name in cell.variables]
    if lone and sides.is_torch and any("weight_hr" in name for name in source.leaders):
        names = sorted(name for name in lone if name in wanted and name not in sides.by_hand)
        message = (
            f"The source's LSTM has a projection, so it cannot be converted: {first_few(names)}."
        )
        if names:
            yield Problem(ProblemKind.LAYOUT, message, BY_HAND, tuple(names))
    for old, new in pairs:
        names = [name for name in new.variables if name in wanted]
        if any(name in sides.by_hand for name in names) or _may_be_the_same(old, new, sides):
            continue
        if old.resets_after != new.resets_after:
            yield _other_reset(old, new, names)
            continue
        conversion = _Conversion(old, new, source, target)
        if not all(new.of(gate, Term.BIAS) for gate in conversion.added):
            message = f"The cell of {names[0]} has another forget_bias, and no bias to take it up."
            yield sides.refusal(names, message, "Build it with a bias, or with the source's.")
            continue
        if None in (old.forget_bias, new.forget_bias):
            side = "source" if old.forget_bias is None else "model"
            note = f"No graph shows the forget_bias of the {side}'s cells, so it is taken to be 1."
            sides.findings.notes += [note] if note not in sides.findings.notes else []
        for name in names:
            value = conversion.value_of(name)
            if value:
                yield name, value.decided_by(AxesBy.RULE)


def _may_be_the_same(old: Cell, new: Cell, sides: Sides) -> bool:
    """With no graph on one side, equal leaves and shapes mean that it is the same kind of cell."""

    def described(cell: Cell, catalog: Catalog) -> object:
        return sorted((last_word(n), catalog.shape(n), CUDNN_SCOPE in n) for n in cell.variables)

    is_known = sides.is_torch or (old.is_from_ops and new.is_from_ops)
    return not is_known and described(old, sides.source) == described(new, sides.target)


def _other_reset(old: Cell, new: Cell, names: Sequence[str]) -> Problem:
    if old.resets_after is None or new.resets_after is None:
        message = (
            f"Nothing shows whether both GRUs of {names[0]} have the same reset_after, since one "
            "has neither a bias nor a graph."
        )
        fix = BY_HAND
    else:
        (there, layer), (here, _) = _BY_RESET[old.resets_after], _BY_RESET[new.resets_after]
        message = (
            f"The GRU of {names[0]} applies its reset gate {here} the recurrent product, and the "
            f"source's {there} it (reset_after={old.resets_after}). No weights make one compute "
            "the other."
        )
        fix = f"Build it as {layer}. To train it afresh, exclude it."
    return Problem(ProblemKind.LAYOUT, message, fix, tuple(names))


class _Conversion:
    """Builds each variable of the cell `new` from the blocks of the cell `old`."""

    def __init__(self, old: Cell, new: Cell, source: Catalog, target: Catalog) -> None:
        self._old, self._new, self._source, self._target = old, new, source, target
        self._knows_all_of_it = old.is_from_ops or old.blocks[0].storage is Storage.TRANSPOSED
        before, after = _constants(old), _constants(new)
        if old.z_keeps != new.z_keeps:
            before["z"] = -before["z"]
        # What a gate's bias has to make up for, since the two cells add other constants to it.
        self.added = {g: before[g] - after[g] for g in before if before[g] != after[g]}

    def value_of(self, name: str) -> Derived | None:
        """None for a bias that the source may only have left out."""
        blocks = sorted(
            (block for block in self._new.blocks if block.variable == name),
            key=lambda block: (block.row, block.column),
        )
        is_a_kernel, shape = blocks[0].term in _KERNELS, self._target.shape(name)
        same = self._with_the_same_blocks(blocks)
        if same and self._source.shape(same) == shape:
            return Derived.of(self._source, same)
        has_no_bias = not any(block.term is Term.BIAS for block in self._old.blocks)
        if not is_a_kernel and has_no_bias and not self._knows_all_of_it:
            return None
        value = self._kernel(blocks) if is_a_kernel else self._bias(blocks)
        if element_count(value.shape) != element_count(shape):
            return None  # the variable holds more than this cell
        return value.reshaped(shape).explained(self._summary(blocks))

    def _with_the_same_blocks(self, blocks: Sequence[Block]) -> str | None:
        """Finds a kernel of the source that needs no change."""
        old = (
            self._old.of(blocks[0].gate, blocks[0].term)[0] if blocks[0].term in _KERNELS else None
        )
        if not old or any(map(self._is_negated, blocks)):
            return None
        alike = (block._replace(variable=old.variable) for block in blocks)
        return old.variable if set(alike).issubset(self._old.blocks) else None

    def _kernel(self, blocks: Sequence[Block]) -> Derived:
        units, bands = self._new.units, []
        for _, band in itertools.groupby(blocks, key=lambda block: block.row):
            pieces = [self._kernel_piece(block) for block in band]
            bands.append(rearranged(pieces, 1, units))
        whole = joined(bands, 0)
        return (
            whole.transposed(MATRIX_TRANSPOSE) if blocks[0].storage is Storage.TRANSPOSED else whole
        )

    def _kernel_piece(self, block: Block) -> tuple[Derived, int]:
        """Gives a value that holds the block, with its first column there."""
        (old,), units = self._old.of(block.gate, block.term), self._old.units
        value = Derived.of(self._source, old.variable)
        if old.storage is Storage.TRANSPOSED:
            value = value.transposed(MATRIX_TRANSPOSE)
        value, column = value.part(0, old.row, old.rows), old.column
        if self._is_negated(block):
            value = _negated(value)
        if (old.storage is Storage.CUDNN) != (block.storage is Storage.CUDNN):
            value, column = value.part(1, column, units), 0
            if old.storage is Storage.CUDNN:
                value = value.reshaped((units, old.rows)).transposed(MATRIX_TRANSPOSE)
            else:
                value = value.transposed(MATRIX_TRANSPOSE).reshaped((old.rows, units))
        return value, column

    def _bias(self, blocks: Sequence[Block]) -> Derived:
        units = self._new.units
        value = rearranged([self._bias_piece(block) for block in blocks], 0, units)
        for number, block in enumerate(blocks):
            if [block] == self._new.of(block.gate, Term.BIAS)[:1]:
                value = value.plus_number(self.added.get(block.gate, 0), number * units, units)
        return value

    def _bias_piece(self, block: Block) -> tuple[Derived, int]:
        """Biases that add up go one to one if both cells have as many, and else into the first."""
        olds, news = (cell.of(block.gate, block.term) for cell in (self._old, self._new))
        position, units = news.index(block), self._new.units
        olds = olds[position : position + 1] if len(olds) == len(news) or position else olds
        flat = [self._flat(each) for each in olds or self._old.blocks[:1]]
        if not olds:
            return flat[0].zeros(units), 0
        value, column = flat[0], olds[0].column
        if olds[1:]:
            first, second = (each.part(0, old.column, units) for each, old in zip(flat, olds))
            value, column = first.plus(second), 0
        return _negated(value) if self._is_negated(block) else value, column

    def _flat(self, block: Block) -> Derived:
        value = Derived.of(self._source, block.variable)
        return value.reshaped((element_count(value.shape),))

    def _is_negated(self, block: Block) -> bool:
        """For the other share of a GRU's z, as 1 - sigmoid(x) is sigmoid(-x)."""
        return block.gate == "z" and self._old.z_keeps != self._new.z_keeps

    def _summary(self, blocks: Sequence[Block]) -> str:
        return "; ".join(self._changes(blocks)) or "cut from the source's cell in the model's form"

    def _changes(self, blocks: Sequence[Block]) -> Iterator[str]:
        before, after = _gate_order(self._old), _gate_order(self._new)
        if before != after:
            yield f"gates {before} to {after}"
        if self._new.kind is CellKind.GRU and self._old.z_keeps != self._new.z_keeps:
            yield "z negated"
        counts = ([len(c.of(b.gate, b.term)) for c in (self._old, self._new)] for b in blocks)
        if any(old > new for old, new in counts):
            yield "two biases added"
        for gate, change in self.added.items():
            if any(block.gate == gate and block.term is Term.BIAS for block in blocks):
                yield added_text(change, "forget_bias" if gate == "f" else f"{gate}'s constant")


def _constants(cell: Cell) -> dict[str, float]:
    forget_bias = _USUAL_FORGET_BIAS if cell.forget_bias is None else cell.forget_bias
    return {**dict.fromkeys("rzn", 0.0), **dict(cell.constants), "f": forget_bias}


def _negated(value: Derived) -> Derived:
    return value.plus(value, -2.0)


def _gate_order(cell: Cell) -> str:
    inputs = [block for block in cell.blocks if block.term is Term.INPUT]
    ordered = sorted(inputs, key=lambda block: (cell.variables.index(block.variable), block.column))
    return ",".join(block.gate for block in ordered)
