"""Finds the variables that exist for another's sake: averages, copies, and an optimizer's slots."""

from __future__ import annotations

from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.grouping import formula_of
from tf1_restore.graph.layers.structure import COPY, Companion


def find_companions(forward: ForwardPass) -> dict[str, Companion]:
    """By variable. One that might serve several others is left out."""
    variables = forward.variables
    found: dict[str, set[Companion]] = {}
    for target, value in forward.assignments:
        if target in variables and value.node in forward.weights:
            copy = variables[target]
            for node in formula_of(forward, value):
                original = variables.get(node.name, copy)
                if original != copy and original.shape == copy.shape:
                    found.setdefault(copy.name, set()).add(Companion(original.name, COPY))
    for op, inputs in forward.optimizer_steps:
        weight, *others = (variables.get(name) for name, _ in inputs)
        for position, slot in enumerate(others):
            if weight and slot:
                owner = weight.name if slot.shape == weight.shape != () else None
                kind = f"input {position + 1} of Apply{op.partition('Apply')[2]}"
                found.setdefault(slot.name, set()).add(Companion(owner, kind))
    return {name: each.pop() for name, each in found.items() if len(each) == 1}
