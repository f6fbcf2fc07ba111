"""Opens a source from whatever the caller has."""

from __future__ import annotations

from types import MappingProxyType
from typing import TYPE_CHECKING, Callable, Mapping

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import NoCheckpointError
from tf1_restore.core.index import Entry
from tf1_restore.storage.archives import through_archives
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.bundle import Bundle
from tf1_restore.storage.checkpoint.state_file import STATE_FILE
from tf1_restore.storage.checkpoint.v1 import V1Checkpoint
from tf1_restore.storage.formats.registry import ARCHIVE, format_in
from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.source import Source

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike
    from typing_extensions import TypeAlias


class Checkpoint:
    """What `open_checkpoint` gives. It holds no file open, and it can be a source.

    Example:
        >>> checkpoint = tr.open_checkpoint("run/")
        >>> checkpoint.prefix.endswith("model.ckpt"), sorted(checkpoint.index)
        (True, ['body/w', 'head/w'])
    """

    def __init__(self, source: Source) -> None:
        self._source = source

    @property
    def prefix(self) -> str:
        """What the path resolved to."""
        return self._source.label

    @property
    def index(self) -> Mapping[str, Entry]:
        """Each tensor's name, with its `Entry`."""
        return MappingProxyType(self._source.index)

    def read(self, name: str) -> np.ndarray:
        """Gives a tensor as an array that the caller owns, with its checksum verified.

        A scalar is a 0-d array, and a string tensor holds `bytes`. Quantized dtypes come as plain
        integers. bfloat16 comes as `ml_dtypes.bfloat16`. Without that extra (see
        docs/guide.md), it comes as float32 with the same values.

        Args:
            name: The tensor's name in the checkpoint.

        Example:
            >>> tr.open_checkpoint("run/").read("head/w").shape
            (4, 2)
        """
        from tf1_restore.storage.tensors.arrays import for_caller

        key = self._source.key(name)
        return for_caller(self._source.read(key), self._source.index[key].dtype)

    def __repr__(self) -> str:
        return f"<Checkpoint {self.prefix}: {len(self.index)} tensors>"


StoredSource: TypeAlias = "Path | Checkpoint | Mapping[str, ArrayLike]"


def open_checkpoint(path: Path) -> Checkpoint:
    """Opens a checkpoint and gives a `Checkpoint`. Only the index is read.

    Args:
        path: A directory, a prefix, any of the checkpoint's files, an archive, or a file in one of
            the formats in docs/formats.md.

    Example:
        >>> tr.open_checkpoint("run/").index["body/w"].shape
        (3, 4)
    """
    return Checkpoint(open_source(path))


def open_source(source: StoredSource | Source) -> Source:
    """Opens any source, and records its files as inputs of the running job."""
    opened = opener(source)[1]()
    inputs.report(*opened.paths)
    if opened.saver_path:
        inputs.report(*locating.graph_paths(opened.prefix))
        inputs.report(files.join(files.split(opened.prefix)[0], STATE_FILE), copied=False)
    return opened


def opener(source: StoredSource | Source) -> tuple[str, Callable[[], Source]]:
    """Gives what a source resolves to, and a function that opens it. Only that reads the index."""
    if isinstance(source, Mapping):
        from tf1_restore.storage.formats.memory import ArraySource

        source = ArraySource(source)
    if isinstance(source, (Source, Checkpoint)):
        opened = source._source if isinstance(source, Checkpoint) else source
        return opened.prefix, lambda: opened
    path, unpacked = through_archives(files.absolute(source))
    if unpacked is None:
        return _opener_at(path)
    with unpacked.named_in_errors():
        prefix, open_it = _opener_at(path)
        unpacked.require_no_link(prefix)
    if not prefix.startswith(unpacked.folder):
        raise NoCheckpointError(f"{unpacked.archive} holds only a state file, and no checkpoint.")

    def open_unpacked() -> Source:
        with unpacked.named_in_errors():
            opened = open_it()
        opened.in_archive, opened.paths = unpacked.label, [*opened.paths, unpacked.archive]
        return opened

    return unpacked.label(prefix), open_unpacked


def _opener_at(path: str) -> tuple[str, Callable[[], Source]]:
    part_of_a_model = path.endswith((*locating.SAVED_MODEL_FILES, "tfhub_module.pb"))
    row = format_in(path) if files.is_file(path) and not part_of_a_model else None
    if (
        row
        and row.reads
        and row is not ARCHIVE
        and not (row.signature and files.is_file(f"{path}.index"))
    ):
        return path, lambda: row.module().open_file(path)
    try:
        location = locating.locate(path)
    except NoCheckpointError:
        lone = locating.lone_model_in(path)
        if lone is None:
            raise
        return _opener_at(lone)
    return location.prefix, lambda: open_location(location)


def open_location(location: locating.Location) -> Source:
    if location.is_v2:
        return Bundle(location.prefix)
    return V1Checkpoint(location.prefix, location.v1_shard_count)
