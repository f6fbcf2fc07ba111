"""Picks the command, parses its flags, and turns its outcome into an exit status."""

from __future__ import annotations

import importlib
import logging
import sys
import traceback
from types import ModuleType
from typing import Callable, Sequence

from tf1_restore import __version__
from tf1_restore.cli.streams import guarded_streams
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.plan.plan import PlanError
from tf1_restore.core.plan.rows import Action
from tf1_restore.core.spelling import COMMAND, spelled_as
from tf1_restore.core.wording import did_you_mean, printable_lines
from tf1_restore.operations.arguments.command_line import Parser
from tf1_restore.storage.formats.registry import FORMATS
from tf1_restore.storage.fs import inputs
from tf1_restore.storage.notes import NOTES

FINE, FINDING, FAILED = 0, 1, 2

# Each has a file in commands/, with `add_arguments(parser)` and `run(args)`.
# A command that runs a trainer gives a function, which runs outside this module's guards.
COMMANDS = {
    "audit": "Run a trainer to its first update, and say what it loaded",
    "run": "Run a trainer, unedited, with a restore put in",
    "ls": "List tensors, with shape, dtype, size and role",
    "show": "Print values and their statistics",
    "diff": "Compare two checkpoints",
    "compare": "Find where two models differ (needs TensorFlow)",
    "check": "Verify checksums, and look for NaN and infinity",
    "plan": "Say what a restore would do",
    "graph": "Describe a meta graph, SavedModel or frozen graph",
    "completion": "Print a completion script for bash or zsh",
    "export": f"Write tensors as {', '.join(end for end, row in FORMATS.items() if row.writes)}",
    "rewrite": "Write a filtered, renamed or cast checkpoint",
    "rename": "Rename variables by substring, .meta included",
    "merge": "Write one checkpoint from several",
    "average": "Write the mean of several checkpoints",
    "freeze": "Merge a graph and its weights (needs TensorFlow)",
    "saved_model": "Write a SavedModel (needs TensorFlow)",
}


class _LogToStderr(logging.Handler):
    """Prints the package's notes and warnings, and drops the rest of its log."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == NOTES.name or record.levelno >= logging.WARNING:
            kind = "note" if record.name == NOTES.name else "warning"
            print(f"{kind}: {printable_lines(record.getMessage())}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command that the words name, and gives the exit status."""
    try:
        with guarded_streams():
            outcome = _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        return 130
    except Exception:  # even reporting failed, and Python's own status would be that of a finding
        return FAILED
    return outcome() if callable(outcome) else outcome


def _run(arguments: list[str]) -> int | Callable[[], int]:
    """Runs the command with its log on standard error, and turns an error into a status."""
    log, handler = logging.getLogger("tf1_restore"), _LogToStderr()
    propagate, log.propagate = log.propagate, False
    log.addHandler(handler)
    level = NOTES.level
    NOTES.setLevel(logging.INFO)
    try:
        status = _dispatch(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        return 141
    except (Error, OSError, MemoryError) as error:
        print(f"error: {printable_lines(str(error) or 'out of memory')}", file=sys.stderr)
        planned = isinstance(error, PlanError) and error.plan.action != Action.SELECT
        return FINDING if planned else FAILED
    except Exception:
        traceback.print_exc()
        return FAILED
    finally:
        NOTES.setLevel(level)
        log.removeHandler(handler)
        log.propagate = propagate


@inputs.job()
def _dispatch(arguments: list[str]) -> int | Callable[[], int]:
    if arguments[:1] == ["--version"]:
        print(f"tf1-restore {__version__}")
        return FINE
    if arguments[:1] in (["help"], ["--help"], ["-h"]):
        if len(arguments) == 1:
            print(_overview())
            return FINE
        arguments = [arguments[1], "--help"]
    if not arguments:
        print(_overview(), file=sys.stderr)
        return FAILED
    name, *words = arguments
    parser = parser_for(name)
    if {"--help", "-h"}.intersection(parser.split(words)[0]):
        print(parser.format_help(), end="")
        return FINE
    args = parser.read(words)
    with spelled_as(COMMAND):
        return _command(name).run(args)


def parser_for(name: str) -> Parser:
    """Gives the command's parser. No other command is imported for it."""
    parser = Parser(f"tf1-restore {name}")
    _command(name).add_arguments(parser)
    parser.add_switch("--json", "Print JSON.")
    parser.description = f"{COMMANDS[name]}."
    return parser


def _command(name: str) -> ModuleType:
    if name not in COMMANDS:
        advice = did_you_mean({"list": "ls"}.get(name, name), COMMANDS)
        raise UsageError(f"There is no command {name!r}.{advice or ' See tf1-restore --help.'}")
    return importlib.import_module(f"tf1_restore.cli.commands.{name}")


def _overview() -> str:
    lines = "\n".join(f"  {name:13}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: tf1-restore COMMAND [ARGUMENTS] [FLAGS]\n\n{lines}\n\n"
        "A path may be a directory, a prefix, or any file of a checkpoint.\n"
        "Exit status: 0 fine, 1 a finding, 2 the job could not be done.\n"
        "For a command's flags and an example: tf1-restore COMMAND --help"
    )
