"""The base of the enums that are stored or printed as text."""

from __future__ import annotations

import enum


class StringEnum(str, enum.Enum):
    """An enum whose members equal, hash, print and serialize as their values, on every Python."""

    def __str__(self) -> str:
        return str.__str__(self)

    def __repr__(self) -> str:
        return str.__repr__(self)
