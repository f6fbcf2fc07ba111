"""Renders a value as JSON that any parser accepts."""

from __future__ import annotations

import dataclasses
import json
import re

_STRING = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")')


def dumps(value: object) -> str:
    """Gives the JSON text of plain data, dataclasses and arrays.

    NaN and the infinities become strings, a complex number becomes a pair, and bytes become text.
    """
    text = json.dumps(value, default=_as_plain_data)
    if "NaN" not in text and "Infinity" not in text:
        return text
    # The encoder has no hook for floats, so the bare words are quoted wherever no string is open.
    pieces = _STRING.split(text)
    pieces[::2] = map(_with_constants_quoted, pieces[::2])
    return "".join(pieces)


def _with_constants_quoted(text: str) -> str:
    quoted = text.replace("NaN", '"NaN"').replace("Infinity", '"Infinity"')
    return quoted.replace('-"Infinity"', '"-Infinity"')


def fields_of(result: object) -> dict[str, object]:
    """Gives a dataclass's fields, without those that play no part in comparing two results."""
    fields = dataclasses.fields(result)  # type: ignore[arg-type]
    return {field.name: getattr(result, field.name) for field in fields if field.compare}


def _as_plain_data(value: object) -> object:
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if hasattr(value, "tolist"):
        return value.tolist()
    return fields_of(value)
