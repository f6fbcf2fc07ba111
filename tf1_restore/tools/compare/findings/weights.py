"""Compares the variables themselves, which also finds a change that these inputs do not reach."""

from __future__ import annotations

from typing import Iterable, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.errors import Error
from tf1_restore.core.index import is_number
from tf1_restore.core.plan.rows import Assignment
from tf1_restore.core.results.comparison import ComparedLayer, Verdict
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.operations.streaming.converting import convert
from tf1_restore.storage.tensors.arrays import numbers, same_bits
from tf1_restore.tools.compare.matching.correspondence import Correspondence
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.model import ComparedModel
from tf1_restore.tools.sandbox.closeness import error_between


class ChangedWeight(NamedTuple):
    """A variable of the target that does not hold its source's values."""

    name: str
    source_name: str
    error: float
    text: str


class WeightChanges:
    """The changed variables, by the layers that they belong to."""

    def __init__(self, both: Correspondence, changed: Iterable[ChangedWeight]) -> None:
        self._both, self.changed = both, {each.name: each for each in changed}
        self._layer_of = {name: layer for layer in both.layers.shared for name in layer.origins}
        by_scope = {layer.name: layer for layer in both.layers.shared}
        self._by_layer: dict[SharedLayer | None, list[ChangedWeight]] = {}
        for name, each in self.changed.items():
            # No op reads a moving mean in training, so its scope has to tell.
            layer = self._layer_of.get(name) or by_scope.get(name.rpartition("/")[0])
            self._by_layer.setdefault(layer, []).append(each)

    def in_layer(self, layer: SharedLayer) -> list[ChangedWeight]:
        return self._by_layer.get(layer, [])

    def rows_outside_the_layers(self) -> Iterator[ComparedLayer]:
        """A variable that meets no data, as a policy's spread, is compared by its values alone."""
        for each in self._by_layer.get(None, []):
            verdict, cause = Verdict.DIFFERS, describe([each])
            yield ComparedLayer(
                each.name, each.source_name, (each.name,), verdict, each.error, cause
            )
        olds, news = map(_activations_on_weights, self._both.models)
        for name, origin in self._both.origins.items():
            old, new = olds.get(origin), news.get(name)
            if (
                old
                and new
                and old != new
                and name not in self._layer_of
                and name not in self.changed
            ):
                cause = f"it meets no data, and goes through {old} there, {new} here"
                yield ComparedLayer(name, origin, (name,), Verdict.NOT_COMPARED, None, cause)


def describe(changed: Sequence[ChangedWeight]) -> str:
    return f"the weights themselves differ: {first_few([each.text for each in changed], 3)}"


def _activations_on_weights(model: ComparedModel) -> dict[str, str]:
    """For each variable, the activations that are applied to it alone, as text."""
    forward = model.original
    found: dict[str, set[str]] = {}
    for name, variable in forward.variables.items():
        for user in forward.users(forward.nodes[name]):
            if user.name in forward.weights and user.op in op_kinds.ACTIVATIONS:
                found.setdefault(variable.name, set()).add(user.op)
    return {name: " and ".join(sorted(ops)) for name, ops in found.items()}


def changed_weights(
    rows: Iterable[Assignment],
    tensors: Mapping[str, str],
    stored: Mapping[str, np.ndarray],
    live: Mapping[str, np.ndarray],
) -> Iterator[ChangedWeight]:
    """`stored` has the source's raw arrays, and `live` the target's. `tensors` names each key."""
    for row in rows:
        origin = tensors[row.key]
        lacking = first_few([tensors[key] for key in row.keys if tensors[key] not in stored])
        if lacking:
            raise Error(f"{lacking} has no value in the source. Initialize or restore it first.")
        if row.name not in live:
            raise Error(f"{row.name} has no value in the target. Restore first, and then compare.")
        old, new = convert({k: stored[tensors[k]] for k in row.keys}, row, None), live[row.name]
        if same_bits(old, new):
            continue
        if old.shape != new.shape or not is_number(row.dtype):
            yield ChangedWeight(row.name, origin, 1.0, row.name)
            continue
        old, new = numbers(old, row.dtype), numbers(new, row.dtype)
        error = error_between(old, new)
        if error:
            count = np.count_nonzero(old != new)
            due = "".join(f"; it needs {s.summary}" for s in row.steps if s.summary)
            text = f"{row.name} ({count:,} of {old.size:,} values{due})"
            yield ChangedWeight(row.name, origin, error, text)
