"""Opens a source from whatever the caller has."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Callable, Mapping

from tf1_restore.core.index import Entry
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.bundle import Bundle
from tf1_restore.storage.checkpoint.v1 import V1Checkpoint
from tf1_restore.storage.formats.registry import format_of
from tf1_restore.storage.fs import files
from tf1_restore.storage.source import Source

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
        from tf1_restore.storage.tensors.arrays import for_caller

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
        from tf1_restore.storage.formats.memory import ArraySource

        source = ArraySource(source)
    if isinstance(source, (Source, Checkpoint)):
        opened = source._source if isinstance(source, Checkpoint) else source
        return opened.prefix, lambda: opened
    path = files.absolute(source)
    row = format_of(path)
    part_of_a_model = path.endswith((*locating.SAVED_MODEL_FILES, "tfhub_module.pb"))
    if row and row.reads and not part_of_a_model and files.is_file(path):
        return path, lambda: row.module().open_file(path)
    location = locating.locate(path)
    return location.prefix, lambda: open_location(location)


def open_location(location: locating.Location) -> Source:
    if location.is_v2:
        return Bundle(location.prefix)
    return V1Checkpoint(location.prefix, location.v1_shard_count)
