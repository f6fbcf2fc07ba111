"""`tf1-restore completion`."""

from __future__ import annotations

import argparse

from tf1_restore.cli import screen
from tf1_restore.cli.main import COMMANDS, FINE, parser_for
from tf1_restore.core.errors import MissingDependencyError, UsageError
from tf1_restore.core.roles import Role
from tf1_restore.flag_parsing.parser import Arguments, Parser

_SHELLS = ("bash", "zsh")
_PATHS_IN_ZSH = 8
_FILES = "html write_mapping rename_file sample checkpoint output ckpt_path save_path".split()


def add_arguments(parser: Parser) -> None:
    parser.add_paths("SHELL", 1, "bash >> ~/.bash_completion")


def run(args: Arguments) -> int:
    (shell,) = args.paths
    if shell not in _SHELLS:
        raise UsageError(f"The shell must be {' or '.join(_SHELLS)}, not {shell!r}.")
    try:
        import shtab
    except ImportError:
        raise MissingDependencyError(
            "Completion needs shtab: pip install 'tf1_restore[completion]'"
        ) from None
    program = argparse.ArgumentParser("tf1-restore")
    program.add_argument("--version", action="store_true", help="Print the version.")
    commands = program.add_subparsers()
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        for action in parser_for(name).arguments():
            _describe(command, action, shtab.FILE)
    script = shtab.complete(program, shell)
    if args.json:
        screen.print_json({"script": script})
    else:
        print(script)
    return FINE


def _describe(command: argparse.ArgumentParser, action: argparse.Action, files: object) -> None:
    """The commands' own parsers hide their paths from the help, and so from shtab."""
    flags, choices = action.option_strings, action.choices
    if action.nargs == 0:
        command.add_argument(*flags, action="store_true", help=action.help)
    elif action.metavar == "SHELL":
        command.add_argument("shell", choices=_SHELLS)
    elif flags:
        choices = [role.value for role in Role] if action.dest == "roles" else choices
        added = command.add_argument(*flags, action="append", choices=choices, help=action.help)
        vars(added).update({"complete": files} if action.dest in _FILES else {})
    else:
        # For zsh, shtab takes "*" to mean one.
        for nargs in (*[None] * _PATHS_IN_ZSH, "*"):
            vars(command.add_argument("path", nargs=nargs))["complete"] = files
