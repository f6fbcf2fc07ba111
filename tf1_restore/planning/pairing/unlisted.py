"""Finds what a list of variables leaves behind in the layers that it restores."""

from __future__ import annotations

from typing import Container, Iterator, Sequence

from tf1_restore.core.index import Index
from tf1_restore.core.plan.rows import Omission, Problem, ProblemKind, Reason
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.pairing.matching import Matching


def left_behind(
    unlisted: Index, matchings: Sequence[Matching], restored: Container[str]
) -> list[Omission]:
    """The untrained variables that a source holds, in layers whose weights are restored."""
    held = [name for name in unlisted if any(name in m.renaming.origin for m in matchings)]
    if not held:
        return []
    graph = Catalog({**unlisted, **matchings[0].target.entries})
    excluded = {n for m in matchings for p in m.options.exclude for n in p.find(graph).names}
    weights = [name for name in graph.leaders if graph.classified[name].role == Role.WEIGHT]
    with_weights = {scope for name in weights for scope in _scopes(name)}
    filled = {scope for name in weights if name in restored for scope in _scopes(name)}
    layers = {name.rpartition("/")[0] for name in weights if name in restored} - {""}

    def is_left_behind(name: str) -> bool:
        role, entry = graph.classified[name].role, graph.entries[name]
        if role == Role.STATISTIC and entry.shape:
            # A batch norm may have no weights, and then belongs to the layer around it.
            return next((s for s in _scopes(name) if s in with_weights), None) in filled
        untrained = role == Role.STATISTIC or (
            role == Role.WEIGHT and entry.hints.trainable is False
        )
        return untrained and name.rpartition("/")[0] in layers

    return [
        Omission(name, unlisted[name].shape, graph.classified[name].role, Reason.NOT_LISTED)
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
    return [Problem(ProblemKind.UNLISTED, message, fix, names)] if names else []


def stale_averages(unlisted: Index, listed: Index, restored: Container[str]) -> list[Problem]:
    """A warning of the moving averages that the list leaves out, though their weights change."""
    classified = Catalog({**unlisted, **listed}).classified if unlisted else {}
    names = [
        n
        for n in unlisted
        if classified[n].role == Role.MOVING_AVERAGE and classified[n].owner in restored
    ]
    message = f"The list of variables leaves out the moving averages {first_few(names)}."
    fix = "If they were initialized first, they average random weights. Add them to the list."
    return [Problem(ProblemKind.UNLISTED, message, fix, tuple(names))] if names else []


def _scopes(name: str) -> Iterator[str]:
    """From the innermost to the root."""
    while name:
        name = name.rpartition("/")[0]
        yield name
