"""Runs the model as it was before it became a file, for the check of an export to go by."""

from __future__ import annotations

import contextlib
import re
from typing import Container, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.argument_types import Sample
from tf1_restore.core.errors import Error
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import TensorId
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.storage.tensors.arrays import from_caller, numbers
from tf1_restore.tools.export.batches import Batch, Feeds
from tf1_restore.tools.export.check_inputs import CheckInputs
from tf1_restore.tools.export.export_graph import TABLE_INITIALIZER, ExportGraph, table_files
from tf1_restore.tools.export.inference import leading_to
from tf1_restore.tools.sandbox import closeness
from tf1_restore.tools.sandbox.sandbox import RunError, Sandbox
from tf1_restore.tools.sandbox.sizes import SizeSearch

_NO_KERNEL = re.compile(r"No OpKernel was registered to support Op '(\w+)'|No registered '(\w+)'")
_SAMPLE = "Give real inputs with --sample=inputs.npz (Python: sample={name: array})."


class Runnable(NamedTuple):
    """A graph, with what gives it its state."""

    noun: str
    graph: Graph
    values: Mapping[str, np.ndarray] = {}  # of its variables, unless `startup` restores them
    startup: Sequence[str] = ()  # ops to run in this order, before the outputs
    startup_feeds: Mapping[TensorId, str] = {}
    renamed: Mapping[TensorId, TensorId] = {}  # the original's tensors that have a new name

    @staticmethod
    def from_values(noun: str, graph: Graph, values: Mapping[str, np.ndarray]) -> Runnable:
        return Runnable(
            noun, graph, values, [TABLE_INITIALIZER] if TABLE_INITIALIZER in graph.nodes else []
        )


class Original:
    """Runs the export's `reference` as it is made. Raises if that shows the export to be unsound.

    Attributes:
        why_not: Why it could not be run. It is empty if it was.
        batch: The inputs on which it ran.
        runs: For each run, each output's value. A model with a state is run twice.
        on_other_examples: The outputs for `batch.altered()`, if the batch is fixed at one example.
        noise: For each output, a node that makes it random, or else an empty text.
        has_state: Whether a run stores something of its input.
        fixed_inputs: The placeholders that state the size of the batch.
    """

    def __init__(
        self, export: ExportGraph, values: Mapping[str, np.ndarray], sample: Sample | None
    ) -> None:
        self.export, self._inputs = export, CheckInputs(export, values, sample)
        self.noise = {each: self._inputs.noise_behind(each) for each in export.outputs}
        # The reference still has the branches that a constant rules out.
        self.has_state = _stores_data(export.reference if export.updated else export.graph)
        self.fixed_inputs = _fixed_inputs(export.graph, self._inputs.switches)
        self.batch = Batch.of({})
        self.runs: Sequence[Sequence[np.ndarray]] = ()
        self.on_other_examples: Sequence[np.ndarray] = ()
        model = Runnable.from_values("part that the outputs need", export.reference, values)
        with self.sandbox(model) as sandbox:
            self.why_not = self._obstacle(sandbox) or self._find_inputs(sandbox, model)
            if self.fixed_inputs and self.batch.size == 1:
                with contextlib.suppress(RunError):
                    others = self.batch.altered().feeds
                    self.on_other_examples = self.run(sandbox, model, others, is_started=True)[0]
        self._refuse_nan()
        self._refuse_unchecked_removals()

    def sandbox(self, model: Runnable) -> Sandbox:
        outputs = (model.renamed.get(each, each).node for each in self.export.outputs)
        needs_a_gpu = any(node.op.startswith("Cudnn") for node in model.graph.every_node())
        return Sandbox(
            model.graph, [*outputs, *model.startup], f"the {model.noun}", with_gpu=needs_a_gpu
        )

    def run(
        self, sandbox: Sandbox, model: Runnable, feeds: Feeds, is_started: bool = False
    ) -> list[Sequence[np.ndarray]]:
        """Runs any form of the model as the original was run, and gives what `runs` has."""
        outputs = [model.renamed.get(each, each) for each in self.export.outputs]
        feeds = {model.renamed.get(each, each): value for each, value in feeds.items()}
        # One output's updates would race with another's reads, so each then gets a fresh start.
        has_updates = bool(self.export.updated) or self.has_state
        by_output: list[Sequence[np.ndarray]] = []
        for group in [[each] for each in outputs] if has_updates else [outputs]:
            if has_updates or not is_started:
                _start(sandbox, model)
            by_output += zip(*[sandbox.run(group, feeds) for _ in range(1 + self.has_state)])
        return list(zip(*by_output))

    def differing(self, old: Sequence[np.ndarray], new: Sequence[np.ndarray]) -> list[TensorId]:
        """The outputs whose two values differ. One that is random does not count."""
        graph, found = self.export.reference, []
        for tensor, a, b in zip(self.export.outputs, old, new):
            nodes = (graph.nodes[name] for name in graph.ancestors([tensor.node]))
            limit = closeness.tolerance(graph.dtype(tensor), nodes)
            if not (self.noise[tensor] or _agree(a, b, limit)):
                found.append(tensor)
        return found

    def _obstacle(self, sandbox: Sandbox) -> str:
        """Why the original cannot be run at all. It is empty if it can."""
        pipeline = next((n for n, op in sandbox.barred.items() if op in op_kinds.PIPELINES), None)
        if pipeline:
            return f"the graph still reads from {pipeline}. Name it as an input."
        if sandbox.barred:
            name, op = next(iter(sandbox.barred.items()))
            return f"the outputs need {name}, and a {op} is never run."
        unknown = self._inputs.of_unknown_shape
        return f"the shape of {first_few(unknown)} is unknown. {_SAMPLE}" if unknown else ""

    def _find_inputs(self, sandbox: Sandbox, original: Runnable) -> str:
        """Finds inputs on which it runs, and keeps its outputs. Otherwise it gives the reason."""
        search, first = SizeSearch(), None
        for feeds in map(self._inputs.feeds, search):
            if not search.is_new(feeds.values()):
                continue
            try:
                self.runs = self.run(sandbox, original, feeds, is_started=bool(first))
                self.batch = Batch.of(feeds)
                return ""
            except RunError as error:
                if isinstance(error.cause, tf.errors.DeadlineExceededError):
                    return f"the original runs for too long on made-up inputs. {_SAMPLE}"
                lacking = _NO_KERNEL.search(str(error.cause))
                if lacking:
                    return _without_a_kernel(lacking.group(1) or lacking.group(2))
                search.note(error)
                first = first or error
        return f"the original does not run on made-up inputs ({first}). {_SAMPLE}"

    def _refuse_nan(self) -> None:
        for tensor, raw in zip(self.export.outputs, self.runs[0] if self.runs else ()):
            value = numbers(*from_caller(raw, "an output"))
            if value.dtype.kind in "fc" and np.isnan(value).any():
                raise Error(
                    f"{tensor} is NaN, so nothing is written. `tf1-restore check` finds weights "
                    f"that are to blame, but so may be the made-up inputs. {_SAMPLE}"
                )

    def _refuse_unchecked_removals(self) -> None:
        export = self.export
        if not (export.updated and (self.why_not or (self.has_state and any(self.noise.values())))):
            return
        read = leading_to(export.graph, [tensor.node for tensor in export.outputs], ())
        if read.intersection(export.updated):
            raise Error(
                f"The updates of {first_few(export.updated, 3)} would be removed, and nothing "
                f"shows that to be harmless, because {self.why_not or 'an output is random.'}\n"
                "Pin the switch that turns them off, or in freeze keep them with --keep_variables "
                "(Python: keep_variables=)."
            )


def _fixed_inputs(graph: Graph, switches: Container[str]) -> list[str]:
    inputs = [n for n in graph if n.op == "Placeholder" and n.shape and n.name not in switches]
    size = max(inputs, key=lambda node: len(node.shape)).shape[0] if inputs else -1
    return [node.name for node in inputs if node.shape[0] == size > 0]


def _start(sandbox: Sandbox, model: Runnable) -> None:
    if model.values:
        sandbox.load(model.values)
    for op in model.startup:
        try:
            sandbox.run([op], model.startup_feeds)
        except RunError as error:
            if op != TABLE_INITIALIZER or not isinstance(error.cause, tf.errors.NotFoundError):
                raise
            raise Error(
                f"Cannot fill the tables: {error}. If the file has moved, give its path with "
                "--constant=NAME=PATH (Python: constants=), for the tensor that holds it: "
                f"{first_few(table_files(model.graph))}."
            ) from error


def _stores_data(graph: Graph) -> bool:
    """An update from the weights alone, as spectral norm has, carries nothing of an input."""
    if not any(node.op in op_kinds.UPDATES for node in graph.every_node()):
        return False
    forward = ForwardPass(graph)
    return any(forward.is_data(value) for _, value in forward.assignments)


def _without_a_kernel(op: str) -> str:
    text = f"{op} has no kernel on this machine, so the result cannot run here either."
    if not op.startswith("Cudnn"):
        return text
    return (
        f"{text} It needs a GPU. For a CPU, build the model with the ordinary cells, restore into "
        "that, and give its session."
    )


def _agree(expected: np.ndarray, actual: np.ndarray, limit: float) -> bool:
    old, new = (numbers(*from_caller(value, "an output")) for value in (expected, actual))
    if old.shape != new.shape or old.dtype.kind not in "fc":
        return bool(np.array_equal(old, new))
    return closeness.error_between(old, new) <= limit
