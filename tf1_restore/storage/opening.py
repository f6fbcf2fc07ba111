"""Opens a source from whatever the caller has."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Callable, Mapping

from tf1_restore.planning.index import Entry
from tf1_restore.storage import files, locating
from tf1_restore.storage.bundle import Bundle
from tf1_restore.storage.source import Source
from tf1_restore.storage.v1 import V1Checkpoint

if TYPE_CHECKING:
    import os

    import numpy as np


class Checkpoint:
    """An opened checkpoint, from `open_checkpoint`. It holds no file open."""

    def __init__(self, source: Source) -> None:
        self._source = source

    @property
    def prefix(self) -> str:
        """What the path resolved to."""
        return self._source.prefix

    @property
    def index(self) -> Mapping[str, Entry]:
        """Each tensor's name, with its `shape` and `dtype`."""
        return MappingProxyType(self._source.index)

    def read(self, name: str) -> np.ndarray:
        """The tensor as an array that the caller owns, with its checksum verified."""
        from tf1_restore.storage.arrays import for_caller

        key = self._source.key(name)
        return for_caller(self._source.read(key), self._source.index[key].dtype)

    def __repr__(self) -> str:
        return f"<Checkpoint {self.prefix}: {len(self.index)} tensors>"


def open_checkpoint(path: str | os.PathLike[str]) -> Checkpoint:
    """Opens a checkpoint by any spelling of its path. Reads only the index."""
    return Checkpoint(open_source(path))


def open_source(source: Any) -> Source:
    return opener(source)[1]()


def opener(source: Any) -> tuple[str, Callable[[], Source]]:
    """What the source resolves to, and a function that opens it. Only that one reads an index."""
    if isinstance(source, Mapping):
        from tf1_restore.storage.memory import ArraySource

        source = ArraySource(source)
    if isinstance(source, (Source, Checkpoint)):
        opened = source._source if isinstance(source, Checkpoint) else source
        return opened.prefix, lambda: opened
    path = files.absolute(source)
    if _is_single_file(path):
        return path, lambda: _open_single_file(path)
    location = locating.locate(path)
    return location.prefix, lambda: open_location(location)


def _is_single_file(path: str) -> bool:
    """Whether the path is an `.npz`, a `.safetensors` or a bare graph."""
    part_of_a_model = path.endswith((*locating.SAVED_MODEL_FILES, "tfhub_module.pb"))
    suffixed = path.lower().endswith(locating.SINGLE_FILE_SUFFIXES)
    return suffixed and not part_of_a_model and files.is_file(path)


def _open_single_file(path: str) -> Source:
    if path.lower().endswith(".npz"):
        from tf1_restore.storage.npz import NpzFile

        return NpzFile(path)
    if path.lower().endswith(".safetensors"):
        from tf1_restore.storage.safetensors import SafetensorsFile

        return SafetensorsFile(path)
    from tf1_restore.storage.frozen_graph import FrozenGraph

    return FrozenGraph(path)


def open_location(location: locating.Location) -> Source:
    if location.is_v2:
        return Bundle(location.prefix)
    return V1Checkpoint(location.prefix, location.v1_shard_count)
