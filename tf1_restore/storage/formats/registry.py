"""The formats that are one file, by how its name ends. A new format is a module and a row here.

A module has `open_file(path)`, which gives a `Source`, if the format can be read. It has
`objection(name, entry)` and `write(stream, source, names, done)` if it can be exported.
An archive is no source itself: `storage/archives.py` leads to the model inside it.
"""

from __future__ import annotations

import importlib
import re
from typing import IO, TYPE_CHECKING, Callable, NamedTuple, Sequence, cast

from tf1_restore.storage.encoding.table import PART_OF_A_CHECKPOINT, is_table
from tf1_restore.storage.fs import files, inputs

if TYPE_CHECKING:
    from typing_extensions import Protocol

    from tf1_restore.core.index import Entry
    from tf1_restore.storage.source import Source

    class _FormatModule(Protocol):
        def open_file(self, path: str) -> Source: ...

        def objection(self, name: str, entry: Entry) -> str:
            """Says why the tensor cannot be written. It is empty if it can."""

        def write(
            self,
            stream: IO[bytes],
            source: Source,
            names: Sequence[str],
            done: Callable[[str], None],
        ) -> None:
            """Calls `done` with each name once its tensor is written."""


class Format(NamedTuple):
    """A file format: its module, and whether that can read and write it."""

    module_name: str
    reads: bool
    writes: bool
    # How such a file begins. People give these formats any name, also one of a checkpoint.
    signature: bytes | None = None

    def module(self) -> _FormatModule:
        """Imports the module only now, so that listing a checkpoint loads no NumPy."""
        return cast("_FormatModule", importlib.import_module(f"{__package__}.{self.module_name}"))


def _recognizable(module_name: str, signature: bytes) -> Format:
    return Format(module_name, reads=True, writes=False, signature=signature)


_PYTORCH = _recognizable(
    "pickled.pytorch",
    rb"\x80.(\x95.{8})?\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19|PK\x03\x04.{26}[^/]+/data\.pkl"
    rb"|(\./\./@PaxHeader\0.*)?sys_info\0",
)
_HDF5 = _recognizable("keras.weights", rb"\x89HDF\r\n|PK\x03\x04.{26}metadata\.json.*keras_version")
_ARRAYS = _recognizable("pickled.arrays", rb"\x93NUMPY|\x80[\x02-\x05][]}(c\x95]")
ARCHIVE = _recognizable("archive", rb"PK\x03\x04|\x1f\x8b\x08|\xfd7zXZ|BZh[1-9]|.{257}ustar")
_NPZ_BY_CONTENT = _recognizable("npz", rb"PK\x03\x04.{26}[ -~]+?\.npy(\x93NUMPY|\x01\0)")
# What a Hugging Face trainer saves beside its model.
_TRAINER_STATE = re.compile(
    r"(training_args|optimizer|scheduler|scaler|(rng_state|random_states)(_\d+)?)\.\w+"
)
# An index of a variant, such as `model.safetensors.index.fp16.json`.
_VARIANT = re.compile(r"(?<=\.index)\.\w+(?=\.json$)")
# The names under which a model is known only by its first bytes.
_MAY_HOLD_A_MODEL = re.compile(r"[^.]+|.+\.ckpt|.+\.pth?\.tar")
_SHARDS_OF = {
    ".safetensors.index.json": ".safetensors",
    ".bin.index.json": ".bin",
    ".weights.json": ".weights.h5",
}

FORMATS = {
    ".npz": Format("npz", reads=True, writes=True),
    ".safetensors": Format("safetensors", reads=True, writes=True),
    ".safetensors.index.json": Format("shard_index", reads=True, writes=False),
    ".bin.index.json": Format("shard_index", reads=True, writes=False),
    ".weights.json": Format("keras.weights", reads=True, writes=False),
    **dict.fromkeys((".pth", ".pt", ".bin"), _PYTORCH),
    **dict.fromkeys((".h5", ".hdf5", ".keras"), _HDF5),
    **dict.fromkeys((".npy", ".pkl", ".pickle"), _ARRAYS),
    **dict.fromkeys((".tar.gz", ".tgz", ".tar", ".zip", ".tar.bz2", ".tar.xz"), ARCHIVE),
    ".pb": Format("frozen_graph", reads=True, writes=False),
    ".pbtxt": Format("frozen_graph", reads=True, writes=False),
    ".json": Format("json_export", reads=False, writes=True),
    ".txt": Format("text_export", reads=False, writes=True),
}


def format_of(path: str) -> Format | None:
    """Gives the format that a path's extension stands for, if any."""
    name = _VARIANT.sub("", path.lower())
    return next((row for suffix, row in FORMATS.items() if name.endswith(suffix)), None)


def format_in(path: str) -> Format | None:
    """Gives the format of a file that exists. Its first bytes count for more than its name."""
    named = format_of(path)
    if (named and not named.signature) or PART_OF_A_CHECKPOINT.search(path):
        return named
    with files.File(path) as file:
        if is_table(file):
            return None
        head = file.read(0, min(file.size, 2048))
    rows = [row for row in FORMATS.values() if row.signature]
    if not named:  # a `.zip` with an `.npy` in it is an archive
        rows.insert(0, _NPZ_BY_CONTENT)
    found = next((row for row in rows if re.match(row.signature or b"", head, re.DOTALL)), None)
    # A zip that was packed again has its members in another order.
    is_repacked = found is ARCHIVE and head.startswith(b"PK") and named in (_PYTORCH, _HDF5)
    return named if is_repacked or (found is None and named is not _PYTORCH) else found


def is_readable(path: str) -> bool:
    row = format_of(path)
    return row is not None and row.reads


def models_in(directory: str) -> list[str]:
    """Lists the names of the files that may each hold a model. An index stands for its shards."""
    names = [name for name in files.list_dir(directory) if not name.startswith("._")]
    plain = {_VARIANT.sub("", name) for name in names}
    shards = [shard for index, shard in _SHARDS_OF.items() if any(n.endswith(index) for n in plain)]
    named = [
        name
        for name in names
        if is_readable(name) and format_of(name) is not ARCHIVE
        if not name.endswith((".pbtxt", *shards)) or f"{name}.index.json" in plain
        if not _TRAINER_STATE.fullmatch(name)
    ]
    if named:
        return named
    paths = {n: files.join(directory, n) for n in names if _MAY_HOLD_A_MODEL.fullmatch(n)}
    with inputs.job():  # a look at a file does not make it an input
        found = {name: format_in(path) for name, path in paths.items() if files.is_file(path)}
    return [name for name, row in found.items() if row and row is not ARCHIVE]
