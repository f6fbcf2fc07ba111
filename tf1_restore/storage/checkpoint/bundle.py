"""A V2 checkpoint, as a source.

NumPy takes longer to import than an index takes to list, so `bundle_data` waits for the first read.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator

from tf1_restore.core.index import OBJECT_GRAPH_KEY, Index
from tf1_restore.storage.checkpoint.bundle_index import BundleIndex
from tf1_restore.storage.checkpoint.messages import MESSAGES
from tf1_restore.storage.checkpoint.object_graph import with_object_hints
from tf1_restore.storage.source import Piece
from tf1_restore.storage.tensors.slices import Box

if TYPE_CHECKING:
    import numpy as np


class Bundle(BundleIndex):
    """Reads the tensors of a V2 checkpoint, which TensorFlow calls a tensor bundle."""

    _named: Index | None = None  # kept, since a listing asks for both its roles and its names

    def planning_index(self) -> Index:
        if OBJECT_GRAPH_KEY not in self.index:
            return self.index
        if self._named is None:
            self._named = self._with_variable_names()
        return self._named

    def _with_variable_names(self) -> Index:
        graph = self.read(OBJECT_GRAPH_KEY).reshape(-1).tolist()
        if len(graph) != 1 or not isinstance(graph[0], bytes):
            raise self._damaged(OBJECT_GRAPH_KEY, "is not one string")
        return with_object_hints(self.index, MESSAGES.parse("ObjectGraph", graph[0], self.prefix))

    def read(self, name: str) -> np.ndarray:
        from tf1_restore.storage.checkpoint.bundle_data import read_tensor

        return read_tensor(self, name)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        from tf1_restore.storage.checkpoint.bundle_data import stream_tensor

        return stream_tensor(self, name, part)

    def verify(self, name: str) -> None:
        for piece in self.pieces(name):
            for _ in self.stored_bytes(piece):
                pass

    def stored_bytes(self, piece: Piece) -> Iterator[bytes]:
        from tf1_restore.storage.checkpoint.bundle_data import stored_bytes

        return stored_bytes(self, piece)
