"""`tf1-restore freeze`."""

from __future__ import annotations

from tf1_restore.cli import exporting as converting, screen
from tf1_restore.cli.main import FINE
from tf1_restore.operations.arguments.command_line import Arguments, Parser

_PATTERNS = {
    "keep_variables": "Patterns: variables that stay variables.",
    "convert_variables": "Patterns: the only variables to convert.",
}


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH OUT", 2, "run/ model.pb --outputs=y --constant=is_training=false")
    converting.add_arguments(parser)
    for name, text in _PATTERNS.items():
        parser.add_argument(f"--{name}", action="append", help=text)
    parser.add_switch("--clear_devices", "The default. --noclear_devices keeps device pins.", True)


def run(args: Arguments) -> int:
    options = converting.keywords(args, *_PATTERNS, "clear_devices")
    from tf1_restore.tools.export.freeze import freeze

    frozen = freeze(*args.paths, **options)
    screen.show(converting.document(frozen, args.paths[1]), args.json)
    return FINE
