"""Sizes past which a file is refused before memory is spent on it. See docs/formats.md."""

from __future__ import annotations

from typing import Sequence

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import printable

MAX_ENTRIES = 500_000
MAX_RANK = 32
MAX_NAME_BYTES = 4096
MAX_KEY_BYTES = 3 * MAX_NAME_BYTES  # a slice key escapes the name and adds its extents
MAX_INDEX_BYTES = 64 << 20
MAX_V1_BLOCK_BYTES = (2 << 30) + (1 << 20)  # TensorFlow's limit on one slice, and its neighbours
MAX_GRAPH_BYTES = (2 << 30) - 1  # protobuf's own limit
MAX_TEXT_BYTES = 128 << 20
MAX_STATE_FILE_BYTES = 4 << 20
MAX_SHARDS = 99_999
MAX_SLICES = 20_000
MAX_ELEMENTS = 1 << 48
MAX_MEMBERS = 100_000


def unpacked(packed_bytes: int) -> int:
    """Gives the most that a file may unpack to. Weights hardly compress, but zeros do."""
    return (512 << 20) + 100 * packed_bytes


def check(what: str, found: int, limit: int, path: str) -> None:
    """Raises if something that the file at `path` declares is over its limit."""
    if found > limit:
        raise CheckpointError(
            f"{path}: {printable(what)} is {found:,}, over the limit of {limit:,}."
        )


def checked_shape(sizes: Sequence[int], name: str, path: str) -> tuple[int, ...]:
    """Gives a stored shape as a tuple, once its rank and its sizes have proved possible."""
    if len(sizes) > MAX_RANK:
        check(f"the rank of {name}", len(sizes), MAX_RANK, path)
    count = 1
    for size in sizes:
        if type(size) is not int or size < 0:
            cause = f"{printable(name)} has an axis of size {size!r:.20}"
            raise CheckpointError(f"{path} is damaged: {cause}.")
        count *= size or 1
    if count > MAX_ELEMENTS:
        check(f"the element count of {name}", count, MAX_ELEMENTS, path)
    return tuple(sizes)


def checked_name(stored: bytes, path: str) -> str:
    """Decodes a stored name. Bytes that are not UTF-8 become surrogates, which a rewrite keeps."""
    check("the length of a name", len(stored), MAX_NAME_BYTES, path)
    return stored.decode("utf-8", "surrogateescape")
