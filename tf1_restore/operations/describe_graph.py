"""Describes a saved graph: its inputs, likely outputs, variables and devices."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from tf1_restore.core.argument_types import Path, Tags
from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.graph_files import find_graph, read_graph
from tf1_restore.storage.graphs.graph_nodes import attribute, node_name, shape_of
from tf1_restore.storage.graphs.saver_ops import RESTORE_OPS, SAVE_OPS
from tf1_restore.storage.graphs.variables import GraphVariables
from tf1_restore.storage.tensors.dtypes import dtype_name
from tf1_restore.structure.op_kinds import PIPELINE_OP

_MAX_OUTPUTS = 10
_GRADIENT = re.compile(r"(^|/)gradients(_\d+)?/")
_SIDE_EFFECT_OP = re.compile(
    r"Assign|Apply|Scatter(Add|Sub|Update)|Summary|Enqueue|NoOp|Assert|Save"
)
_PLUMBING_OP = re.compile(r"(Ref)?(Switch|Enter|Exit|NextIteration)$|Shape|Size|Placeholder|Const")
_PREDICTION_OPS = ("Softmax", "LogSoftmax", "ArgMax", "TopKV2")
_OUTPUT_WORD = re.compile(
    r"(?<!drop)out|logit|pred(?!_id)|prob|score|detect|^y(_?hat)?$", re.IGNORECASE
)
_TRAINING_WORD = re.compile(
    r"loss|entropy|accuracy|cost|correct|moving_?avg|switch_", re.IGNORECASE
)


@dataclass(frozen=True)
class Input:
    """A placeholder, a queue or an iterator that feeds a graph.

    Attributes:
        name: The node's name.
        op: The node's op.
        dtype: The dtype, or None for a queue or an iterator.
        shape: The shape, where -1 is a free axis, or None if the rank is unknown.

    Example:
        >>> tr.describe_graph("run/").inputs
        (Input(name='x', op='Placeholder', dtype='float32', shape=(-1, 3)),)
    """

    name: str
    op: str
    dtype: str | None
    shape: Shape | None


@dataclass(frozen=True)
class GraphDescription:
    """What `describe_graph` gives.

    Attributes:
        path: The graph's file.
        tensorflow_version: The version that wrote it.
        tags: A SavedModel's tags.
        nodes: How many nodes it has.
        inputs: Each `Input`.
        outputs: The outputs of its signatures, or else a guess.
        variables: The variables' names, by collection.
        devices: How many nodes are pinned to each device.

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
    nodes = meta.graph_def.node
    return GraphDescription(
        file.path,
        str(meta.meta_info_def.tensorflow_version),
        tuple(map(str, meta.meta_info_def.tags)),
        len(nodes),
        tuple(_input(node, meta.graph_def.versions.producer) for node in _input_nodes(meta)),
        tuple(likely_outputs(meta)),
        GraphVariables(meta, file.path).by_collection(),
        dict(Counter(str(node.device) for node in nodes if node.device)),
    )


def _input_nodes(meta: Any) -> list[Any]:
    nodes = graph_nodes.by_name(meta.graph_def)
    savers = [
        node.input[0] for node in nodes.values() if node.op in RESTORE_OPS + SAVE_OPS and node.input
    ]
    file_names = graph_nodes.ancestors(nodes, [*savers, meta.saver_def.filename_tensor_name])
    return [
        node
        for node in nodes.values()
        if node.name not in file_names
        and (node.op.startswith("Placeholder") or PIPELINE_OP.match(node.op))
    ]


def _input(node: Any, graph_version: int) -> Input:
    dtype, shape = attribute(node, "dtype"), attribute(node, "shape")
    sizes = ANY_SHAPE if shape is None else shape_of(shape.shape)
    if sizes == () and graph_version < 22:  # before TensorFlow 1.1, this stood for any open shape
        recorded = attribute(node, "_output_shapes")
        shapes = [] if recorded is None else recorded.list.shape
        sizes = shape_of(shapes[0]) if shapes else ANY_SHAPE
    name = None if dtype is None else dtype_name(dtype.type)
    return Input(node.name, node.op, name, None if sizes == ANY_SHAPE else sizes)


def likely_outputs(meta: Any) -> list[str]:
    """`meta` is one of our own messages."""
    declared = [
        output.value.name
        for signature in meta.signature_def
        if not signature.key.startswith("__")
        for output in signature.value.outputs
        if output.value.name
    ]
    if declared:
        return list(dict.fromkeys(map(str, declared)))
    nodes = graph_nodes.by_name(meta.graph_def)
    consumers = graph_nodes.consumers_by_name(meta.graph_def)
    inputs = [node.name for node in _input_nodes(meta)]
    forward = graph_nodes.descendants(consumers, inputs) if inputs else set(nodes)
    weights = [name for name, node in nodes.items() if node.op in graph_nodes.VARIABLE_OPS]
    forward = forward & graph_nodes.descendants(consumers, weights) or forward
    forward -= graph_nodes.descendants(consumers, filter(_GRADIENT.search, nodes))
    forward = {name for name in forward if not _SIDE_EFFECT_OP.search(nodes[name].op)}
    logits = {
        node_name(node.input[0])
        for node in nodes.values()
        if "CrossEntropy" in node.op and node.input
    }

    def score(name: str) -> int:
        op, users = nodes[name].op, consumers.get(name, ())
        if _PLUMBING_OP.match(op) or PIPELINE_OP.match(op):
            return 0
        last = 2 * (not users) + all(user.name not in forward for user in users)
        named = bool(_OUTPUT_WORD.search(name.rpartition("/")[2]))
        if not (last or named or op in _PREDICTION_OPS or name in logits):
            return 0
        return (
            4
            + last
            + 4 * named
            + 4 * (op in _PREDICTION_OPS)
            + 2 * (name in logits)
            - 3 * bool(_TRAINING_WORD.search(name))
        )

    scores = {name: score(name) for name in reversed(list(nodes)) if name in forward}
    ranked = sorted(filter(scores.get, scores), key=lambda name: (-scores[name], name.count("/")))
    return ranked[:_MAX_OUTPUTS]
