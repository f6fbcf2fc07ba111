"""Adds the options to an argparse parser as training flags, and reads their values back."""

from __future__ import annotations

import argparse

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS
from tf1_restore.core.spelling import Spelling
from tf1_restore.operations.arguments.command_line import add_option, option_keywords
from tf1_restore.restore_flags.given import GivenFlags


def add_flags(parser: argparse.ArgumentParser, spell: Spelling) -> None:
    """Adds all the flags, or none if the parser has one of their names."""
    flags = {f"--{spell.flag_name(name)}": option for name, option in OPTIONS.items()}
    taken = {
        name for action in parser._actions for name in (*action.option_strings, f"--{action.dest}")
    }
    clashes = [flag for flag in flags if flag in taken]
    if clashes:
        raise UsageError(
            f"This parser already has {', '.join(clashes)}. Give ours a prefix: "
            'add_arguments(parser, prefix="ft_") names them --ft_restore_from, --ft_exclude, ...'
        )
    for flag, option in flags.items():
        add_option(parser, option, flag)


def read_flags(args: argparse.Namespace, spell: Spelling) -> GivenFlags:
    values = {name: getattr(args, _attribute(spell, name)) for name in OPTIONS}
    source = (values.pop("source") or "").strip()
    return GivenFlags(spell, spell.flag_name("source"), source, option_keywords(values))


def prefixes_in(args: argparse.Namespace) -> list[str]:
    """The prefix of each set of our flags that the parsed arguments hold."""
    last = Spelling().flag_name("dry_run")
    prefixes = (name[: -len(last)] for name in vars(args) if name.endswith(last))
    return [
        p for p in prefixes if all(hasattr(args, _attribute(Spelling(p), name)) for name in OPTIONS)
    ]


def _attribute(spell: Spelling, option: str) -> str:
    return spell.flag_name(option).replace("-", "_")
