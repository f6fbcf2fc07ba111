"""Reads Hugging Face's `.index.json`, which says which of several files holds each tensor."""

from __future__ import annotations

import json
import re
from typing import Iterator

import numpy as np

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import printable
from tf1_restore.storage.formats.registry import FORMATS
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.slices import Box


class ShardedSource(Source):
    """Reads each tensor from the shard that the index names."""

    def __init__(self, path: str) -> None:
        file_of = {name: shards[0] for name, shards in weight_map(path).items()}
        extension = ".bin" if ".bin.index." in files.split(path)[1].lower() else ".safetensors"
        open_shard = FORMATS[extension].module().open_file
        shards = {name: open_shard(shard_path(path, name)) for name in sorted({*file_of.values()})}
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

    def held_checksums(self, name: str) -> list[int]:
        return self._shard_of[name].held_checksums(name)


open_file = ShardedSource


def weight_map(path: str) -> dict[str, list[str]]:
    """Gives the names of the shards that hold each tensor, or for Keras each layer."""
    try:
        stored = json.loads(files.read_whole(path, limits.MAX_INDEX_BYTES))["weight_map"]
        file_of = {key: [each] if isinstance(each, str) else each for key, each in stored.items()}
        if not file_of or any({*map(type, shards)} != {str} for shards in file_of.values()):
            raise ValueError("it names no shard")
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        with files.File(path) as file:
            reject_impostor(file, may_be_text=True)
        raise CheckpointError(f"{path} has no readable weight_map: {error!r:.200}.") from None
    limits.check("the number of entries", len(file_of), limits.MAX_ENTRIES, path)
    return file_of


def shard_path(index: str, name: str) -> str:
    if not re.fullmatch(r"[^/\\:\0\ud800-\udfff]+", name):
        raise CheckpointError(
            f"{index} names the shard {name!r:.80}, which does not lie beside it."
        )
    path = files.join(files.split(index)[0], name)
    if not files.is_file(path):
        raise CheckpointError(f"The shard {printable(path)} is missing. Put it beside {index}.")
    return path
