"""`tf1-restore graph`."""

from __future__ import annotations

import json
import shlex
from typing import Iterator, Sequence

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.wording import at_most, counted, fold, shape_text
from tf1_restore.operations.arguments.command_line import Arguments, Parser
from tf1_restore.operations.describe_graph import GraphDescription, Input, describe_graph
from tf1_restore.render.document import Document, Line, Style

_MAX_LINES = 12


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH", 1, "pretrained/model.ckpt.meta")
    parser.add_argument("--tags", help="Which graph of a SavedModel, comma-separated.")


def run(args: Arguments) -> int:
    graph = describe_graph(args.paths[0], tags=args.tags)
    commands = _export_commands(args.paths[0], args.tags, graph.freeze_flags)
    screen.show(_GraphDocument(graph, commands), args.json)
    return FINE


def _export_commands(path: str, tags: str | None, flags: Sequence[str]) -> list[str]:
    """Gives a `freeze` and a `saved_model` command to paste, or none if no model was found."""
    if not flags:
        return []
    if tags is not None:
        flags = [*flags, f"--tags={tags}"]
    return [
        " ".join(map(shlex.quote, ["tf1-restore", command, path, output, *flags]))
        for command, output in (("freeze", "frozen.pb"), ("saved_model", "saved_model/"))
    ]


class _GraphDocument(Document):
    """Shows a graph's inputs, outputs and variables, and the commands that take its model out."""

    def __init__(self, graph: GraphDescription, commands: Sequence[str]) -> None:
        self._graph, self._commands = graph, commands
        self._version = graph.tensorflow_version or "unknown"
        self._inputs = [(item.name, _input_text(item)) for item in graph.inputs]
        self._switches = [(name, json.dumps(value)) for name, value in graph.switches.items()]
        self._devices = [(name, counted(count, "node")) for name, count in graph.devices.items()]

    def body(self) -> Iterator[Line]:
        graph = self._graph
        tags = f", tags {','.join(graph.tags)}" if graph.tags else ""
        yield Line(graph.path, Style.HEADING)
        yield Line(f"TensorFlow {self._version}, {counted(graph.nodes, 'node')}{tags}")
        others = {name: f"{name}  {t}" for name, t in self._inputs if name not in graph.switches}
        needed = [others.pop(name) for name in graph.needed_inputs if name in others]
        yield from _section("Inputs", needed)
        yield from _section(
            "Other inputs, such as labels",
            at_most(list(others.values()), _MAX_LINES, ", which --json lists"),
        )
        yield from _section(
            "Training switches, with their values for inference",
            ["  ".join(switch) for switch in self._switches],
        )
        yield from _section("Likely outputs", graph.outputs)
        for collection, names in graph.variables.items():
            yield from _section(f"{collection} ({len(names):,})", fold(names, 6))
        yield from _section("Device pins", ["  ".join(device) for device in self._devices])
        yield from _section("To take the model out", self._commands)

    def records(self) -> Iterator[Sequence[str]]:
        graph = self._graph
        yield "path", graph.path
        yield "tensorflow", self._version
        yield from (("tag", tag) for tag in graph.tags)
        yield from (("input", *fields) for fields in self._inputs)
        yield from (("output", name) for name in graph.outputs)
        yield from (("switch", *fields) for fields in self._switches)
        yield from (("command", command) for command in self._commands)
        for collection, names in graph.variables.items():
            yield from (("variable", name, collection) for name in names)
        yield from (("device", *fields) for fields in self._devices)

    def data(self) -> object:
        return self._graph


def _section(title: str, lines: Sequence[str]) -> Iterator[Line]:
    yield Line()
    yield Line(title, Style.HEADING)
    yield from (Line(f"  {line}") for line in lines or ["none"])


def _input_text(item: Input) -> str:
    shape = "of any shape" if item.shape is None else shape_text(item.shape)
    origin = "" if item.op.startswith("Placeholder") else f", from {item.op}"
    default = ", has a default" if "Default" in item.op else ""
    return f"{item.dtype} {shape}{origin}{default}"
