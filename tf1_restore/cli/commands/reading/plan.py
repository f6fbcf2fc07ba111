"""`tf1-restore plan`."""

from __future__ import annotations

from typing import Any

from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.spelling import COMMAND
from tf1_restore.flag_parsing.option_flags import sources_of
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.plan_restore import plan_restore
from tf1_restore.operations.streaming.progress import Progress
from tf1_restore.storage.atomic.exchange import tails_at
from tf1_restore.storage.atomic.staging import new_file, output_file
from tf1_restore.storage.fs import files


def add_arguments(parser: Parser) -> None:
    parser.add_paths("SOURCE TARGET", 2, "pretrained/ model.meta --include=resnet --exclude=logits")
    parser.add_options(*RESTORE_OPTIONS, "also")
    parser.add_argument("--write_mapping", help="Write the pairs to this file, for --rename_file.")
    parser.add_switch("--overwrite", "Replace that file if it exists.")


def run(args: Arguments) -> int:
    options: dict[str, Any] = {"_spell": COMMAND}
    sources = sources_of(args, args.paths[:1], RESTORE_OPTIONS)
    path = args.write_mapping and output_file(args.write_mapping, "mapping.csv")

    def work(_: Progress) -> Plan:
        plan = plan_restore(sources, args.paths[1], **options)
        if path and not plan.problems:
            text = plan.to_mapping()
            with new_file(path, _inputs(args), args.overwrite) as stream:
                stream.write(text.encode())
        return plan

    return print_plan(work, args.json)


def _inputs(args: Arguments) -> list[str]:
    """The files that the arguments name, and those of a checkpoint that they name by its prefix."""
    paths = [
        files.absolute(path) for path in (*args.paths, args.options.get("rename_file")) if path
    ]
    return [*paths, *(path + tail for path in paths for tail in tails_at(path))]
