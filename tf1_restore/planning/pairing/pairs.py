"""What a `pair_by` method is given, and what it gives. Names are the catalogs' own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import AbstractSet, Container, Mapping, NamedTuple, Sequence

from tf1_restore.planning.catalog import Catalog


class Request(NamedTuple):
    """The two sides to pair.

    Attributes:
        wanted: The variables that the filters take.
        anchors: Each variable that the user has paired by hand, with its tensor.
        same_graph: Whether the source is the target's own session.
        from_torch: For a source in PyTorch's layout, each tensor's name as TensorFlow has it.
    """

    source: Catalog
    target: Catalog
    wanted: Container[str]
    anchors: Mapping[str, str]
    same_graph: bool = False
    from_torch: Mapping[str, str] | None = None


class Choice(NamedTuple):
    """The tensor that a method gives to a variable, with the reason that the plan shows."""

    tensor: str
    why: str


class Tie(NamedTuple):
    """Variables and tensors that would fit each other in more than one way."""

    variables: tuple[str, ...]
    tensors: tuple[str, ...]
    others: tuple[str, ...] = ()  # the variables that wait for it, such as those kernels' biases


@dataclass(frozen=True)
class Pairs:
    """What a method decided. It is empty for `pair_by="names"`.

    Attributes:
        chosen: Each variable that the method gave a tensor.
        considered: Each variable that the method looked at.
        ties: What it could not decide.
        unlike: The variables of each layer that differs from the source's layer in its place,
            with the kernel first.
        anchored: The variables that the user paired by hand.
        undecided: The variables of the ties that matter. A problem names them already.
        unpaired: The variables that got no tensor and have automatic names, so that a tensor
            of the same name says nothing.
    """

    chosen: Mapping[str, Choice] = field(default_factory=dict)
    considered: AbstractSet[str] = frozenset()
    ties: Sequence[Tie] = ()
    unlike: Sequence[tuple[str, ...]] = ()
    anchored: AbstractSet[str] = frozenset()
    undecided: AbstractSet[str] = frozenset()
    unpaired: AbstractSet[str] = frozenset()

    @property
    def origins(self) -> dict[str, str]:
        """Each variable that the method gave a tensor, with that tensor."""
        return {variable: choice.tensor for variable, choice in self.chosen.items()}

    def why(self, variable: str) -> str | None:
        """Says why the variable takes its tensor. None if it simply goes by its name."""
        if variable in self.chosen:
            return self.chosen[variable].why
        return "a rename leads to it" if variable in self.anchored else None
