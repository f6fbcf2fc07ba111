"""The structure of a model: its layers, and how they feed each other."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, NamedTuple, Tuple

from tf1_restore.core.index import Shape
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.cells import Cell
from tf1_restore.graph.layers.split_gates import Gate
from tf1_restore.graph.layers.uses import Route, Use

# The operand places and outputs that a value passes on its way, such as (("concat", 1),).
Path = Tuple[Tuple[str, int], ...]


class Member(NamedTuple):
    """A variable of a layer."""

    name: str
    shape: Shape
    use: Use
    route: Route


class DataInput(NamedTuple):
    """A tensor at which data enters the model."""

    tensor: str
    dtype: str | None  # None for a queue or an iterator
    shape: Shape | None


class Link(NamedTuple):
    """What leads from one layer, or from an input, to the next layer."""

    path: Path
    ops: tuple[str, ...]  # activations, pooling and the like, which fine-tuning may change


@dataclass(eq=False)
class Layer:
    """A kernel with its bias, the variables of one normalization, or a variable on its own."""

    members: tuple[Member, ...]  # the kernel first
    nodes: tuple[str, ...]  # where they meet the data; a reused layer has several such places
    normalizes: bool = False
    cell: Cell | None = None  # a recurrent cell is one layer, however many kernels it has
    is_copy: bool = False  # the graph sets it from another layer
    settings: tuple[tuple[str, object], ...] = ()  # a convolution's strides and dilations
    # Only the nearest: in x + f(x), the layer that made x comes before f and not after it.
    before: dict[Layer, set[Link]] = field(default_factory=dict, repr=False)
    after: dict[Layer, set[Link]] = field(default_factory=dict, repr=False)
    inputs: dict[DataInput, set[Link]] = field(default_factory=dict)
    # What happens to its output, also where no layer follows.
    paths: set[Path] = field(default_factory=set)
    activations: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        return self.members[0].name


class Companion(NamedTuple):
    """What a variable is that exists for another's sake: an average, a copy or a slot."""

    owner: str | None  # None for what an optimizer keeps once, such as Adam's powers
    kind: str


COPY = "copy"  # the kind of a moving average, and of a target network's variable


class Structure(NamedTuple):
    """What `read_structure` finds in a graph."""

    layers: tuple[Layer, ...]  # in the order in which the data first reaches them
    inputs: tuple[DataInput, ...]  # those that reach a layer
    companions: Mapping[str, Companion]
    gates: Mapping[str, list[Gate]]  # of each variable that is cut into some
    forward: ForwardPass  # the nodes that the layers name
