"""A plan as JSON and back. The keys are a stored format: see docs/formats.md."""

from __future__ import annotations

import json
from typing import Any, Callable

from tf1_restore.errors import UsageError
from tf1_restore.planning.plan import Assignment, Leftover, Omission, Plan, Problem, Step

_FORMAT_VERSION = 1


def plan_to_json(plan: Plan) -> str:
    document = {
        "format_version": _FORMAT_VERSION,
        "action": plan._action,
        "sources": plan.sources,
        "problems": plan.problems,
        "warnings": plan.warnings,
        "notes": plan.notes,
        "rules": plan._rules,
        "restored": plan._assignments,
        "skipped": plan._omissions,
        "unused": plan._leftovers,
    }
    return json.dumps(document, default=vars)


def plan_from_json(text: str) -> Plan:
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


_text, _number = _exactly(str), _exactly(int)
_texts, _numbers = _many(_text), _many(_number)
_problem = _record(Problem, kind=_text, message=_text, fix=_text, names=_texts, details=_texts)
_step = _record(
    Step, kind=_text, shape=_numbers, summary=_text, axes=_numbers, runs=_many(_numbers)
)
_assignment = _record(
    Assignment,
    name=_text,
    source=_number,
    key=_text,
    shape=_numbers,
    dtype=_text,
    source_dtype=_text,
    role=_text,
    steps=_many(_step),
    seeded_from=lambda value: None if value is None else _text(value),
)
_plan: Callable[[Any], Plan] = _record(
    Plan,
    action=_text,
    sources=_texts,
    restored=_many(_assignment),
    skipped=_many(_record(Omission, name=_text, shape=_numbers, role=_text, reason=_text)),
    unused=_many(_record(Leftover, source=_number, key=_text, reason=_text)),
    rules=_texts,
    problems=_many(_problem),
    warnings=_many(_problem),
    notes=_texts,
)
