"""Reads a `model.safetensors.index.json`, which says which of several files holds each tensor."""

from __future__ import annotations

import json
import re
from typing import Iterator

import numpy as np

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import printable
from tf1_restore.storage.formats.safetensors import SafetensorsFile
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import Box


class ShardedSafetensors(Source):
    """Reads each tensor from the shard that the index names."""

    def __init__(self, path: str) -> None:
        file_of = _weight_map(path)
        shards = {name: _shard(path, name) for name in dict.fromkeys(file_of.values())}
        self.prefix, self.paths = path, [path, *(shard.prefix for shard in shards.values())]
        self._shard_of = {name: shards[file_name] for name, file_name in file_of.items()}
        for name, shard in self._shard_of.items():
            if name not in shard.index:
                raise CheckpointError(
                    f"{path} says that {printable(name)} is in {shard.prefix}, and it is not. They "
                    "belong to different models. Download both again."
                )
        self.index = {name: shard.index[name] for name, shard in self._shard_of.items()}

    def read(self, name: str) -> np.ndarray:
        return self._shard_of[name].read(name)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        return self._shard_of[name].chunks(name, part)

    def extents(self, name: str) -> list[Extent]:
        return self._shard_of[name].extents(name)


open_file = ShardedSafetensors


def _weight_map(path: str) -> dict[str, str]:
    """Gives the name of the shard that holds each tensor."""
    try:
        file_of = json.loads(files.read_whole(path, limits.MAX_INDEX_BYTES))["weight_map"]
        if not all(isinstance(file_name, str) for file_name in file_of.values()):
            raise ValueError("a shard's name is no text")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        with files.File(path) as file:
            reject_impostor(file, may_be_text=True)
        raise CheckpointError(f"{path} has no readable weight_map: {error!r:.200}.") from None
    limits.check("the number of entries", len(file_of), limits.MAX_ENTRIES, path)
    return dict(file_of)


def _shard(index: str, name: str) -> SafetensorsFile:
    if not re.fullmatch(r"[^/\\:\0\ud800-\udfff]+", name):
        raise CheckpointError(
            f"{index} names the shard {name!r:.80}, which does not lie beside it."
        )
    path = files.join(files.split(index)[0], name)
    if not files.is_file(path):
        raise CheckpointError(f"The shard {printable(path)} is missing. Put it beside {index}.")
    return SafetensorsFile(path)
