"""An argparse parser that knows the table of options, and takes flags as absl spells them."""

from __future__ import annotations

import argparse
import functools
import re
from typing import Any, Mapping, NoReturn, Sequence

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, Form
from tf1_restore.core.wording import did_you_mean
from tf1_restore.flag_parsing.flag_files import expand_flag_files
from tf1_restore.planning.filters.patterns import split_list

_DASHES = "--\0"  # stands in for a value of "--", which argparse drops before Python 3.13
_BAD_VALUE = re.compile(r"argument (\S+): (invalid [\w ]+): '(.*?)'")
_HELP = functools.partial(argparse.RawDescriptionHelpFormatter, max_help_position=28, width=80)


class Arguments(argparse.Namespace):
    paths: list[str]
    options: dict[str, Any]  # the table's options that were set, as keywords

    def keywords(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str) -> None:
        super().__init__(prog, formatter_class=_HELP, add_help=False, allow_abbrev=False)
        self.register("type", None, lambda text: "--" if text == _DASHES else text)
        self.register("type", int, flags.IntegerParser().parse)
        self._options: list[str] = []

    def add_paths(self, names: str, nargs: int | str, example: str) -> None:
        """The positional arguments: their names in the usage line, and argparse's count."""
        self.add_argument("paths", nargs=nargs, metavar=names, default=[], help=argparse.SUPPRESS)
        self._paths, self.usage = names, f"{self.prog} {names} [FLAGS]"
        self.epilog = f"example:\n  {self.prog} {example}"

    def add_switch(self, flag: str, text: str, default: bool | None = False) -> None:
        self.add_argument(flag, action="store_true", default=default, help=text)

    def add_options(self, *names: str) -> None:
        for option in map(OPTIONS.__getitem__, names):
            self._options.append(option.name)
            flag, text = f"--{option.name}", option.help.replace("%", "%%")
            if option.form is Form.SWITCH:
                self.add_switch(flag, text, default=None)
            elif option.form is Form.SHARE:
                self.add_argument(flag, type=float, help=text)
            else:
                # The alias lets a training binary's filters be pasted.
                both = [flag, "--restore_scopes"] if flag == "--include" else [flag]
                action = "store" if option.form in (Form.CHOICE, Form.PATH) else "append"
                self.add_argument(*both, action=action, choices=option.choices or None, help=text)

    def arguments(self) -> list[argparse.Action]:
        return list(self._actions)

    def read(self, words: Sequence[str]) -> Arguments:
        """`parse_args`, after absl has put each flag in the form that every argparse reads."""
        given, paths = self._split(words)
        args, line = Arguments(), []
        for flag, action in self._option_string_actions.items():
            value = given[flag[2:]].value
            if action.required and not (value and value[-1]):
                raise UsageError(f"{flag} is required: {action.help}")
            if isinstance(value, bool):
                setattr(args, action.dest, value)
            else:
                line += [f"{flag}={_DASHES if text == '--' else text}" for text in value or ()]
        line += ["--", *(_DASHES if path == "--" else path for path in paths)] if paths else []
        try:
            self.parse_args(line, args)
        except UsageError as error:
            bad = _BAD_VALUE.sub(r"\1=\3: \2", str(error))
            count = f"Expected {self._paths}, and found {paths or 'nothing'}. For {self.epilog}"
            raise UsageError(bad if str(error).startswith("argument ") else count) from None
        args.options = option_keywords(args.keywords(*self._options))
        return args

    def _split(self, words: Sequence[str]) -> tuple[flags.FlagValues, list[str]]:
        given = flags.FlagValues()
        given.set_gnu_getopt(True)
        for flag, action in self._option_string_actions.items():
            define = flags.DEFINE_bool if action.nargs == 0 else flags.DEFINE_multi_string
            define(flag[2:], None, "", flag_values=given)
        try:
            return given, given([self.prog, *expand_flag_files(words)])[1:]
        except flags.UnrecognizedFlagError as error:
            wrong, known = f"--{error.flagname}", self._option_string_actions
            raise UsageError(f"There is no flag {wrong}.{did_you_mean(wrong, known)}") from None
        except (flags.Error, ValueError) as error:
            raise UsageError(str(error)) from None

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def option_keywords(values: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for what the options' flags hold. An empty flag is one that was not given."""
    keywords = {}
    for name, value in values.items():
        form = OPTIONS[name].form
        if form in (Form.PATTERNS, Form.RULES):
            texts = [value] if isinstance(value, str) else value or []
            if form is Form.PATTERNS:
                texts = [item for text in texts for item in split_list(text)]
            value = [text for text in texts if text.strip()]
        if value not in ([], "", None):
            keywords[name] = value
    return keywords
