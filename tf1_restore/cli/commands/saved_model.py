"""`tf1-restore saved_model`."""

from __future__ import annotations

from tf1_restore.cli import exporting as converting, screen
from tf1_restore.cli.main import FINE
from tf1_restore.operations.arguments.command_line import Arguments, Parser


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH DIRECTORY", 2, "run/ export/1 --outputs=y")
    converting.add_arguments(parser)


def run(args: Arguments) -> int:
    options = converting.keywords(args)
    from tf1_restore.tools.export.saved_model import to_saved_model

    saved = to_saved_model(*args.paths, **options)
    screen.show(converting.document(saved, args.paths[1]), args.json)
    return FINE
