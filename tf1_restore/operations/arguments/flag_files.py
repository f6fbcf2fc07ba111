"""Expands `--flagfile`, reading the file as editors and Windows save it."""

from __future__ import annotations

import re
from typing import Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.storage.fs import files
from tf1_restore.storage.text_file import read_lines

_FLAGFILE = re.compile(r"--?flagfile(?:=(.*))?", re.DOTALL)
_SETTING = re.compile(r"(--?\w+)(?:\s*=\s*|\s+)(.*)", re.DOTALL)
_QUOTED = re.compile(r"""(["'])([^"']*)\1""")


def expand_flag_files(arguments: Sequence[str], within: tuple[str, ...] = ()) -> list[str]:
    """Gives the words with each `--flagfile` replaced by the flags in that file.

    `within` has the files that are being expanded, so that one that names itself is read once.
    """
    expanded: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        found = _FLAGFILE.fullmatch(argument)
        if argument == "--":
            expanded += [argument, *rest]
        elif not found:
            expanded.append(argument)
        else:
            given = next(rest, " ") if found.group(1) is None else found.group(1)
            path = given and files.absolute(given)  # absl takes an empty name for no file
            if path and path not in within:
                lines = enumerate(read_lines(path), 1)
                words = (as_a_word(line, f"{path}, line {number}") for number, line in lines)
                expanded += expand_flag_files([word for word in words if word], (*within, path))
    return expanded


def as_a_word(line: str, place: str) -> str:
    """Gives a line as one word of a command line, or "" for a comment."""
    line = line.lstrip("\ufeff").strip()
    if line.startswith(("#", "//")):
        return ""
    if line.startswith(("\u2013", "\u2014")):
        raise UsageError(f"{place} begins with a dash character. Write -- instead.")
    setting = _SETTING.fullmatch(line)
    if not setting:
        return line
    quoted = _QUOTED.fullmatch(setting.group(2))
    return f"{setting.group(1)}={quoted.group(2) if quoted else setting.group(2)}"
