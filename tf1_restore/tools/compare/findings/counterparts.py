"""Beyond the last paired tensors, finds a tensor's counterpart in the other model by its value."""

from __future__ import annotations

import math
from typing import Container, Iterable, NamedTuple, Tuple

import numpy as np

from tf1_restore.core.index import is_float
from tf1_restore.core.results.comparison import Verdict
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import TensorId
from tf1_restore.tools.compare.experiment import Experiment
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.model import SIDES, SOURCE
from tf1_restore.tools.compare.running import Run
from tf1_restore.tools.sandbox import closeness

BothTensors = Tuple[TensorId, TensorId]

# A model that adds these to the other's result has only gone further, from logits to probabilities.
READ_OUTS = op_kinds.PASS_THROUGH | {"IdentityN", "Softmax", "LogSoftmax", "Sigmoid", "Log"}


class EndFinding(NamedTuple):
    """What two tensors after a layer show, or else why there are no two to compare."""

    layer: SharedLayer
    verdict: Verdict
    tensors: BothTensors | None = None
    error: float | None = None
    reason: str = ""

    @staticmethod
    def not_compared(layer: SharedLayer, reason: str) -> EndFinding:
        return EndFinding(layer, Verdict.NOT_COMPARED, reason=reason)


class Counterparts:
    """Looks values up in a run of the source and a run of the target."""

    def __init__(self, experiment: Experiment, target: Run) -> None:
        self._experiment, self._both = experiment, experiment.both
        self.runs, self.random = (experiment.source, target), experiment.random
        self._found: dict[tuple[int, TensorId], TensorId | None] = {}
        self._samples: dict[tuple[int, int], closeness.Samples] = {}
        self._by_size: list[dict[int, list[TensorId]]] = [{}, {}]
        for side in SIDES:
            for tensor, value in self.runs[side].values.items():
                if self._is_repeatable(side, tensor):
                    self._by_size[side].setdefault(value.size, []).append(tensor)

    def value(self, side: int, tensor: TensorId) -> np.ndarray:
        return self.runs[side].values[tensor]

    def is_usable(self, side: int, tensor: TensorId) -> bool:
        """Whether it has a value to compare. A lone number is a loss or a metric."""
        if not self._is_repeatable(side, tensor):
            return False
        return self.value(side, tensor).ndim > 0 and self.value(side, tensor).size > 0

    def is_float(self, side: int, tensor: TensorId) -> bool:
        return is_float(self._both.models[side].dtype(tensor))

    def find(self, side: int, tensor: TensorId) -> TensorId | None:
        """The other model's last tensor that has this one's value."""
        if (side, tensor) not in self._found:
            others = reversed(self._candidates(1 - side, self.value(side, tensor)))
            self._found[side, tensor] = next(
                (o for o in others if self.agree((tensor, o) if side == SOURCE else (o, tensor))),
                None,
            )
        return self._found[side, tensor]

    def _candidates(self, side: int, value: np.ndarray) -> list[TensorId]:
        """A model's tensors that may have this value. A few elements rule most of them out."""
        tensors = self._by_size[side].get(value.size, [])
        if len(tensors) < 2 or not value.size:
            return tensors
        if (side, value.size) not in self._samples:
            arrays = [self.value(side, each) for each in tensors]
            self._samples[side, value.size] = closeness.Samples(arrays)
        return [tensors[number] for number in self._samples[side, value.size].close_to(value)]

    def has_a_counterpart(
        self, side: int, tensor: TensorId, through: Container[str] = READ_OUTS
    ) -> bool:
        """Whether the other model has the tensor, or the logits that it is made from."""
        earlier = self.made_from(side, tensor, through)
        return any(self.is_usable(side, each) and self.find(side, each) for each in earlier)

    def made_from(self, side: int, tensor: TensorId, through: Container[str]) -> list[TensorId]:
        """The tensor, and those before it as far as these ops lead back."""
        model, chain = self._both.models[side], [tensor]
        while model.runs_once(chain[-1].node) and model.node(chain[-1]).op in through:
            data = list(filter(model.is_data, model.computed_from(chain[-1])))
            if not data:
                break
            chain.append(data[-1])
        return chain

    def error(self, tensors: BothTensors) -> float:
        """Arrays of one shape are compared as they are, so no transpose passes."""
        old, new = map(self.value, SIDES, tensors)
        limit = math.inf if old.shape == new.shape else closeness.COARSEST
        return closeness.match(old, new, limit).error

    def agree(self, tensors: BothTensors) -> bool:
        error = self.error(tensors)
        if error > closeness.COARSEST:  # which spares the search for the regions
            return False
        regions = [self._both.models[s].region(tensors[s], self._both.pairs.at[s]) for s in SIDES]
        return error <= self._experiment.tolerance(tensors, regions)

    def finding(self, layer: SharedLayer, verdict: Verdict, tensors: BothTensors) -> EndFinding:
        return EndFinding(layer, verdict, tensors, self.error(tensors))

    def why_unusable(self, side: int, tensors: Iterable[TensorId]) -> str:
        """The reason if one of these outputs is random or did not run. Otherwise it is empty."""
        where, missed = self._both.models[side].where, self.runs[side].missed
        for tensor in tensors:
            if tensor in self.random[side]:
                return f"the output {tensor} {where} is random ({self.random[side][tensor]})"
            if missed.get(tensor) and tensor not in self._both.pairs.at[side]:
                return f"the output {tensor} did not run: {missed[tensor]}"
        return ""

    def _is_repeatable(self, side: int, tensor: TensorId) -> bool:
        run = self.runs[side]
        return tensor in run.values and tensor not in run.missed and tensor not in self.random[side]
