"""Finds what a list of variables leaves behind in the layers that it restores."""

from __future__ import annotations

from typing import Container, Iterator, Sequence

from tf1_restore.core.names import scopes_around
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.rows import PlanRows, Problem, ProblemKind
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import counted, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.leaves import last_word
from tf1_restore.planning.matching import Matching


def untrained_state(model: Catalog, chosen: Container[str]) -> list[str]:
    """Finds what belongs with the chosen weights, is not trained, and is not chosen.

    That is their statistics and moving averages, and the frozen layers that feed them.
    """
    weights = [name for name in model.leaders if model.role(name) == Role.WEIGHT]
    with_weights = {scope for name in weights for scope in scopes_around(name)}
    filled = {scope for name in weights if name in chosen for scope in scopes_around(name)}
    layers = {name.rpartition("/")[0] for name in weights if name in chosen} - {""}

    def belongs(name: str) -> bool:
        (role, owner, _), entry = model.classified[name], model.entries[name]
        if owner:
            return role == Role.MOVING_AVERAGE and (owner in chosen or belongs(owner))
        if role == Role.STATISTIC and entry.shape:
            # A batch norm may have no weights, and then belongs to the layer around it.
            return next((s for s in scopes_around(name) if s in with_weights), None) in filled
        untrained = role == Role.STATISTIC or (
            role == Role.WEIGHT and entry.hints.trainable is False
        )
        return untrained and name.rpartition("/")[0] in layers

    others = [name for name in model.entries if name not in chosen]
    frozen = {
        name
        for name in others
        if model.entries[name].hints.trainable is False and model.role(name) in PARAMETERS
    }
    frozen = frozen if all(map(belongs, frozen)) else _feeding(model, frozen, chosen)
    return [name for name in others if name in frozen or belongs(name)]


def _feeding(model: Catalog, frozen: set[str], chosen: Container[str]) -> set[str]:
    """Finds the frozen variables whose layers are wholly frozen, and feed a chosen layer."""
    places = (model.place(name) for name in model.leaders if name in chosen)
    waiting = list({place.layer for place in places if place})
    seen = set(waiting)
    for layer in waiting:
        earlier = [each for each in layer.before if frozen.issuperset(m.name for m in each.members)]
        waiting += [each for each in earlier if each not in seen]
        seen.update(earlier)
    return frozen.intersection(member.name for layer in seen for member in layer.members)


def left_behind(plan: PlanRows, matchings: Sequence[Matching], model: Catalog) -> Iterator[Problem]:
    """Refuses a list of variables that omits its layers' untrained state, if a source has it."""
    listed = matchings[0].target.entries
    if len(listed) == len(model.entries):
        return
    restored = {row.name: row for row in plan.assignments}
    names = [name for name in untrained_state(model, restored) if name not in listed]
    for matching in matchings:
        options = matching.options
        excluded = {name for pattern in options.exclude for name in pattern.find(model).names}
        roles = options.roles or tuple(Role)
        names = [n for n in names if n not in excluded and model.role(n) in roles]
    taken = {key for row in restored.values() for key in row.keys}
    # By its last word and shape, because a mapping says nothing of the names that it leaves out.
    unused = {
        (last_word(new), matching.source.entries[old].shape)
        for matching in matchings
        for new, old in matching.renamed.origin.items()
        if matching.source.keys[old] not in taken
    }

    def matters(name: str) -> bool:
        owner = model.classified[name].owner
        if owner:  # `ema.variables_to_restore()` leaves it out because its weight takes its value
            return owner in restored and listed[owner].hints.alias != name
        return (last_word(name), model.entries[name].shape) in unused

    lost = list(filter(matters, names))
    statistics = [name for name in lost if name not in model.followers]
    averages = [name for name in lost if name in model.followers]
    for group, noun, harm in (
        (statistics, "statistic", "With fresh statistics those layers compute something else"),
        (averages, "moving average", "They would go on from the random weights"),
    ):
        is_by_role = all(model.role(name) != Role.WEIGHT for name in group)
        kept = "weight" if statistics else "weight,statistic"
        if group:
            yield Problem(
                ProblemKind.UNLISTED,
                f"The list of variables leaves out {counted(len(group), noun)} of layers that it "
                f"restores: {first_few(group)}.",
                f"{harm}. Add them to the list, or give no list and choose with include and "
                "exclude.\nTo leave them fresh, exclude them"
                + (f" or add {matchings[0].options.spell('roles', kept)}" if is_by_role else "."),
                tuple(group),
            )
