"""`tf1-restore merge`."""

from __future__ import annotations

from tf1_restore.cli.commands.rewrite import EDITS, add_edits
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import REWRITE_OPTIONS
from tf1_restore.operations.arguments.command_line import Arguments, Parser, sources_of
from tf1_restore.operations.rewrite import rewrite


def add_arguments(parser: Parser) -> None:
    example = "a/ --include=encoder --output=both/model.ckpt \\\n    --also='b/ --include=decoder'"
    parser.add_paths("SOURCE [SOURCE...]", "+", example)
    parser.add_argument("--output", required=True, help="The checkpoint to write.")
    add_edits(parser)
    parser.add_options(*REWRITE_OPTIONS, "also")


def run(args: Arguments) -> int:
    sources = sources_of(args, args.paths, REWRITE_OPTIONS)
    options = args.keywords(*EDITS)
    return print_plan(lambda bar: rewrite(sources, args.output, progress=bar, **options), args.json)
