"""`tf1-restore average`."""

from __future__ import annotations

from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import FILTERS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.wording import printable
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.average import average


def add_arguments(parser: Parser) -> None:
    parser.add_paths("SOURCE [SOURCE...]", "+", "run/ --last=5 --output=averaged/model.ckpt")
    parser.add_argument("--output", required=True, help="The checkpoint to write.")
    parser.add_argument(
        "--last", type=int, help="Average the last N checkpoints of a directory, or up to a prefix."
    )
    parser.add_switch("--overwrite", "Replace an existing output.")
    parser.add_options(*FILTERS)


def run(args: Arguments) -> int:
    options = {**args.keywords("last", "overwrite"), **args.options}
    return print_plan(
        lambda bar: average(args.paths, args.output, progress=bar, **options), args.json, _describe
    )


def _describe(plan: Plan) -> None:
    print("\n".join(map(printable, (*plan.sources, *plan.notes))))
