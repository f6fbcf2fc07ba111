"""Normalises the keywords of a call, once, at the edge."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Callable, Iterable, Iterator, Mapping, Sequence

from tf1_restore.errors import UsageError
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.matching import Offer
from tf1_restore.planning.options import Options, ShapeRule
from tf1_restore.planning.patterns import Pattern, split_list
from tf1_restore.planning.rename_rules import (
    PRESETS,
    Preset,
    Replace,
    Rule,
    Substring,
    parse_rule,
)
from tf1_restore.planning.shape_changes import KINDS
from tf1_restore.planning.spelling import PYTHON
from tf1_restore.planning.text import did_you_mean
from tf1_restore.storage.source import Source

FILTERS = ("include", "exclude", "match", "on_unmatched")
RENAMES = ("rename", "rename_file", "rename_preset")
_CHECKS = ("on_missing", "on_mismatch", "cast", "ema", "training_state")
RESTORE_OPTIONS = (*FILTERS, *RENAMES, *_CHECKS, *KINDS)

CHOICES = {
    "match": ("auto", "slim"),
    "on_missing": ("error", "skip"),
    "on_mismatch": ("error", "skip"),
    "on_unmatched": ("error", "warn"),
    "rename_preset": tuple(PRESETS),
}


class Part:
    """One of several sources, with its own options."""

    def __init__(self, source: Any, **options: Any) -> None:
        _require_known(options, RESTORE_OPTIONS)
        self._source = source
        self._options = _reusable(options)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Part({self._source!r:.200}{options})"


def parse_options(keywords: Mapping[str, Any], allowed: Sequence[str] = RESTORE_OPTIONS) -> Options:
    _require_known(keywords, allowed)
    given = {name: value for name, value in keywords.items() if value is not None}
    for name, choices in CHOICES.items():
        if name in given and given[name] not in choices:
            raise UsageError(
                f"{name} must be {' or '.join(map(repr, choices))}, not {given[name]!r}."
            )
    for name in ("cast", "ema", "training_state"):
        if given.get(name, False) not in (True, False):
            raise UsageError(f"{name} must be True or False, not {given[name]!r}.")
    slim = given.get("match") == "slim"
    include = given.get("include")
    everything = include is None or (isinstance(include, str) and not split_list(include))
    return Options(
        include=None if everything else _patterns("include", include, slim),
        exclude=_patterns("exclude", given.get("exclude", ()), slim),
        renames=tuple(_renames(given)),
        shape_rules=tuple(rule for kind in KINDS for rule in _shape_rules(kind, given, slim)),
        spell=given.get("_spell", PYTHON),
        **{name: given[name] for name in (*_CHECKS, "match", "on_unmatched") if name in given},
    )


def open_parts(
    source: Any,
    keywords: Mapping[str, Any],
    opener: Callable[[Any], Source],
    allowed: Sequence[str] = RESTORE_OPTIONS,
) -> list[tuple[Source, Options]]:
    """Each source with its options: a part's own replace the shared ones, but excludes add up."""
    listed = list(source) if isinstance(source, (list, tuple)) else [source]
    if not listed:
        raise UsageError("The list of sources is empty.")
    parts, keywords = [], _reusable(keywords)
    first_positions: dict[str | int, int] = {}
    for position, item in enumerate(listed):
        part = item if isinstance(item, Part) else Part(item)
        merged = {**keywords, **part._options}
        if keywords.get("exclude") and "exclude" in part._options:
            slim = merged.get("match") == "slim"
            both = (keywords["exclude"], part._options["exclude"] or ())
            merged["exclude"] = [p for each in both for p in _patterns("exclude", each, slim)]
        options = parse_options(merged, allowed)
        opened = opener(part._source)
        identity = os.path.realpath(opened.prefix) if opened.paths else id(part._source)
        first = first_positions.setdefault(identity, position)
        repeats, from_saver = first if first < position else None, bool(opened.saver_path)
        parts.append((opened, replace(options, repeats=repeats, from_saver=from_saver)))
    return parts


def offer(source: Source, options: Options, *, is_target: bool = False) -> Offer:
    """The source as a restore sees it: object-based keys go by their variables' names."""
    return Offer(source.prefix, Catalog(source.planning_index(), by_alias=True), options, is_target)


def _reusable(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A generator would serve the first source, and be empty for the next."""
    return {
        k: list(value) if isinstance(value, Iterator) else value for k, value in keywords.items()
    }


def _require_known(keywords: Iterable[str], allowed: Sequence[str]) -> None:
    for name in keywords:
        if name not in allowed and name != "_spell":
            advice = did_you_mean(name, allowed) or f" The options are {', '.join(allowed)}."
            raise UsageError(f"There is no option {name!r} here.{advice}")


def _items(option: str, value: Any) -> list[Any]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, (bytes, bool)) or not isinstance(value, Iterable):
        raise UsageError(f"{option} takes a string or a list, not {value!r:.80}.")
    return list(value.items() if isinstance(value, Mapping) else value)


def _patterns(option: str, value: Any, slim: bool) -> tuple[Pattern, ...]:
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


def _renames(given: Mapping[str, Any]) -> Iterable[Rule]:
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
        elif isinstance(item, (list, tuple)) and [isinstance(x, str) for x in item] == [True] * 2:
            yield Replace(item[0].strip(), item[1].strip())
        else:
            raise UsageError(f"A rename is 'OLD=NEW' or a pair of strings, not {item!r:.80}.")


def _shape_rules(kind: str, given: Mapping[str, Any], slim: bool) -> Iterable[ShapeRule]:
    if kind not in ("transpose", "vocabulary"):
        yield from (ShapeRule(kind, p) for p in _patterns(kind, given.get(kind, ()), slim))
        return
    for item in _items(kind, given.get(kind, ())):
        if isinstance(item, str):
            left, equals, right = item.rpartition("=")
            item = (left, [word.strip() for word in right.split(",")]) if equals else (item, None)
        if not isinstance(item, (list, tuple)) or len(item) != 2:
            raise UsageError(f"{kind} maps patterns to their arguments; found {item!r:.80}.")
        for pattern in _patterns(kind, item[0], slim):
            yield (_transpose if kind == "transpose" else _vocabulary)(pattern, item[1])


def _transpose(pattern: Pattern, axes: Any) -> ShapeRule:
    order = _integers(() if axes is None else axes)
    if order is None or sorted(order) != list(range(len(order))):
        raise UsageError(
            f"transpose {pattern.text}: {axes!r} is not an order of axes, such as 2,3,1,0."
        )
    return ShapeRule("transpose", pattern, order)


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
    return ShapeRule("vocabulary", pattern, axes, old, new)


def _integers(values: Any) -> tuple[int, ...] | None:
    try:
        return tuple(int(str(value)) for value in values)
    except (TypeError, ValueError):
        return None
