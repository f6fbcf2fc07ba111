"""`tf1-restore export`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.command import JSON, OVERWRITE, Call, Command
from tf1_restore.cli.main import FINE
from tf1_restore.core.wording import counted, printable
from tf1_restore.operations.export import export


def run(call: Call) -> int:
    source, output = call.paths
    with screen.progress_bar("Exporting") as progress:
        names = export(
            source, output, overwrite=call.flags.overwrite, progress=progress, **call.options
        )
    if call.flags.json:
        screen.print_json({"output": output, "tensors": names})
    else:
        print(printable(f"Wrote {counted(len(names), 'tensor')} to {output}"))
    return FINE


COMMAND = Command(
    run, "PATH OUT", "pretrained/ weights.npz --include=resnet", own_flags={**OVERWRITE, **JSON}
)
