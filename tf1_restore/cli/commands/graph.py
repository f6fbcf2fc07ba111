"""`tf1-restore graph`."""

from __future__ import annotations

from tf1_restore.cli import screen
from tf1_restore.cli.command import JSON, Call, Command, Flag
from tf1_restore.cli.main import FINE
from tf1_restore.core.wording import counted, fold, printable, shape_text
from tf1_restore.operations.describe_graph import Input, describe_graph

TAGS = {"tags": Flag("string", "Which graph of a SavedModel, comma-separated.")}


def run(call: Call) -> int:
    graph = describe_graph(call.paths[0], tags=call.flags.tags)
    if call.flags.json:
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


COMMAND = Command(run, "PATH", "pretrained/model.ckpt.meta", (), {**TAGS, **JSON})
