"""`tf1-restore rename`, with the flags of the script that people pass around."""

from __future__ import annotations

from typing import Iterator, Sequence

from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.errors import UsageError
from tf1_restore.core.plan.document import PlanDocument
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.rename import rename
from tf1_restore.render.document import Line, Style


def add_arguments(parser: Parser) -> None:
    example = "--ckpt_path=run/ --save_path=new/model.ckpt \\\n    "
    example += "--rename_var_src=gamma,moving_mean --rename_var_dst=scale,mean"
    parser.add_paths("[IN] [OUT]", "*", example)
    parser.add_argument("--ckpt_path", help="The input, in place of IN.")
    parser.add_argument("--save_path", help="The output, in place of OUT.")
    parser.add_argument(
        "--rename_var_src",
        action="append",
        help="Substrings to replace, comma-separated, in order.",
    )
    parser.add_argument("--rename_var_dst", action="append", help="Their replacements.")
    parser.add_argument("--add_prefix", default="", help="Text to put before every name, last.")
    parser.add_switch("--link", "Hard-link the data files instead of copying, if all is kept.")
    parser.add_switch("--dry_run", "Print the plan, and write nothing.")
    parser.add_switch("--overwrite", "Replace an existing output.")
    parser.add_options("rename_file", "rename_preset", "on_unmatched")


def run(args: Arguments) -> int:
    paths = [*filter(None, [args.ckpt_path]), *args.paths, *filter(None, [args.save_path])]
    if len(paths) != 2:
        raise UsageError("Give the input and the output: --ckpt_path=DIR --save_path=OUT.")
    old, new = (
        ",".join(texts) if texts else () for texts in (args.rename_var_src, args.rename_var_dst)
    )
    options = {**args.keywords("add_prefix", "link", "dry_run", "overwrite"), **args.options}
    return print_plan(
        lambda bar: rename(paths[0], paths[1], old, new, progress=bar, **options),
        args.json,
        _RenamedNames,
    )


class _RenamedNames(PlanDocument):
    """Shows each old name beside its new one, in place of the plan's report."""

    def body(self) -> Iterator[Line]:
        for new, old in self.plan.origins.items():
            yield Line(f"{old} -> {new}", Style.MUTED if old == new else Style.PLAIN)

    def records(self) -> Iterator[Sequence[str]]:
        return ((old, new) for new, old in self.plan.origins.items())

    def summary(self) -> Iterator[Line]:
        return map(Line, self.plan.notes)
