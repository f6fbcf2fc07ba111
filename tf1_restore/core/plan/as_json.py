"""A plan as JSON and back. The keys are a stored format: see docs/formats.md."""

from __future__ import annotations

import json
from typing import Any, Callable

from tf1_restore.core.errors import UsageError
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    Leftover,
    Omission,
    PlanRows,
    Problem,
    ProblemKind,
    Reason,
    Step,
    StepKind,
    reason_text,
)
from tf1_restore.core.roles import Role
from tf1_restore.core.string_enum import StringEnum

_FORMAT_VERSION = 1


def rows_to_json(plan: PlanRows) -> str:
    document = {
        "format_version": _FORMAT_VERSION,
        "action": plan.action,
        "sources": plan.sources,
        "problems": plan.problems,
        "warnings": plan.warnings,
        "notes": plan.notes,
        "rules": plan.rules,
        "restored": [_without_empty_why(row) for row in plan.assignments],
        "skipped": [_with_reason_as_text(row) for row in plan.omissions],
        "unused": [_with_reason_as_text(row) for row in plan.leftovers],
    }
    return json.dumps(document, default=vars)


def _without_empty_why(row: Assignment) -> dict[str, object]:
    return {key: value for key, value in vars(row).items() if key != "why" or value is not None}


def _with_reason_as_text(row: Omission | Leftover) -> dict[str, object]:
    fields = {key: value for key, value in vars(row).items() if key != "pattern"}
    return {**fields, "reason": reason_text(row)}


def rows_from_json(text: str) -> PlanRows:
    try:
        document = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
        version = document["format_version"]
        if version == _FORMAT_VERSION:
            return _plan(document)
    except KeyError as error:
        raise UsageError(f"This JSON is not a plan: it lacks the key {error}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"This text is not a plan written by to_json(): {error}.") from None
    raise UsageError(
        f"The plan has format_version {version!r}, and this release reads {_FORMAT_VERSION}. "
        "Upgrade tf1_restore."
    )


def _exactly(kind: type) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if type(value) is not kind:
            raise TypeError(f"expected {kind.__name__}, found {value!r:.40}")
        return value

    return check


def _many(item: Callable[[Any], Any]) -> Callable[[Any], tuple[Any, ...]]:
    return lambda values: tuple(item(value) for value in _exactly(list)(values))


def _record(build: Callable[..., Any], **fields: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: build(*(read(value[key]) for key, read in fields.items()))


def _member(kind: type[StringEnum]) -> Callable[[Any], str]:
    """A value that this release does not know stays text, so that the plan still opens whole."""
    members = {member.value: member for member in kind}
    return lambda value: members.get(_text(value), value)


def _reasoned(build: Callable[..., Any], **fields: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def row(*values: Any) -> Any:
        *others, text = values
        before, found, pattern = text.partition(f"{Reason.EXCLUDED} by ")
        excluded = found and not before
        return (
            build(*others, Reason.EXCLUDED, pattern)
            if excluded
            else build(*others, _member(Reason)(text))
        )

    return _record(row, **fields, reason=_text)


def _optional_text(value: Any) -> Any:
    return None if value is None else _text(value)


_text, _number = _exactly(str), _exactly(int)
_texts, _numbers = _many(_text), _many(_number)
_problem = _record(
    Problem, kind=_member(ProblemKind), message=_text, fix=_text, names=_texts, details=_texts
)
_step = _record(
    Step, kind=_member(StepKind), shape=_numbers, summary=_text, axes=_numbers, runs=_many(_numbers)
)
_assignment = _record(
    Assignment,
    name=_text,
    source=_number,
    key=_text,
    shape=_numbers,
    dtype=_text,
    source_dtype=_text,
    role=_member(Role),
    steps=_many(_step),
    seeded_from=_optional_text,
    why=_optional_text,
)
_plan: Callable[[Any], PlanRows] = _record(
    PlanRows,
    action=_member(Action),
    sources=_texts,
    restored=_many(lambda row: _assignment({"why": None, **row})),
    skipped=_many(_reasoned(Omission, name=_text, shape=_numbers, role=_member(Role))),
    unused=_many(_reasoned(Leftover, source=_number, key=_text)),
    rules=_texts,
    problems=_many(_problem),
    warnings=_many(_problem),
    notes=_texts,
)
