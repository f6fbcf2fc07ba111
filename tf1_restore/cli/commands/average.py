"""`tf1-restore average`."""

from __future__ import annotations

from tf1_restore.cli.command import JSON, OVERWRITE, Call, Command, Flag
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.wording import printable
from tf1_restore.operations.average import average


def run(call: Call) -> int:
    flags = call.flags
    options = {"last": flags.last, "overwrite": flags.overwrite}
    return print_plan(
        lambda bar: average(call.paths, flags.output, progress=bar, **options),
        flags.json,
        _describe,
    )


def _describe(plan: Plan) -> None:
    print("\n".join(map(printable, (*plan.sources, *plan.notes))))


COMMAND = Command(
    run,
    "SOURCE [SOURCE...]",
    "run/ --last=5 --output=averaged/model.ckpt",
    (),
    {
        "output": Flag("string", "The checkpoint to write.", required=True),
        "last": Flag("integer", "Average the last N checkpoints of one directory."),
        **OVERWRITE,
        **JSON,
    },
)
