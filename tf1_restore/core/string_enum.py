"""Enums whose members can stand wherever their strings did."""

from __future__ import annotations

import enum


class StringEnum(str, enum.Enum):
    """A member equals, hashes, prints and serializes as its value, on every Python."""

    def __str__(self) -> str:
        return str.__str__(self)

    def __repr__(self) -> str:
        return str.__repr__(self)
