"""Reads text as editors and Windows save it."""

from __future__ import annotations

import codecs

from tf1_restore.errors import CheckpointError
from tf1_restore.storage import files, limits

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_lines(path: str, limit: int = limits.MAX_TEXT_BYTES) -> list[str]:
    """The lines without their endings. Only CR and LF end one: a token may be U+2028."""
    data = files.read_whole(path, limit)
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CheckpointError(
            f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8."
        ) from None
    if "\0" in text[:4]:
        raise CheckpointError(f"{path} is binary, or UTF-16 with no mark. Save it as UTF-8.")
    # A CRLF that was written in text mode on Windows gains a second CR.
    ending = "\r\r\n" if text.count("\r\r\n") == text.count("\n") else "\r\n"
    lines = text.replace(ending, "\n").split("\n" if "\n" in text else "\r")
    return lines[:-1] if not lines[-1] else lines
