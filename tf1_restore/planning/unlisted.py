"""Finds what a list of variables leaves behind in the layers that it restores."""

from __future__ import annotations

from typing import Container, Iterator, Sequence

from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.index import Index
from tf1_restore.planning.matching import Matching
from tf1_restore.planning.plan import Omission, Problem
from tf1_restore.planning.roles import MOVING_AVERAGE, STATISTIC, WEIGHT
from tf1_restore.planning.text import counted, first_few

NOT_LISTED = "not among the listed variables"


def left_behind(
    unlisted: Index, matchings: Sequence[Matching], restored: Container[str]
) -> list[Omission]:
    """The untrained variables that a source holds, in layers whose weights are restored."""
    held = [name for name in unlisted if any(name in m.renaming.origin for m in matchings)]
    if not held:
        return []
    graph = Catalog({**unlisted, **matchings[0].target.entries})
    excluded = {n for m in matchings for p in m.options.exclude for n in p.find(graph).names}
    weights = [name for name in graph.leaders if graph.kin[name].role == WEIGHT]
    with_weights = {scope for name in weights for scope in _scopes(name)}
    filled = {scope for name in weights if name in restored for scope in _scopes(name)}
    layers = {name.rpartition("/")[0] for name in weights if name in restored} - {""}

    def is_left_behind(name: str) -> bool:
        role, entry = graph.kin[name].role, graph.entries[name]
        if role == STATISTIC and entry.shape:
            # A batch norm may have no weights, and then belongs to the layer around it.
            return next((s for s in _scopes(name) if s in with_weights), None) in filled
        untrained = role == STATISTIC or (role == WEIGHT and entry._hints.trainable is False)
        return untrained and name.rpartition("/")[0] in layers

    return [
        Omission(name, unlisted[name].shape, graph.kin[name].role, NOT_LISTED)
        for name in held
        if name not in excluded and is_left_behind(name)
    ]


def left_behind_warning(omissions: Sequence[Omission]) -> list[Problem]:
    names = tuple(omission.name for omission in omissions)
    message = (
        f"The list of variables leaves out {counted(len(names), 'statistic')} of layers that it "
        f"restores, although the source has them: {first_few(names)}."
    )
    fix = (
        "With fresh statistics those layers compute something else. tf.trainable_variables() "
        "holds none: add them to the list, or give no list and choose with include and exclude."
    )
    return [Problem("unlisted", message, fix, names)] if names else []


def stale_averages(unlisted: Index, listed: Index, restored: Container[str]) -> list[Problem]:
    """A warning of the moving averages that the list leaves out, though their weights change."""
    kin = Catalog({**unlisted, **listed}).kin if unlisted else {}
    names = [n for n in unlisted if kin[n].role == MOVING_AVERAGE and kin[n].owner in restored]
    message = f"The list of variables leaves out the moving averages {first_few(names)}."
    fix = "If they were initialized first, they average random weights. Add them to the list."
    return [Problem("unlisted", message, fix, tuple(names))] if names else []


def _scopes(name: str) -> Iterator[str]:
    """From the innermost to the root."""
    while name:
        name = name.rpartition("/")[0]
        yield name
