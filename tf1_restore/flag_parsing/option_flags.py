"""The options as absl flags for training binaries, and the value of `--also`."""

from __future__ import annotations

import shlex
from typing import Any, Iterable, Sequence

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form
from tf1_restore.core.spelling import Spelling
from tf1_restore.flag_parsing.parser import Arguments, Parser, option_keywords
from tf1_restore.operations.arguments.parts import Part


def define_options(names: Iterable[str], spell: Spelling, flag_values: flags.FlagValues) -> None:
    for option in map(OPTIONS.__getitem__, names):
        name = spell.flag_name(option.name)
        if option.form is Form.SWITCH:
            flags.DEFINE_bool(name, False, option.help, flag_values=flag_values)
        elif option.form is Form.CHOICE:
            default = option.default if isinstance(option.default, str) else None
            flags.DEFINE_enum(name, default, option.choices, option.help, flag_values)
        elif option.form is Form.SHARE:
            flags.DEFINE_float(name, None, option.help, flag_values=flag_values)
        elif option.form is Form.PATH:
            flags.DEFINE_string(name, None, option.help, flag_values=flag_values)
        else:
            flags.DEFINE_multi_string(name, [], option.help, flag_values=flag_values)


def read_options(
    names: Iterable[str], spell: Spelling, flag_values: flags.FlagValues
) -> dict[str, Any]:
    """The keywords for the flags that were set."""
    ours = {name: flag_values[spell.flag_name(name)] for name in names}
    given = {name: f.value for name, f in ours.items() if f.present or f.value != f.default}
    return option_keywords(given)


def further_part(text: str, names: Sequence[str] = RESTORE_OPTIONS) -> Part:
    """The value of `--also`: a path and its own flags, quoted as in a shell."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # backslashes are text
    parser = Parser("--also")
    parser.add_paths("PATH", "*", example="")
    parser.add_options(*names)
    try:
        args = parser.read(list(words))
    except ValueError as error:
        raise UsageError(f"In the further source {text!r}: {error}") from None
    if len(args.paths) != 1:
        raise UsageError(f"The further source {text!r} must be one path, and then its flags.")
    return Part(args.paths[0], **args.options)


def sources_of(args: Arguments, paths: Sequence[str], names: Sequence[str]) -> list[Part]:
    """The options go with `paths`. Each `--also` goes by its own flags alone."""
    options = {name: value for name, value in args.options.items() if name in names}
    further = [further_part(text, names) for text in args.options.get("also", ())]
    return [*(Part(path, **options) for path in paths), *further]
