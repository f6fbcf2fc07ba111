"""Compares two models whose variables a plan has paired."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Mapping, Sequence

import numpy as np

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import KEEP_FRESH_VALUES, Assignment, Reason, StepKind
from tf1_restore.core.results.comparison import Comparison
from tf1_restore.core.roles import Role
from tf1_restore.graph.nodes import TensorId
from tf1_restore.tools.compare.experiment import Experiment
from tf1_restore.tools.compare.findings.doubts import Doubts
from tf1_restore.tools.compare.findings.verdicts import Judge
from tf1_restore.tools.compare.findings.weights import WeightChanges, changed_weights
from tf1_restore.tools.compare.matching.correspondence import Correspondence
from tf1_restore.tools.compare.model import SIDES, SOURCE, TARGET, ComparedModel
from tf1_restore.tools.compare.running import Runner
from tf1_restore.tools.compare.sides import Side

_CHANGES_THE_LAYER = (*KEEP_FRESH_VALUES, StepKind.INPUT_CHANNELS)
_BY_THE_FILTERS = (Reason.EXCLUDED, Reason.NOT_INCLUDED, Reason.NOT_LISTED)


def compare_planned(
    old: Side,
    new: Side,
    plan: Plan,
    rows: Sequence[Assignment],
    sample: Mapping[TensorId, np.ndarray],
) -> Comparison:
    """Compares the source `old` with the target `new`. `rows` are the assignments from `old`.

    1. `ComparedModel` sets each graph up for inference.
    2. `Correspondence` finds the layers, tensors and inputs that they share.
    3. A `Runner` puts each in a sandbox, and `changed_weights` compares the variables themselves.
    4. `Experiment` runs both, and measures the error at each pair of tensors.
    5. `Judge` turns the errors into a verdict and a cause for each layer.
    """
    rows = [
        row for row in rows if row.role in (Role.WEIGHT, Role.STATISTIC) and not row.seeded_from
    ]
    reshaped = {r.name for r in rows if any(s.kind in _CHANGES_THE_LAYER for s in r.steps)}
    rows = [row for row in rows if row.name not in reshaped]
    tensors = _in_the_graph(old, [key for row in rows for key in row.keys])
    origins = {row.name: tensors[row.key] for row in rows}
    converted = {row.name: [tensors[key] for key in row.keys] for row in rows if _moves_values(row)}
    old.confirm_variables(tensors.values())
    new.confirm_variables([*plan.restored, *plan.skipped])
    models = (ComparedModel(old, "in the source", sample), ComparedModel(new, "here", sample))
    both = Correspondence(models, origins, reshaped, converted, sample)
    left_out = {each.name for each in plan.omissions if each.reason in _BY_THE_FILTERS}
    with contextlib.ExitStack() as stack:
        runners, values = [], []
        for side, paired in zip(SIDES, (tensors.values(), origins)):
            runner = Runner(models[side], both.watched(side), both.inputs.at[side])
            stack.enter_context(runner.sandbox)
            values.append(
                models[side].side.read(list(dict.fromkeys([*paired, *runner.variables()])))
            )
            runner.load(values[side])
            runners.append(runner)
        weights = WeightChanges(
            both, changed_weights(rows, tensors, values[SOURCE], values[TARGET])
        )
        doubts = Doubts(both, [set(each) for each in values], left_out)
        del values
        result = Judge(Experiment(both, runners), doubts, weights).comparison()
    return replace(result, parameters={row.name: element_count(row.shape) for row in rows})


def _moves_values(row: Assignment) -> bool:
    """Says whether the steps do more than put the axes of a kernel in another order."""
    kinds = [step.kind for step in row.steps]
    return not set(kinds) <= {StepKind.TRANSPOSE, StepKind.RESHAPE} or len(kinds) > 2


def _in_the_graph(old: Side, keys: Sequence[str]) -> dict[str, str]:
    """Each key with the source's variable. Under `ema`, the source runs with its averages too."""
    catalog, tensors = old.catalog, {}
    in_graph = {variable.name for variable in old.variables.values()}
    for key in keys:
        name = catalog.names[key]
        if catalog.weight_behind(name) != name and catalog.weight_behind(name) in in_graph:
            name = catalog.weight_behind(name)
            old.read_instead[name] = key
        tensors[key] = name
    return tensors
