"""Base-128 integers, as tables and string tensors hold them."""

from __future__ import annotations


def encode(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def decode(data: bytes, position: int) -> tuple[int, int]:
    """Gives the value and the position after it. Raises IndexError if there is no whole varint."""
    value = 0
    for shift in range(0, 70, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise IndexError("a varint is longer than ten bytes")
