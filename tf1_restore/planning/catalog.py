"""An index under the names that patterns and renames see."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from typing import Callable

from tf1_restore.core.errors import Error
from tf1_restore.core.index import Entry, Index
from tf1_restore.core.names import bare
from tf1_restore.graph.layers import Layer, Member, Structure
from tf1_restore.planning.roles.classify import classify


def _no_graph() -> Structure:
    raise Error("It holds tensors alone.")


class Catalog:
    """Names without `:0`, each with its stored key, its entry and its role."""

    def __init__(
        self,
        index: Index,
        *,
        by_alias: bool = False,
        literal: bool = False,
        structure: Callable[[], Structure] | None = None,
    ) -> None:
        """With `by_alias`, an object-based key goes by its variable's name, if that is unique.

        `structure` reads the graph, which most plans never need, or raises `Error`.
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
        self.classified = classify(self.entries)
        self.leaders = [name for name, each in self.classified.items() if each.owner is None]
        self.followers = {name: each.owner for name, each in self.classified.items() if each.owner}
        self._places: dict[str, tuple[Layer, Member]] | None = None

    def place(self, name: str) -> tuple[Layer, Member] | None:
        """Where the graph uses the tensor; None if it does not, or if there is no graph."""
        if self._places is None:
            try:
                layers = self.structure().layers
            except Error:
                layers = ()
            self._places = {each.name: (layer, each) for layer in layers for each in layer.members}
        return self._places.get(name) or self._places.get(self.keys[name])
