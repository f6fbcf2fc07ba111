"""`tf1-restore freeze`."""

from __future__ import annotations

import json
import os
from typing import Any

from tf1_restore.cli import screen
from tf1_restore.cli.command import JSON, OVERWRITE, Call, Command, Flag, switch
from tf1_restore.cli.commands.graph import TAGS
from tf1_restore.cli.main import FINE
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import printable

_PASSED_ON = {
    "outputs": Flag("multi_string", "The tensors to keep, comma-separated."),
    "checkpoint": Flag("string", "The weights, if they do not lie beside the graph."),
    "inputs": Flag("multi_string", "Tensors to turn into placeholders."),
    "ema": switch("Freeze the moving averages."),
    "keep_variables": Flag("multi_string", "Patterns: variables that stay variables."),
    "convert_variables": Flag("multi_string", "Patterns: the only variables to convert."),
    "initializer_nodes": Flag("multi_string", "Ops to run before freezing."),
    "clear_devices": switch("Keep the device pins.", default=True),
    **TAGS,
    **OVERWRITE,
}


def run(call: Call) -> int:
    constants = dict(map(_constant, call.flags.constant or ()))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    from tf1_restore.runtime.convert.freeze import freeze

    options = {name: getattr(call.flags, name) for name in _PASSED_ON}
    frozen = freeze(*call.paths, constants=constants, **options)
    if call.flags.json:
        screen.print_json({key: value for key, value in vars(frozen).items() if key != "graph_def"})
        return FINE
    for line in (
        *(f"Repair: {repair}" for repair in frozen.repairs),
        f"Inputs: {', '.join(frozen.inputs) or 'none'}",
        f"Outputs: {', '.join(frozen.outputs)}",
        frozen.comparison,
        f"Wrote {call.paths[1]}",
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


COMMAND = Command(
    run,
    "PATH OUT",
    "run/ model.pb --outputs=y --constant=is_training=false",
    (),
    {
        **_PASSED_ON,
        "constant": Flag("multi_string", "NAME=VALUE: pin a tensor, and drop the dead branches."),
        **JSON,
    },
)
