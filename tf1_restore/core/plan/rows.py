"""The rows of a plan. Each enum's values are stored in plan JSON, so they never change."""

from __future__ import annotations

from dataclasses import dataclass

from tf1_restore.core.index import Shape
from tf1_restore.core.roles import Role
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import at_most, printable, printable_lines

_MAX_DETAILS = 10


class Action(StringEnum):
    """What a plan is for. Each member equals its string.

    `SELECT` carries the problems of a filter that has no second side.

    Example:
        >>> tr.rewrite("run/", "copy/", dry_run=True).action is tr.Action.WRITE
        True
    """

    RESTORE = "restore"
    WRITE = "write"
    SELECT = "select"


class ProblemKind(StringEnum):
    """What a problem or a warning is about. Each member equals its string.

    Example:
        >>> plan = tr.plan_restore("run/", "run/", exclude="haed")
        >>> plan.problems[0].kind is tr.ProblemKind.UNMATCHED
        True
    """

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
    PAIRING = "pairing"
    SWAPPED = "swapped"
    VOCABULARY = "vocabulary"
    COVERAGE = "coverage"


class StepKind(StringEnum):
    """How a value changes on its way. Each member equals its string.

    Example:
        >>> plan = tr.plan_restore({"w": np.ones(6)}, {"w": np.ones((2, 3))}, reshape="w")
        >>> plan.assignments[0].steps[0].kind is tr.StepKind.RESHAPE
        True
    """

    TRANSPOSE = "transpose"
    RESHAPE = "reshape"
    INPUT_CHANNELS = "input_channels"
    VOCABULARY = "vocabulary"
    OVERLAP = "overlap"
    ZERO = "zero"
    TAKE = "take"
    JOIN = "join"
    ADD = "add"


# After these steps, a variable may keep some of its own elements.
KEEP_FRESH_VALUES = (StepKind.VOCABULARY, StepKind.OVERLAP)


class Reason(StringEnum):
    """Why a variable gets no value, or why a tensor is not taken. Each member equals its string.

    Example:
        >>> plan = tr.plan_restore("run/", "run/", include="body")
        >>> plan.omissions[0].reason is tr.Reason.NOT_INCLUDED
        True
    """

    NOT_INCLUDED = "not included"
    EXCLUDED = "excluded"
    TRAINING_STATE = "training state"
    MISSING = "missing from the source"
    MISMATCH = "shape or dtype mismatch"
    UNDECIDED = "its tensor could not be told"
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
    """Something that stops a plan, or that a plan warns of.

    Attributes:
        kind: What it is about, as a `ProblemKind`.
        message: What is wrong.
        fix: The next step.
        names: All the names concerned.
        details: The lines that follow the message.

    Example:
        >>> problem = tr.plan_restore("run/", {"head/w": np.ones((4, 5), "float32")}).problems[0]
        >>> problem.kind, problem.names
        ('mismatch', ('head/w',))
    """

    kind: ProblemKind
    message: str
    fix: str
    names: tuple[str, ...] = ()
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [printable(self.message)]
        details = list(self.details)
        # One line over the limit is shown: it may be the count that ends a folded list.
        if len(details) > _MAX_DETAILS + 1:
            details = at_most(details, _MAX_DETAILS)
        lines += [f"  {printable(detail)}" for detail in details]
        return "\n".join([*lines, printable_lines(self.fix)])


@dataclass(frozen=True)
class Step:
    """One change to a value on its way into a variable.

    Attributes:
        kind: What changes, as a `StepKind`.
        shape: The shape afterwards.
        summary: The change in words. It is empty if a later step's summary covers this one.
        axes: The order of a transpose, or the axis of a vocabulary, a take or a join.
        runs: Triples of old start, new start and length. They lie along that axis, and an overlap
            has one for each axis. A take's run also has the old and the new stride, and what no run
            covers is 0.
        operand: The `Operand` that is joined on or added.
        number: What an add multiplies its operand by. Without one, it is what is added to the runs.

    Example:
        >>> plan = tr.plan_restore({"w": np.ones((3, 2))}, {"w": np.ones((2, 3))}, transpose="w")
        >>> [(step.kind, step.shape) for step in plan.assignments[0].steps]
        [('transpose', (2, 3))]
    """

    kind: StepKind
    shape: Shape
    summary: str
    axes: tuple[int, ...] = ()
    runs: tuple[tuple[int, ...], ...] = ()
    operand: Operand | None = None
    number: float = 0.0


@dataclass(frozen=True)
class Operand:
    """A further tensor of the source that goes into a variable.

    Attributes:
        key: Its name in the source.
        dtype: Its dtype there.
        steps: Each `Step` that changes it first.

    Example:
        >>> source = {"weight_ih": np.ones((1, 3)), "weight_hh": np.ones((1, 1))}
        >>> source.update(bias_ih=np.ones(1), bias_hh=np.ones(1))
        >>> target = {"rnn_cell/kernel": np.ones((4, 1)), "rnn_cell/bias": np.ones(1)}
        >>> kernel, bias = tr.plan_restore(source, target, layout="torch").assignments
        >>> kernel.steps[-1].operand.key
        'weight_hh'
    """

    key: str
    dtype: str
    steps: tuple[Step, ...] = ()


def operand_keys(steps: tuple[Step, ...]) -> list[str]:
    operands = (step.operand for step in steps if step.operand)
    return [key for each in operands for key in (each.key, *operand_keys(each.steps))]


@dataclass(frozen=True)
class Assignment:
    """A variable that gets a value, and where that comes from.

    Attributes:
        name: The variable's name.
        source: The source's position in `Plan.sources`.
        key: The tensor's name in that source. The steps may bring in further tensors.
        shape: The variable's shape.
        dtype: The variable's dtype.
        source_dtype: The tensor's dtype.
        role: The variable's `Role`.
        steps: Each `Step` that changes the value on its way.
        seeded_from: For a moving average that the source lacks, the weight whose value it takes.
        why: Under `pair_by`, what the variable is used as and why it takes this tensor.

    Example:
        >>> row = tr.plan_restore({"old": [1.0]}, {"new": [0.0]}, rename="old=new").assignments[0]
        >>> row.name, row.key, row.keys, row.verbatim
        ('new', 'old', ('old',), True)
    """

    name: str
    source: int
    key: str
    shape: Shape
    dtype: str
    source_dtype: str
    role: Role
    steps: tuple[Step, ...] = ()
    seeded_from: str | None = None
    why: str | None = None

    @property
    def keys(self) -> tuple[str, ...]:
        """All the source's tensors that go into the value, with `key` first."""
        return tuple(dict.fromkeys([self.key, *operand_keys(self.steps)]))

    @property
    def verbatim(self) -> bool:
        """Whether the value arrives with no step and no cast."""
        return not self.steps and self.dtype == self.source_dtype


@dataclass(frozen=True)
class Omission:
    """A variable that gets no value.

    Attributes:
        name: The variable's name.
        shape: Its shape.
        role: Its `Role`.
        reason: Why it gets none, as a `Reason`.
        pattern: The pattern that excluded it, if one did.

    Example:
        >>> row = tr.plan_restore("run/", "run/", exclude="head").omissions[0]
        >>> row.name, row.reason, row.pattern
        ('head/w', 'excluded', 'head')
    """

    name: str
    shape: Shape
    role: Role
    reason: Reason
    pattern: str | None = None


@dataclass(frozen=True)
class Leftover:
    """A tensor of a source that nothing takes.

    Attributes:
        source: The source's position in `Plan.sources`.
        key: The tensor's name there.
        reason: Why it is not taken, as a `Reason`.
        pattern: The pattern that excluded it, if one did.

    Example:
        >>> row = tr.plan_restore("run/", {"body/w": np.ones((3, 4), "float32")}).leftovers[0]
        >>> row.key, row.reason
        ('head/w', 'not in the model')
    """

    source: int
    key: str
    reason: Reason
    pattern: str | None = None


def reason_text(row: Omission | Leftover) -> str:
    """Gives a row's reason with its pattern, as reports and JSON have it."""
    return row.reason if row.pattern is None else f"{row.reason} by {row.pattern}"


@dataclass(frozen=True)
class PlanRows:
    """The fields of a `Plan`, for the modules that `Plan`'s own methods call."""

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
        """The variables that get a value, without `:0`. A partitioned one goes by its full name."""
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
