"""`tf1-restore rewrite`."""

from __future__ import annotations

from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import REWRITE_OPTIONS
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.rewrite import FLOAT_DTYPES, rewrite

EDITS = ("strip_training_state", "reset_step", "dtype", "dry_run", "overwrite")


def add_arguments(parser: Parser) -> None:
    parser.add_paths("IN OUT", 2, "run/ release/model.ckpt --ema --strip_training_state")
    add_edits(parser)
    parser.add_switch("--link", "Hard-link the data files instead of copying, if all is kept.")
    parser.add_options(*REWRITE_OPTIONS)


def add_edits(parser: Parser) -> None:
    parser.add_switch("--strip_training_state", "Drop optimizer state and the step.")
    parser.add_switch("--reset_step", "Set the step to 0.")
    parser.add_argument("--dtype", help=f"Cast the floats to one of {', '.join(FLOAT_DTYPES)}.")
    parser.add_switch("--dry_run", "Print the plan, and write nothing.")
    parser.add_switch("--overwrite", "Replace an existing output.")


def run(args: Arguments) -> int:
    options = {**args.keywords("link", *EDITS), **args.options}
    return print_plan(lambda bar: rewrite(*args.paths, progress=bar, **options), args.json)
