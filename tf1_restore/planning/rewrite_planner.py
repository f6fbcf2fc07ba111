"""Plans a new checkpoint. There is no target, so the filters see the input's names."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Iterator, Mapping, Sequence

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
from tf1_restore.planning.filters.include_exclude import Why, left_out
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.pairing.matching import IndexedSource
from tf1_restore.planning.renames.new_names import Renaming
from tf1_restore.planning.restore_planner import double_claims, numbered, unused_once
from tf1_restore.planning.roles.classify import OTHER_SHADOWS, SHADOW, is_global_step

# A hand-made batch norm averages the outputs of tf.nn.moments, and its graph needs those keys.
_BATCH_MOMENT = re.compile(r"(^|/)moments(_\d+)?/")


@dataclass(frozen=True)
class Edits:
    """What a rewrite does to the tensors of every source."""

    strip_training_state: bool = False
    reset_step: bool = False
    float_dtype: str | None = None


def plan_rewrite(indexed_sources: Sequence[IndexedSource], edits: Edits) -> Plan:
    parts = [
        _Rewriting(indexed, number, edits, len(indexed_sources) == 1)
        for number, indexed in enumerate(indexed_sources)
    ]
    assignments = tuple(assignment for part in parts for assignment in part.assignments)
    claims: dict[str, dict[int, Assignment]] = {}
    for assignment in assignments:
        claims.setdefault(bare(assignment.name), {})[assignment.source] = assignment
    problems = [problem for part in parts for problem in part.findings.problems]
    problems += double_claims(
        {name: list(rivals.values()) for name, rivals in claims.items()}, indexed_sources
    )
    warnings = [warning for part in parts for warning in part.findings.warnings]
    roles = {item.role for item in assignments}
    roles.update(
        each.role for indexed in indexed_sources for each in indexed.catalog.classified.values()
    )
    if edits.reset_step and Role.STEP not in roles:
        message = "The step cannot be reset, because no tensor is known to be the step."
        fix = "Rename the step to global_step, or do not ask to reset it."
        problems.append(Problem(ProblemKind.UNMATCHED, message, fix))
    return Plan(
        Action.WRITE,
        tuple(indexed.label for indexed in indexed_sources),
        tuple(item for item in assignments if item.source == min(claims[bare(item.name)])),
        (),
        unused_once(
            (item for part in parts for item in part.leftovers), assignments, indexed_sources
        ),
        numbered([part.findings.rules for part in parts]),
        tuple(problems),
        tuple(warnings),
        numbered([part.findings.notes for part in parts]),
    )


class _Rewriting:
    def __init__(self, indexed: IndexedSource, number: int, edits: Edits, alone: bool) -> None:
        self._source, self._number, self._edits = indexed.catalog, number, edits
        self.findings = Findings(indexed.options)
        self._dropped = left_out(self._source, self.findings)
        if edits.strip_training_state:
            for name, each in self._source.classified.items():
                if each.role in TRAINING_STATE:
                    self._dropped.setdefault(name, Why(Reason.TRAINING_STATE))
        self._renaming = Renaming(self._source, self.findings, ignore=self._dropped)
        self.assignments = list(self._assignments())
        taken = {assignment.key for assignment in self.assignments}
        self.leftovers = [
            Leftover(number, key, *self._dropped.get(name, Why(Reason.AVERAGE_TAKEN)))
            for name, key in self._source.keys.items()
            if key not in taken
        ]
        if not self.assignments and not self.findings.problems:
            message = f"Nothing would be written from {indexed.label}."
            self.findings.problems.append(Problem(ProblemKind.EMPTY, message, "Widen the filters."))
        if OBJECT_GRAPH_KEY in self._source.entries:
            self._protect_object_graph(alone)

    def _assignments(self) -> Iterator[Assignment]:
        source = self._source
        options = self.findings.options
        lone = self._lone_averages() if options.settings["ema"] else {}
        averages = self._averages(lone) if options.settings["ema"] else {}
        for name, entry in source.entries.items():
            if name in self._dropped:
                continue
            role, origin = source.classified[name].role, averages.get(name, name)
            written = lone.get(name, self._renaming.new[name].name)
            # A checkpoint's key keeps its ":0", as its graph's saver asks for it so.
            ending = source.keys[name][len(name) :] if options.from_saver else ""
            if name in lone:
                role = Role.WEIGHT
            if self._edits.reset_step and is_global_step(written, entry):
                role = Role.STEP
            reset = role == Role.STEP and self._edits.reset_step
            castable = is_float(entry.dtype) and role != Role.STEP
            yield Assignment(
                written + ending,
                self._number,
                source.keys[origin],
                entry.shape,
                (self._edits.float_dtype if castable else None) or entry.dtype,
                source.entries[origin].dtype,
                role,
                (Step(StepKind.ZERO, entry.shape, "reset to 0"),) if reset else (),
            )

    def _lone_averages(self) -> dict[str, str]:
        """In a source that holds averages in place of its weights, each with its weight's name."""
        source = self._source
        roles = {each.role for each in source.classified.values()}
        lone = {
            name: SHADOW.sub("", self._renaming.new[name].name)
            for name in source.leaders
            if SHADOW.search(name) and not _BATCH_MOMENT.search(name) and name not in self._dropped
        }
        # Beside weights, the average of a scalar is that of a loss.
        scalars_only = not any(source.entries[name].shape for name in lone)
        if Role.MOVING_AVERAGE in roles or (Role.WEIGHT in roles and scalars_only):
            return {}
        kept = (name for name in source.entries if name not in self._dropped)
        written = Counter(lone.get(name, self._renaming.new[name].name) for name in kept)
        rivals = [name for name, weight in lone.items() if written[weight] > 1]
        if rivals:
            message = f"These averages would take a name that is taken: {first_few(rivals)}."
            fix = "Exclude all but one tensor for each weight."
            self.findings.problems.append(
                Problem(ProblemKind.COLLISION, message, fix, tuple(rivals))
            )
        return lone

    def _averages(self, lone: Mapping[str, str]) -> dict[str, str]:
        source, options = self._source, self.findings.options
        shadows: dict[str, list[str]] = {}
        for name, owner in source.followers.items():
            if source.classified[name].role == Role.MOVING_AVERAGE:
                shadows.setdefault(owner, []).append(name)
        averages = {owner: names[0] for owner, names in shadows.items() if len(names) == 1}
        lacking = [
            name
            for name in source.leaders
            if name not in averages
            and name not in lone
            and name not in self._dropped
            and source.classified[name].role == Role.WEIGHT
            and source.entries[name].hints.trainable is not False
        ]
        self.findings.notes.append("Weights are taken from their moving averages.")
        message = f"{counted(len(lacking), 'weight', 'has', 'have')} no single moving average"
        has_any = bool(averages or lone)
        if lacking and has_any and options.settings["on_missing"] == "skip":
            self.findings.notes.append(f"{message}, and kept: {', '.join(fold(lacking, 4))}.")
        elif lacking:
            fix = f"To keep their own values, add {options.spell('on_missing', 'skip')}"
            fix = fix if has_any else f"The source seems to have none. {OTHER_SHADOWS}"
            details = tuple(fold(lacking, 10))
            self.findings.problems.append(
                Problem(ProblemKind.MISSING, f"{message}:", fix, tuple(lacking), details)
            )
        elif not has_any:
            message = "The source has no moving averages of weights."
            self.findings.problems.append(Problem(ProblemKind.MISSING, message, OTHER_SHADOWS))
        return averages

    def _protect_object_graph(self, alone: bool) -> None:
        if self._dropped.get(OBJECT_GRAPH_KEY) == Why(Reason.EXCLUDED, OBJECT_GRAPH_KEY):
            return
        intact = not self._dropped and all(
            item.name == item.key and item.dtype == item.source_dtype for item in self.assignments
        )
        if not (intact and alone):
            self.findings.problems.append(
                Problem(
                    ProblemKind.OBJECT_BASED,
                    "The source is object-based. With tensors dropped, renamed, cast or merged, "
                    "tf.train.Checkpoint could no longer load it.",
                    "To write plain named tensors instead, add "
                    + self.findings.options.spell("exclude", OBJECT_GRAPH_KEY),
                )
            )
