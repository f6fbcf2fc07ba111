"""`tf1-restore merge`."""

from __future__ import annotations

from tf1_restore.cli.command import JSON, Call, Command, Flag
from tf1_restore.cli.commands.rewrite import EDITS, WRITING, keywords
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import REWRITE_OPTIONS
from tf1_restore.operations.rewrite import rewrite


def run(call: Call) -> int:
    sources, options = call.sources(call.paths, REWRITE_OPTIONS)
    options.update(keywords(call, EDITS, WRITING))
    output = call.flags.output
    return print_plan(
        lambda bar: rewrite(sources, output, progress=bar, **options), call.flags.json
    )


COMMAND = Command(
    run,
    "SOURCE [SOURCE...]",
    "a/ --include=encoder --output=both/model.ckpt \\\n    --also='b/ --include=decoder'",
    (*REWRITE_OPTIONS, "also"),
    {
        "output": Flag("string", "The checkpoint to write.", required=True),
        **EDITS,
        **WRITING,
        **JSON,
    },
)
