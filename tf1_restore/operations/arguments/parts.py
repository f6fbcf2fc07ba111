"""Opens the sources of a call, each with its own options."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Iterator, Mapping, NamedTuple, Sequence

from tf1_restore.core.argument_types import Session
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Index
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.operations.arguments.keywords import parse_options, parse_patterns, require_known
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.options import Options
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.source import Source

if TYPE_CHECKING:
    from typing_extensions import TypeAlias, Unpack

    from tf1_restore.core.options import RestoreKeywords
    from tf1_restore.graph.layers.structure import Structure


class Part:
    """One of several sources, with its own options.

    A part's options replace those of the call, but excludes add up.

    Args:
        source: A path, an opened checkpoint, a dict of arrays or a session.
        **options: Options from docs/options.md, which apply to this source.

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


class GivenPart(NamedTuple):
    """A source that is not opened yet, with the options that are its own."""

    source: StoredSource | Session
    options: Mapping[str, object]


def parts_of(source: Sources) -> list[GivenPart]:
    """Gives the one source or the list of them as parts, whether they came as `Part`s or not."""
    listed: list[Any] = list(source) if isinstance(source, (list, tuple)) else [source]
    return [
        GivenPart(each._source, each._options) if isinstance(each, Part) else GivenPart(each, {})
        for each in listed
    ]


def open_parts(
    source: Sources,
    keywords: Mapping[str, object],
    opener: Callable[[Any], Source],
    allowed: Sequence[str] = RESTORE_OPTIONS,
) -> list[tuple[Source, Options]]:
    """Opens each source, and gives it with its `Options`.

    A part's own options replace the shared `keywords`, but excludes add up.
    """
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
        repeats = first if first < position else None
        options = replace(options, repeats=repeats, from_saver=bool(opened.saver_path))
        parts.append((opened, options))
    return parts


def index_source(source: Source, options: Options, *, is_target: bool = False) -> IndexedSource:
    """Gives the source as a restore sees it: object-based keys go by their variables' names."""
    return IndexedSource(source.label, catalog_of(source), options, is_target)


def catalog_of(source: Source, index: Index | None = None) -> Catalog:
    """Gives a source's catalog, which reads the source's graph only if planning asks for it."""
    structure = partial(structure_in, source)
    return Catalog(index or source.planning_index(), by_alias=True, structure=structure)


def structure_in(source: Source) -> Structure:
    from tf1_restore.storage.graphs.saved_graph import structure_of  # `ls` starts sooner

    return structure_of(source)


def _reusable(keywords: Mapping[str, object]) -> dict[str, object]:
    """Turns generators into lists: one would serve the first source, and then be empty."""
    return {
        k: list(value) if isinstance(value, Iterator) else value for k, value in keywords.items()
    }
