"""Looks at the values of a trainer's variables, to tell whether they are the same as others."""

from __future__ import annotations

import zlib
from typing import Iterable, Iterator

import numpy as np

from tf1_restore.core.argument_types import Session, Variable
from tf1_restore.session.variables.reading import live_values

_BATCH = 64


def checksum(value: np.ndarray) -> int:
    """Of the elements in order, whatever their shape."""
    if value.dtype == object:
        return zlib.crc32(repr(value.ravel().tolist()).encode())
    return zlib.crc32(value.ravel().view(np.uint8).data)


def values_of(session: Session, variables: Iterable[Variable]) -> Iterator[np.ndarray]:
    """Fetches some at a time, so that the model is never held twice."""
    variables = list(variables)
    for start in range(0, len(variables), _BATCH):
        yield from live_values(session, variables[start : start + _BATCH])
