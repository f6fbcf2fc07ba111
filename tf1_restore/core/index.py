"""What is known about a tensor before its bytes are read."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Mapping, NamedTuple, Tuple

from tf1_restore.core.roles import Role

Shape = Tuple[int, ...]

# Only a variable can have an open shape: -1 is a free axis, and this is a free rank.
ANY_SHAPE: Shape = (-2,)

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
OBJECT_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


class Position(NamedTuple):
    """A layer's or a weight's place in a list. Places in two lists have no order between them."""

    among: str
    number: int


@dataclass(frozen=True)
class Hints:
    """What a graph or a file says about a tensor, beyond its shape and dtype."""

    # In a source, the variable's name behind an object-based key. In a target, the key to read.
    alias: str | None = None
    trainable: bool | None = None
    role: Role | None = None
    partitioned: bool = False
    layer_class: str = ""  # of a Keras layer, in lower case and without underscores
    made_up: bool = False  # the layer's name is a guess, as the file does not record it
    positions: tuple[Position, ...] = ()  # for Keras: of each layer around it, then its own
    tied: bool = False  # it is a further name for another tensor of the file
    slices: int = 0  # how many a checkpoint stores it in
    gated: bool = False  # its product may be cut into the gates of a recurrent cell
    flipped: bool = False  # it is a convolution's kernel as Theano stores it
    settled_role: Role | None = None  # final, where `role` is only evidence


@dataclass(frozen=True)
class Entry:
    """What a checkpoint's index says about one tensor.

    Attributes:
        shape: The shape, as a tuple.
        dtype: TensorFlow's name for the dtype.
        hints: This is for the planner, and may change.

    Example:
        >>> tr.open_checkpoint("run/").index["head/w"]
        Entry(shape=(4, 2), dtype='float32')
    """

    shape: Shape
    dtype: str
    hints: Hints = Hints()

    def __repr__(self) -> str:
        return f"Entry(shape={self.shape}, dtype={self.dtype!r})"


Index = Mapping[str, Entry]


def with_settled_role(entry: Entry, role: Role) -> Entry:
    """Gives the entry with a role that is final, whatever its name suggests."""
    return replace(entry, hints=replace(entry.hints, settled_role=role))


def element_count(shape: Shape) -> int:
    """Counts the elements of a shape. A shape with an unknown size has 0."""
    count = 1
    for size in shape:
        count *= max(size, 0)
    return count


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def shape_accepts(declared: Shape, actual: Shape) -> bool:
    """Tells whether a value fits a variable, whose shape may have unknown sizes."""
    if declared in (actual, ANY_SHAPE):
        return True
    return len(declared) == len(actual) and all(d in (-1, a) for d, a in zip(declared, actual))


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_number(dtype: str) -> bool:
    return any(word in dtype for word in ("float", "int", "complex", "bool"))
