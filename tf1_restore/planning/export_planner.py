"""Plans an export: each tensor's new name and, for PyTorch, its new order of axes.

The caller has selected already. `plan_export` then calls, in order:

1. `rename`, for the new names.
2. `_given_transposes`, for the user's own rules.
3. With `layout="torch"`, `_axes_for_torch`, `_names_for_torch` and the check `other_arrangements`.
"""

from __future__ import annotations

from typing import Mapping, Sequence

from tf1_restore.core.plan.rows import Assignment, Problem, ProblemKind, Step
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import counted
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.layouts.arrangements import other_arrangements
from tf1_restore.planning.layouts.axes import (
    is_table,
    order_by_name,
    order_of,
    steps_to_torch,
    transpose_step,
    why_no_order,
)
from tf1_restore.planning.layouts.names import ending_in, looks_like_torch, torch_names
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.meaning.plain_form import into_plain_form
from tf1_restore.planning.renames.new_names import origins_of, rename
from tf1_restore.planning.shapes.conversions import reach_of_rules
from tf1_restore.planning.shapes.steps import axes_for


def plan_export(source: Catalog, selected: Sequence[str], findings: Findings) -> list[Assignment]:
    """Gives a row for each tensor that is written. Any problems go into `findings`."""
    to_torch = findings.options.settings["layout"] == "torch"
    if to_torch:
        selected = [name for name in selected if _has_a_place_in_torch(source, name)]
    renamed = rename(source, findings, ignore=source.entries.keys() - set(selected))
    names = {old: renamed.name_of(old) for old in selected}
    steps = _given_transposes(source, findings)
    if to_torch:
        without_a_rule = {old: new for old, new in names.items() if old not in steps}
        by_layout = _axes_for_torch(source, without_a_rule, findings)
        names = _names_for_torch(source, names, findings)
        in_torch = {old: names[old] for old in by_layout}
        findings.problems += other_arrangements(source, in_torch, findings.options)
        steps.update(by_layout)
    rows = []
    for old, new in names.items():
        entry, key, own = (
            source.entries[old],
            source.keys[old],
            into_plain_form(source, old, keeps_slices=False),
        )
        own += tuple(steps.get(old, ()))
        shape = own[-1].shape if own else entry.shape
        name = key if new == old and not to_torch else new
        rows.append(
            Assignment(name, 0, key, shape, entry.dtype, entry.dtype, source.role(old), own)
        )
    return rows


def _given_transposes(source: Catalog, findings: Findings) -> dict[str, list[Step]]:
    steps: dict[str, list[Step]] = {}
    for rule, names in reach_of_rules(source, findings).items():
        own = {}
        for name in names:
            axes = axes_for(rule, source.shape(name))
            if axes:
                own[name] = [transpose_step(source.shape(name), axes)]
        if names and (not own or steps.keys() & own.keys()):
            findings.unmatched(
                f"transpose {rule.pattern.text!r} applies to no tensor, or to one that has a rule.",
                "Give each tensor one rule, with one number for each of its axes.",
            )
        steps.update(own)
    return steps


def _has_a_place_in_torch(source: Catalog, name: str) -> bool:
    is_state = name in source.followers or source.role(name) in TRAINING_STATE
    return not is_state and source.entries[name].dtype != "string"


def _axes_for_torch(
    source: Catalog, names: Mapping[str, str], findings: Findings
) -> dict[str, list[Step]]:
    """Gives the steps into PyTorch's order. If nothing else tells the kind, a new name does."""
    steps, unsettled = {}, []
    for old, new in names.items():
        by_new_name = order_by_name(new) if last_word(new) != last_word(old) else None
        order = order_of(source, old) or by_new_name
        if order:
            steps[old] = steps_to_torch(order, source.shape(old))
        elif not looks_like_torch([old]):  # which is in that layout already
            unsettled.append(old)
    if unsettled:
        # The example must change a last word, or it would settle nothing.
        unknown = [name for name in unsettled if not order_by_name(name)]
        first, leaf = (unknown[0], "kernel") if unknown else (unsettled[0], "embeddings")
        example = findings.options.spell("rename", f"/{first}={ending_in(leaf, first)}")
        findings.problems.append(
            Problem(
                ProblemKind.LAYOUT,
                f"Nothing settles the order of axes of {counted(len(unsettled), 'tensor')}:",
                "Rename each to end in kernel, in depthwise_kernel, or in embeddings to keep its "
                f"order, as with {example}",
                tuple(unsettled),
                tuple(f"{name}: {why_no_order(source, name)}" for name in unsettled),
            )
        )
    return steps


def _names_for_torch(
    source: Catalog, names: Mapping[str, str], findings: Findings
) -> dict[str, str]:
    in_torch = torch_names(names, {old for old in names if is_table(source, old)})
    _, collisions = origins_of(in_torch.items())
    if collisions:
        message, fix = (
            "In PyTorch's spelling, names collide:",
            "Rename them into scopes of their own.",
        )
        findings.problems.append(Problem(ProblemKind.COLLISION, message, fix, details=collisions))
    if not names:
        message, fix = "No weights are selected.", "Widen the filters."
        findings.problems.append(Problem(ProblemKind.EMPTY, message, fix))
    return in_torch
