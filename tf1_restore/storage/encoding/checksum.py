"""CRC32C, masked as TensorFlow's files hold it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import google_crc32c

if TYPE_CHECKING:
    import numpy as np

# Its early releases, which old Google Cloud clients bring, are built on cffi.
_TAKES_ONLY_BYTES = google_crc32c.extend.__module__ == "google_crc32c.cffi"


def extend(crc: int, data: bytes | np.ndarray) -> int:
    """Continues a CRC over more data. An array must be contiguous uint8, for Python 3.7's sake."""
    if not len(data):
        return crc
    return int(google_crc32c.extend(crc, bytes(data) if _TAKES_ONLY_BYTES else data))


def masked(crc: int) -> int:
    """Scrambles a CRC as LevelDB does, so that data which holds CRCs gets a sound one itself."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_bytes(crc: int) -> bytes:
    return masked(crc).to_bytes(4, "little")
