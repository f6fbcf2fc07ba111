"""CRC32C, masked as TensorFlow's files hold it."""

from __future__ import annotations

from typing import Any

import google_crc32c

# Its early releases, which old Google Cloud clients bring, are built on cffi.
_TAKES_ONLY_BYTES = google_crc32c.extend.__module__ == "google_crc32c.cffi"


def extend(crc: int, data: Any) -> int:
    """`data` is bytes or a contiguous uint8 array: the release for Python 3.7 takes no other."""
    if not len(data):
        return crc
    return int(google_crc32c.extend(crc, bytes(data) if _TAKES_ONLY_BYTES else data))


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_bytes(crc: int) -> bytes:
    return masked(crc).to_bytes(4, "little")
