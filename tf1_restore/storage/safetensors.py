"""Reads a `.safetensors` file. The format has no checksums, so only sizes can be verified."""

from __future__ import annotations

import json
from typing import Any, Iterator

import numpy as np

from tf1_restore.errors import CheckpointError
from tf1_restore.planning.index import Entry, element_count
from tf1_restore.storage import files, limits
from tf1_restore.storage.arrays import allocate, as_bytes
from tf1_restore.storage.dtypes import byte_size
from tf1_restore.storage.impostors import reject_impostor
from tf1_restore.storage.slices import Box, box_shape, chunk_boxes, whole
from tf1_restore.storage.source import Source

METADATA_KEY = "__metadata__"
DTYPE_CODES = {
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    "bfloat16": "BF16",
    "bool": "BOOL",
    "complex64": "C64",
    "float8_e5m2": "F8_E5M2",
    "float8_e4m3fn": "F8_E4M3",
}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}


class SafetensorsFile(Source):
    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._offsets: dict[str, int] = {}
        with files.File(path) as file:
            self._identity = file.identity
            length = int.from_bytes(file.read(0, 8), "little")
            if length > file.size:
                reject_impostor(file)
            limits.check("the size of its header", length, limits.MAX_INDEX_BYTES, path)
            text = file.read(8, length)
            try:
                end = self._describe(json.loads(text.decode("utf-8")), 8 + length)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                raise CheckpointError(f"{path} has a damaged header: {error!r:.200}.") from None
            file.require(end)
            if file.size > end:
                raise CheckpointError(
                    f"{path} is damaged: its tensors end at byte {end:,}, and it has "
                    f"{file.size:,}. Copy or download it again."
                )

    def _describe(self, header: dict[str, Any], start: int) -> int:
        header.pop(METADATA_KEY, None)
        limits.check("the number of entries", len(header), limits.MAX_ENTRIES, self.prefix)
        index, position = {}, 0
        for name, row in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            shape = limits.checked_shape(row["shape"], name, self.prefix)
            known = _DTYPES.get(row["dtype"])
            index[name] = Entry(shape, known or f"safetensors_{row['dtype']:.1s}")
            begin, end = map(int.__index__, row["data_offsets"])
            if (
                begin != position
                or end < begin
                or (known and end - begin != byte_size(index[name]))
            ):
                raise ValueError(f"the bytes of {name} do not match its shape and its neighbours")
            self._offsets[name], position = start + begin, end
        self.index = index
        return start + position

    def read(self, name: str) -> np.ndarray:
        shape = self.decodable(name).shape
        (flat,) = self._runs(name, [element_count(shape)])
        return flat.reshape(shape)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        boxes = chunk_boxes(whole(self.decodable(name).shape))
        return self._runs(name, [element_count(box_shape(box)) for box in boxes])

    def _runs(self, name: str, counts: list[int]) -> Iterator[np.ndarray]:
        offset = self._offsets[name]
        with files.reopened(self.prefix, self._identity) as file:
            for count in counts:
                run = allocate((count,), self.index[name].dtype)
                file.read_into(offset, as_bytes(run))
                offset += run.nbytes
                yield run
