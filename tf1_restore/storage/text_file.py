"""Reads text as editors and Windows save it."""

from __future__ import annotations

import json
import re

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.fs import files, inputs, limits


def read_lines(path: str, limit: int = limits.MAX_TEXT_BYTES) -> list[str]:
    """Gives a file's lines, without their line breaks.

    Only CR and LF end a line, because a vocabulary's token may be U+2028.
    """
    inputs.report(path, copied=False)
    data = files.read_whole(path, limit)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CheckpointError(
            f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8."
        ) from None
    # A CRLF that was written in text mode on Windows gains a second CR.
    lines = re.split("\r?\r?\n" if "\n" in text else "\r", text)
    return lines if lines[-1] else lines[:-1]
