"""The rows of a plan. Each enum's values are stored in plan JSON, so they never change."""

from __future__ import annotations

from dataclasses import dataclass

from tf1_restore.core.index import Shape
from tf1_restore.core.roles import Role
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import printable, printable_lines

_MAX_DETAILS = 10


class Action(StringEnum):
    """What a plan is for. `SELECT` carries the problems of a bare filter."""

    RESTORE = "restore"
    WRITE = "write"
    SELECT = "select"


class ProblemKind(StringEnum):
    """What a problem or a warning is about."""

    MISSING = "missing"
    MISMATCH = "mismatch"
    UNMATCHED = "unmatched"
    AMBIGUOUS = "ambiguous"
    COLLISION = "collision"
    CONFLICT = "conflict"
    EMPTY = "empty"
    OBJECT_BASED = "object_based"
    SKIPPED = "skipped"
    UNLISTED = "unlisted"
    LAYOUT = "layout"
    VOCABULARY = "vocabulary"


class StepKind(StringEnum):
    """How a value changes on its way."""

    TRANSPOSE = "transpose"
    RESHAPE = "reshape"
    INPUT_CHANNELS = "input_channels"
    VOCABULARY = "vocabulary"
    OVERLAP = "overlap"
    ZERO = "zero"


class Reason(StringEnum):
    """Why a variable gets no value, or why a tensor is not taken."""

    NOT_INCLUDED = "not included"
    EXCLUDED = "excluded"
    TRAINING_STATE = "training state"
    MISSING = "missing from the source"
    MISMATCH = "shape or dtype mismatch"
    NOT_LISTED = "not among the listed variables"
    WEIGHT_NOT_RESTORED = "follows a weight that is not restored"
    NOT_A_DESTINATION = "nothing is copied onto it"
    NOT_SAVED = "not stored by the graph's saver"
    NOT_IN_MODEL = "not in the model"
    VARIABLE_SKIPPED = "its variable is skipped"
    AVERAGE_TAKEN = "its moving average is taken"
    MOVING_AVERAGE = "moving average"
    DISPLACED = "displaced by a rename"
    BOOKKEEPING = "bookkeeping"


@dataclass(frozen=True)
class Problem:
    """Something that stops a plan. `names` are all the names concerned; `fix` is the next step."""

    kind: ProblemKind
    message: str
    fix: str
    names: tuple[str, ...] = ()
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [printable(self.message)]
        # One line over is shown: it may be the count that ends a folded list.
        shown = self.details[:_MAX_DETAILS] if self.details[_MAX_DETAILS + 1 :] else self.details
        lines += [f"  {printable(detail)}" for detail in shown]
        if len(shown) < len(self.details):
            lines.append(f"  and {len(self.details) - len(shown):,} more")
        return "\n".join([*lines, printable_lines(self.fix)])


@dataclass(frozen=True)
class Step:
    """One change to a value on its way. `shape` is the shape afterwards."""

    kind: StepKind
    shape: Shape
    summary: str
    axes: tuple[int, ...] = ()
    # (old start, new start, length): along a vocabulary's axis, or one for each axis of an overlap
    runs: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True)
class Assignment:
    """Variable `name` takes tensor `key` of source number `source`."""

    name: str
    source: int
    key: str
    shape: Shape
    dtype: str
    source_dtype: str
    role: Role
    steps: tuple[Step, ...] = ()
    seeded_from: str | None = None  # a shadow that takes the same value as this weight

    @property
    def verbatim(self) -> bool:
        return not self.steps and self.dtype == self.source_dtype


@dataclass(frozen=True)
class Omission:
    """A variable that gets no value."""

    name: str
    shape: Shape
    role: Role
    reason: Reason
    pattern: str | None = None  # the one that excluded it


@dataclass(frozen=True)
class Leftover:
    """A tensor of a source that nothing takes."""

    source: int
    key: str
    reason: Reason
    pattern: str | None = None  # the one that excluded it


def reason_text(row: Omission | Leftover) -> str:
    return row.reason if row.pattern is None else f"{row.reason} by {row.pattern}"


@dataclass(frozen=True)
class PlanRows:
    """The data of a `Plan`, from which its text and its JSON are made."""

    action: Action
    sources: tuple[str, ...]
    assignments: tuple[Assignment, ...] = ()
    omissions: tuple[Omission, ...] = ()
    leftovers: tuple[Leftover, ...] = ()
    rules: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    warnings: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def restored(self) -> tuple[str, ...]:
        """The names that get a value."""
        return tuple(assignment.name for assignment in self.assignments)

    @property
    def origins(self) -> dict[str, str]:
        """Each restored name, with the name in the source that its value comes from."""
        return {assignment.name: assignment.key for assignment in self.assignments}

    @property
    def skipped(self) -> dict[str, str]:
        """Each variable that gets no value, with the reason."""
        return {omission.name: reason_text(omission) for omission in self.omissions}

    @property
    def unused(self) -> tuple[str, ...]:
        """The names in the source that nothing takes."""
        return tuple(leftover.key for leftover in self.leftovers)
