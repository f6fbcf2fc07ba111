"""Pairs recurrent cells as wholes, since their variables need not correspond one to one."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Hashable, Iterator, Sequence

from tf1_restore.core.names import natural_key
from tf1_restore.graph.layers.cells import Cell
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.graph_queries import reads_backwards
from tf1_restore.planning.layouts.cell_names import cells_by_name
from tf1_restore.planning.layouts.names import unwrapped, words_of

if TYPE_CHECKING:
    from tf1_restore.planning.meaning.sides import Sides

_BACKWARD = re.compile(r"(?<![a-z])(bw|backward|reverse)(?![a-z])", re.IGNORECASE)


def cells_of(catalog: Catalog, *, by_ops: bool = True) -> list[Cell]:
    """Gives the cells that the graph shows, and then those that only their names imply."""
    layers = catalog.structure().layers if by_ops and not catalog.why_no_graph() else ()
    shown = [layer.cell for layer in layers if layer.cell]
    shown = [cell for cell in shown if all(name in catalog.entries for name in cell.variables)]
    covered = {name for cell in shown for name in cell.variables}
    named = cells_by_name({name: catalog.entries[name] for name in catalog.leaders})
    return [*shown, *(cell for cell in named if covered.isdisjoint(cell.variables))]


def counterparts(old: Cell, new: Cell) -> dict[str, str]:
    """Gives each variable the tensor that its first block comes from, unless another has that."""
    pairs: dict[str, str] = {}
    for name in new.variables:
        block = next(each for each in new.blocks if each.variable == name)
        tensors = (each.variable for each in old.of(block.gate, block.term))
        tensor = next((each for each in tensors if each not in pairs.values()), None)
        if tensor:
            pairs[name] = tensor
    return pairs


def alike_in_order(
    olds: Sequence[Cell], news: Sequence[Cell], source: Catalog, target: Catalog
) -> Iterator[tuple[Cell, Cell]]:
    """Pairs the cells of each size and direction in their order, if both sides have as many."""
    groups: dict[Hashable, tuple[list[Cell], list[Cell]]] = {}
    for side, (cells, catalog) in enumerate(((olds, source), (news, target))):
        for cell in cells:
            groups.setdefault((cell.size, _is_backward(cell, catalog)), ([], []))[side].append(cell)
    for sources, targets in groups.values():
        if len(sources) == len(targets):
            yield from zip(sources, targets)


def paired_cells(
    olds: Sequence[Cell], news: Sequence[Cell], sides: Sides
) -> list[tuple[Cell, Cell]]:
    """A cell pairs with the one in which a variable of it has found a tensor.

    A module of PyTorch's has all its layers and directions under one name. They go in order to the
    cells whose names begin with that name, or to the cells that are left if it is the only module.
    """
    homes = {name: cell for cell in olds for name in cell.variables}
    pairs = {}
    for new in news:
        tensors = (sides.tensors.get(name, "") for name in new.variables)
        old = next((homes[tensor] for tensor in tensors if tensor in homes), None)
        if old:
            pairs[new] = old
    modules: dict[tuple[str, ...], list[Cell]] = {}
    for old in sorted(olds, key=lambda cell: natural_key(cell.variables[0])):
        name = unwrapped(sides.renamed.name_of(old.variables[0]))
        if sides.is_torch and old not in pairs.values() and "weight_ih" in name:
            modules.setdefault(words_of(name.rpartition("weight_ih")[0])[:-1], []).append(old)
    scopes = sorted(modules, key=len, reverse=True)
    tries = [(scope, scope) for scope in scopes]
    if len(modules) == 1 and sides.findings.options.settings["on_missing"] == "error":
        tries.append((scopes[0], ()))
    for module, scope in tries:
        free = [
            new
            for new in news
            if new not in pairs and words_of(new.variables[0])[: len(scope)] == scope
        ]
        unused = [old for old in modules[module] if old not in pairs.values()]
        pairs.update(
            {new: old for old, new in alike_in_order(unused, free, sides.source, sides.target)}
        )
    return [(old, new) for new, old in pairs.items() if old.size == new.size]


def _is_backward(cell: Cell, catalog: Catalog) -> bool:
    name = cell.variables[0]
    return bool(_BACKWARD.search(name)) or (cell.is_from_ops and reads_backwards(catalog, name))
