"""Runs what will be written beside the original, with no op that reaches beyond the session."""

from __future__ import annotations

import re
from typing import Any, Callable, ContextManager, Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import Graph, Sample, Session
from tf1_restore.core.errors import Error
from tf1_restore.core.wording import first_few
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.op_kinds import PIPELINE_OP
from tf1_restore.session.compat.tensorflow_v1 import gist, tf, unoptimized
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, node_name
from tf1_restore.storage.tensors.arrays import from_caller, numbers, owned_copy, peak
from tf1_restore.storage.tensors.dtypes import dtype_number
from tf1_restore.tools.compare.sizing import SIZE_BOUND_OPS
from tf1_restore.tools.editing.graph_editing import add_loader, add_node, copy_of, without_nodes
from tf1_restore.tools.editing.side_effects import disarm, outward_nodes
from tf1_restore.tools.export.inference_graph import (
    TABLE_INITIALIZER,
    InferenceGraph,
    table_files,
)
from tf1_restore.tools.export.trial_inputs import TrialInputs

# It may add nodes to a graph, and gives what sets that graph's variables and tables in a session.
Starter = Callable[[Any], Callable[[Session], None]]

_TIMEOUT_MS = 120_000
_WORTH_FEEDING = 1 << 16  # bytes
_NO_KERNEL = re.compile(r"No OpKernel was registered to support Op '(\w+)'|No registered '(\w+)'")
_SAMPLE = "Give real inputs with --sample=inputs.npz (Python: sample={name: array})."


def from_values(values: Mapping[str, np.ndarray]) -> Starter:
    def prepare(graph_def: Any) -> Callable[[Session], None]:
        variables = [node for node in graph_def.node if node.op in VARIABLE_OPS]
        loaders = {node.name: add_loader(graph_def, node) for node in variables}
        has_tables = any(node.name == TABLE_INITIALIZER for node in graph_def.node)
        paths = first_few(table_files(graph_def))

        def start(session: Session) -> None:
            feeds = {fed: values[name] for name, (_, fed) in loaders.items()}
            session.run([load for load, _ in loaders.values()], feeds)
            try:
                session.run([TABLE_INITIALIZER] if has_tables else [])
            except tf.errors.NotFoundError as error:
                raise Error(
                    f"Cannot fill the tables: {gist(error)}. If the file has moved, give its path "
                    "with --constant=NAME=PATH (Python: constants=), for the tensor that holds it: "
                    f"{paths}."
                ) from error

        return start

    return prepare


class Trial:
    def __init__(
        self,
        model: InferenceGraph,
        values: Mapping[str, np.ndarray],
        sample: Sample | None,
    ) -> None:
        """Runs the original."""
        self._model, self._inputs = model, TrialInputs(model, values, sample)
        self._feeds: Mapping[str, np.ndarray] = {}
        self._expected: Sequence[Sequence[Any]] = ()
        # Only a second run shows that a state was to be carried over from the first.
        self._runs = 2 if model.updated and _stores_data(model) else 1
        graph_def = _disarmed(copy_of(model.reference), model.roots(model.reference))
        self._reason = self._obstacle(graph_def) or self._run_the_original(graph_def, values)
        _release_fed_arrays()

    def judge(
        self,
        noun: str,
        graph_def: Any,
        starter: Starter,
        roots: Sequence[str] = (),
        renamed: Mapping[str, str] = {},
    ) -> tuple[bool, str]:
        """Whether the two were compared, and a sentence on it. Raises if they differ.

        `roots` are further nodes that the starter needs. `renamed` has tensors with new names.
        """
        outputs = [renamed.get(name, name) for name in self._model.outputs]
        roots = [*self._model.roots(graph_def), *roots]
        starting = [name for name in roots if name not in self._model.outputs]
        graph_def, weights = _with_weights_to_feed(graph_def, starting)
        _disarmed(graph_def, [*roots, *outputs])
        start, names = starter(graph_def), {node.name for node in graph_def.node}
        with _session_on(graph_def, noun) as session:
            if self._reason:
                return False, f"Not compared: {self._reason}"
            feeds = {renamed.get(name, name): value for name, value in self._feeds.items()}
            feeds.update(weights)
            try:
                start(session)
                present = {t: feeds[t] for t in feeds if node_name(t) in names}
                results = self._outputs(session, start, outputs, present)
            except tf.errors.OpError as error:
                raise Error(f"The {noun} fails where the original runs: {gist(error)}") from error
        noise = {name: self._inputs.noise_behind(name) for name in self._model.outputs}
        for name, old, new in zip(self._model.outputs, self._expected, results):
            agreed = [bool(noise[name]) or _agree(name, *pair) for pair in zip(old, new)]
            if not agreed[0]:
                raise Error(
                    f"The {noun} gives another {name} than the original, so nothing is written. "
                    "If the graph updates variables as it runs, pin its training switch."
                )
            if not all(agreed):
                state = self._model.updated
                raise Error(
                    f"From its second run on, the {noun} gives another {name} than the original, "
                    f"which carries a state in {first_few(state, 3)}. So nothing is written. In "
                    f"freeze, keep it with --keep_variables={state[0]} (Python: keep_variables=). "
                    "Or name the tensor that reads it with --inputs (Python: inputs=)."
                )
        random = [name for name in noise if noise[name]]
        if random:
            rest = " The other outputs agree." if len(random) < len(noise) else ""
            drawn = noise[random[0]]
            subject = f"{first_few(random)} {'are' if random[1:] else 'is'}"
            return False, f"Not compared: {subject} random, through {drawn}.{rest}"
        return True, "Compared with the original on seeded inputs: the outputs agree."

    def _obstacle(self, graph_def: Any) -> str:
        outward = outward_nodes(graph_def)
        for name in (name for name, op in outward.items() if PIPELINE_OP.match(op)):
            return f"the graph still reads from {name}. Name it as an input."
        for name, op in outward.items():
            return f"the outputs need {name}, and a {op} is never run."
        unknown = self._inputs.of_unknown_shape
        return f"the shape of {first_few(unknown)} is unknown. {_SAMPLE}" if unknown else ""

    def _run_the_original(self, graph_def: Any, values: Mapping[str, np.ndarray]) -> str:
        """Gives the reason, if it does not run."""
        start, reason = from_values(values)(graph_def), ""
        names = {node.name: node.op for node in graph_def.node}
        complaints: set[str] = set()
        with _session_on(graph_def, "part that the outputs need") as session:
            for feeds in self._inputs.feeds(complaints):
                try:
                    if not reason or self._model.updated:
                        start(session)
                    present = {t: value for t, value in feeds.items() if node_name(t) in names}
                    self._expected = self._outputs(session, start, self._model.outputs, present)
                    self._feeds = feeds
                    return ""
                except tf.errors.DeadlineExceededError:
                    return f"the original runs for too long on made-up inputs. {_SAMPLE}"
                except (tf.errors.OpError, ValueError) as error:
                    lacking = _NO_KERNEL.search(str(error))
                    if lacking:
                        return _without_a_kernel(lacking.group(1) or lacking.group(2))
                    reason = reason or gist(error)
                    if getattr(getattr(error, "op", None), "type", "") in SIZE_BOUND_OPS:
                        complaints.add(gist(error))
        return f"the original does not run on made-up inputs ({reason}). {_SAMPLE}"

    def _outputs(
        self,
        session: Session,
        start: Callable[[Session], None],
        outputs: Sequence[str],
        feeds: Mapping[str, np.ndarray],
    ) -> list[Sequence[Any]]:
        """Each one's value in each run. One output's updates would race with another's reads."""
        results: list[Sequence[Any]] = []
        for number, group in enumerate(
            [[o] for o in outputs] if self._model.updated else [outputs]
        ):
            if number:
                start(session)
            results += zip(*[_run(session, group, feeds) for _ in range(self._runs)])
        return results


def _stores_data(model: InferenceGraph) -> bool:
    """An update from the weights alone, as spectral norm has, carries nothing of an input."""
    forward = ForwardPass(dataflow_of(model.reference, {}))
    return any(value[0] in forward.activations for _, value in forward.assignments)


def _release_fed_arrays() -> None:
    """TensorFlow holds the arrays that a closed session's variables adopted until any next run."""
    with tf.Graph().as_default(), tf.Session(config=unoptimized(tf.ConfigProto())) as session:
        session.run(tf.no_op())


def _without_a_kernel(op: str) -> str:
    text = f"{op} has no kernel on this machine, so the result cannot run here either."
    if not op.startswith("Cudnn"):
        return text
    return (
        f"{text} It needs a GPU. For a CPU, build the model with the ordinary cells, restore into "
        "that, and give its session."
    )


def _with_weights_to_feed(
    graph_def: Any, starting: Sequence[str]
) -> tuple[Any, dict[str, np.ndarray]]:
    """A copy with placeholders for the large constants, and the constants' own bytes for them.

    On their way through an import and into a session, they would be copied five times.
    """
    copy, weights = without_nodes(graph_def), {}
    unfed = graph_nodes.ancestors(graph_nodes.by_name(graph_def), starting)
    for node in graph_def.node:
        is_free = node.op == "Const" and not node.input and node.name not in unfed
        is_float = is_free and node.attr["dtype"].type == dtype_number("float32")
        content = node.attr["value"].tensor.tensor_content if is_float else b""
        if len(content) < _WORTH_FEEDING:
            copy.node.add().CopyFrom(node)
            continue
        shape = node.attr["value"].tensor.tensor_shape
        add_node(copy, node.name, "Placeholder", [], dtype=dtype_number("float32"))
        copy.node[-1].attr["shape"].shape.CopyFrom(shape)
        value = np.frombuffer(content, np.float32).reshape([each.size for each in shape.dim])
        weights[f"{node.name}:0"] = owned_copy(value, "float32")
    return copy, weights


def _disarmed(graph_def: Any, roots: Sequence[str]) -> Any:
    """Edits it in place, as importing will. Afterwards it has no device pins."""
    disarm(graph_def, roots)
    for node in graph_nodes.every_node(graph_def):
        node.device = ""
    return graph_def


def imported(graph_def: Any, noun: str) -> Graph:
    with tf.Graph().as_default() as graph:
        try:
            tf.import_graph_def(graph_def, name="")
        except (ValueError, tf.errors.OpError) as error:
            raise Error(f"The {noun} would not load, so nothing is written: {error}") from error
    return graph


def _session_on(graph_def: Any, noun: str) -> ContextManager[Session]:
    graph = imported(graph_def, noun)
    graph_def.Clear()  # it may be as large as the weights
    return tf.Session(graph=graph, config=unoptimized(tf.ConfigProto(allow_soft_placement=True)))


def _run(session: Session, outputs: Sequence[str], feeds: Mapping[str, np.ndarray]) -> list[Any]:
    return list(session.run(outputs, feeds, tf.RunOptions(timeout_in_ms=_TIMEOUT_MS)))


def _agree(name: str, expected: Any, actual: Any) -> bool:
    (old, dtype), (new, _) = (from_caller(value, name) for value in (expected, actual))
    old, new = numbers(old, dtype), numbers(new, dtype)
    if old.shape != new.shape or old.dtype.kind not in "fc":
        return bool(np.array_equal(old, new))
    # Threads may add up in another order, which changes the rounding.
    tolerance = 2e-2 if "16" in dtype else 1e-4
    scale = peak(np.abs(old[np.isfinite(old)]))
    return bool(np.allclose(new, old, tolerance, tolerance * scale, equal_nan=True))
