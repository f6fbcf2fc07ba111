"""A recurrent cell, as the places where each gate's weights lie, whichever library made it."""

from __future__ import annotations

import enum
from typing import Hashable, NamedTuple

from tf1_restore.core.string_enum import StringEnum


class CellKind(StringEnum):
    LSTM = "LSTM"  # with the gates i, f, g and o
    GRU = "GRU"  # with r, z and n
    PLAIN = "plain RNN"  # with h alone


class Term(enum.Enum):
    """What a block adds to its gate."""

    INPUT = enum.auto()  # a kernel for the input
    STATE = enum.auto()  # a kernel for the previous state
    BIAS = enum.auto()  # a gate may have two, which add up
    STATE_BIAS = enum.auto()  # in a GRU that resets after the product, the bias that is reset too


class Storage(enum.Enum):
    """How a kernel lies in its variable. Rows and columns always count as in `x @ kernel`."""

    PLAIN = enum.auto()
    TRANSPOSED = enum.auto()
    CUDNN = enum.auto()  # each block has its plain shape, and the bytes of its transpose


class Block(NamedTuple):
    """The part of a variable that serves one gate. A bias counts as flat, with one row."""

    variable: str
    gate: str
    term: Term
    column: int
    row: int = 0
    rows: int = 1
    storage: Storage = Storage.PLAIN


class Cell(NamedTuple):
    """One cell, in one direction.

    Attributes:
        forget_bias: What an LSTM adds to f as it runs. None if nothing records it.
        resets_after: Whether a GRU applies r after the state's product. None if nothing shows it.
        z_keeps: Whether a GRU's z is the share of the old state. Else it is that of the new one.
        is_from_ops: Whether a graph shows all this. Else names and shapes imply it.
        constants: What a GRU adds to each gate as it runs.
    """

    kind: CellKind
    units: int
    blocks: tuple[Block, ...]
    forget_bias: float | None = 0.0
    resets_after: bool | None = False
    z_keeps: bool = True
    is_from_ops: bool = False
    constants: tuple[tuple[str, float], ...] = ()

    @property
    def variables(self) -> list[str]:
        """The input's kernel first."""
        ordered = sorted(self.blocks, key=lambda block: block.term.value)
        return list(dict.fromkeys(block.variable for block in ordered))

    @property
    def size(self) -> Hashable:
        """What two cells must share for one to take the other's weights."""
        inputs = next(block.rows for block in self.blocks if block.term is Term.INPUT)
        return self.kind, inputs, self.units

    def of(self, gate: str, term: Term) -> list[Block]:
        return [block for block in self.blocks if (block.gate, block.term) == (gate, term)]
