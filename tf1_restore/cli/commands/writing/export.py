"""`tf1-restore export`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.options import EXPORT_OPTIONS
from tf1_restore.core.wording import counted, printable
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.export import export


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH OUT", 2, "pretrained/ weights.npz --include=resnet")
    parser.add_switch("--overwrite", "Replace an existing output.")
    parser.add_options(*EXPORT_OPTIONS)


def run(args: Arguments) -> int:
    source, output = args.paths
    with screen.progress_bar("Exporting") as progress:
        names = export(source, output, overwrite=args.overwrite, progress=progress, **args.options)
    if args.json:
        screen.print_json({"output": output, "tensors": names})
    else:
        print(printable(f"Wrote {counted(len(names), 'tensor')} to {output}"))
    return FINE
