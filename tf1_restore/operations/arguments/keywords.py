"""Checks and parses the options of a call, once, before anything else reads them."""

from __future__ import annotations

from typing import Any, Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, Form
from tf1_restore.core.plan.rows import StepKind
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import did_you_mean
from tf1_restore.planning.filters.patterns import Pattern, split_list
from tf1_restore.planning.options import RULE_KINDS, Options, ShapeRule, settings_from
from tf1_restore.planning.renames.rules import Preset, Replace, Rule, Substring, parse_rule


def parse_options(
    keywords: Mapping[str, object], allowed: Sequence[str] = RESTORE_OPTIONS
) -> Options:
    """Gives the `Options` for a call's keywords. A value of None is the same as none."""
    require_known(keywords, allowed)
    given = {name: value for name, value in keywords.items() if value is not None}
    settings = settings_from(given)
    slim = settings["match"] == "slim"
    patterns = {
        name: parse_patterns(name, value, slim)
        for name, value in given.items()
        if OPTIONS[name].form is Form.PATTERNS
    }
    # An empty flag takes everything. An empty list takes nothing, which planning refuses.
    is_an_empty_flag = isinstance(given.get("include"), str) and not patterns["include"]
    return Options(
        include=None if is_an_empty_flag else patterns.get("include"),
        exclude=patterns.get("exclude", ()),
        roles=_roles(given.get("roles", "")),
        renames=tuple(_renames(given)),
        shape_rules=tuple(_shape_rules(given, patterns, slim)),
        settings=settings,
        patterns=patterns,
        given=given,
    )


def require_known(keywords: Iterable[str], allowed: Sequence[str]) -> None:
    """Refuses a keyword that the call does not take, and offers the nearest one."""
    for name in keywords:
        if name not in allowed:
            advice = did_you_mean(name, allowed) or f" The options are {', '.join(allowed)}."
            raise UsageError(f"There is no option {name!r} here.{advice}")


def _items(option: str, value: object) -> list[Any]:
    """Gives the items of an option that takes one string, a list or a mapping."""
    if isinstance(value, str):
        return [value]
    if isinstance(value, (bytes, bool)) or not isinstance(value, Iterable):
        raise UsageError(f"{option} takes a string or a list, not {value!r:.80}.")
    return list(value.items() if isinstance(value, Mapping) else value)


def parse_patterns(option: str, value: object, slim: bool) -> tuple[Pattern, ...]:
    """Gives an option's patterns, each once. With `slim` they follow slim's rule."""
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
    known = OPTIONS["roles"].choices
    if not words and not isinstance(value, str):
        raise UsageError("roles is an empty list. Name some, or pass roles=None for all.")
    for word in words:
        if word not in known:
            advice = did_you_mean(word, known) or f" The roles are {', '.join(known)}."
            raise UsageError(f"There is no role {word!r:.80}.{advice}")
    return tuple(map(Role, dict.fromkeys(words))) or None


def _renames(given: Mapping[str, Any]) -> Iterator[Rule]:
    """The file applies first, then the preset, and then each rule in turn."""
    if given.get("rename_file"):
        from tf1_restore.storage.name_files import read_mapping

        yield read_mapping(given["rename_file"])
    if "rename_preset" in given:
        yield Preset(given["rename_preset"])
    for item in _items("rename", given.get("rename", ())):
        if isinstance(item, Substring):
            yield item
        elif isinstance(item, str):
            yield from map(parse_rule, split_list(item))
        elif _is_a_pair_of_strings(item):
            yield Replace(item[0].strip(), item[1].strip())
        else:
            raise UsageError(f"A rename is 'OLD=NEW' or a pair of strings, not {item!r:.80}.")


def _is_a_pair_of_strings(item: object) -> bool:
    if not isinstance(item, (list, tuple)):
        return False
    return len(item) == 2 and all(isinstance(each, str) for each in item)


def _shape_rules(
    given: Mapping[str, object], patterns: Mapping[str, Sequence[Pattern]], slim: bool
) -> Iterator[ShapeRule]:
    """Each kind of change has the option of the same name."""
    for kind in RULE_KINDS:
        if kind in patterns:
            yield from (ShapeRule(kind, pattern) for pattern in patterns[kind])
        elif kind in given:
            yield from _rules_with_arguments(kind, given[kind], slim)


def _rules_with_arguments(kind: StepKind, value: object, slim: bool) -> Iterator[ShapeRule]:
    """Parses `PATTERN=A,B`, or in Python a mapping from patterns to their arguments."""
    make_rule = _transpose if kind == StepKind.TRANSPOSE else _vocabulary
    for item in _items(kind, value):
        if isinstance(item, str):
            left, equals, right = item.rpartition("=")
            item = (left, [word.strip() for word in right.split(",")]) if equals else (item, None)
        if not isinstance(item, (list, tuple)) or len(item) != 2:
            raise UsageError(f"{kind} maps patterns to their arguments; found {item!r:.80}.")
        for pattern in parse_patterns(kind, item[0], slim):
            yield make_rule(pattern, item[1])


def _transpose(pattern: Pattern, axes: object) -> ShapeRule:
    order = _integers(() if axes is None else axes)
    if order is None or sorted(order) != list(range(len(order))):
        raise UsageError(
            f"transpose {pattern.text}: {axes!r} is not an order of axes, such as 2,3,1,0."
        )
    return ShapeRule(StepKind.TRANSPOSE, pattern, order)


def _vocabulary(pattern: Pattern, arguments: Any) -> ShapeRule:
    from tf1_restore.storage.name_files import read_vocabulary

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
