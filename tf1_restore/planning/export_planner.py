"""Plans an export: each tensor's new name and, for PyTorch, its new order of axes."""

from __future__ import annotations

from typing import Mapping, Sequence

from tf1_restore.core.plan.rows import Assignment, Problem, ProblemKind, Step
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import resolve
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.renames.new_names import Renaming
from tf1_restore.planning.shapes.steps import transpose_step, transposes
from tf1_restore.planning.torch_layout.arrangements import other_arrangements
from tf1_restore.planning.torch_layout.axes import Orders, order_by_name, steps_to_torch
from tf1_restore.planning.torch_layout.names import ending_in, looks_like_torch, torch_names


def plan_export(source: Catalog, selected: Sequence[str], findings: Findings) -> list[Assignment]:
    to_torch = findings.options.settings["layout"] == "torch"
    if to_torch:
        selected = [name for name in selected if _has_a_place_in_torch(source, name)]
    renaming = Renaming(source, findings, ignore=source.entries.keys() - set(selected))
    names = {old: renaming.new[old].name for old in selected}
    steps = _given_transposes(source, findings)
    if to_torch:
        names, steps = _for_torch(source, names, steps, findings)
    rows = []
    for old, new in names.items():
        entry, own = source.entries[old], tuple(steps.get(old, ()))
        shape, role = own[-1].shape if own else entry.shape, source.classified[old].role
        key = source.keys[old]
        name = key if new == old and not to_torch else new
        rows.append(Assignment(name, 0, key, shape, entry.dtype, entry.dtype, role, own))
    return rows


def _given_transposes(source: Catalog, findings: Findings) -> dict[str, list[Step]]:
    steps: dict[str, list[Step]] = {}
    for rule in findings.options.shape_rules:
        reach = resolve(rule.kind, rule.pattern, source, findings)
        names = [name for name in reach if transposes(rule, source.entries[name].shape)]
        if reach and (not names or steps.keys() & names):
            findings.unmatched(
                f"transpose {rule.pattern.text!r} applies to no tensor, or to one that has a rule.",
                "Give each tensor one rule, with one number for each of its axes.",
            )
        for name in names:
            steps[name] = [transpose_step(source.entries[name].shape, rule.axes or (1, 0))]
    return steps


def _has_a_place_in_torch(source: Catalog, name: str) -> bool:
    is_state = name in source.followers or source.classified[name].role in TRAINING_STATE
    return not is_state and source.entries[name].dtype != "string"


def _for_torch(
    source: Catalog, renamed: Mapping[str, str], given: Mapping[str, list[Step]], findings: Findings
) -> tuple[dict[str, str], dict[str, list[Step]]]:
    orders, steps, unsettled = Orders(source), dict(given), []
    for old, new in renamed.items():
        if old in given:
            continue
        said = order_by_name(new) if last_word(new) != last_word(old) else None
        order = orders.of(old) or said
        if order:
            steps[old] = steps_to_torch(order, source.entries[old].shape)
        elif not looks_like_torch([old]):  # which is in that layout already
            unsettled.append(old)
    if unsettled:
        guessable = [name for name in unsettled if not order_by_name(name)]
        first, leaf = (guessable[0], "kernel") if guessable else (unsettled[0], "embeddings")
        example = findings.options.spell("rename", f"/{first}={ending_in(leaf, first)}")
        findings.problems.append(
            Problem(
                ProblemKind.LAYOUT,
                f"Nothing settles the order of axes of {counted(len(unsettled), 'tensor')}:",
                "Rename each to end in kernel, in depthwise_kernel, or in embeddings to keep its "
                f"order, as with {example}",
                tuple(unsettled),
                tuple(f"{name}: {orders.why_open(name)}" for name in unsettled),
            )
        )
    names = torch_names(renamed, set(filter(orders.is_table, renamed)))
    _report_collisions(names, findings)
    decided = {old: new for old, new in names.items() if old not in given and old in steps}
    findings.problems += other_arrangements(orders, decided, findings.options.spell)
    return names, steps


def _report_collisions(names: Mapping[str, str], findings: Findings) -> None:
    landing: dict[str, list[str]] = {}
    for old, new in names.items():
        landing.setdefault(new, []).append(old)
    details = tuple(f"{first_few(olds)} -> {new}" for new, olds in landing.items() if olds[1:])
    if details or not names:
        message = "In PyTorch's spelling, names collide:" if names else "No weights are selected."
        fix = "Rename them into scopes of their own." if names else "Widen the filters."
        kind = ProblemKind.COLLISION if names else ProblemKind.EMPTY
        findings.problems.append(Problem(kind, message, fix, details=details))
