"""Opens the sources of a call, each with its own options."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any, Callable, Iterator, Mapping, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.operations.arguments.keywords import parse_options, parse_patterns, require_known
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.matching import IndexedSource
from tf1_restore.storage.source import Source


class Part:
    """One of several sources, with its own options."""

    def __init__(self, source: Any, **options: Any) -> None:
        require_known(options, RESTORE_OPTIONS)
        self._source = source
        self._options = _reusable(options)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Part({self._source!r:.200}{options})"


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
            merged["exclude"] = [p for each in both for p in parse_patterns("exclude", each, slim)]
        options = parse_options(merged, allowed)
        opened = opener(part._source)
        identity = os.path.realpath(opened.prefix) if opened.paths else id(part._source)
        first = first_positions.setdefault(identity, position)
        repeats, from_saver = first if first < position else None, bool(opened.saver_path)
        parts.append((opened, replace(options, repeats=repeats, from_saver=from_saver)))
    return parts


def index_source(source: Source, options: Options, *, is_target: bool = False) -> IndexedSource:
    """The source as a restore sees it: object-based keys go by their variables' names."""
    return IndexedSource(
        source.prefix, Catalog(source.planning_index(), by_alias=True), options, is_target
    )


def _reusable(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A generator would serve the first source, and be empty for the next."""
    return {
        k: list(value) if isinstance(value, Iterator) else value for k, value in keywords.items()
    }
