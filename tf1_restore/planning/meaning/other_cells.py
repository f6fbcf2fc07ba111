"""Compares the cells known only by their gates, such as normalized or convolutional ones."""

from __future__ import annotations

from typing import Container

from tf1_restore.core.index import element_count
from tf1_restore.core.wording import first_few
from tf1_restore.graph.layers.gates import Window
from tf1_restore.planning.meaning.sides import Outcomes, Sides

BY_HAND = "Convert the arrays yourself, and pass them as a dict in a Part."


def other_cells(sides: Sides, understood: Container[str]) -> Outcomes:
    """Converts another forget_bias, and refuses another order, except in the understood cells."""
    news = {} if sides.target.why_no_graph() else sides.target.structure().gates
    values = {name: value for name, value in sides.open_values() if name not in understood}
    names = [name for name in news if name in values and name in sides.tensors]
    olds = sides.source.structure().gates if names and not sides.source.why_no_graph() else {}
    refused: dict[str, list[str]] = {}
    changes: dict[tuple[Window, int], float] = {}
    for name in names:
        old, new = olds.get(sides.tensors[name], []), news[name]
        before, after = (",".join(gate.letter for gate in gates) for gates in (old, new))
        if len(old) != len(new):
            continue
        if _is_another_order(before, after):
            refused.setdefault(f"the gates {after}, and the source's {before}", []).append(name)
            continue
        for there, here in zip(old, new):
            bias = here.bias.variable.name if here.bias else ""
            if there.constant is None or here.constant is None:
                continue
            if there.constant == here.constant or bias in understood:
                continue
            if here.bias and bias in values:
                changes[here.bias, here.width] = there.constant - here.constant
            else:
                difference = (
                    f"the forget_bias {here.constant:g}, and the source's {there.constant:g}"
                )
                refused.setdefault(difference, []).append(name)
    for (window, width), change in changes.items():
        name, stored = window.variable.name, values[window.variable.name]
        flat = stored.reshaped((element_count(stored.shape),))
        start = window.row * stored.shape[-1] + window.column
        value = flat.plus_number(change, start, width).reshaped(stored.shape)
        values[name] = value.explained(added_text(change))
        yield name, values[name]
    for difference, own in refused.items():
        message = f"The cell of {first_few(own)} has {difference}. Such a cell cannot be converted."
        yield sides.refusal(own, message, f"Build it as the source has it. {BY_HAND}")


def _is_another_order(before: str, after: str) -> bool:
    """Where a change such as dropout hides what the sigmoids are, the place of g still tells."""
    if sorted(before) == sorted(after):
        return before != after
    return before.count("g") == after.count("g") == 1 and before.index("g") != after.index("g")


def added_text(change: float, noun: str = "forget_bias") -> str:
    return f"{noun} {abs(change):g} {'added' if change > 0 else 'subtracted'}"
