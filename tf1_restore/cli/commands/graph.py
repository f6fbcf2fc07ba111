"""`tf1-restore graph`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.main import FINE
from tf1_restore.core.wording import counted, fold, printable, shape_text
from tf1_restore.flag_parsing.parser import Arguments, Parser
from tf1_restore.operations.describe_graph import Input, describe_graph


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
    devices = [(device, counted(count, "node")) for device, count in graph.devices.items()]
    if not screen.on_terminal():
        for fields in (
            ("path", graph.path),
            ("tensorflow", version),
            *(("tag", tag) for tag in graph.tags),
            *(("input", *row) for row in inputs),
            *(("output", name) for name in graph.outputs),
            *(("variable", name, key) for key, names in graph.variables.items() for name in names),
            *(("device", *row) for row in devices),
        ):
            screen.print_fields(*fields)
        return FINE
    tags = f", tags {','.join(graph.tags)}" if graph.tags else ""
    print(screen.paint(printable(graph.path), "bold"))
    print(printable(f"TensorFlow {version}, {counted(graph.nodes, 'node')}{tags}"))
    for title, lines in {
        "Inputs": ["  ".join(row) for row in inputs],
        "Likely outputs": graph.outputs,
        **{f"{key} ({len(names):,})": fold(names, 6) for key, names in graph.variables.items()},
        "Device pins": ["  ".join(row) for row in devices],
    }.items():
        print("\n" + screen.paint(title, "bold"))
        print("\n".join(f"  {printable(line)}" for line in lines or ["none"]))
    return FINE


def _kind(item: Input) -> str:
    if item.dtype is None:
        return f"from {item.op}"
    shape = "of any shape" if item.shape is None else shape_text(item.shape)
    return f"{item.dtype} {shape}" + (", has a default" if "Default" in item.op else "")
