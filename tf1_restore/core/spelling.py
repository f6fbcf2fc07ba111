"""Writes an option the way that the user would type it, so that a fix can be pasted."""

from __future__ import annotations

import contextlib
import json
import shlex
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Iterator

from tf1_restore.core.options import OPTIONS, Form
from tf1_restore.core.wording import printable


@dataclass(frozen=True)
class Spelling:
    """How the user writes options: as a command's flags, as a training binary's, or in Python.

    Attributes:
        flag_prefix: What a training binary put before our flags. It is None for a command.
        python: Whether the keyword is shown after the flag.
    """

    flag_prefix: str | None = ""
    python: bool = False

    def flag_name(self, option: str) -> str:
        """Gives the option's flag, without its dashes."""
        if self.flag_prefix is None:
            return option
        return self.flag_prefix + (OPTIONS[option].training_flag or f"restore_{option}")

    def __call__(self, option: str, *values: str) -> str:
        """Gives the text that sets an option to the values, or switches it on if there are none."""
        flag = "--" + self.flag_name(option)
        flags = " ".join(f"{flag}={_shell_word(value)}" for value in values) or flag
        if not self.python:
            return flags
        return f"{flags}  (Python: {option}={_python_value(option, values)})"


def _python_value(option: str, values: tuple[str, ...]) -> str:
    if not values:
        return "True"
    if OPTIONS[option].form is Form.SHARE:
        return values[0]
    single = OPTIONS[option].form in (Form.CHOICE, Form.PATH)
    return printable(json.dumps(values[0] if single else values, ensure_ascii=False))


def _shell_word(value: str) -> str:
    """Quotes a value. One with a line break or a tab gets the escapes of bash and zsh."""
    if value.isprintable():
        return shlex.quote(value)
    plain = (c if c.isprintable() and c not in "\\'" else _in_bytes(c) for c in value)
    return f"$'{''.join(plain)}'"


def _in_bytes(character: str) -> str:
    return "".join(f"\\x{byte:02x}" for byte in character.encode("utf-8", "surrogateescape"))


PYTHON = Spelling(python=True)
COMMAND = Spelling(flag_prefix=None)

_current = ContextVar("spelling", default=PYTHON)


@contextlib.contextmanager
def spelled_as(spelling: Spelling) -> Iterator[None]:
    """Encloses calls whose options came from flags, so that their errors offer flags too."""
    token = _current.set(spelling)
    try:
        yield
    finally:
        _current.reset(token)


def current_spelling() -> Spelling:
    """Gives the spelling of the call that is under way. Whatever outlives the call keeps it."""
    return _current.get()
