"""`tf1-restore rename`, with the flags of the script that people pass around."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.command import JSON, Call, Command, Flag
from tf1_restore.cli.commands.rewrite import LINK, WRITING, keywords
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.errors import UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.wording import printable
from tf1_restore.operations.rename import rename


def run(call: Call) -> int:
    flags = call.flags
    paths = [*filter(None, [flags.ckpt_path]), *call.paths, *filter(None, [flags.save_path])]
    if len(paths) != 2:
        raise UsageError("Give the input and the output: --ckpt_path=DIR --save_path=OUT.")
    old, new = (
        ",".join(texts) if texts else () for texts in (flags.rename_var_src, flags.rename_var_dst)
    )
    options = {"add_prefix": flags.add_prefix, **keywords(call, WRITING, LINK), **call.options}
    return print_plan(
        lambda bar: rename(paths[0], paths[1], old, new, progress=bar, **options),
        flags.json,
        _list_names,
    )


def _list_names(plan: Plan) -> None:
    for new, old in plan.origins.items():
        if screen.on_terminal():
            print(screen.paint(printable(f"{old} -> {new}"), "dim" if old == new else ""))
        else:
            screen.print_fields(old, new)
    for note in plan.notes:
        screen.print_summary(note)


COMMAND = Command(
    run,
    "[IN] [OUT]",
    "--ckpt_path=run/ --save_path=new/model.ckpt \\\n"
    "    --rename_var_src=gamma,moving_mean --rename_var_dst=scale,mean",
    ("rename_file", "rename_preset", "on_unmatched"),
    {
        "ckpt_path": Flag("string", "The input, in place of IN."),
        "save_path": Flag("string", "The output, in place of OUT."),
        "rename_var_src": Flag("multi_string", "Substrings to replace, comma-separated, in order."),
        "rename_var_dst": Flag("multi_string", "Their replacements."),
        "add_prefix": Flag("string", "Text to put in front of every name, afterwards.", ""),
        **LINK,
        **WRITING,
        **JSON,
    },
)
