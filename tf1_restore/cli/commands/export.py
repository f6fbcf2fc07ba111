"""`tf1-restore export`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.options import EXPORT_OPTIONS
from tf1_restore.core.wording import counted
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.export import export
from tf1_restore.render.document import Message


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH OUT", 2, "pretrained/ weights.npz --include=resnet")
    parser.add_switch("--overwrite", "Replace an existing output.")
    parser.add_options(*EXPORT_OPTIONS)


def run(args: Arguments) -> int:
    source, output = args.paths
    with screen.progress_bar("Exporting") as progress:
        names = export(source, output, overwrite=args.overwrite, progress=progress, **args.options)
    wrote = f"Wrote {counted(len(names), 'tensor')} to {output}"
    screen.show(Message([wrote], {"output": output, "tensors": names}), args.json)
    return FINE
