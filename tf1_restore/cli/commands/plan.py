"""`tf1-restore plan`."""

from __future__ import annotations

from tf1_restore.cli.command import JSON, Call, Command
from tf1_restore.cli.plan_output import print_plan
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.operations.plan_restore import plan_restore


def run(call: Call) -> int:
    sources, options = call.sources(call.paths[:1], RESTORE_OPTIONS)
    return print_plan(lambda _: plan_restore(sources, call.paths[1], **options), call.flags.json)


COMMAND = Command(
    run,
    "SOURCE TARGET",
    "pretrained/ model.meta --include=resnet --exclude=logits",
    (*RESTORE_OPTIONS, "also"),
    JSON,
)
