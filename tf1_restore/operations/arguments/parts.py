"""Opens the sources of a call, each with its own options."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, Sequence

from tf1_restore.core.argument_types import Session
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Index
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.signatures import takes
from tf1_restore.graph.layers import Structure
from tf1_restore.operations.arguments.keywords import parse_options, parse_patterns, require_known
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.matching import IndexedSource
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.source import Source

if TYPE_CHECKING:
    from typing_extensions import TypeAlias, Unpack

    from tf1_restore.core.options import RestoreKeywords


@takes(*RESTORE_OPTIONS)
class Part:
    """One of several sources, with its own options.

    A part's options replace those of the call, but excludes add up.

    Args:
        source: A path, an opened checkpoint, a dict of arrays or a session.

    Example:
        >>> build_model()
        >>> head = {"head/w": np.zeros((4, 2), "float32")}
        >>> plan = tr.Restorer([tr.Part("run/", include="body"), head]).plan
        >>> [(row.name, row.source) for row in plan.assignments]
        [('body/w', 0), ('head/w', 1)]
    """

    def __init__(self, source: StoredSource | Session, **options: Unpack[RestoreKeywords]) -> None:
        require_known(options, RESTORE_OPTIONS)
        self._source = source
        self._options = _reusable(options)

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"Part({self._source!r:.200}{options})"


StoredSources: TypeAlias = "StoredSource | Part | Sequence[StoredSource | Part]"
Sources: TypeAlias = "StoredSource | Session | Part | Sequence[StoredSource | Session | Part]"


def parts_of(source: Sources) -> list[tuple[StoredSource | Session, dict[str, Any]]]:
    """Each source, not opened yet, with its own keywords."""
    listed: list[Any] = list(source) if isinstance(source, (list, tuple)) else [source]
    return [(it._source, it._options) if isinstance(it, Part) else (it, {}) for it in listed]


def open_parts(
    source: Sources,
    keywords: Mapping[str, object],
    opener: Callable[[Any], Source],
    allowed: Sequence[str] = RESTORE_OPTIONS,
) -> list[tuple[Source, Options]]:
    """Each source with its options: a part's own replace the shared ones, but excludes add up."""
    listed = parts_of(source)
    if not listed:
        raise UsageError("The list of sources is empty.")
    parts, keywords = [], _reusable(keywords)
    first_positions: dict[str | int, int] = {}
    for position, (item, own) in enumerate(listed):
        merged = {**keywords, **own}
        if keywords.get("exclude") and "exclude" in own:
            slim = merged.get("match") == "slim"
            both = (keywords["exclude"], own["exclude"] or ())
            merged["exclude"] = [p for each in both for p in parse_patterns("exclude", each, slim)]
        options = parse_options(merged, allowed)
        opened = opener(item)
        identity = os.path.realpath(opened.prefix) if opened.paths else id(item)
        first = first_positions.setdefault(identity, position)
        repeats, from_saver = first if first < position else None, bool(opened.saver_path)
        parts.append((opened, replace(options, repeats=repeats, from_saver=from_saver)))
    return parts


def index_source(source: Source, options: Options, *, is_target: bool = False) -> IndexedSource:
    """The source as a restore sees it: object-based keys go by their variables' names."""
    return IndexedSource(source.label, catalog_of(source), options, is_target)


def catalog_of(source: Source, index: Index | None = None) -> Catalog:
    def structure() -> Structure:
        from tf1_restore.storage.graphs.structures import structure_of  # `ls` starts sooner

        return structure_of(source)

    return Catalog(index or source.planning_index(), by_alias=True, structure=structure)


def _reusable(keywords: Mapping[str, object]) -> dict[str, Any]:
    """A generator would serve the first source, and be empty for the next."""
    return {
        k: list(value) if isinstance(value, Iterator) else value for k, value in keywords.items()
    }
