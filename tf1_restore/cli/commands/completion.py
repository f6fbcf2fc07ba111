"""`tf1-restore completion`."""

from __future__ import annotations

import argparse

from tf1_restore.cli import screen
from tf1_restore.cli.main import COMMANDS, FINE, parser_for
from tf1_restore.core.errors import MissingDependencyError, UsageError
from tf1_restore.core.options import OPTIONS, Form
from tf1_restore.operations.arguments.command_line import Arguments, Parser

_SHELLS = ("bash", "zsh")
_PATHS_IN_ZSH = 8
_FLAGS_WITH_PATHS = {
    *(name for name, option in OPTIONS.items() if option.form is Form.PATH),
    *"html write_mapping checkpoint output ckpt_path save_path".split(),
}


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
    # shtab reads one parser with a subparser for each command, so this builds such a copy.
    program = argparse.ArgumentParser("tf1-restore")
    program.add_argument("--version", action="store_true", help="Print the version.")
    commands = program.add_subparsers()
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        for flag in parser_for(name).flags():
            _add_flag(command, flag, shtab.FILE)
        if name == "completion":
            command.add_argument("shell", choices=_SHELLS)
        else:
            _add_paths(command, shtab.FILE)
    script = shtab.complete(program, shell)
    if args.json:
        screen.print_json({"script": script})
    else:
        print(script)
    return FINE


def _add_flag(command: argparse.ArgumentParser, flag: argparse.Action, files: object) -> None:
    if flag.nargs == 0:
        command.add_argument(*flag.option_strings, action="store_true", help=flag.help)
        return
    choices = OPTIONS[flag.dest].choices if flag.dest in OPTIONS else flag.choices
    added = command.add_argument(
        *flag.option_strings, action="append", choices=choices or None, help=flag.help
    )
    if flag.dest in _FLAGS_WITH_PATHS:
        vars(added)["complete"] = files


def _add_paths(command: argparse.ArgumentParser, files: object) -> None:
    """For zsh, shtab takes "*" to mean one path, so the first few are listed singly."""
    for nargs in (*[None] * _PATHS_IN_ZSH, "*"):
        vars(command.add_argument("path", nargs=nargs))["complete"] = files
