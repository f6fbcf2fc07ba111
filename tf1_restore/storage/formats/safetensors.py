"""Reads and writes `.safetensors`. It has no checksums, so only sizes can be verified."""

from __future__ import annotations

import json
from typing import IO, Any, Callable, Iterator, Sequence

import numpy as np

from tf1_restore.core.dtypes import byte_size, item_size
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Entry, Hints
from tf1_restore.core.names import is_utf8
from tf1_restore.storage.formats.stored_arrays import SequentialSource
from tf1_restore.storage.fs import files, limits, read_ahead
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import allocate, as_bytes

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
    "float8_e5m2fnuz": "F8_E5M2FNUZ",
    "float8_e4m3fnuz": "F8_E4M3FNUZ",
}
_DTYPES = {code: dtype for dtype, code in DTYPE_CODES.items()}


class SafetensorsFile(SequentialSource):
    """Reads the tensors of one `.safetensors` file. Opening reads only its header."""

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
            # Parsing a header that is past the limit would take seconds.
            limits.check(
                "the number of entries", text.count(b'"data_offsets"'), limits.MAX_ENTRIES, path
            )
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
        """Builds the index, given where the data starts, and gives where the data must end."""
        metadata = header.pop(METADATA_KEY, None) or {}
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
        # `save_model` stores tied weights once, and notes each other name with the one it kept.
        for name, kept in metadata.items():
            if name not in index and name != "format" and kept in header:
                index[name] = Entry(index[kept].shape, index[kept].dtype, Hints(tied=True))
                self._offsets[name] = self._offsets[kept]
        self.index = index
        return start + position

    def extents(self, name: str) -> list[read_ahead.Extent]:
        return [read_ahead.Extent(self.prefix, self._offsets[name], self.byte_size(name))]

    def runs(self, name: str, counts: Sequence[int]) -> Iterator[np.ndarray]:
        offset = self._offsets[name]
        with read_ahead.reopened(self.prefix, self._identity) as file:
            for count in counts:
                run = allocate((count,), self.index[name].dtype)
                file.read_into(offset, as_bytes(run).data)
                offset += run.nbytes
                yield run


open_file = SafetensorsFile


def objection(name: str, entry: Entry) -> str:
    if name == METADATA_KEY or not is_utf8(name):
        return "the name is reserved, or is not UTF-8"
    return "" if entry.dtype in DTYPE_CODES else f"it has no {entry.dtype}"


def write(
    stream: IO[bytes], source: Source, names: Sequence[str], done: Callable[[str], None]
) -> None:
    header, end = {}, 0
    # Wide elements first, so that every tensor is aligned for readers that map the file.
    for name in sorted(names, key=lambda name: -item_size(source.index[name].dtype)):
        entry = source.index[name]
        offsets = [end, end + byte_size(entry)]
        header[name] = {
            "dtype": DTYPE_CODES[entry.dtype],
            "shape": entry.shape,
            "data_offsets": offsets,
        }
        end = offsets[1]
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    stream.write(len(text).to_bytes(8, "little") + text)
    for name in header:
        for chunk in source.chunks(name):
            stream.write(as_bytes(chunk).data)
        done(name)
