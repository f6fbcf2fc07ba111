"""Describes a saved graph: its inputs, likely outputs, variables and devices."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Iterator, Mapping, Sequence

from tf1_restore.core.argument_types import Path, Tags
from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.dataflow import Ref
from tf1_restore.graph.inference.serving import Needs, Serving
from tf1_restore.graph.op_kinds import PIPELINE_OP
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import reading_a_model
from tf1_restore.storage.graphs.graph_files import find_graph, read_graph
from tf1_restore.storage.graphs.graph_nodes import attribute, node_name, output_number, shape_of
from tf1_restore.storage.graphs.saver_ops import RESTORE_OPS, SAVE_OPS
from tf1_restore.storage.graphs.structures import serving_of
from tf1_restore.storage.graphs.variables import GraphVariables
from tf1_restore.storage.tensors.dtypes import dtype_name

_MAX_OUTPUTS = 10


@dataclass(frozen=True)
class Input:
    """A placeholder, or one output of a queue or an iterator.

    Attributes:
        name: The node's name, with `:1` and so on for its later outputs.
        op: The node's op.
        dtype: The dtype, or None if the node states none.
        shape: The shape, where -1 is a free axis, or None if the rank is unknown.

    Example:
        >>> tr.describe_graph("run/").inputs
        (Input(name='x', op='Placeholder', dtype='float32', shape=(-1, 3)),)
    """

    name: str
    op: str
    dtype: str | None
    shape: Shape | None


@dataclass(frozen=True, repr=False)
class GraphDescription:
    """What `describe_graph` gives.

    Attributes:
        path: The graph's file.
        tensorflow_version: The version that wrote it.
        tags: A SavedModel's tags.
        nodes: How many nodes it has.
        inputs: Each `Input`.
        outputs: The outputs of its signatures, or else the ends of its forward pass, best first.
        variables: The variables' names, by collection.
        devices: How many nodes are pinned to each device.
        switches: The training switches, such as `keep_prob`, each with its value for inference.
        needed_inputs: The names of the inputs that the outputs in `freeze_flags` need.
        freeze_flags: Flags for `freeze` or `saved_model` that take the model out for inference.

    Example:
        >>> tr.describe_graph("run/").variables["trainable_variables"]
        ('body/w', 'head/w')
    """

    path: str
    tensorflow_version: str
    tags: tuple[str, ...]
    nodes: int
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    variables: dict[str, tuple[str, ...]]
    devices: dict[str, int]
    switches: dict[str, bool | float] = field(default_factory=dict)
    needed_inputs: tuple[str, ...] = ()
    freeze_flags: tuple[str, ...] = ()

    def __repr__(self) -> str:
        outputs = first_few(self.outputs, 2) or "none"
        return f"<GraphDescription: {counted(self.nodes, 'node')}, outputs {outputs}>"


def describe_graph(path: Path, *, tags: Tags = None) -> GraphDescription:
    """Gives the `GraphDescription` of a saved graph, without loading TensorFlow.

    Args:
        path: A meta graph or its checkpoint, a SavedModel, or a frozen graph.
        tags: Which graph of a SavedModel to take. By default it is the only one, or else `serve`.

    Example:
        >>> tr.describe_graph("run/").outputs
        ('y',)
    """
    file = find_graph(path)
    meta = read_graph(file, tags)
    with reading_a_model(file.path):
        nodes, serving = meta.graph_def.node, serving_of(meta, file.path)
        outputs, chosen = _outputs(meta, serving)
        needs = serving.needs(chosen)
    return GraphDescription(
        file.label,
        str(meta.meta_info_def.tensorflow_version),
        tuple(map(str, meta.meta_info_def.tags)),
        len(nodes),
        tuple(_inputs(meta)),
        tuple(outputs),
        GraphVariables(meta, file.path).by_collection(),
        dict(Counter(str(node.device) for node in nodes if node.device)),
        serving.switches,
        tuple(map(_name, (*needs.cuts, *needs.placeholders))),
        () if meta.HasField("object_graph_def") else tuple(_flags(chosen, needs, serving.switches)),
    )


def likely_outputs(meta: Any, label: str) -> list[str]:
    """`meta` is one of our own messages."""
    with reading_a_model(label):
        return _outputs(meta, serving_of(meta, label))[0]


def _outputs(meta: Any, serving: Serving) -> tuple[list[str], list[Ref]]:
    """All that are likely, and those to freeze."""
    declared = {
        signature.key: [str(each.value.name) for each in signature.value.outputs if each.value.name]
        for signature in meta.signature_def
        if not signature.key.startswith("__")
    }
    names = list(dict.fromkeys(name for each in declared.values() for name in each))
    if names:
        chosen = dict.fromkeys(declared.get("serving_default") or names)
        return names, [(node_name(name), output_number(name)) for name in chosen]
    ranked = serving.outputs()[:_MAX_OUTPUTS]
    return [_name(each.tensor) for each in ranked], serving.chosen(ranked)


def _name(ref: Ref) -> str:
    return f"{ref[0]}:{ref[1]}" if ref[1] else ref[0]


def _flags(
    outputs: Sequence[Ref], needs: Needs, switches: Mapping[str, bool | float]
) -> Iterator[str]:
    if outputs:
        yield f"--outputs={','.join(map(_name, outputs))}"
    if needs.cuts:
        yield f"--inputs={','.join(f'{name}:{number}' for name, number in needs.cuts)}"
    yield from (f"--constant={name}={json.dumps(switches[name])}" for name in needs.switches)


def _inputs(meta: Any) -> Iterator[Input]:
    nodes = graph_nodes.by_name(meta.graph_def)
    savers = [
        node.input[0] for node in nodes.values() if node.op in RESTORE_OPS + SAVE_OPS and node.input
    ]
    file_names = graph_nodes.ancestors(nodes, [*savers, meta.saver_def.filename_tensor_name])
    for node in nodes.values():
        if node.op.startswith("Placeholder") and node.name not in file_names:
            yield _placeholder(node, meta.graph_def.versions.producer)
        elif PIPELINE_OP.match(node.op):
            yield from _components(node)


def _placeholder(node: Any, graph_version: int) -> Input:
    dtype, shape = attribute(node, "dtype"), attribute(node, "shape")
    sizes = ANY_SHAPE if shape is None else shape_of(shape.shape)
    if sizes == () and graph_version < 22:  # before TensorFlow 1.1, this stood for any open shape
        sizes = next(iter(_shapes(node)), ANY_SHAPE)
    name = None if dtype is None else dtype_name(dtype.type)
    return Input(node.name, node.op, name, None if sizes == ANY_SHAPE else sizes)


def _components(node: Any) -> Iterator[Input]:
    """A reader has no types to state: it gives a key and a record."""
    listed = (attribute(node, key) for key in ("output_types", "component_types", "dtypes"))
    types = [dtype_name(number) for each in listed if each is not None for number in each.list.type]
    shapes = _shapes(node)
    for number, dtype in enumerate(types or ["string", "string"]):
        shape = shapes[number] if shapes[number:] and shapes[number] != ANY_SHAPE else None
        yield Input(_name((node.name, number)), node.op, dtype, shape)


def _shapes(node: Any) -> list[Shape]:
    recorded = (attribute(node, key) for key in ("_output_shapes", "output_shapes"))
    shapes = next((each.list.shape for each in recorded if each is not None), ())
    return list(map(shape_of, shapes))
