"""Reads a caller's `sample`: real arrays for a model's inputs."""

from __future__ import annotations

import os
from typing import Any, Mapping

import numpy as np

from tf1_restore.core.argument_types import Sample
from tf1_restore.core.errors import UsageError
from tf1_restore.graph.nodes import TensorId
from tf1_restore.storage.fs import files
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.tensors.arrays import from_caller, numbers

LONE_ARRAY = TensorId("")  # the key of a sample that names no input
_UNNAMED = "arr_0"  # as `np.savez(file, array)` stores it


def read_sample(sample: Sample | None) -> dict[TensorId, np.ndarray]:
    given = _by_input(sample) if sample is not None else {}
    return {
        TensorId.parse(str(getattr(key, "name", key))): numbers(*from_caller(value, "the sample"))
        for key, value in given.items()
    }


def _by_input(sample: Sample) -> Mapping[Any, Any]:
    if not isinstance(sample, (str, bytes, os.PathLike)):
        return sample if isinstance(sample, Mapping) else {"": sample}
    path = files.absolute(sample)
    if not (path.endswith((".npz", ".safetensors")) and files.is_file(path)):
        raise UsageError(f"There is no .npz file at {path}. Write the arrays with numpy.savez.")
    file = open_source(path)
    stored = {key: numbers(file.read(key), each.dtype) for key, each in file.index.items()}
    return {"": stored[_UNNAMED]} if list(stored) == [_UNNAMED] else stored
