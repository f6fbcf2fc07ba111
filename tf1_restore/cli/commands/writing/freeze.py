"""`tf1-restore freeze`."""

from __future__ import annotations

import json
import os
from typing import Any

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import printable
from tf1_restore.flag_parsing.parser import Arguments, Parser

_REPEATABLE = {
    "outputs": "The tensors to keep, comma-separated.",
    "inputs": "Tensors to turn into placeholders.",
    "constant": "NAME=VALUE: pin a tensor, and drop the dead branches.",
    "keep_variables": "Patterns: variables that stay variables.",
    "convert_variables": "Patterns: the only variables to convert.",
    "initializer_nodes": "Ops to run before freezing.",
}


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH OUT", 2, "run/ model.pb --outputs=y --constant=is_training=false")
    for name, text in _REPEATABLE.items():
        parser.add_argument(f"--{name}", action="append", help=text)
    parser.add_argument("--checkpoint", help="The weights, if they do not lie beside the graph.")
    parser.add_switch("--ema", "Freeze the moving averages.")
    parser.add_switch("--clear_devices", "The default. --noclear_devices keeps device pins.", True)
    parser.add_argument("--tags", help="Which graph of a SavedModel, comma-separated.")
    parser.add_switch("--overwrite", "Replace an existing output.")


def run(args: Arguments) -> int:
    options = args.keywords(*_REPEATABLE, "checkpoint", "ema", "clear_devices", "tags", "overwrite")
    constants = dict(map(_constant, options.pop("constant") or ()))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    from tf1_restore.runtime.convert.freeze import freeze

    frozen = freeze(*args.paths, constants=constants, **options)
    if args.json:
        screen.print_json({key: value for key, value in vars(frozen).items() if key != "graph_def"})
        return FINE
    for line in (
        *(f"Repair: {repair}" for repair in frozen.repairs),
        f"Inputs: {', '.join(frozen.inputs) or 'none'}",
        f"Outputs: {', '.join(frozen.outputs)}",
        frozen.comparison,
        f"Wrote {args.paths[1]}",
    ):
        print(printable(line))
    return FINE


def _constant(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--constant={text} is not of the form NAME=VALUE.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value
