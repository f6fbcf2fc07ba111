"""The options as absl flags, shared by training binaries and by the commands."""

from __future__ import annotations

import shlex
from typing import Any, Iterable, Sequence

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form
from tf1_restore.core.spelling import COMMAND, Spelling
from tf1_restore.core.wording import did_you_mean
from tf1_restore.operations.arguments.parts import Part
from tf1_restore.planning.filters.patterns import split_list

_ALIAS = "restore_scopes"


def define_options(names: Iterable[str], spell: Spelling, flag_values: flags.FlagValues) -> None:
    for option in map(OPTIONS.__getitem__, names):
        name = spell.flag_name(option.name)
        if option.form is Form.SWITCH:
            flags.DEFINE_bool(name, False, option.help, flag_values=flag_values)
        elif option.form is Form.CHOICE:
            default = option.default if isinstance(option.default, str) else None
            flags.DEFINE_enum(name, default, option.choices, option.help, flag_values)
        elif option.form is Form.PATH:
            flags.DEFINE_string(name, None, option.help, flag_values=flag_values)
        else:
            flags.DEFINE_multi_string(name, [], option.help, flag_values=flag_values)
        if name == "include":  # so that a training binary's filters can be pasted
            flags.DEFINE_multi_string(_ALIAS, [], "The same as --include.", flag_values=flag_values)


def read_options(
    names: Iterable[str], spell: Spelling, flag_values: flags.FlagValues
) -> dict[str, Any]:
    """The keywords for the flags that were set."""
    options = {}
    for option in names:
        flag = flag_values[spell.flag_name(option)]
        value = flag.value
        form = OPTIONS[option].form
        if form in (Form.PATTERNS, Form.RULES):
            texts = [value] if isinstance(value, str) else value or []
            texts = [*texts, *((flag_values[_ALIAS].value or ()) if flag.name == "include" else ())]
            if form is Form.PATTERNS:
                texts = [item for text in texts for item in split_list(text)]
            value = [text for text in texts if text.strip()]
        if value not in ([], "", None) and (flag.present or value != flag.default):
            options[option] = value
    return options


def parse_strictly(arguments: Sequence[str], flag_values: flags.FlagValues) -> list[str]:
    """Gives the positional arguments. An unknown flag is an error that offers the nearest."""
    try:
        return list(flag_values(["tf1-restore", *arguments])[1:])
    except flags.UnrecognizedFlagError as error:
        known = [f"--{name}" for name in flag_values]
        wrong = f"--{error.flagname}"
        raise UsageError(f"There is no flag {wrong}.{did_you_mean(wrong, known)}") from None
    except flags.Error as error:
        raise UsageError(str(error)) from None


def further_part(text: str, names: Sequence[str] = RESTORE_OPTIONS) -> Part:
    """The value of `--also`: a path and its own flags, quoted as in a shell."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # backslashes are text
    flag_values = flags.FlagValues()
    flag_values.set_gnu_getopt(True)
    define_options(names, COMMAND, flag_values)
    try:
        paths = parse_strictly(list(words), flag_values)
    except ValueError as error:
        raise UsageError(f"In the further source {text!r}: {error}") from None
    if len(paths) != 1:
        raise UsageError(f"The further source {text!r} must be one path, and then its flags.")
    return Part(paths[0], **read_options(names, COMMAND, flag_values))
