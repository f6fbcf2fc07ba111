"""The formats that are one file, by how its name ends. A new format is a module and a row here.

A module has `open_file(path)`, which gives a `Source`, if the format can be read. It has
`objection(name, entry)` and `write(stream, source, names, done)` if it can be exported.
"""

from __future__ import annotations

import importlib
from typing import IO, TYPE_CHECKING, Callable, NamedTuple, Sequence, cast

if TYPE_CHECKING:
    from typing_extensions import Protocol

    from tf1_restore.core.index import Entry
    from tf1_restore.storage.source import Source

    class _FormatModule(Protocol):
        def open_file(self, path: str) -> Source: ...

        def objection(self, name: str, entry: Entry) -> str:
            """Why the tensor cannot be written; empty if it can."""

        def write(
            self,
            stream: IO[bytes],
            source: Source,
            names: Sequence[str],
            done: Callable[[str], None],
        ) -> None:
            """Calls `done` with each name once its tensor is written."""


class Format(NamedTuple):
    module_name: str
    reads: bool
    writes: bool

    def module(self) -> _FormatModule:
        """Imported on use, so that listing a checkpoint loads no NumPy."""
        return cast("_FormatModule", importlib.import_module(f"{__package__}.{self.module_name}"))


FORMATS = {
    ".npz": Format("npz", reads=True, writes=True),
    ".safetensors": Format("safetensors", reads=True, writes=True),
    ".pb": Format("frozen_graph", reads=True, writes=False),
    ".pbtxt": Format("frozen_graph", reads=True, writes=False),
    ".json": Format("json_export", reads=False, writes=True),
    ".txt": Format("text_export", reads=False, writes=True),
}


def format_of(path: str) -> Format | None:
    return next((row for ending, row in FORMATS.items() if path.lower().endswith(ending)), None)


def is_readable(path: str) -> bool:
    row = format_of(path)
    return row is not None and row.reads
