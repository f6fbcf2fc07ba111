"""The check of an export: what will be written must compute what the original does."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple, Sequence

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
from tf1_restore.tools.export.check_inputs import CheckInputs
from tf1_restore.tools.export.export_graph import TABLE_INITIALIZER, ExportGraph, table_files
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


class CheckResult(NamedTuple):
    compared: bool
    sentence: str


class ExportCheck:
    """Runs the original in a sandbox as it is made, and later holds the export against that."""

    def __init__(
        self, export: ExportGraph, values: Mapping[str, np.ndarray], sample: Sample | None
    ) -> None:
        self._export, self._inputs = export, CheckInputs(export, values, sample)
        # Only a second run shows that a state was to be carried over from the first.
        self._runs = 2 if export.updated and _stores_data(export.reference) else 1
        self._feeds: Mapping[TensorId, np.ndarray] = {}
        self._expected: Sequence[Sequence[np.ndarray]] = ()
        original = Runnable.from_values("part that the outputs need", export.reference, values)
        with self._sandbox(original) as sandbox:
            self._why_not = self._obstacle(sandbox) or self._run_the_original(sandbox, original)

    def judge(self, written: Runnable) -> CheckResult:
        """Raises if the export does not load, fails, or gives other outputs."""
        with self._sandbox(written) as sandbox:
            if self._why_not:
                return CheckResult(False, f"Not compared: {self._why_not}")
            try:
                results = self._outputs(sandbox, written, self._feeds)
            except RunError as error:
                raise Error(f"The {written.noun} fails where the original runs: {error}") from error
        noise = {each: self._inputs.noise_behind(each) for each in self._export.outputs}
        for tensor, old, new in zip(self._export.outputs, self._expected, results):
            if not noise[tensor]:
                self._require_agreement(written.noun, tensor, old, new)
        random = [each for each in noise if noise[each]]
        if random:
            rest = " The other outputs agree." if len(random) < len(noise) else ""
            subject = f"{first_few(list(map(str, random)))} {'are' if random[1:] else 'is'}"
            return CheckResult(
                False, f"Not compared: {subject} random, through {noise[random[0]]}.{rest}"
            )
        return CheckResult(True, "Compared with the original on seeded inputs: the outputs agree.")

    def _sandbox(self, model: Runnable) -> Sandbox:
        outputs = (model.renamed.get(each, each).node for each in self._export.outputs)
        nodes = model.graph.every_node()
        needs_a_gpu = any(node.op.startswith("Cudnn") or node.is_channels_first for node in nodes)
        return Sandbox(
            model.graph, [*outputs, *model.startup], f"the {model.noun}", with_gpu=needs_a_gpu
        )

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

    def _run_the_original(self, sandbox: Sandbox, original: Runnable) -> str:
        """Finds inputs on which it runs, and keeps its outputs. Otherwise it gives the reason."""
        search, first = SizeSearch(), None
        for feeds in map(self._inputs.feeds, search):
            if not search.is_new(feeds.values()):
                continue
            try:
                self._expected = self._outputs(sandbox, original, feeds, is_started=bool(first))
                self._feeds = feeds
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

    def _outputs(
        self,
        sandbox: Sandbox,
        model: Runnable,
        feeds: Mapping[TensorId, np.ndarray],
        is_started: bool = False,
    ) -> list[Sequence[np.ndarray]]:
        """Each output's value in each run."""
        outputs = [model.renamed.get(each, each) for each in self._export.outputs]
        feeds = {model.renamed.get(each, each): value for each, value in feeds.items()}
        # One output's updates would race with another's reads, so each then gets a fresh start.
        has_updates = bool(self._export.updated)
        results: list[Sequence[np.ndarray]] = []
        for group in [[each] for each in outputs] if has_updates else [outputs]:
            if has_updates or not is_started:
                _start(sandbox, model)
            results += zip(*[sandbox.run(group, feeds) for _ in range(self._runs)])
        return results

    def _require_agreement(
        self, noun: str, tensor: TensorId, old: Sequence[np.ndarray], new: Sequence[np.ndarray]
    ) -> None:
        graph = self._export.reference
        nodes = [graph.nodes[name] for name in graph.ancestors([tensor.node])]
        limit = closeness.tolerance(graph.dtype(tensor), nodes)
        agreed = [_agree(*pair, limit) for pair in zip(old, new)]
        if not agreed[0]:
            raise Error(
                f"The {noun} gives another {tensor} than the original, so nothing is written. "
                "If the graph updates variables as it runs, pin its training switch."
            )
        if not all(agreed):
            state = self._export.updated
            raise Error(
                f"From its second run on, the {noun} gives another {tensor} than the original, "
                f"which carries a state in {first_few(state, 3)}. So nothing is written. In "
                f"freeze, keep it with --keep_variables={state[0]} (Python: keep_variables=). "
                "Or name the tensor that reads it with --inputs (Python: inputs=)."
            )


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
