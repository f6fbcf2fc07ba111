"""Plans a new checkpoint. There is no model, so the filters see the input's names.

For each source, `_plan_part` calls in order:

1. `left_out`, which selects.
2. `rename`, for the new names.
3. With `ema`, `_lone_averages` and `_averages`, which say where each weight's value comes from.
4. `_edited`, which converts each tensor as the `Edits` say.
5. `_object_graph_problems`, the one check.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Collection, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import OBJECT_GRAPH_KEY, is_float
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    Leftover,
    Problem,
    ProblemKind,
    Reason,
    Step,
    StepKind,
)
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.core.wording import counted, first_few, fold
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import Why, left_out
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.meaning.plain_form import into_plain_form
from tf1_restore.planning.renames.new_names import rename
from tf1_restore.planning.roles.classify import OTHER_SHADOWS, SHADOW, is_global_step
from tf1_restore.planning.several_sources import double_claims, numbered, unused_once

# A hand-made batch norm averages the outputs of tf.nn.moments, and its graph needs those keys.
_BATCH_MOMENT = re.compile(r"(^|/)moments(_\d+)?/")


@dataclass(frozen=True)
class Edits:
    """What a rewrite does to the tensors of every source."""

    strip_training_state: bool = False
    reset_step: bool = False
    float_dtype: str | None = None


class _Part(NamedTuple):
    """What one source adds to the plan."""

    assignments: Sequence[Assignment]
    leftovers: Sequence[Leftover]
    findings: Findings


def plan_rewrite(indexed_sources: Sequence[IndexedSource], edits: Edits) -> Plan:
    """Gives the plan that writes these sources into one checkpoint. It may have problems."""
    parts = [
        _plan_part(indexed, number, edits, is_alone=len(indexed_sources) == 1)
        for number, indexed in enumerate(indexed_sources)
    ]
    rows = [row for part in parts for row in part.assignments]
    claims: dict[str, list[Assignment]] = {}
    for part in parts:
        # Two tensors of one source with one name are a collision, which is reported already.
        for name, row in {bare(row.name): row for row in part.assignments}.items():
            claims.setdefault(name, []).append(row)
    problems = [problem for part in parts for problem in part.findings.problems]
    problems += double_claims(claims, indexed_sources)
    if edits.reset_step and not _has_a_step(rows, indexed_sources):
        message = "The step cannot be reset, because no tensor is known to be the step."
        fix = "Rename the step to global_step, or do not ask to reset it."
        problems.append(Problem(ProblemKind.UNMATCHED, message, fix))
    return Plan(
        Action.WRITE,
        tuple(indexed.label for indexed in indexed_sources),
        tuple(row for row in rows if row.source == claims[bare(row.name)][0].source),
        (),
        unused_once((row for part in parts for row in part.leftovers), rows, indexed_sources),
        numbered([part.findings.rules for part in parts]),
        tuple(problems),
        tuple(warning for part in parts for warning in part.findings.warnings),
        numbered([part.findings.notes for part in parts]),
    )


def _has_a_step(rows: Sequence[Assignment], sources: Sequence[IndexedSource]) -> bool:
    stored = (each.role for source in sources for each in source.catalog.classified.values())
    return Role.STEP in stored or any(row.role == Role.STEP for row in rows)


def _plan_part(indexed: IndexedSource, number: int, edits: Edits, *, is_alone: bool) -> _Part:
    source, options, findings = indexed.catalog, indexed.options, Findings(indexed.options)
    dropped = dict(left_out(source, findings))
    if edits.strip_training_state:
        for name in source.entries:
            if source.role(name) in TRAINING_STATE:
                dropped.setdefault(name, Why(Reason.TRAINING_STATE))
    renamed = rename(source, findings, ignore=dropped)
    names = {old: renamed.name_of(old) for old in source.entries if old not in dropped}
    lone: Mapping[str, str] = {}
    averages: Mapping[str, str] = {}
    if options.settings["ema"]:
        lone = _lone_averages(source, names, findings)
        averages = _averages(source, names, lone, findings)

    rows = []
    for old, new in {**names, **lone}.items():
        entry, origin = source.entries[old], averages.get(old, old)
        # A checkpoint's key keeps its ":0", as its graph's saver asks for it so.
        suffix = source.keys[old][len(old) :] if options.from_saver else ""
        role = Role.WEIGHT if old in lone else source.role(old)
        if edits.reset_step and is_global_step(new, entry):
            role = Role.STEP
        key, stored_dtype = source.keys[origin], source.entries[origin].dtype
        row = Assignment(new + suffix, number, key, entry.shape, entry.dtype, stored_dtype, role)
        steps = into_plain_form(source, origin, keeps_slices=True)
        rows.append(_edited(replace(row, steps=steps) if steps else row, edits))
    taken = {row.key for row in rows}
    leftovers = [
        Leftover(number, key, *dropped.get(name, Why(Reason.AVERAGE_TAKEN)))
        for name, key in source.keys.items()
        if key not in taken
    ]

    if not rows and not findings.problems:
        message = f"Nothing would be written from {indexed.label}."
        findings.problems.append(Problem(ProblemKind.EMPTY, message, "Widen the filters."))
    findings.problems += _object_graph_problems(indexed, rows, dropped, is_alone)
    return _Part(rows, leftovers, findings)


def _edited(row: Assignment, edits: Edits) -> Assignment:
    if row.role == Role.STEP:
        if edits.reset_step:
            return replace(row, steps=(Step(StepKind.ZERO, row.shape, "reset to 0"),))
    elif edits.float_dtype and is_float(row.dtype):
        return replace(row, dtype=edits.float_dtype)
    return row


def _lone_averages(source: Catalog, names: Mapping[str, str], findings: Findings) -> dict[str, str]:
    """Names each average after its weight, in a source that holds averages in place of weights.

    `names` has each tensor that is written, with its new name.
    """
    roles = {each.role for each in source.classified.values()}
    lone = {
        old: SHADOW.sub("", names[old])
        for old in source.leaders
        if old in names and SHADOW.search(old) and not _BATCH_MOMENT.search(old)
    }
    # Beside weights, the average of a scalar is that of a loss.
    scalars_only = not any(map(source.shape, lone))
    if Role.MOVING_AVERAGE in roles or (Role.WEIGHT in roles and scalars_only):
        return {}
    written = Counter({**names, **lone}.values())
    colliding = tuple(old for old, weight in lone.items() if written[weight] > 1)
    if colliding:
        message = f"These averages would take a name that is taken: {first_few(colliding)}."
        fix = "Exclude all but one tensor for each weight."
        findings.problems.append(Problem(ProblemKind.COLLISION, message, fix, colliding))
    return lone


def _averages(
    source: Catalog, written: Collection[str], lone: Collection[str], findings: Findings
) -> dict[str, str]:
    """Finds each weight's one moving average, and reports the trained weights that have none."""
    by_weight: dict[str, list[str]] = {}
    for name, owner in source.followers.items():
        if source.role(name) == Role.MOVING_AVERAGE:
            by_weight.setdefault(owner, []).append(name)
    averages = {owner: names[0] for owner, names in by_weight.items() if len(names) == 1}
    averages.update({name: name for name in averages if name in source.swapped_averages()})
    lacking = tuple(
        name
        for name in source.leaders
        if name in written and name not in averages and name not in lone and source.is_trained(name)
    )
    findings.notes.append("Weights are taken from their moving averages.")
    message = f"{counted(len(lacking), 'weight', 'has', 'have')} no single moving average"
    has_any, options = bool(averages or lone), findings.options
    if lacking and has_any and options.settings["on_missing"] == "skip":
        findings.notes.append(f"{message}, and kept: {', '.join(fold(lacking, 4))}.")
    elif lacking:
        fix = f"To keep their own values, add {options.spell('on_missing', 'skip')}"
        fix = fix if has_any else f"The source seems to have none. {OTHER_SHADOWS}"
        details = tuple(fold(lacking, 10))
        findings.problems.append(Problem(ProblemKind.MISSING, f"{message}:", fix, lacking, details))
    elif not has_any:
        message = "The source has no moving averages of weights."
        findings.problems.append(Problem(ProblemKind.MISSING, message, OTHER_SHADOWS))
    return averages


def _object_graph_problems(
    indexed: IndexedSource, rows: Sequence[Assignment], dropped: Mapping[str, Why], is_alone: bool
) -> Iterator[Problem]:
    """Refuses to change an object-based checkpoint, unless its object graph is excluded by name."""
    is_excluded = dropped.get(OBJECT_GRAPH_KEY) == Why(Reason.EXCLUDED, OBJECT_GRAPH_KEY)
    if OBJECT_GRAPH_KEY not in indexed.catalog.entries or is_excluded:
        return
    is_changed = any(row.name != row.key or row.dtype != row.source_dtype for row in rows)
    if dropped or is_changed or not is_alone:
        yield Problem(
            ProblemKind.OBJECT_BASED,
            "The source is object-based. With tensors dropped, renamed, cast or merged, "
            "tf.train.Checkpoint could no longer load it.",
            "To write plain named tensors instead, add "
            + indexed.options.spell("exclude", OBJECT_GRAPH_KEY),
        )
