"""`tf1-restore rewrite`."""

from __future__ import annotations

from typing import Any

from tf1_restore.cli.command import JSON, OVERWRITE, Call, Command, Flag, switch
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import REWRITE_OPTIONS
from tf1_restore.operations.rewrite import FLOAT_DTYPES, rewrite

WRITING = {"dry_run": switch("Print the plan, and write nothing."), **OVERWRITE}
EDITS = {
    "strip_training_state": switch("Drop optimizer state and the step."),
    "reset_step": switch("Set the step to 0."),
    "dtype": Flag("string", f"Cast the floats to one of {', '.join(FLOAT_DTYPES)}."),
}
LINK = {"link": switch("Hard-link the data files instead of copying them.")}


def keywords(call: Call, *groups: dict[str, Flag]) -> dict[str, Any]:
    return {name: getattr(call.flags, name) for group in groups for name in group}


def run(call: Call) -> int:
    options = {**keywords(call, WRITING, EDITS, LINK), **call.options}
    return print_plan(lambda bar: rewrite(*call.paths, progress=bar, **options), call.flags.json)


COMMAND = Command(
    run,
    "IN OUT",
    "run/ release/model.ckpt --ema --strip_training_state",
    REWRITE_OPTIONS,
    {**EDITS, **LINK, **WRITING, **JSON},
)
