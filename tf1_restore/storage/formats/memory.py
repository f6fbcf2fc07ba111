"""A mapping of names to arrays, or to more such mappings, as a source."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterator, Mapping

import numpy as np

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry
from tf1_restore.storage.fs import limits
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import from_caller, owned_copy

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class ArraySource(Source):
    """Serves arrays that are in memory. The keys of nested mappings are joined with `/`."""

    in_memory = True

    def __init__(self, values: Mapping[str, ArrayLike]) -> None:
        self.prefix = "a dict of arrays"
        self._arrays: dict[str, np.ndarray] = {}
        index = {}
        for name, value in _flattened(values, ""):
            if name in index:
                raise UsageError(f"Once nested keys are joined with /, two are called {name}.")
            self._arrays[name], dtype = from_caller(value, name)
            index[name] = Entry(self._arrays[name].shape, dtype)
        self.index = index

    def read(self, name: str) -> np.ndarray:
        # A resource variable keeps the buffer that it is fed, so it must not be the caller's.
        return owned_copy(self._arrays[name], self.index[name].dtype)


def _flattened(values: Mapping[str, ArrayLike], scope: str) -> Iterator[tuple[str, ArrayLike]]:
    if scope.count("/") > limits.MAX_NAME_BYTES // 16:
        raise UsageError("The dict of arrays holds itself, or is nested too deeply.")
    for key, value in values.items():
        if not isinstance(key, (str, int) if scope else str):
            raise UsageError(f"The keys must be names, and one is {key!r:.80}.")
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{scope}{key}/")
        else:
            yield f"{scope}{key}", value
