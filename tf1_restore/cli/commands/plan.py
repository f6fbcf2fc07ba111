"""`tf1-restore plan`."""

from __future__ import annotations

from tf1_restore.cli.outputs import Html, OutputFile
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.operations.arguments.command_line import Arguments, Parser, sources_of
from tf1_restore.operations.plan_restore import plan_restore
from tf1_restore.operations.streaming.progress import Progress


def add_arguments(parser: Parser) -> None:
    parser.add_paths("SOURCE TARGET", 2, "pretrained/ model.meta --include=resnet --exclude=logits")
    parser.add_options(*RESTORE_OPTIONS, "also")
    parser.add_argument("--write_mapping", help="Write the pairs to this file, for --rename_file.")
    Html.add_arguments(parser)


def run(args: Arguments) -> int:
    sources = sources_of(args, args.paths[:1], RESTORE_OPTIONS)
    mapping, html = OutputFile(args, args.write_mapping, "mapping.csv"), Html(args)

    def work(_: Progress) -> Plan:
        plan = plan_restore(sources, args.paths[1])
        html.check()  # before either file is written
        if mapping and not plan.problems:
            mapping.write(plan.to_mapping())
        html.show(plan)
        return plan

    return print_plan(work, args.json)
