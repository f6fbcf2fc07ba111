"""The two forms in which a plan is stored: JSON and a mapping file. docs/formats.md has both."""

from __future__ import annotations

import json
import re
from typing import Mapping, TypeVar, cast

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.rows import (
    Action,
    Assignment,
    Leftover,
    Omission,
    Operand,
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
from tf1_restore.core.wording import printable

# A plan is written in the first format that can hold it, so that more releases can read it.
_FORMAT_VERSIONS = (1, 2)
_SINCE_FORMAT_2 = (StepKind.TAKE, StepKind.JOIN, StepKind.ADD)
_EXCLUDED_BY = f"{Reason.EXCLUDED} by "  # in a stored reason, the pattern follows this
# A spreadsheet runs a cell that begins so, unless one more apostrophe stands in front.
FORMULA = r"'*[=+@-]"

_T = TypeVar("_T")
_Enum = TypeVar("_Enum", bound=StringEnum)
_Plan = TypeVar("_Plan", bound=PlanRows)
_JsonObject = Mapping[str, object]


def to_json_data(plan: PlanRows) -> dict[str, object]:
    """Gives the plan under the keys of its JSON."""
    kinds = {step.kind for row in plan.assignments for step in row.steps}
    return {
        "format_version": 1 if kinds.isdisjoint(_SINCE_FORMAT_2) else 2,
        "action": plan.action,
        "sources": plan.sources,
        "problems": plan.problems,
        "warnings": plan.warnings,
        "notes": plan.notes,
        "rules": plan.rules,
        "restored": list(map(_with_steps, plan.assignments)),
        "skipped": [
            {"name": row.name, "shape": row.shape, "role": row.role, "reason": reason_text(row)}
            for row in plan.omissions
        ],
        "unused": [
            {"source": row.source, "key": row.key, "reason": reason_text(row)}
            for row in plan.leftovers
        ],
    }


def _with_steps(row: Assignment | Operand) -> dict[str, object]:
    data = {key: value for key, value in vars(row).items() if key != "why" or value is not None}
    return {**data, "steps": list(map(_step_data, row.steps))}


def _step_data(step: Step) -> dict[str, object]:
    data = {key: getattr(step, key) for key in ("kind", "shape", "summary", "axes", "runs")}
    if step.kind in _SINCE_FORMAT_2:
        data.update(operand=step.operand and _with_steps(step.operand), number=step.number)
    return data


def from_json(text: str, plan_class: type[_Plan]) -> _Plan:
    """Reads a plan's JSON. Unknown keys are ignored, and a value of the wrong type is refused."""
    try:
        data = json.loads(text.lstrip("\ufeff") if isinstance(text, str) else text)
        version = data["format_version"]
        if version in _FORMAT_VERSIONS:
            return plan_class(
                action=_member(Action, data["action"]),
                sources=_all(str, data["sources"]),
                assignments=tuple(map(_assignment, _all(dict, data["restored"]))),
                omissions=tuple(map(_omission, _all(dict, data["skipped"]))),
                leftovers=tuple(map(_leftover, _all(dict, data["unused"]))),
                rules=_all(str, data["rules"]),
                problems=tuple(map(_problem, _all(dict, data["problems"]))),
                warnings=tuple(map(_problem, _all(dict, data["warnings"]))),
                notes=_all(str, data["notes"]),
            )
    except KeyError as error:
        raise UsageError(f"This JSON is not a plan: it lacks the key {error}.") from None
    except (ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"This text is not a plan written by to_json(): {error}.") from None
    raise UsageError(
        f"The plan has format_version {version!r}, and this release reads up to "
        f"{_FORMAT_VERSIONS[-1]}. Upgrade tf1_restore."
    )


def _assignment(row: _JsonObject) -> Assignment:
    return Assignment(
        name=_one(str, row["name"]),
        source=_one(int, row["source"]),
        key=_one(str, row["key"]),
        shape=_all(int, row["shape"]),
        dtype=_one(str, row["dtype"]),
        source_dtype=_one(str, row["source_dtype"]),
        role=_member(Role, row["role"]),
        steps=tuple(map(_step, _all(dict, row["steps"]))),
        seeded_from=None if row["seeded_from"] is None else _one(str, row["seeded_from"]),
        why=None if row.get("why") is None else _one(str, row["why"]),
    )


def _step(row: _JsonObject) -> Step:
    return Step(
        kind=_member(StepKind, row["kind"]),
        shape=_all(int, row["shape"]),
        summary=_one(str, row["summary"]),
        axes=_all(int, row["axes"]),
        runs=tuple(_all(int, run) for run in _all(list, row["runs"])),
        operand=None if row.get("operand") is None else _operand(_one(dict, row["operand"])),
        number=_one(float, row.get("number", 0.0)),
    )


def _operand(row: _JsonObject) -> Operand:
    steps = tuple(map(_step, _all(dict, row["steps"])))
    return Operand(_one(str, row["key"]), _one(str, row["dtype"]), steps)


def _omission(row: _JsonObject) -> Omission:
    name, shape, role = _one(str, row["name"]), _all(int, row["shape"]), _member(Role, row["role"])
    return Omission(name, shape, role, *_reason_and_pattern(row))


def _leftover(row: _JsonObject) -> Leftover:
    return Leftover(_one(int, row["source"]), _one(str, row["key"]), *_reason_and_pattern(row))


def _reason_and_pattern(row: _JsonObject) -> tuple[Reason, str | None]:
    text = _one(str, row["reason"])
    if text.startswith(_EXCLUDED_BY):
        return Reason.EXCLUDED, text[len(_EXCLUDED_BY) :]
    return _member(Reason, text), None


def _problem(row: _JsonObject) -> Problem:
    return Problem(
        kind=_member(ProblemKind, row["kind"]),
        message=_one(str, row["message"]),
        fix=_one(str, row["fix"]),
        names=_all(str, row["names"]),
        details=_all(str, row["details"]),
    )


def _one(kind: type[_T], value: object) -> _T:
    """Gives the value, if it has exactly this type. So `true` is no int."""
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, found {value!r:.40}")
    return value


def _all(kind: type[_T], values: object) -> tuple[_T, ...]:
    """Gives the items of a list, if each has exactly this type."""
    return tuple([_one(kind, value) for value in _one(list, values)])


def _member(kind: type[_Enum], value: object) -> _Enum:
    """Gives the enum's member. A later release's value stays text, so that the plan still opens."""
    try:
        return kind(_one(str, value))
    except ValueError:
        return cast(_Enum, value)


def to_mapping(plan: PlanRows, source: int | None) -> str:
    """Gives the text of a mapping file with the pairs of one source."""
    if source is None and len(plan.sources) > 1:
        raise UsageError(
            "A mapping file is for one source, and this plan has several. Say which, as in "
            "to_mapping(source=0), or plan with one source."
        )
    if source is not None and not 0 <= source < len(plan.sources):
        raise UsageError(f"The plan has no source {source}; it has {len(plan.sources)}.")
    lines, listed = ["old,new"], set()
    for row in plan.assignments:
        # A tensor that is cut up has one row, from which a restore finds the other variables again.
        is_a_further_part = row.key in listed and any(s.kind in _SINCE_FORMAT_2 for s in row.steps)
        if row.source == (source or 0) and not row.seeded_from and not is_a_further_part:
            listed.add(row.key)
            if row.why:
                lines.append(re.sub(f"(?<=[,;]) *(?={FORMULA})", " '", f"# {printable(row.why)}"))
            lines.append(f"{_cell(bare(row.key))},{_cell(bare(row.name))}")
    return "\n".join(lines) + "\n"


def _cell(name: str) -> str:
    """Quotes a name. `csv` would leave bare the `=`, `;` and spaces at which a mapping splits."""
    if re.fullmatch(r"[\w./][\w./-]*", name):
        return name
    if re.search(r'^["#]|\s#|^\s|\s$|[“”]', name) or not name.isprintable():
        raise UsageError(f"A mapping file cannot hold the name {name!r}. Rename that tensor first.")
    text = f"'{name}" if re.match(FORMULA, name) else name
    return '"' + text.replace('"', '""') + '"'
