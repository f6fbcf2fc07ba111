"""Writes tensors as `.npz`, `.safetensors`, `.json` or `.txt`, so that they read back exactly."""

from __future__ import annotations

import json
import re
import zipfile
from typing import IO, Any, Callable, Iterator, NamedTuple, Sequence

import numpy as np

from tf1_restore.errors import Error
from tf1_restore.planning.index import Entry, element_count
from tf1_restore.planning.text import printable, shape_text
from tf1_restore.storage.arrays import as_bytes, numbers
from tf1_restore.storage.dtypes import byte_size, item_size, needs_ml_dtypes, raw_code
from tf1_restore.storage.plain_json import plain
from tf1_restore.storage.safetensors import DTYPE_CODES, METADATA_KEY
from tf1_restore.storage.slices import CHUNK_ELEMENTS
from tf1_restore.storage.source import Source

# Unpacked by another tool, a member with such a name would land outside the folder.
_ESCAPING_NAME = re.compile(r"^/|^[A-Za-z]:|(^|/)\.\.(/|$)|[\\\0]")
_SURROGATE = re.compile("[\ud800-\udfff]")


_Done = Callable[[str], None]  # told of each tensor once it is written


class Format(NamedTuple):
    objection: Callable[[str, Entry], str]  # why a tensor cannot be written; empty if it can
    write: Callable[[IO[bytes], Source, Sequence[str], _Done], None]


def _no_dtype(entry: Entry) -> str:
    return f"it has no {entry.dtype}"


def _npz_objection(name: str, entry: Entry) -> str:
    if _ESCAPING_NAME.search(name) or _SURROGATE.search(name):
        return "the name is not safe as a path in a zip file"
    held = raw_code(entry.dtype) and not needs_ml_dtypes(entry.dtype) and entry.dtype[0] != "q"
    return "" if held else _no_dtype(entry)


def _write_npz(stream: IO[bytes], source: Source, names: Sequence[str], done: _Done) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            entry = source.index[name]
            dtype, chunks = np.dtype(raw_code(entry.dtype)), source.chunks(name)
            if entry.dtype == "string":
                strings = source.read(name).reshape(-1).tolist()
                if any(string.endswith(b"\0") for string in strings):
                    raise Error(
                        f".npz would drop the trailing NULs in {printable(name)}. Use .json."
                    )
                fixed = np.array(strings, "S")
                dtype, chunks = fixed.dtype, iter([fixed])
            header = {"descr": dtype.str, "fortran_order": False, "shape": entry.shape}
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                for chunk in chunks:
                    member.write(as_bytes(chunk).data)
            done(name)


def _safetensors_objection(name: str, entry: Entry) -> str:
    if name == METADATA_KEY or _SURROGATE.search(name):
        return "the name is reserved, or is not UTF-8"
    return "" if entry.dtype in DTYPE_CODES else _no_dtype(entry)


def _write_safetensors(
    stream: IO[bytes], source: Source, names: Sequence[str], done: _Done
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


def _text_objection(name: str, entry: Entry) -> str:
    return "" if raw_code(entry.dtype) else _no_dtype(entry)


def _nested(values: np.ndarray, spell: Callable[[Any], str]) -> Iterator[str]:
    """A nested list in pieces, so that only a chunk's worth of Python numbers exists at once."""
    if values.size <= CHUNK_ELEMENTS:
        yield spell(values.tolist())
        return
    stride = CHUNK_ELEMENTS // element_count(values.shape[1:])
    for start in range(0, len(values), stride or 1):
        yield ", " if start else "["
        if stride:
            yield spell(values[start : start + stride].tolist())[1:-1]
        else:
            yield from _nested(values[start], spell)
    yield "]"


def _as_json(values: Any) -> str:
    try:
        return json.dumps(values, allow_nan=False)
    except (TypeError, ValueError):
        return json.dumps(plain(values))


def _write_json(stream: IO[bytes], source: Source, names: Sequence[str], done: _Done) -> None:
    stream.write(b"{")
    for position, name in enumerate(names):
        entry = source.index[name]
        fields = f'"dtype": "{entry.dtype}", "shape": {list(entry.shape)}, "values": '
        stream.write(f"{',' if position else ''}\n{json.dumps(name)}: {{{fields}".encode())
        for piece in _nested(numbers(source.read(name), entry.dtype), _as_json):
            stream.write(piece.encode())
        stream.write(b"}")
        done(name)
    stream.write(b"\n}\n")


def _write_text(stream: IO[bytes], source: Source, names: Sequence[str], done: _Done) -> None:
    for name in names:
        entry = source.index[name]
        stream.write(f"{printable(name)} {shape_text(entry.shape)}\n".encode())
        for piece in _nested(numbers(source.read(name), entry.dtype), repr):
            stream.write(piece.encode())
        stream.write(b"\n")
        done(name)


FORMATS = {
    ".npz": Format(_npz_objection, _write_npz),
    ".safetensors": Format(_safetensors_objection, _write_safetensors),
    ".json": Format(_text_objection, _write_json),
    ".txt": Format(_text_objection, _write_text),
}
