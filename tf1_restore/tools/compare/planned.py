"""Compares two models whose variables a plan has paired."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Mapping, Sequence

import numpy as np

from tf1_restore.core.index import element_count
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Assignment, Reason, StepKind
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

_KEEPS_THE_VALUES = (StepKind.TRANSPOSE, StepKind.RESHAPE)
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
    reshaped = {r.name for r in rows if any(s.kind not in _KEEPS_THE_VALUES for s in r.steps)}
    rows = [row for row in rows if row.name not in reshaped]
    origins = _origins(old, rows)
    old.confirm_variables(origins.values())
    new.confirm_variables([*plan.restored, *plan.skipped])
    models = (ComparedModel(old, "in the source", sample), ComparedModel(new, "here", sample))
    both = Correspondence(models, origins, reshaped, sample)
    left_out = {each.name for each in plan.omissions if each.reason in _BY_THE_FILTERS}
    with contextlib.ExitStack() as stack:
        runners, values = [], []
        for side, paired in zip(SIDES, (origins.values(), origins)):
            runner = Runner(models[side], both.watched(side), both.inputs.at[side])
            stack.enter_context(runner.sandbox)
            values.append(
                models[side].side.read(list(dict.fromkeys([*paired, *runner.variables()])))
            )
            runner.load(values[side])
            runners.append(runner)
        weights = WeightChanges(
            both, changed_weights(rows, origins, values[SOURCE], values[TARGET])
        )
        doubts = Doubts(both, [set(each) for each in values], left_out)
        del values
        result = Judge(Experiment(both, runners), doubts, weights).comparison()
    return replace(result, parameters={row.name: element_count(row.shape) for row in rows})


def _origins(old: Side, rows: Sequence[Assignment]) -> dict[str, str]:
    """Each variable with the source's. Under `ema`, the source runs with its averages too."""
    names, origins = {key: name for name, key in old.catalog.keys.items()}, {}
    in_graph = {variable.name for variable in old.variables.values()}
    for row in rows:
        name = names[row.key]
        role, owner, _ = old.catalog.classified[name]
        if role == Role.MOVING_AVERAGE and owner in in_graph:
            name = owner or name
            old.read_instead[name] = row.key
        origins[row.name] = name
    return origins
