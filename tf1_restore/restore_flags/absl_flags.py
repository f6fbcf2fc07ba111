"""Defines the options as absl flags, and reads their values back."""

from __future__ import annotations

import sys
import types
from typing import Sequence

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, Form, Option
from tf1_restore.core.spelling import Spelling
from tf1_restore.operations.arguments.command_line import flag_help, option_keywords
from tf1_restore.restore_flags.given import GivenFlags
from tf1_restore.restore_flags.mistakes import check_command_line


class FlagSet:
    """The flags that one call of `define` adds to a binary. Another prefix makes another set.

    Attributes:
        spell: Says what the flags are called.
        was_read: Whether the binary has called `restorer()` for this set.
    """

    def __init__(self, spell: Spelling, flag_values: flags.FlagValues) -> None:
        self.spell, self._flag_values = spell, flag_values
        self.was_read = False
        self._expanded: list[str] = []  # the words that absl parsed last, if it read a flag file
        self._file_lines: set[str] = set()

    @staticmethod
    def all_in(flag_values: flags.FlagValues) -> list[FlagSet]:
        """Gives the sets that have been defined."""
        every_flag = (flag_values[name] for name in flag_values)
        return [flag.flag_set for flag in every_flag if isinstance(flag, _SourceFlag)]

    def define(self) -> None:
        """Defines all the flags, or none if the binary has one of their names."""
        taken = set(self._flag_values)
        clashes = [name for name in self._names() if name in taken]
        if clashes:
            raise UsageError(
                f"This binary already defines --{', --'.join(clashes)}. Give ours a prefix: "
                'restore_flags.define(prefix="ft_") names them --ft_restore_from, --ft_exclude, ...'
            )
        for option in OPTIONS.values():
            if option.name == "source":
                flags.DEFINE_flag(_SourceFlag(self), self._flag_values)
            else:
                _define(option, self.spell.flag_name(option.name), self._flag_values)
        self._watch_flag_files()

    def _watch_flag_files(self) -> None:
        """Keeps what absl reads from flag files. A pipe or a relative path gives it only once."""
        read = self._flag_values.read_flags_from_files

        def read_and_keep(_: object, argv: Sequence[str], force_gnu: bool = True) -> list[str]:
            expanded = read(argv, force_gnu)
            self._file_lines = set(expanded).difference(argv)
            self._expanded = list(expanded) if list(argv) != expanded else []
            return expanded

        # `FlagValues` takes any attribute that is set for a flag, and TensorFlow wraps it.
        unwrapped = read.__self__  # type: ignore[attr-defined]
        vars(unwrapped)["read_flags_from_files"] = types.MethodType(read_and_keep, unwrapped)

    def read(self, argv: Sequence[str] | None) -> GivenFlags:
        """Gives what the user set, after a search of `argv` for what absl passed over."""
        words = self._expanded or list(sys.argv if argv is None else argv)[1:]
        loose_words = check_command_line(
            words, self._file_lines, self._names(), self.spell, self._flag_values
        )
        ours = {name: self._flag_values[self.spell.flag_name(name)] for name in OPTIONS}
        source = (ours.pop("source").value or "").strip()
        given = {name: f.value for name, f in ours.items() if f.present or f.value != f.default}
        return GivenFlags(
            self.spell, self.spell.flag_name("source"), source, option_keywords(given), loose_words
        )

    def _names(self) -> list[str]:
        return [self.spell.flag_name(name) for name in OPTIONS]


class _SourceFlag(flags.Flag):
    """`--restore_from`. It holds its set, which can so be found among the binary's own flags."""

    def __init__(self, flag_set: FlagSet) -> None:
        name, text = flag_set.spell.flag_name("source"), OPTIONS["source"].help
        super().__init__(flags.ArgumentParser(), flags.ArgumentSerializer(), name, None, text)
        self.flag_set = flag_set


def _define(option: Option, name: str, flag_values: flags.FlagValues) -> None:
    text = flag_help(option)
    if option.form is Form.SWITCH:
        flags.DEFINE_bool(name, False, text, flag_values=flag_values)
    elif option.form is Form.CHOICE:
        flags.DEFINE_enum(name, option.default, option.choices, text, flag_values)
    elif option.form is Form.SHARE:
        flags.DEFINE_float(name, None, text, flag_values=flag_values)
    elif option.form is Form.PATH:
        flags.DEFINE_string(name, None, text, flag_values=flag_values)
    else:
        flags.DEFINE_multi_string(name, [], text, flag_values=flag_values)
