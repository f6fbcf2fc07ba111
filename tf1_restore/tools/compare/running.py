"""Runs all of a compared model that can run, and says why the rest cannot."""

from __future__ import annotations

import contextlib
from typing import Callable, Container, Iterable, Mapping, NamedTuple

import numpy as np

from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.storage.tensors.slices import box_index
from tf1_restore.tools.compare.model import ComparedModel
from tf1_restore.tools.sandbox.sandbox import (
    RunError,
    Sandbox,
    Watcher,
    keep_values,
    table_initializers,
)

_MAX_FAILURES = 12


class Run(NamedTuple):
    """What one run showed of the watched tensors."""

    values: dict[TensorId, np.ndarray]  # as they went on: the watcher's answers, and substitutes
    missed: dict[TensorId, str]  # what was not computed, and why; that is empty if it was withheld
    failure: RunError | None  # the first


class Runner:
    """One model in its sandbox. Enter `sandbox` as a context, and `load` before the first run.

    Attributes:
        needs: For each watched tensor, what has to run from the watched tensors before it.
    """

    def __init__(
        self, model: ComparedModel, watched: Iterable[TensorId], inputs: Iterable[TensorId]
    ) -> None:
        self.model, starts = model, set(watched)
        ordered = sorted(starts, key=lambda tensor: (model.positions[tensor.node], tensor))
        self.needs = {tensor: model.needs(tensor, starts) for tensor in ordered}
        self._tables = table_initializers(model.graph, (tensor.node for tensor in ordered))
        noun = f"the graph of {model.side.source.label}"
        self.sandbox = Sandbox(model.graph, self._tables, noun, inputs, ordered)

    def variables(self) -> list[str]:
        """Those that the watched tensors need."""
        return [self.model.forward.variables[node.name].name for node in self.sandbox.variables]

    def load(self, values: Mapping[str, np.ndarray]) -> None:
        """Sets the variables from raw arrays, or else to zeros, and fills the tables."""
        self.sandbox.load({node.name: self._value(node, values) for node in self.sandbox.variables})
        paths = {TensorId.parse(name): path for name, path in self.model.side.assets.items()}
        for table in self._tables:
            with contextlib.suppress(RunError):  # its look-up then fails, and is reported there
                self.sandbox.run([table], paths)

    def run(
        self,
        feeds: Mapping[TensorId, np.ndarray],
        watcher: Watcher = keep_values,
        substitute: Callable[[TensorId], np.ndarray | None] = lambda tensor: None,
        withheld: Container[TensorId] = (),
        gives_up: bool = False,
    ) -> Run:
        """What is withheld or cannot be computed gets its substitute, so that the rest goes on.

        After a failure it runs again without the node that failed, unless it `gives_up`.
        """
        run, blocked = Run({}, {}, None), dict(self.model.blocked)

        def watch(tensor: TensorId, value: np.ndarray) -> np.ndarray:
            run.values[tensor] = watcher(tensor, value)
            return run.values[tensor]

        for attempts_left in range(0 if gives_up else _MAX_FAILURES, -1, -1):
            given = {}
            for tensor in self.needs:
                reason = self._obstacle(tensor, feeds, blocked, run)
                if reason or tensor in withheld:
                    run.missed[tensor], value = reason, substitute(tensor)
                    run.values.pop(tensor, None)
                    if value is not None:
                        run.values[tensor] = given[tensor] = value
            wanted = [tensor for tensor in self.needs if tensor not in run.missed]
            try:
                self.sandbox.run(wanted, feeds, watch, given)
                break
            except RunError as error:
                run = run._replace(failure=run.failure or error)
                name = error.node.name if error.node else ""
                reason = f"{name or 'the run'} fails {self.model.where}: {error}"
            if not name or name in blocked or not attempts_left:
                run.missed.update({each: reason for each in wanted if each not in run.values})
                break
            blocked[name] = reason
        return run

    def _value(self, node: Node, values: Mapping[str, np.ndarray]) -> np.ndarray:
        name, dtype = self.model.forward.variables[node.name].name, tf.as_dtype(node.dtype)
        if name not in values:
            return np.zeros([max(size, 0) for size in node.shape], dtype.as_numpy_dtype)
        return feedable(values[name][box_index(self.model.side.boxes.get(node.name, ()))], dtype)

    def _obstacle(
        self, tensor: TensorId, feeds: Container[TensorId], blocked: Mapping[str, str], run: Run
    ) -> str:
        """Why the tensor cannot be computed. It is empty if it can."""
        needs = self.needs[tensor]
        for node in needs.nodes:
            if node.name in blocked:
                return blocked[node.name]
        for each in needs.inputs:
            if each not in feeds:
                return f"the shape of {each} {self.model.where} is unknown: give a sample"
        lost = (each for each in needs.starts if each in run.missed and each not in run.values)
        return next((run.missed[each] or "what leads to it did not run" for each in lost), "")
