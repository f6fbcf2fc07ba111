"""Judges a model from end to end, against outputs that its user recorded elsewhere."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

import numpy as np

from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.index import is_float, shape_accepts
from tf1_restore.core.results.comparison import ComparedLayer, Comparison, Verdict
from tf1_restore.core.wording import did_you_mean, first_few, shape_text
from tf1_restore.graph.nodes import TensorId
from tf1_restore.operations.arguments.samples import LONE_ARRAY
from tf1_restore.tools.compare.model import ComparedModel
from tf1_restore.tools.compare.running import Runner
from tf1_restore.tools.compare.sides import Side
from tf1_restore.tools.sandbox import closeness

# A whole model rounds more than one layer does, and another framework sums in another order.
_ROUNDINGS = 5

_Arrays = Mapping[TensorId, np.ndarray]


def compare_with_expected(target: Side, sample: _Arrays, expected: _Arrays) -> Comparison:
    """Gives a row for each expected output, in the order of the data."""
    if not expected:
        raise UsageError("`expected` is empty. Give it the recorded outputs, by their names.")
    target.confirm_variables(())
    model = ComparedModel(target, "here", sample)
    outputs = _resolved(expected, _candidates(model), _ends(model), "output")
    needed = list({each: None for t in outputs for each in model.needs(t, ()).inputs})
    inputs = [node.tensor for node in target.graph if node.op.startswith("Placeholder")]
    feeds = _resolved(sample, [*needed, *inputs], needed, "input")
    lacking = [each.short_name for each in needed if each not in feeds]
    if lacking:
        raise UsageError(
            f"Expected outputs need their inputs, and the sample lacks {first_few(lacking)}."
        )
    runner = Runner(model, outputs, needed)
    with runner.sandbox:
        values = target.read(runner.variables())
        blank = [name for name in runner.variables() if name not in values]
        if blank:
            raise Error(f"{first_few(blank)} has no value. Restore first, and then compare.")
        runner.load(values)
        run = runner.run({each: _as_fed(model, each, feeds[each]) for each in needed})
    rows = tuple(
        _row(model, each, outputs[each], run.values.get(each), run.missed.get(each, ""))
        for each in runner.needs
    )
    first = next((row for row in rows if row.verdict == Verdict.DIFFERS), None)
    is_whole = all(row.verdict == Verdict.AGREES for row in rows)
    errors = {str(t): row.error for t, row in zip(runner.needs, rows) if row.error is not None}
    return Comparison(False if first else is_whole or None, first, rows, errors, (), ())


def _candidates(model: ComparedModel) -> list[TensorId]:
    tensors = (each for node in model.flat for each in model.outputs(node))
    return [each for each in tensors if model.can_watch(each) and model.is_data(each)]


def _ends(model: ComparedModel) -> list[TensorId]:
    return [
        each for each in _candidates(model) if each.node in model.ends and not model.is_input(each)
    ]


def _resolved(
    arrays: _Arrays, tensors: Sequence[TensorId], likely: Sequence[TensorId], noun: str
) -> dict[TensorId, np.ndarray]:
    """A key is a tensor's name, the last segment of it, or the scope of a layer's last op.

    If the model has only one likely tensor, a lone array is for that, whatever its key.
    """
    resolved = {}
    for key, array in arrays.items():
        ends_so = [t for t in tensors if f"/{t}".endswith(f"/{key}")]
        found = [key] if key in tensors else list(dict.fromkeys(ends_so))
        if not found and key != LONE_ARRAY:
            found = [t for t in tensors if f"/{key.node}/" in f"/{t.node}"][-1:]
        if not found and len(arrays) == len(likely) == 1:
            found = list(likely)
        if len(found) != 1:
            names = [each.short_name for each in found or likely]
            near = "" if found else did_you_mean(key.node, (each.short_name for each in tensors))
            raise UsageError(
                f"{key.short_name!r} names no one {noun} of the model, which has "
                f"{first_few(names)}.{near}"
            )
        resolved[found[0]] = array
    return resolved


def _as_fed(model: ComparedModel, tensor: TensorId, array: np.ndarray) -> np.ndarray:
    """Images that were recorded with their channels at the other end are turned round."""
    shape = model.declared_shape(tensor)
    turned = [np.moveaxis(array, 1, -1), np.moveaxis(array, -1, 1)] if array.ndim > 2 else []
    return next((each for each in (array, *turned) if shape_accepts(shape, each.shape)), array)


def _row(
    model: ComparedModel,
    tensor: TensorId,
    expected: np.ndarray,
    actual: np.ndarray | None,
    why: str,
) -> ComparedLayer:
    name, dtype = tensor.short_name, model.dtype(tensor)
    if actual is None:
        return ComparedLayer(
            name, name, (), Verdict.NOT_COMPARED, None, why or "it was not computed"
        )
    if is_float(dtype) and not np.isfinite(closeness.computable(expected)).any():
        return ComparedLayer(
            name, name, (), Verdict.NOT_COMPARED, None, "no expected value is finite"
        )
    limit = _ROUNDINGS * closeness.tolerance(dtype, model.region(tensor, ()).nodes)
    if expected.dtype == np.float16:
        limit = max(limit, closeness.tolerance("float16"))
    error = closeness.match(expected, actual, limit).error
    if error <= limit:
        return ComparedLayer(name, name, (), Verdict.AGREES, error)
    cause = "it is not what was expected"
    if math.isinf(error):
        cause = f"it is {shape_text(actual.shape)}, and {shape_text(expected.shape)} was expected"
    return ComparedLayer(name, name, (), Verdict.DIFFERS, error, cause)
