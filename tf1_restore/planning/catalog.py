"""One side of a plan: its tensors under the names that patterns and renames see, and its graph."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import TYPE_CHECKING, Callable, Mapping, NamedTuple

from tf1_restore.core.errors import Error
from tf1_restore.core.index import Entry, Index, Shape
from tf1_restore.core.names import bare
from tf1_restore.core.roles import Role
from tf1_restore.planning.roles.classify import classify

# A listing needs no graph, and starts sooner without these modules.
if TYPE_CHECKING:
    from tf1_restore.graph.layers.images import ImageAxes
    from tf1_restore.graph.layers.structure import Layer, Member, Structure


class Place(NamedTuple):
    """Where a graph uses a variable."""

    layer: Layer
    member: Member


def _no_graph() -> Structure:
    raise Error("It holds tensors alone.")


class Catalog:
    """What planning knows about the tensors of a source, or the variables of a model.

    Attributes:
        keys: Each name, which has no `:0`, with the key that it is stored under.
        names: Each key with its name.
        entries: Each name with its shape and dtype.
        classified: Each name with its role.
        followers: Each optimizer slot and moving average, with the weight that it belongs to.
            It follows that weight through patterns and renames.
        leaders: All the other names.
        structure: Reads the graph, which most plans never need. Raises `Error` if there is none.
    """

    def __init__(
        self,
        index: Index,
        *,
        by_alias: bool = False,
        literal: bool = False,
        structure: Callable[[], Structure] | None = None,
    ) -> None:
        """With `by_alias`, an object-based key goes by its variable's name, if that is unique.

        With `literal`, each name is its key, even if that ends in `:0`.
        """
        self.structure = lru_cache(maxsize=None)(structure or _no_graph)
        aliases = Counter(entry.hints.alias for entry in index.values()) if by_alias else Counter()
        self.keys: dict[str, str] = {}
        self.entries: dict[str, Entry] = {}
        for key, entry in index.items():
            alias = entry.hints.alias
            name = alias if alias and aliases[alias] == 1 else bare(key)
            if name != key and (literal or name in index or name in self.keys):
                name = key
            self.keys[name] = key
            self.entries[name] = entry
        self.names = {key: name for name, key in self.keys.items()}
        self.classified = classify(self.entries)
        self.leaders = [name for name, each in self.classified.items() if each.owner is None]
        self.followers = {name: each.owner for name, each in self.classified.items() if each.owner}
        self._why_no_graph: str | None = None
        self._places: dict[str, Place] | None = None
        self._followers_of: dict[str, list[str]] = {}
        for name, owner in self.followers.items():
            self._followers_of.setdefault(owner, []).append(name)
        self._swapped: dict[str, str] | None = None
        self._image_axes: ImageAxes | None = None

    def shape(self, name: str) -> Shape:
        return self.entries[name].shape

    def role(self, name: str) -> Role:
        return self.classified[name].role

    def leader(self, name: str) -> str:
        """Gives the weight that a follower belongs to, and any other name as it is."""
        return self.followers.get(name, name)

    def followers_of(self, name: str) -> list[str]:
        return self._followers_of.get(self.leader(name), [])

    def swapped_averages(self) -> Mapping[str, str]:
        """Gives each weight and average that a `swapping_saver` stored under the other's name."""
        if self._swapped is None:
            from tf1_restore.graph.savers import swapped_keys

            has_averages = any(self.role(name) == Role.MOVING_AVERAGE for name in self.followers)
            has_a_graph = has_averages and not self.why_no_graph()
            variables = self.structure().forward.variables if has_a_graph else {}
            swapped = swapped_keys({node: each.name for node, each in variables.items()})
            self._swapped = {a: b for a, b in swapped.items() if {a, b} <= self.entries.keys()}
        return self._swapped

    def weight_behind(self, name: str) -> str:
        """Gives the tensor that the graph computes with, of a weight and its followers."""
        return self.swapped_averages().get(self.leader(name), self.leader(name))

    def is_trained(self, name: str) -> bool:
        """Tells whether the tensor is a weight that is not known to be frozen."""
        return self.role(name) == Role.WEIGHT and self.entries[name].hints.trainable is not False

    def why_no_graph(self) -> str:
        """Says why the graph cannot be read. It is empty if it can."""
        if self._why_no_graph is None:
            try:
                self.structure()
                self._why_no_graph = ""
            except Error as error:
                self._why_no_graph = str(error)
        return self._why_no_graph

    def image_axes(self) -> ImageAxes:
        if self._image_axes is None:
            from tf1_restore.graph.layers.images import ImageAxes

            self._image_axes = ImageAxes(self.structure().forward)
        return self._image_axes

    def place(self, name: str) -> Place | None:
        """Finds where the graph uses the tensor. None if it does not, or if there is no graph."""
        if self._places is None:
            layers = () if self.why_no_graph() else self.structure().layers
            self._places = {m.name: Place(layer, m) for layer in layers for m in layer.members}
        return self._places.get(name) or self._places.get(self.keys[name])
