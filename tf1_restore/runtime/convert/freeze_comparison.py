"""Imports a frozen graph, and runs it on seeded inputs beside the original."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Session
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.runtime.compat.tensorflow_v1 import gist, tf
from tf1_restore.runtime.convert.inference_graph import TABLE_INITIALIZER, InferenceGraph
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.tensors.arrays import from_caller, numbers, peak
from tf1_restore.structure.op_kinds import PIPELINE_OP

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_RANDOM_OPS = (
    "RandomUniform",
    "RandomStandardNormal",
    "TruncatedNormal",
    "Multinomial",
    "RandomShuffle",
)
_PIN = "Pin the training switch to a constant, or keep the variables that the graph updates."
if tf.__version__.startswith("1."):
    _PIN += " TensorFlow 2 can freeze more uses of resource variables, from the same files."
_TIMEOUT_MS = 120_000
# The batch size, the size of other free axes, and the value of a scalar: a keep_prob or a rate.
_TRIALS = ((2, 32, 1.0), (2, 32, 0.0), (1, 1, 1.0), (1, 224, 1.0), (1, 224, 0.0))


def unoptimized(config: Any) -> Any:
    """For a graph that runs once or twice: folding its weights takes far longer than the runs."""
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config


def _load(graph_def: Any) -> Any:
    """A graph made from what will be written, but for the device pins."""
    copy = tf.GraphDef()
    copy.CopyFrom(graph_def)  # importing fills in default attributes
    for node in graph_nodes.every_node(copy):
        node.device = ""
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(copy, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise Error(
                f"The frozen graph would not load, so nothing is written: {error}\n{_PIN}"
            ) from error
    return graph


def compare(
    model: InferenceGraph,
    session: Session,
    reset: Callable[[], None],
    kept: Mapping[str, np.ndarray],
    sample: Mapping[str, ArrayLike],
) -> tuple[bool, str]:
    """Whether the two were compared, and a sentence on it. Raises if they differ.

    `session` runs the original, and `reset` undoes what a run did to its variables.
    """
    graph_def, outputs = model.graph_def, model.outputs
    graph = _load(graph_def)
    for name, value in sample.items():
        tensor = model.original.get_tensor_by_name(name)
        is_input = name in model.inputs or tensor.op.type.startswith("Placeholder")
        if not (is_input and tensor.shape.is_compatible_with(np.shape(value))):
            raise UsageError(
                f"The sample for {name} must be for an input, of shape {tensor.shape}."
            )
    pipeline = next((node.name for node in graph_def.node if PIPELINE_OP.match(node.op)), None)
    if pipeline:
        return False, f"Not compared: the graph still reads from {pipeline}. Name it as an input."
    random = any(node.op in _RANDOM_OPS for node in graph_nodes.every_node(graph_def))
    options = tf.RunOptions(timeout_in_ms=_TIMEOUT_MS)
    reason = ""
    for feeds in _trials(model, sample):
        try:
            runs = []
            for _ in range(1 + random):
                if model.updated or kept:
                    reset()
                runs.append(session.run(outputs, {**feeds, **model.constants}, options))
        except (tf.errors.OpError, ValueError) as error:
            reason = reason or f"the original does not run on made-up inputs ({gist(error)})"
            continue
        if _first_difference(outputs, runs[0], runs[-1]):
            reason = "the outputs are random"
            continue
        names = graph_nodes.by_name(graph_def)
        renamed = {model.inputs.get(tensor, tensor): value for tensor, value in feeds.items()}
        frozen_feeds = {t: v for t, v in renamed.items() if graph_nodes.node_name(t) in names}
        try:
            results = _run_frozen(graph, outputs, frozen_feeds, kept, options)
        except tf.errors.OpError as error:
            raise Error(
                f"The frozen graph fails where the original runs: {gist(error)}\n{_PIN}"
            ) from error
        difference = _first_difference(outputs, runs[0], results)
        if difference and random:  # two runs of the original can agree by chance
            reason = "the outputs are random"
            continue
        if difference:
            raise Error(
                f"The frozen graph gives another {difference} than the original, so nothing is "
                "written. If the graph updates variables as it runs, pin its training switch."
            )
        return True, "Compared with the original on seeded inputs: the outputs agree."
    return False, f"Not compared: {reason}. From Python, pass sample={{name: array}}."


def _run_frozen(
    graph: Graph,
    outputs: Sequence[str],
    feeds: Mapping[str, ArrayLike],
    kept: Mapping[str, np.ndarray],
    options: Any,
) -> list[Any]:
    with graph.as_default(), tf.Session(config=unoptimized(tf.ConfigProto())) as session:
        for name, value in kept.items():
            op = graph.get_operation_by_name(name)
            fed = tf.placeholder(op.get_attr("dtype"))
            if op.type == "VarHandleOp":
                assign = tf.raw_ops.AssignVariableOp(resource=op.outputs[0], value=fed)
            else:
                assign = tf.raw_ops.Assign(ref=op.outputs[0], value=fed)
            session.run(assign, {fed.name: value})
        if any(op.name == TABLE_INITIALIZER for op in graph.get_operations()):
            session.run(TABLE_INITIALIZER)
        return list(session.run(outputs, feeds, options))


def _trials(
    model: InferenceGraph, sample: Mapping[str, ArrayLike]
) -> Iterator[dict[str, ArrayLike]]:
    graph = model.original
    tensors = [graph.get_tensor_by_name(name) for name in (*model.inputs, *model.placeholders)]
    for batch, side, scalar in _TRIALS:
        random, feeds = np.random.RandomState(0), {}
        for tensor in tensors:
            sizes = tensor.shape.as_list() if tensor.shape.ndims is not None else []
            shape = [(side if axis else batch) if n is None else n for axis, n in enumerate(sizes)]
            if tensor.dtype == tf.string:
                value: Any = np.full(shape, b"a", object)
            elif tensor.dtype.is_floating or tensor.dtype.is_complex:
                value = random.uniform(size=shape) if shape else scalar
            else:
                value = random.randint(2, size=shape) if shape else int(tensor.dtype != tf.bool)
            feeds[tensor.name] = value
        yield {**feeds, **sample}


def _first_difference(names: Sequence[str], expected: Sequence[Any], actual: Sequence[Any]) -> str:
    for name, pair in zip(names, zip(expected, actual)):
        (old, dtype), (new, _) = (from_caller(value, name) for value in pair)
        old, new = numbers(old, dtype), numbers(new, dtype)
        if old.shape != new.shape:
            return name
        if old.dtype.kind in "fc":
            # Threads may add up in another order, which changes the rounding.
            tolerance = 2e-2 if "16" in dtype else 1e-4
            scale = peak(np.abs(old[np.isfinite(old)]))
            if not np.allclose(new, old, tolerance, tolerance * scale, equal_nan=True):
                return name
        elif not np.array_equal(old, new):
            return name
    return ""
