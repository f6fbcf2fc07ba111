"""The result of an audit, and how it is shown."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator

from tf1_restore.core.index import Shape
from tf1_restore.core.roles import Role
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import counted, fold
from tf1_restore.render.document import Document, Line, Style

_LINES_PER_GROUP = 8


class Origin(StringEnum):
    """Where a variable's value came from."""

    CHECKPOINT = "checkpoint"
    INITIALIZER = "initializer"
    ASSIGNMENT = "assignment"
    NONE = "none"


class Fault(StringEnum):
    """The kind of a finding."""

    INITIALIZED_AGAIN = "initialized_again"
    NEVER_RAN = "never_ran"
    LEFT_BEHIND = "left_behind"
    WRONG_SHAPE = "wrong_shape"
    OLD_STEP = "old_step"


@dataclass(frozen=True)
class AuditedVariable:
    """A global variable, with the last thing that set it."""

    name: str
    shape: Shape
    role: Role
    origin: Origin
    checkpoint: str | None
    key: str | None
    place: str | None  # the trainer's `file:line`


@dataclass(frozen=True)
class AuditFinding:
    """Something that is wrong with how the trainer starts."""

    kind: Fault
    message: str
    fix: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class Audit:
    """How a trainer's variables stood at its first update, or at its end if it made none."""

    variables: tuple[AuditedVariable, ...]
    findings: tuple[AuditFinding, ...]
    first_update: str | None  # the trainer's `file:line`
    why_incomplete: str | None


class AuditDocument(Document):
    """Shows the findings first, and then the variables by origin, folded by scope."""

    def __init__(self, audit: Audit) -> None:
        self._audit = audit

    def body(self) -> Iterator[Line]:
        audit = self._audit
        if audit.why_incomplete:
            yield from (Line(text, Style.BAD) for text in audit.why_incomplete.split("\n"))
        else:
            yield Line(f"Stopped before the first update, at {audit.first_update}")
        if audit.findings:
            yield Line(f"{counted(len(audit.findings), 'finding')}:", Style.BAD)
        for finding in audit.findings:
            yield from (Line(f"- {finding.message}"), Line(f"  {finding.fix}"))
        if audit.variables:
            weights = [each for each in audit.variables if each.role is Role.WEIGHT]
            loaded = sum(each.origin is Origin.CHECKPOINT for each in weights)
            yield Line(
                f"{loaded:,} of {counted(len(weights), 'weight')} came from a checkpoint",
                Style.HEADING,
            )
        groups: dict[str, list[AuditedVariable]] = {}
        for variable in sorted(audit.variables, key=lambda each: list(Origin).index(each.origin)):
            groups.setdefault(_origin_text(variable), []).append(variable)
        for title, variables in groups.items():
            yield Line(f"{title}: {len(variables):,}", Style.SUBHEADING)
            yield from (Line(f"  {text}") for text in _names(variables))

    def data(self) -> object:
        return self._audit


def _origin_text(variable: AuditedVariable) -> str:
    what = {
        Origin.CHECKPOINT: f"From {variable.checkpoint}",
        Origin.INITIALIZER: "From their initializers",
        Origin.ASSIGNMENT: "Assigned",
        Origin.NONE: "Without a value",
    }[variable.origin]
    return f"{what}, at {variable.place}" if variable.place else what


def _names(variables: list[AuditedVariable]) -> Iterator[str]:
    """An optimizer's state is only counted, since it would bury the weights in each scope."""
    slots = [each for each in variables if each.role is Role.OPTIMIZER]
    yield from fold(
        [each.name for each in variables if each.role is not Role.OPTIMIZER], _LINES_PER_GROUP
    )
    if slots:
        yield f"{counted(len(slots), 'variable')} of the optimizer"
    renamed = [each for each in variables if each.key not in (None, each.name, f"{each.name}:0")]
    if renamed:
        yield f"{len(renamed):,} under another key, such as {renamed[0].name} from {renamed[0].key}"
