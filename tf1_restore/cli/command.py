"""What the commands share: declaring flags, parsing them, and `--help`."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from absl import flags

from tf1_restore.cli.main import COMMANDS, FINE
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import FILTERS
from tf1_restore.core.spelling import COMMAND as SPELLING
from tf1_restore.flag_parsing.flag_files import expand_flag_files
from tf1_restore.flag_parsing.option_flags import (
    define_options,
    further_part,
    parse_strictly,
    read_options,
)
from tf1_restore.operations.arguments.parts import Part


class Flag(NamedTuple):
    kind: str  # the name of one of absl's DEFINE_ functions
    help: str
    default: Any = None
    required: bool = False


def switch(text: str, default: bool = False) -> Flag:
    return Flag("bool", text, default)


JSON = {"json": switch("Print JSON.")}
OVERWRITE = {"overwrite": switch("Replace an existing output.")}


@dataclass(frozen=True)
class Call:
    """One parsed command line."""

    paths: list[str]
    flags: Any  # the command's own, as attributes
    options: dict[str, Any]  # the shared options that were set, as keywords

    def sources(self, paths: Sequence[str], names: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        """The sources and their shared options. Each `--also` goes by its own flags alone."""
        options = {name: value for name, value in self.options.items() if name != "_spell"}
        further = [further_part(text, names) for text in options.pop("also", ())]
        return [*(Part(path, **options) for path in paths), *further], {"_spell": SPELLING}


@dataclass(frozen=True)
class Command:
    run: Callable[[Call], int]
    arguments: str  # as in the usage line: "PATH [PATTERN...]"
    example: str
    options: Sequence[str] = FILTERS
    own_flags: Mapping[str, Flag] = field(default_factory=dict)

    def flag_values(self) -> flags.FlagValues:
        values = flags.FlagValues()
        values.set_gnu_getopt(True)
        for name, flag in self.own_flags.items():
            getattr(flags, f"DEFINE_{flag.kind}")(name, flag.default, flag.help, flag_values=values)
        define_options(self.options, SPELLING, values)
        return values

    def invoke(self, name: str, arguments: list[str]) -> int:
        values = self.flag_values()
        if {"--help", "-h", "-help"}.intersection(arguments):
            print(self._help(name, values))
            return FINE
        paths = parse_strictly(expand_flag_files(arguments), values)
        words = self.arguments.split()
        least = sum(not word.startswith("[") for word in words)
        if len(paths) < least or (len(paths) > len(words) and "..." not in self.arguments):
            raise UsageError(
                f"Expected {self.arguments or 'only flags'}, and found {paths or 'nothing'}. "
                f"For example:\n  tf1-restore {name} {self.example}"
            )
        for flag_name, flag in self.own_flags.items():
            if flag.required and not values[flag_name].value:
                raise UsageError(f"--{flag_name} is required: {flag.help}")
        options = read_options(self.options, SPELLING, values)
        return self.run(Call(paths, values, {**options, "_spell": SPELLING}))

    def _help(self, name: str, values: flags.FlagValues) -> str:
        lines = [
            f"usage: tf1-restore {name} {self.arguments} [FLAGS]",
            "",
            COMMANDS[name] + ".",
            "",
        ]
        for flag in (values[flag_name] for flag_name in values):
            label = f"--{'no' if flag.default is True else ''}{flag.name}"
            text = textwrap.wrap(flag.help.partition(";\n")[0], 54, break_on_hyphens=False)
            lines.append(f"  {label + ('' if flag.boolean else '='):24}" + f"\n{'':26}".join(text))
        return "\n".join([*lines, "", "example:", f"  tf1-restore {name} {self.example}"])
