"""Describes a saved graph: its inputs, likely outputs, variables and devices."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import Iterator, Mapping, Sequence

from tf1_restore.core.argument_types import Path, Tags
from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.inference.serving import Needs, Serving
from tf1_restore.graph.nodes import Node, TensorId, node_name
from tf1_restore.graph.protos import MetaGraphDef
from tf1_restore.graph.variables import weights_of
from tf1_restore.storage.graphs.graph_files import find_graph, read_graph
from tf1_restore.storage.graphs.saved_graph import SavedGraph, reading_a_model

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
    saved = SavedGraph(meta, file.path)
    with reading_a_model(file.path):
        serving = Serving(saved.graph, weights_of(saved.graph, saved.variables()))
        outputs, chosen = _outputs(saved, serving)
        needs = serving.needs(chosen)
    return GraphDescription(
        file.label,
        str(meta.meta_info_def.tensorflow_version),
        tuple(map(str, meta.meta_info_def.tags)),
        len(meta.graph_def.node),
        tuple(_inputs(saved)),
        tuple(outputs),
        saved.by_collection(),
        dict(Counter(str(node.device) for node in meta.graph_def.node if node.device)),
        serving.switches,
        tuple(each.short_name for each in (*needs.from_pipelines, *needs.placeholders)),
        () if meta.HasField("object_graph_def") else tuple(_flags(chosen, needs, serving.switches)),
    )


def likely_outputs(meta: MetaGraphDef, label: str) -> list[str]:
    saved = SavedGraph(meta, label)
    with reading_a_model(label):
        return _outputs(saved, Serving(saved.graph, weights_of(saved.graph, saved.variables())))[0]


def _outputs(saved: SavedGraph, serving: Serving) -> tuple[list[str], list[TensorId]]:
    """All that are likely, and those to freeze. A signature's are taken as they are."""
    declared = {
        key: [str(info.name) for _, info in sorted(signature.outputs.items()) if info.name]
        for key, signature in sorted(saved.meta.signature_def.items())
        if not key.startswith("__")
    }
    names = list(dict.fromkeys(name for each in declared.values() for name in each))
    if names:
        return names, list(
            map(TensorId.parse, dict.fromkeys(declared.get("serving_default") or names))
        )
    ranked = serving.outputs(set(saved.global_variables) - saved.keys().keys())
    chosen = serving.chosen(ranked)
    shown = (e.tensor for n, e in enumerate(ranked) if n < _MAX_OUTPUTS or e.tensor in chosen)
    return [each.short_name for each in shown], chosen


def _flags(
    outputs: Sequence[TensorId], needs: Needs, switches: Mapping[str, bool | float]
) -> Iterator[str]:
    if outputs:
        yield f"--outputs={','.join(each.short_name for each in outputs)}"
    if needs.from_pipelines:
        yield f"--inputs={','.join(map(str, needs.from_pipelines))}"
    yield from (f"--constant={name}={json.dumps(switches[name])}" for name in needs.switches)


def _inputs(saved: SavedGraph) -> Iterator[Input]:
    graph = saved.graph
    savers = (node for node in graph if node.op in op_kinds.SAVES or node.op in op_kinds.RESTORES)
    paths = [name for node in savers for name, _ in node.inputs[:1]]
    file_names = graph.ancestors([*paths, node_name(saved.meta.saver_def.filename_tensor_name)])
    for node in graph:
        if node.op.startswith("Placeholder") and node.name not in file_names:
            # TensorFlow takes a scalar for any shape in a graph that states no version.
            is_open = node.shape == () and not saved.meta.graph_def.versions.producer
            yield _input(node.with_attributes(shape=None) if is_open else node, 0, node.dtype)
        elif node.op in op_kinds.PIPELINES:
            types = (
                node.listed("output_types")
                or node.listed("component_types")
                or node.listed("dtypes")
            )
            # A reader has no types to state: it gives a key and a record.
            for output, dtype in enumerate(types or ("string", "string")):
                yield _input(node, output, str(dtype))


def _input(node: Node, output: int, dtype: str) -> Input:
    name, shape = TensorId(node.name, output).short_name, node.recorded_shape(output)
    return Input(name, node.op, dtype or None, None if shape == ANY_SHAPE else shape)
