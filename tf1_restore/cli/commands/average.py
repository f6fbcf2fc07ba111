"""`tf1-restore average`."""

from __future__ import annotations

from typing import Iterator

from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import FILTERS
from tf1_restore.core.plan.document import PlanDocument
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.average import average
from tf1_restore.render.document import Line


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
        lambda bar: average(args.paths, args.output, progress=bar, **options),
        args.json,
        _AveragedInputs,
    )


class _AveragedInputs(PlanDocument):
    """Shows what was averaged, in place of the plan's report."""

    def body(self) -> Iterator[Line]:
        return map(Line, (*self.plan.sources, *self.plan.notes))
