"""Runs the rules on the weights, and lets each slot and moving average go the way of its weight.

To add a conversion, write a function from `Sides` to `Outcomes`, and add it to `_RULES`.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, Container, Mapping, NamedTuple, Sequence

from tf1_restore.core.plan.rows import Problem, StepKind, operand_keys
from tf1_restore.core.roles import TRAINING_STATE, Role
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.meaning import (
    attention,
    biases,
    cells,
    images,
    shards,
    theano,
    torch_axes,
)
from tf1_restore.planning.meaning.derived import Derived
from tf1_restore.planning.meaning.sides import Outcomes, Sides
from tf1_restore.planning.pairing.by_name import Lack, Missing
from tf1_restore.planning.pairing.cells import cells_of
from tf1_restore.planning.renames.new_names import RenamedSource

# In order. From `transposed_kernels` on, each value has TensorFlow's order of axes.
_RULES: Sequence[Callable[[Sides], Outcomes]] = (
    cells.converted_cells,
    attention.split_projections,
    attention.interleaved_projections,
    torch_axes.transposed_kernels,
    theano.flipped_kernels,
    biases.folded_biases,
    images.dense_layers_and_convolutions,
    images.reordered_features,
    shards.resharded_tables,
)


class Values(NamedTuple):
    """What the source has for the variables. Any that is in none of the three stays missing."""

    derived: Mapping[str, Derived]
    lacking: Mapping[str, Missing]
    refused: Sequence[str]  # a problem names them


def derive(
    names: Sequence[str],
    found: Mapping[str, str],
    target: Catalog,
    renamed: RenamedSource,
    findings: Findings,
    by_hand: Container[str],
) -> Values:
    """Gives the values of these variables, of which those in `found` have a tensor so far."""
    source = renamed.source
    wanted = [
        n for n in dict.fromkeys(map(target.leader, names)) if target.role(n) not in TRAINING_STATE
    ]
    tensors: dict[str, str] = {}
    for name, old in found.items():
        if target.role(target.leader(name)) not in TRAINING_STATE and _is_like_its_weight(
            target, name
        ):
            tensors.setdefault(target.leader(name), source.weight_behind(old))
    stored = {name: Derived.of(source, old) for name, old in tensors.items()}
    values = dict(stored)
    refused: set[str] = set()
    is_gated = any(target.entries[name].hints.gated for name in wanted)
    may_have_cells = is_gated or bool(cells_of(target, by_ops=False))
    sides = Sides(renamed, target, findings, wanted, tensors, values, by_hand, may_have_cells)
    for rule in _RULES:
        for outcome in list(rule(sides)):
            if isinstance(outcome, Problem):
                findings.problems.append(outcome)
                refused.update(outcome.names)
                for name in outcome.names:
                    values.pop(name, None)
            else:
                values[outcome[0]] = outcome[1]

    result = Values({}, {}, [name for name in names if target.leader(name) in refused])
    derived, lacking = {}, {}
    for name in (name for name in names if target.leader(name) not in refused):
        weight = target.leader(name)
        value = values.get(weight) if _is_like_its_weight(target, name) else None
        if value and value is not stored.get(weight):
            try:
                derived[name] = _for_variable(name, value, found.get(name), sides)
            except LookupError:
                lack = Lack.TENSOR if name != weight else Lack.AVERAGE
                lacking[name] = Missing(
                    lack, "" if name != weight else "has no moving average there"
                )
        elif name in found:
            derived[name] = (
                value
                if value and found[name] == tensors[weight]
                else Derived.of(source, found[name])
            )
    _count_as_used(sides, stored)
    return result._replace(derived=derived, lacking=lacking)


def _is_like_its_weight(target: Catalog, name: str) -> bool:
    return name not in target.followers or target.shape(name) == target.shape(target.leader(name))


def _for_variable(name: str, value: Derived, found: str | None, sides: Sides) -> Derived:
    """Moves a weight's steps to the source's averages or slots, if the variable takes those.

    Raises `LookupError` if the source lacks them.
    """
    source, target = sides.source, sides.target
    role, _, suffix = target.classified[name]
    is_a_slot = name in target.followers and role != Role.MOVING_AVERAGE
    if name not in target.followers and not sides.findings.options.settings["ema"]:
        return value
    if is_a_slot:  # a constant moves no gradient, and the slots of two tensors do not add up
        steps = tuple(s for s in value.steps if s.kind != StepKind.ADD or s.operand)
        value = replace(value, steps=steps)
        if any(step.kind == StepKind.ADD for step in steps):
            raise LookupError(name)

    def stand_in(key: str) -> Derived:
        weight = source.names[key]
        if found and source.weight_behind(found) == weight:
            return Derived.of(source, found)
        alike = [
            each
            for each in source.followers_of(weight)
            if (
                source.classified[each].suffix == suffix
                if is_a_slot
                else source.role(each) == Role.MOVING_AVERAGE
            )
        ]
        if len(alike) == 1:
            return Derived.of(source, source.swapped_averages().get(alike[0], alike[0]))
        if is_a_slot or (
            key == value.key and (name in target.followers or target.is_trained(name))
        ):
            raise LookupError(name)
        return Derived.of(source, weight)

    return value.with_tensors(stand_in)


def _count_as_used(sides: Sides, stored: Mapping[str, Derived]) -> None:
    """A rename is of use if a rule took what it gave, although no variable has that name."""
    changed = (value for name, value in sides.values.items() if value is not stored.get(name))
    keys = (key for value in changed for key in (value.key, *operand_keys(value.steps)))
    sides.findings.in_use.update(sides.renamed.name_of(sides.source.names[key]) for key in keys)
