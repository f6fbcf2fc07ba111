"""Looks variables up in a source that has been renamed."""

from __future__ import annotations

import enum
from typing import Iterable, Mapping, NamedTuple

from tf1_restore.core.roles import Role
from tf1_restore.core.wording import first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.pairs import Pairs
from tf1_restore.planning.renames.new_names import RenamedSource
from tf1_restore.planning.renames.rules import Replace
from tf1_restore.planning.roles.classify import SHADOW_SUFFIX


class Lack(enum.Enum):
    """What a missing variable lacks."""

    TENSOR = enum.auto()  # the source has nothing for it
    AVERAGE = enum.auto()  # the source has its weight, but `ema` asks for the moving average
    RULE = enum.auto()  # the source has tensors for it, and nothing says which it takes


class Missing(NamedTuple):
    """Why the source gives a variable no tensor. The error shows the remark beside its name."""

    lack: Lack
    remark: str = ""


def owner_in_model(target: Catalog, name: str) -> str | None:
    """Gives the weight that a variable follows. One that was listed under a key follows none."""
    return None if target.entries[name].hints.alias else target.followers.get(name)


class Tensors(NamedTuple):
    """What the source has for some variables."""

    found: Mapping[str, str]  # each variable that has a tensor, with that tensor
    missing: Mapping[str, Missing]
    left_alone: list[str]  # in a copy within one session, those that are no destination


def look_up(
    names: Iterable[str],
    target: Catalog,
    asks_for: Mapping[str, str],
    renamed: RenamedSource,
    pairs: Pairs,
    findings: Findings,
    *,
    same_graph: bool,
) -> Tensors:
    """Finds the tensors of these variables.

    A variable takes the tensor that has the name it asks for. Failing that, a slot or a moving
    average takes the one that belongs to its weight, and the only step takes the source's only
    step. With `ema`, a weight takes its moving average instead.
    """
    lookup = _Lookup(target, asks_for, renamed, pairs, findings)
    found, missing, left_alone = {}, {}, []
    for name in names:
        candidates = lookup.candidates(name)
        if same_graph and _is_left_alone(name, candidates, renamed, findings.options):
            left_alone.append(name)
        elif same_graph and candidates == [name]:
            missing[name] = Missing(Lack.RULE, "no rename leads to it")
        elif len(candidates) == 1:
            found[name] = candidates[0]
        elif candidates:
            missing[name] = Missing(Lack.RULE, f"could be {first_few(candidates)}")
        else:
            missing[name] = lookup.why_none(name)
    return Tensors(found, missing, left_alone)


def _is_left_alone(
    name: str, candidates: list[str], renamed: RenamedSource, options: Options
) -> bool:
    """Within one session, finds a variable that is copied from, or that no option copies onto."""
    if name in renamed.new and renamed.name_of(name) != name:
        return not candidates
    scopes = [rule.new.strip("/") for rule in options.renames if isinstance(rule, Replace)]
    is_included = bool(options.renames) and options.include is not None
    is_destination = is_included or any(f"/{scope}/" in f"/{name}/" for scope in scopes)
    return candidates == [name] and not is_destination


class _Lookup:
    """The two sides of `look_up`, with the source's followers listed by their weights."""

    def __init__(
        self,
        target: Catalog,
        asks_for: Mapping[str, str],
        renamed: RenamedSource,
        pairs: Pairs,
        findings: Findings,
    ) -> None:
        self._target, self._asks_for, self._renamed = target, asks_for, renamed
        self._source, self._unpaired = renamed.source, pairs.unpaired
        self._findings, self._options = findings, findings.options
        self._followers = _followers_by_weight(renamed, set(asks_for.values()))

    def why_none(self, name: str) -> Missing:
        wanted = self._asks_for[name]
        if name in self._unpaired:
            return Missing(Lack.TENSOR, "the source has nothing like it in its place")
        if wanted in self._renamed.origin:
            return Missing(Lack.AVERAGE, "has no moving average there")
        if wanted in self._renamed.new:
            return Missing(Lack.TENSOR, f"was renamed to {self._renamed.name_of(wanted)}")
        return Missing(Lack.TENSOR, f"as {wanted}" if wanted != name else "")

    def candidates(self, name: str) -> list[str]:
        target, renamed, wanted = self._target, self._renamed, self._asks_for[name]
        if name in self._unpaired:
            return []
        if self._options.settings["ema"] and name not in target.followers:
            averages = self._averages(wanted)
            if averages or target.is_trained(name):
                return averages
        if wanted in renamed.origin:
            return [renamed.origin[wanted]]
        owner = owner_in_model(target, name)
        if owner:
            followers = self._followers.get(self._asks_for[owner], ())
            suffix = target.classified[name].suffix
            return [old for old in followers if renamed.new[old].suffix == suffix]
        if target.role(name) == Role.STEP and not target.entries[name].hints.alias:
            return self._steps(name)
        return []

    def _averages(self, weight: str) -> list[str]:
        followers = self._followers.get(weight, ())
        averages = [old for old in followers if self._source.role(old) == Role.MOVING_AVERAGE]
        # A checkpoint may hold the averages alone.
        alone = self._renamed.origin.get(weight + SHADOW_SUFFIX)
        return averages or ([alone] if alone else [])

    def _steps(self, name: str) -> list[str]:
        ours, theirs = (
            [each for each in side.entries if side.role(each) == Role.STEP]
            for side in (self._target, self._source)
        )
        if len(ours) > 1:
            return []
        if len(theirs) == 1:
            self._findings.notes.append(f"The step {name} is taken from {theirs[0]}.")
        return theirs


def _followers_by_weight(renamed: RenamedSource, asked_for: set[str]) -> dict[str, list[str]]:
    """Lists the source's slots and moving averages under the new names of their weights."""
    followers: dict[str, list[str]] = {}
    for old, new in renamed.new.items():
        if not new.owner or old in renamed.displaced:
            continue
        # In `a/w/Adam`, `a` is no name scope in front of `w` if the model has a variable `a/w`.
        stem = new.name[: len(new.name) - len(new.suffix)]
        if not (new.suffix and stem != new.owner and stem in asked_for):
            followers.setdefault(new.owner, []).append(old)
    return followers
