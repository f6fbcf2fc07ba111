"""CRC32C, masked as TensorFlow's files hold it."""

from __future__ import annotations

from typing import Any

import google_crc32c


def extend(crc: int, data: Any) -> int:
    """`data` is bytes or a contiguous uint8 array: the release for Python 3.7 takes no other."""
    return int(google_crc32c.extend(crc, data)) if len(data) else crc


def masked(crc: int) -> int:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_bytes(crc: int) -> bytes:
    return masked(crc).to_bytes(4, "little")
