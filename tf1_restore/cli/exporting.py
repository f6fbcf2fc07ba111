"""What `freeze` and `saved_model` share on the command line."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from tf1_restore.core.errors import UsageError
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.render.document import Message
from tf1_restore.render.json import fields_of

if TYPE_CHECKING:
    from tf1_restore.tools.export.freeze import Frozen
    from tf1_restore.tools.export.saved_model import SavedModel

_REPEATABLE = {
    "outputs": "The tensors to keep, comma-separated.",
    "inputs": "Tensors to turn into placeholders.",
    "constant": "NAME=VALUE: pin a tensor, and drop the dead branches.",
    "initializer_nodes": "Ops to run before the variables are read.",
}


def add_arguments(parser: Parser) -> None:
    for name, text in _REPEATABLE.items():
        parser.add_argument(f"--{name}", action="append", help=text)
    parser.add_argument("--checkpoint", help="The weights, if they do not lie beside the graph.")
    parser.add_switch("--ema", "Take the moving averages.")
    parser.add_switch("--training_mode", "Keep the graph as it was built, and not for inference.")
    parser.add_argument("--tags", help="Which graph of a SavedModel, comma-separated.")
    parser.add_argument("--sample", help="An .npz file with real inputs for the check.")
    parser.add_switch("--overwrite", "Replace an existing output.")


def keywords(args: Arguments, *own: str) -> dict[str, Any]:
    """Gives the operation's keywords, from the shared flags and the command's `own`."""
    shared = ("checkpoint", "ema", "training_mode", "tags", "sample", "overwrite")
    options = args.keywords(*_REPEATABLE, *own, *shared)
    constants = dict(map(_constant, options.pop("constant") or ()))
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    return {**options, "constants": constants}


def document(result: Frozen | SavedModel, path: str) -> Message:
    """Describes the model that was written to `path`."""
    lines = [
        *(f"Repair: {repair}" for repair in result.repairs),
        *(f"Note: {note}" for note in result.notes),
        f"Inputs: {_tensors_text(result.inputs) or 'none'}",
        f"Outputs: {_tensors_text(result.outputs)}",
        result.comparison,
        f"Wrote {path}",
    ]
    fields = fields_of(result)
    fields.pop("graph_def", None)
    return Message(lines, fields)


def _tensors_text(tensors: tuple[str, ...] | dict[str, str]) -> str:
    """Lists tensors by name, or those of a signature each after its key."""
    if isinstance(tensors, dict):
        return ", ".join(f"{key}={tensor}" for key, tensor in tensors.items())
    return ", ".join(tensors)


def _constant(text: str) -> tuple[str, object]:
    """Parses NAME=VALUE. The value is JSON if it can be, and otherwise text."""
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--constant={text} is not of the form NAME=VALUE.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value
