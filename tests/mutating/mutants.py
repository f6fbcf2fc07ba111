"""Draws a seeded sample of Cosmic Ray's mutants."""

import random
from pathlib import Path
from typing import NamedTuple

from cosmic_ray.ast import ast_nodes, get_ast
from cosmic_ray.mutating import mutate_code
from cosmic_ray.plugins import get_operator, operator_names

# `is` for `==` mostly changes nothing, and an operator that the types lack always fails.
_IDLE = ("_Is", "_Pow", "Shift", "_BitXor", "Operator_BitOr_", "Operator_BitAnd_")


class Mutant(NamedTuple):
    path: Path
    line: int
    operator: str
    occurrence: int

    def source(self):
        original = self.path.read_text(encoding="utf-8")
        return mutate_code(original, get_operator(self.operator)(), self.occurrence)


def sample(paths, count, seed):
    """One mutant for each place drawn, since a `+` alone has a dozen."""
    places = [place for path in paths for place in _places(path)]
    draw = random.Random(seed)
    draw.shuffle(places)
    return [draw.choice(place) for place in places[:count]]


def _places(path):
    nodes = list(ast_nodes(get_ast(path.read_text(encoding="utf-8"))))
    places = {}
    for name in sorted(operator_names()):
        operator = get_operator(name)
        if operator.arguments() or any(word in name for word in _IDLE):
            continue
        starts = (start for node in nodes for start, _ in operator().mutation_positions(node))
        for occurrence, start in enumerate(starts):
            places.setdefault(start, []).append(Mutant(path, start[0], name, occurrence))
    return list(places.values())
