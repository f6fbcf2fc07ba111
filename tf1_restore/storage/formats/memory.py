"""A mapping of names to arrays, as a source."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import from_caller, owned_copy

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class ArraySource(Source):
    in_memory = True

    def __init__(self, values: Mapping[str, ArrayLike]) -> None:
        self.prefix = "a dict of arrays"
        self._arrays: dict[str, np.ndarray] = {}
        index = {}
        for name, value in values.items():
            if not isinstance(name, str):
                raise UsageError(f"The keys must be names, and one is {name!r:.80}.")
            self._arrays[name], dtype = from_caller(value, name)
            index[name] = Entry(self._arrays[name].shape, dtype)
        self.index = index

    def read(self, name: str) -> np.ndarray:
        # A resource variable keeps the buffer that it is fed, so it must not be the caller's.
        return owned_copy(self._arrays[name], self.index[name].dtype)
