"""Folds a bias that the model lacks into the moving mean of the batch norm right after it."""

from __future__ import annotations

from tf1_restore.core.index import without_ones
from tf1_restore.graph.layers.structure import Member
from tf1_restore.graph.layers.uses import Use
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.graph_queries import normalized_by
from tf1_restore.planning.leaves import BIAS, last_word, layer_scope
from tf1_restore.planning.meaning.derived import Derived
from tf1_restore.planning.meaning.sides import Outcomes, Sides


def folded_biases(sides: Sides) -> Outcomes:
    source, target = sides.source, sides.target
    taken = set(sides.tensors.values())
    unused = {
        name
        for name in source.leaders
        if name not in taken and len(without_ones(source.shape(name))) <= 1
        if sides.renamed.name_of(name) not in target.entries
    }
    scopes = {layer_scope(name): name for name in unused if last_word(name).lower() in BIAS}
    if not (scopes or (unused and sides.reads_graphs)):
        return
    excluded = sides.renamed.matched_by(sides.findings.options.exclude)
    for name, kernel in sides.tensors.items():
        if len(target.shape(name)) < 2 or not (layer_scope(kernel) in scopes or sides.reads_graphs):
            continue
        mean, bias = _mean_after(target, name), scopes.get(layer_scope(kernel))
        place = source.place(kernel) if mean else None
        if place:  # then the source's graph must show the same
            bias = next((m.name for m in place.layer.members if m.use is Use.BIAS), None)
            bias = bias if _mean_after(source, kernel) else None
        if (
            mean not in sides.values
            or bias not in unused
            or sides.renamed.name_of(bias) in excluded
        ):
            continue
        value, offset = sides.values[mean], Derived.of(source, bias)
        has_none = all(each.use is not Use.BIAS for each in _members(target, name))
        if has_none and without_ones(offset.shape) == without_ones(value.shape):
            folded = value.plus(offset.reshaped(value.shape), -1.0)
            yield mean, folded.explained("the bias of the layer before it subtracted", since=value)


def _members(catalog: Catalog, name: str) -> tuple[Member, ...]:
    place = catalog.place(name)
    return place.layer.members if place else ()


def _mean_after(catalog: Catalog, kernel: str) -> str:
    """Finds the moving mean of a batch norm that alone reads the kernel's layer, if any does."""
    norm = normalized_by(catalog, kernel)
    return next((m.name for m in norm.members if m.use is Use.MEAN), "") if norm else ""
