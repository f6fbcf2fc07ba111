"""`tf1-restore graph`."""

from __future__ import annotations

import json
import shlex
from typing import Sequence

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.wording import counted, fold, printable, shape_text
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.describe_graph import Input, describe_graph

_MAX_LINES = 12


def add_arguments(parser: Parser) -> None:
    parser.add_paths("PATH", 1, "pretrained/model.ckpt.meta")
    parser.add_argument("--tags", help="Which graph of a SavedModel, comma-separated.")


def run(args: Arguments) -> int:
    graph = describe_graph(args.paths[0], tags=args.tags)
    if args.json:
        screen.print_json(graph)
        return FINE
    version = graph.tensorflow_version or "unknown"
    inputs = [(item.name, _kind(item)) for item in graph.inputs]
    switches = [(name, json.dumps(value)) for name, value in graph.switches.items()]
    commands = _commands(args.paths[0], args.tags, graph.freeze_flags)
    devices = [(device, counted(count, "node")) for device, count in graph.devices.items()]
    if not screen.on_terminal():
        for fields in (
            ("path", graph.path),
            ("tensorflow", version),
            *(("tag", tag) for tag in graph.tags),
            *(("input", *row) for row in inputs),
            *(("output", name) for name in graph.outputs),
            *(("switch", *row) for row in switches),
            *(("command", line) for line in commands),
            *(("variable", name, key) for key, names in graph.variables.items() for name in names),
            *(("device", *row) for row in devices),
        ):
            screen.print_fields(*fields)
        return FINE
    tags = f", tags {','.join(graph.tags)}" if graph.tags else ""
    print(screen.paint(printable(graph.path), "bold"))
    print(printable(f"TensorFlow {version}, {counted(graph.nodes, 'node')}{tags}"))
    data = {name: f"{name}  {kind}" for name, kind in inputs if name not in graph.switches}
    needed = [data.pop(name) for name in graph.needed_inputs if name in data]
    for title, lines in {
        "Inputs": needed,
        "Other inputs, such as labels": _first(list(data.values())),
        "Training switches, with their values for inference": ["  ".join(r) for r in switches],
        "Likely outputs": graph.outputs,
        **{f"{key} ({len(names):,})": fold(names, 6) for key, names in graph.variables.items()},
        "Device pins": ["  ".join(row) for row in devices],
        "To take the model out": commands,
    }.items():
        print("\n" + screen.paint(title, "bold"))
        print("\n".join(f"  {printable(line)}" for line in lines or ["none"]))
    return FINE


def _commands(path: str, tags: str | None, flags: Sequence[str]) -> list[str]:
    words = [*flags, *([] if tags is None else [f"--tags={tags}"])]
    jobs = (("freeze", "frozen.pb"), ("saved_model", "saved_model/")) if flags else ()
    return [
        " ".join(map(shlex.quote, ["tf1-restore", job, path, out, *words])) for job, out in jobs
    ]


def _first(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _MAX_LINES:,} more, which --json lists"]
    return lines[:_MAX_LINES] + more if lines[_MAX_LINES:] else lines


def _kind(item: Input) -> str:
    shape = "of any shape" if item.shape is None else shape_text(item.shape)
    origin = "" if item.op.startswith("Placeholder") else f", from {item.op}"
    return f"{item.dtype} {shape}{origin}" + (", has a default" if "Default" in item.op else "")
