"""Normalises the keywords of a call, once, at the edge."""

from __future__ import annotations

from typing import Any, Iterable, Mapping, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.plan.rows import StepKind
from tf1_restore.core.roles import Role
from tf1_restore.core.spelling import PYTHON
from tf1_restore.core.wording import did_you_mean
from tf1_restore.planning.filters.patterns import Pattern, split_list
from tf1_restore.planning.options import Options, ShapeRule, settings_from
from tf1_restore.planning.renames.rules import Preset, Replace, Rule, Substring, parse_rule
from tf1_restore.planning.shapes.steps import KINDS


def parse_options(keywords: Mapping[str, Any], allowed: Sequence[str] = RESTORE_OPTIONS) -> Options:
    require_known(keywords, allowed)
    given = {name: value for name, value in keywords.items() if value is not None}
    settings = settings_from(given)
    slim = given.get("match") == "slim"
    include = given.get("include")
    everything = include is None or (isinstance(include, str) and not split_list(include))
    return Options(
        include=None if everything else parse_patterns("include", include, slim),
        exclude=parse_patterns("exclude", given.get("exclude", ()), slim),
        roles=_roles(given.get("roles", "")),
        given={name: value for name, value in given.items() if name in allowed},
        renames=tuple(_renames(given)),
        shape_rules=tuple(rule for kind in KINDS for rule in _shape_rules(kind, given, slim)),
        spell=given.get("_spell", PYTHON),
        settings=settings,
    )


def require_known(keywords: Iterable[str], allowed: Sequence[str]) -> None:
    for name in keywords:
        if name not in allowed and name != "_spell":
            advice = did_you_mean(name, allowed) or f" The options are {', '.join(allowed)}."
            raise UsageError(f"There is no option {name!r} here.{advice}")


def _items(option: str, value: object) -> list[Any]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, (bytes, bool)) or not isinstance(value, Iterable):
        raise UsageError(f"{option} takes a string or a list, not {value!r:.80}.")
    return list(value.items() if isinstance(value, Mapping) else value)


def parse_patterns(option: str, value: object, slim: bool) -> tuple[Pattern, ...]:
    patterns: list[Pattern] = []
    for item in _items(option, value):
        if isinstance(item, Pattern):
            patterns.append(item)
            continue
        if not isinstance(item, str):
            raise UsageError(f"{option} takes patterns, which are strings, not {item!r:.80}.")
        # Under slim's rule each item of a list is a regex, and may hold a comma.
        whole = slim and not isinstance(value, str)
        texts = [item.strip()] if whole else split_list(item)
        patterns += [Pattern(text, slim) for text in texts if text]
    return tuple(dict.fromkeys(patterns))


def _roles(value: object) -> tuple[Role, ...] | None:
    words = [word for item in _items("roles", value) for word in split_list(str(item))]
    known = [role.value for role in Role]
    if not words and not isinstance(value, str):
        raise UsageError("roles is an empty list. Name some, or pass roles=None for all.")
    for word in words:
        if word not in known:
            advice = did_you_mean(word, known) or f" The roles are {', '.join(known)}."
            raise UsageError(f"There is no role {word!r:.80}.{advice}")
    return tuple(map(Role, dict.fromkeys(words))) or None


def _renames(given: Mapping[str, Any]) -> Iterable[Rule]:
    if given.get("rename_file"):
        from tf1_restore.storage.text.name_files import read_mapping

        yield read_mapping(given["rename_file"])
    if "rename_preset" in given:
        yield Preset(given["rename_preset"])
    for item in _items("rename", given.get("rename", ())):
        if isinstance(item, Substring):
            yield item
        elif isinstance(item, str):
            yield from map(parse_rule, split_list(item))
        elif isinstance(item, (list, tuple)) and [isinstance(x, str) for x in item] == [True] * 2:
            yield Replace(item[0].strip(), item[1].strip())
        else:
            raise UsageError(f"A rename is 'OLD=NEW' or a pair of strings, not {item!r:.80}.")


def _shape_rules(kind: StepKind, given: Mapping[str, Any], slim: bool) -> Iterable[ShapeRule]:
    if kind not in (StepKind.TRANSPOSE, StepKind.VOCABULARY):
        yield from (ShapeRule(kind, p) for p in parse_patterns(kind, given.get(kind, ()), slim))
        return
    for item in _items(kind, given.get(kind, ())):
        if isinstance(item, str):
            left, equals, right = item.rpartition("=")
            item = (left, [word.strip() for word in right.split(",")]) if equals else (item, None)
        if not isinstance(item, (list, tuple)) or len(item) != 2:
            raise UsageError(f"{kind} maps patterns to their arguments; found {item!r:.80}.")
        for pattern in parse_patterns(kind, item[0], slim):
            yield (_transpose if kind == StepKind.TRANSPOSE else _vocabulary)(pattern, item[1])


def _transpose(pattern: Pattern, axes: object) -> ShapeRule:
    order = _integers(() if axes is None else axes)
    if order is None or sorted(order) != list(range(len(order))):
        raise UsageError(
            f"transpose {pattern.text}: {axes!r} is not an order of axes, such as 2,3,1,0."
        )
    return ShapeRule(StepKind.TRANSPOSE, pattern, order)


def _vocabulary(pattern: Pattern, arguments: Any) -> ShapeRule:
    from tf1_restore.storage.text.name_files import read_vocabulary

    listed = isinstance(arguments, (list, tuple)) and len(arguments) in (2, 3)
    axes = _integers(arguments[2:]) if listed else None
    if axes is None:
        raise UsageError(
            f"vocabulary {pattern.text} needs the old and the new file, and may have an axis: "
            f"PATTERN=OLD_FILE,NEW_FILE[,AXIS]. Found {arguments!r:.200}."
        )
    old, new = read_vocabulary(arguments[0]), read_vocabulary(arguments[1])
    return ShapeRule(StepKind.VOCABULARY, pattern, axes, old, new)


def _integers(values: Any) -> tuple[int, ...] | None:
    try:
        return tuple(int(str(value)) for value in values)
    except (TypeError, ValueError):
        return None
