"""Parses a command's words, and those of a further source in `--also`, with argparse."""

from __future__ import annotations

import argparse
import functools
import shlex
from typing import Any, Mapping, NoReturn, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form, Option
from tf1_restore.core.wording import did_you_mean
from tf1_restore.operations.arguments.flag_files import expand_flag_files
from tf1_restore.operations.arguments.parts import Part
from tf1_restore.planning.filters.patterns import split_list

_HELP = functools.partial(argparse.RawDescriptionHelpFormatter, max_help_position=28, width=80)
_LISTS = (Form.PATTERNS, Form.WORDS, Form.RULES)


class Arguments(argparse.Namespace):
    """A parsed command line. Each of the command's own flags is an attribute too.

    Attributes:
        paths: The words that are no flags.
        options: The options that were set, as keywords for an operation.
    """

    paths: list[str]
    options: dict[str, Any]

    def keywords(self, *names: str) -> dict[str, Any]:
        """Gives these flags' values as keywords."""
        return {name: getattr(self, name) for name in names}


class Parser(argparse.ArgumentParser):
    """The parser of one command. Paths may stand between flags, and a mistake is a `UsageError`."""

    def __init__(self, prog: str) -> None:
        super().__init__(prog, formatter_class=_HELP, add_help=False, allow_abbrev=False)
        self._option_names: list[str] = []
        self._path_names = "PATH"
        self._path_count: int | str = "*"
        self._takes_a_script = False

    def add_paths(self, names: str, count: int | str, example: str) -> None:
        """Says which paths the command takes.

        Args:
            names: What the usage line calls them.
            count: How many there are: a number, "+" for at least one, or "*" for any.
            example: The words after the command's name in an example.
        """
        self._path_names, self._path_count = names, count
        self.usage = f"{self.prog} {names} [FLAGS]"
        self.epilog = f"example:\n  {self.prog} {example}"

    def add_script(self, example: str) -> None:
        """Says that the command's flags are followed by a script and its own arguments."""
        self.add_paths("SCRIPT", "+", example)
        self.usage = f"{self.prog} [FLAGS] [--] (SCRIPT | -m MODULE) [ITS ARGUMENTS]"
        self._takes_a_script = True

    def split(self, words: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        """Gives the words that are the command's own, and those that are a script's."""
        if not self._takes_a_script:
            return words, ()
        with_a_value = {
            "--flagfile",
            *(n for a in self._actions if a.nargs != 0 for n in a.option_strings),
        }
        end = 0
        while words[end:] and words[end].startswith("-") and words[end] not in ("--", "-m"):
            end += 2 if words[end] in with_a_value else 1
        return words[:end], words[end + 1 :] if words[end : end + 1] == ["--"] else words[end:]

    def add_switch(self, flag: str, text: str, default: bool = False) -> None:
        """Adds a flag without a value. If it is on by default, `--noNAME` turns it off."""
        switch = self.add_argument(flag, action="store_true", default=default, help=text)
        if default:
            off = f"--no{switch.dest}"
            self.add_argument(off, action="store_false", dest=switch.dest, help=argparse.SUPPRESS)

    def add_options(self, *names: str) -> None:
        """Adds the flags of these options. Their values arrive in `Arguments.options`."""
        for name in names:
            add_option(self, OPTIONS[name], f"--{name}")
            self._option_names.append(name)

    def flags(self) -> list[argparse.Action]:
        return list(self._actions)

    def read(self, words: Sequence[str]) -> Arguments:
        """Parses the words. All that follow `--` are paths."""
        words, script = self.split(words)
        words = expand_flag_files(words)
        end = words.index("--") if "--" in words else len(words)
        for word in words[:end]:
            if word.startswith("--") and word.partition("=")[2] == "--":
                # Before Python 3.13, argparse drops that value without a word.
                raise UsageError(f"{word}: two dashes alone cannot be a flag's value.")
        # Paths are what argparse leaves over, since a positional argument takes only one run.
        args, rest = self.parse_known_args(words[:end], Arguments())
        self._refuse_unknown_flags(rest)
        for action in self._actions:
            if action.required and not getattr(args, action.dest):
                raise UsageError(f"{action.option_strings[0]} is empty. {action.help}")
        args.paths = [*rest, *words[end + 1 :], *script]
        self._check_count(args.paths)
        args.options = option_keywords(args.keywords(*self._option_names))
        return args

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def _refuse_unknown_flags(self, words: Sequence[str]) -> None:
        for word in words:
            if word.startswith("-") and word != "-":
                flag = word.partition("=")[0]
                known = [name for action in self._actions for name in action.option_strings]
                raise UsageError(f"There is no flag {flag}.{did_you_mean(flag, known)}")

    def _check_count(self, paths: list[str]) -> None:
        count = self._path_count
        if count not in ("*", len(paths)) and not (count == "+" and paths):
            raise UsageError(
                f"Expected {self._path_names}, and found {paths or 'nothing'}. For {self.epilog}"
            )


def add_option(parser: argparse.ArgumentParser, option: Option, flag: str) -> None:
    """Adds an option to any argparse parser, as `flag`. Its value is None unless it is given."""
    add = functools.partial(parser.add_argument, flag, help=flag_help(option).replace("%", "%%"))
    if option.form is Form.SWITCH:
        add(action="store_true", default=None)
    elif option.form is Form.CHOICE:
        add(choices=option.choices)
    elif option.form is Form.SHARE:
        add(type=float)
    elif option.form is Form.PATH:
        add()
    else:
        add(action="append")


def flag_help(option: Option) -> str:
    """Gives a flag's help. The parsers themselves show the choices of a CHOICE."""
    if option.form is Form.WORDS:
        return f"{option.help} They are {', '.join(option.choices)}."
    return option.help


def option_keywords(values: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the keywords for what the options' flags hold. An empty flag counts as not given."""
    keywords = {}
    for name, value in values.items():
        form = OPTIONS[name].form
        if form in _LISTS:
            texts = [value] if isinstance(value, str) else value or []
            if form is not Form.RULES:
                texts = [item for text in texts for item in split_list(text)]
            value = [text for text in texts if text.strip()]
        if value not in ([], "", None):
            keywords[name] = value
    return keywords


def further_part(text: str, names: Sequence[str] = RESTORE_OPTIONS) -> Part:
    """Parses the value of `--also`: a path and its own flags, quoted as in a shell."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # backslashes are text
    parser = Parser("--also")
    parser.add_options(*names)
    try:
        args = parser.read(list(words))
    except ValueError as error:
        raise UsageError(f"In the further source {text!r}: {error}") from None
    if len(args.paths) != 1:
        raise UsageError(f"The further source {text!r} must be one path, and then its flags.")
    return Part(args.paths[0], **args.options)


def sources_of(args: Arguments, paths: Sequence[str], names: Sequence[str]) -> list[Part]:
    """Gives a command's sources: `paths` with its options, and each `--also` with its own."""
    options = {name: value for name, value in args.options.items() if name in names}
    further = [further_part(text, names) for text in args.options.get("also", ())]
    return [*(Part(path, **options) for path in paths), *further]
