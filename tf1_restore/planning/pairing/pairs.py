"""What a way of pairing is given, and what it gives. Names are the catalogs' own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Container, Mapping, NamedTuple

from tf1_restore.core.index import Shape
from tf1_restore.planning.catalog import Catalog


class Request(NamedTuple):
    source: Catalog
    target: Catalog
    wanted: Container[str]  # the variables that the filters take
    anchors: Mapping[str, str]  # each variable that the user's renames lead to, with its tensor
    same_graph: bool = False  # the source is the target's own session
    # For another framework's source: its names as TensorFlow has them, and the model's shapes as
    # that framework has them.
    spelt: Mapping[str, str] = {}
    stored_shape: Callable[[str], Shape] | None = None


class Tie(NamedTuple):
    """Variables that each of some tensors would fit as well."""

    variables: tuple[str, ...]
    tensors: tuple[str, ...]
    others: tuple[str, ...] = ()  # the variables that wait for it, such as those kernels' biases


@dataclass
class Pairs:
    origins: dict[str, str] = field(default_factory=dict)  # variable -> tensor
    why: dict[str, str] = field(default_factory=dict)
    # Each variable that was looked at. One that got no tensor must not go by an automatic name.
    considered: set[str] = field(default_factory=set)
    ties: list[Tie] = field(default_factory=list)
    undecided: set[str] = field(default_factory=set)  # a problem names them already
    # The variables of each layer that differs from the one in its place, the kernel first.
    unlike: list[tuple[str, ...]] = field(default_factory=list)

    def add(self, variable: str, tensor: str, why: str) -> None:
        self.origins[variable], self.why[variable] = tensor, why
