"""Writes an option the way that the user would type it, so that a fix can be pasted."""

from __future__ import annotations

import json
import shlex
from dataclasses import dataclass

from tf1_restore.core.options import OPTIONS, Form


@dataclass(frozen=True)
class Spelling:
    """The names that the options go by where this job was asked for."""

    flag_prefix: str | None = ""  # None: the flags of a command, not of a training binary
    python: bool = False

    def flag_name(self, option: str) -> str:
        if self.flag_prefix is None:
            return option
        return self.flag_prefix + (OPTIONS[option].training_flag or f"restore_{option}")

    def __call__(self, option: str, *values: str) -> str:
        """`option` set to the values, or switched on if there are none."""
        flag = "--" + self.flag_name(option)
        flags = " ".join(f"{flag}={shlex.quote(value)}" for value in values) or flag
        if not self.python:
            return flags
        return f"{flags}  (Python: {option}={_python_value(option, values)})"


def _python_value(option: str, values: tuple[str, ...]) -> str:
    if not values:
        return "True"
    if OPTIONS[option].form is Form.SHARE:
        return values[0]
    single = OPTIONS[option].form in (Form.CHOICE, Form.PATH)
    return json.dumps(values[0] if single else values, ensure_ascii=False)


PYTHON = Spelling(python=True)
COMMAND = Spelling(flag_prefix=None)
