"""How a bundle lays out string and variant tensors, whose checksums are not of their bytes."""

from __future__ import annotations

import struct
from typing import Sequence

from tf1_restore.storage.encoding import checksum, varint


def encode_strings(strings: Sequence[bytes]) -> tuple[bytes, int]:
    """Gives the stored bytes of a string tensor, and their unmasked CRC."""
    lengths = [len(string) for string in strings]
    crc = _lengths_crc(lengths, "<")
    body = checksum.masked_bytes(crc) + b"".join(strings)
    return b"".join(map(varint.encode, lengths)) + body, checksum.extend(crc, body)


def decode_strings(data: bytes, count: int, byte_order: str) -> tuple[list[bytes], int]:
    """Gives the strings and their unmasked CRC. Raises IndexError if the layout is broken."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = varint.decode(data, position)
        lengths.append(length)
    if position + 4 + sum(lengths) != len(data):
        raise IndexError("the lengths do not add up")
    crc = checksum.extend(_lengths_crc(lengths, byte_order), data[position:])
    strings, position = [], position + 4
    for length in lengths:
        strings.append(data[position : position + length])
        position += length
    return strings, crc


def variants_crc(data: bytes, count: int, byte_order: str) -> int:
    """Gives the unmasked CRC of a variant tensor. Raises IndexError if the layout is broken."""
    crc = position = 0
    for _ in range(count):
        length, position = varint.decode(data, position)
        end = position + length + 4
        if end > len(data):
            raise IndexError("an element runs past the end")
        crc = checksum.extend(crc, struct.pack(f"{byte_order}Q", length) + data[position:end])
        position = end
    if position != len(data):
        raise IndexError("the lengths do not add up")
    return crc


def _lengths_crc(lengths: Sequence[int], byte_order: str) -> int:
    words = "".join("I" if length < 1 << 32 else "Q" for length in lengths)
    return checksum.extend(0, struct.pack(byte_order + words, *lengths))
