"""Pairs a target's variables with the tensors of one source."""

from __future__ import annotations

from dataclasses import replace
from typing import Iterable, Mapping, NamedTuple

from tf1_restore.core.index import Entry, Shape, is_number, shape_accepts
from tf1_restore.core.names import bare
from tf1_restore.core.plan.rows import Assignment, Reason, Step, StepKind
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import first_few, shape_text
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.checks.vocabulary import check_vocabularies
from tf1_restore.planning.filters.include_exclude import Why, left_out, resolve
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import Options, ShapeRule
from tf1_restore.planning.pairing.automatic_names import AutomaticNames
from tf1_restore.planning.pairing.methods import pair
from tf1_restore.planning.pairing.pairs import Pairs, Request
from tf1_restore.planning.renames.new_names import Renaming
from tf1_restore.planning.renames.rules import Replace
from tf1_restore.planning.roles.classify import SHADOW_SUFFIX
from tf1_restore.planning.shapes.steps import UnfitError, steps_for, transposes
from tf1_restore.planning.torch_layout.restoring import TorchLayout


class IndexedSource(NamedTuple):
    """A source as the planner sees it."""

    label: str
    catalog: Catalog
    options: Options
    is_target: bool = False  # the source is the target's own session


class Matching:
    """Puts each variable in one of `assigned`, `missing`, `mismatched` and `passed_over`."""

    def __init__(self, target: Catalog, indexed: IndexedSource, number: int) -> None:
        self.target, self.indexed, self.source = target, indexed, indexed.catalog
        self.options = indexed.options
        self.findings = Findings(indexed.options)
        self.assigned: dict[str, Assignment] = {}
        self.missing: dict[str, str] = {}  # name -> a remark, which may be empty
        self.unaveraged: set[str] = set()  # of the missing, those that only lack their average
        self.mismatched: dict[str, str] = {}  # name -> both shapes or dtypes
        self.found: dict[str, str] = {}  # name -> source name, whether or not it fits
        self.shapes: dict[str, Shape] = {}  # name -> its tensor's shape after all the steps
        self._number = number
        self.wanted = {
            name: bare(entry.hints.alias or name) for name, entry in target.entries.items()
        }
        variables = set(self.wanted.values())
        self.pairs = Pairs()
        self._unnamed: set[str] = set()  # variables whose names do not count
        by_names = self.options.settings["pair_by"] == "names"
        is_torch = self.options.settings["layout"] == "torch"
        self.torch = TorchLayout(self.source, target, self.wanted) if is_torch else None
        pair, spell = None if by_names else self._pair, self.torch.spell if self.torch else None
        self.renaming = Renaming(self.source, self.findings, variables, (), pair, spell)
        self.passed_over = left_out(
            target,
            self.findings,
            training_state=bool(self.options.settings["training_state"]),
            elsewhere=self.renaming.catalog,
        )
        for name in self.pairs.undecided:
            self.passed_over.setdefault(name, Why(Reason.UNDECIDED))
        self._followers: dict[str, list[str]] = {}
        for old, new in self.renaming.new.items():
            # What looked like a name scope in front may belong to a variable that the source lacks.
            stem = new.name[: len(new.name) - len(new.suffix)]
            another_owns_it = stem != new.owner and new.suffix and stem in variables
            if new.owner and old not in self.renaming.displaced and not another_owns_it:
                self._followers.setdefault(new.owner, []).append(old)
        self._match_all()

    def leave_fresh(self, names: Iterable[str]) -> None:
        for name in names:
            reason = Reason.MISMATCH if name in self.found else Reason.MISSING
            self.passed_over.setdefault(name, Why(reason))
            for outcomes in (self.assigned, self.missing, self.mismatched):
                outcomes.pop(name, None)

    def _pair(self, names: Mapping[str, str], touched: Iterable[str]) -> dict[str, str]:
        renamed = {old: names[old] for old in touched}
        source, target, wanted = self.source, self.target, self.wanted
        arrivals = {new: old for old, new in renamed.items()}
        # A variable that was listed under a key has been paired by hand too.
        arrivals.update(
            {key: key for n, key in wanted.items() if key != n and key in source.entries}
        )
        anchors = {n: arrivals[wanted[n]] for n in target.leaders if wanted[n] in arrivals}
        dropped = left_out(target, Findings(self.options), training_state=False)
        taken = target.entries.keys() - dropped.keys()
        request = Request(source, target, taken, anchors, self.indexed.is_target)
        if self.torch:
            request = request._replace(spelt=names, stored_shape=self.torch.stored_shape)
        self.pairs = pair(request, renamed, self.findings)
        automatic = AutomaticNames((*source.leaders, *target.leaders))
        unpaired = self.pairs.considered - self.pairs.why.keys() - target.followers.keys()
        self._unnamed = {name for name in unpaired if name in automatic}
        return {old: wanted[name] for name, old in self.pairs.origins.items()}

    def _match_all(self) -> None:
        self._reach = {
            rule: resolve(rule.kind, rule.pattern, self.target, self.findings)
            for rule in self.options.shape_rules
        }
        self._idle_rules = {rule for rule, names in self._reach.items() if names}
        for names in (self.target.leaders, self.target.followers):
            for name in names:
                if name not in self.passed_over:
                    self._match(name)
            self._refuse_unlike_layers()
        for rule in self.options.shape_rules:
            check_vocabularies(rule, self.findings)
            # The other kinds may have nothing to do because the shapes already agree.
            if rule in self._idle_rules and rule.kind in (StepKind.TRANSPOSE, StepKind.VOCABULARY):
                self.findings.unmatched(
                    f"{rule.kind} {rule.pattern.text!r} applies to no variable that is restored.",
                    "Check the filters, and that a transpose lists one number for each axis.",
                )

    def _refuse_unlike_layers(self) -> None:
        """A layer that merely stands in another's place takes it only through a shape rule."""
        settings = self.options.settings
        as_missing = (settings["on_missing"], settings["on_mismatch"]) == ("skip", "error")
        for layer in self.pairs.unlike:
            kernel = self.assigned.get(layer[0])
            for name in () if kernel and kernel.steps else filter(self.found.__contains__, layer):
                self.assigned.pop(name, None)
                sides = self.mismatched.pop(
                    name, f"its layer differs from that of {self.found[name]}"
                )
                if as_missing:
                    self.missing[name] = sides
                    del self.found[name]
                else:
                    self.mismatched[name] = sides

    def _match(self, name: str) -> None:
        role, owner, _ = self.target.classified[name]
        if self.target.entries[name].hints.alias:
            owner = None  # its key was given, so nothing is inferred
        is_open = owner in self.pairs.undecided or (self.torch and owner in self.torch.open)
        if owner in self.missing or owner in self.mismatched or is_open:
            self.passed_over[name] = Why(Reason.WEIGHT_NOT_RESTORED)
            return
        candidates = self._candidates(name, owner)
        if self.indexed.is_target and self._stays(name, candidates):
            self.passed_over[name] = Why(Reason.NOT_A_DESTINATION)
        elif self.indexed.is_target and candidates == [name]:
            self.missing[name] = "no rename leads to it"
        elif len(candidates) == 1:
            self._assign(name, candidates[0])
        elif candidates:
            self.missing[name] = f"could be {first_few(candidates)}"
        elif role == Role.MOVING_AVERAGE and owner and owner in self.assigned:
            self._seed(name, self.assigned[owner])
        else:
            self.missing[name] = self._remark(name)

    def _stays(self, name: str, candidates: list[str]) -> bool:
        """Within one session, a variable that is no copy's destination is left alone."""
        if name in self.renaming.new and self.renaming.new[name].name != name:
            return not candidates
        scopes = [rule.new.strip("/") for rule in self.options.renames if isinstance(rule, Replace)]
        included = bool(self.options.renames) and self.options.include is not None
        destination = included or any(f"/{scope}/" in f"/{name}/" for scope in scopes)
        return candidates == [name] and not destination

    def _candidates(self, name: str, owner: str | None) -> list[str]:
        role, _, suffix = self.target.classified[name]
        wanted = self.wanted[name]
        if name in self._unnamed:
            return []
        if self.options.settings["ema"] and name not in self.target.followers:
            shadows = self._shadows(wanted)
            if shadows or self._needs_shadow(name):
                return shadows
        if wanted in self.renaming.origin:
            return [self.renaming.origin[wanted]]
        if owner:
            followers = self._followers.get(self.wanted[owner], ())
            return [old for old in followers if self.renaming.new[old].suffix == suffix]
        if role == Role.STEP and not self.target.entries[name].hints.alias:
            steps = [old for old, each in self.source.classified.items() if each.role == Role.STEP]
            only_step = sum(each.role == Role.STEP for each in self.target.classified.values()) == 1
            if only_step and len(steps) == 1:
                self.findings.notes.append(f"The step {name} is taken from {steps[0]}.")
            return steps if only_step else []
        return []

    def _shadows(self, weight: str) -> list[str]:
        followers = self._followers.get(weight, ())
        shadows = [
            old for old in followers if self.source.classified[old].role == Role.MOVING_AVERAGE
        ]
        # A checkpoint may hold the averages alone.
        alone = self.renaming.origin.get(weight + SHADOW_SUFFIX)
        return shadows or ([alone] if alone else [])

    def _needs_shadow(self, name: str) -> bool:
        trainable = self.target.entries[name].hints.trainable
        return self.target.classified[name].role == Role.WEIGHT and trainable is not False

    def _remark(self, name: str) -> str:
        wanted = self.wanted[name]
        if name in self._unnamed:
            return "the source has nothing like it in its place"
        if wanted in self.renaming.origin:
            self.unaveraged.add(name)
            return "has no moving average there"
        if wanted in self.renaming.new:
            return f"was renamed to {self.renaming.new[wanted].name}"
        return f"as {wanted}" if wanted != name else ""

    def _assign(self, name: str, old: str) -> None:
        self.found[name] = old
        stored, variable = self.source.entries[old], self.target.entries[name]
        try:
            steps = self._steps(name, stored, variable)
        except UnfitError as unfit:
            self.mismatched[name] = f"{_both_sides(stored, variable)}; {unfit}"
            return
        if self.torch and name in self.torch.open:
            self.passed_over[name] = Why(Reason.UNDECIDED)
            return
        shape = self.shapes[name] = steps[-1].shape if steps else stored.shape
        if not shape_accepts(variable.shape, shape) or not self._dtype_fits(stored, variable):
            after = f", {shape_text(shape)} once {steps[-1].summary}" if steps else ""
            self.mismatched[name] = _both_sides(stored, variable) + after
            return
        key, role = self.source.keys[old], self.target.classified[name].role
        why = self.pairs.why.get(name)
        self.assigned[name] = Assignment(
            name, self._number, key, shape, variable.dtype, stored.dtype, role, steps, why=why
        )

    def _steps(self, name: str, stored: Entry, variable: Entry) -> tuple[Step, ...]:
        rules: list[ShapeRule] = [rule for rule, names in self._reach.items() if name in names]
        is_given = any(transposes(rule, stored.shape) for rule in rules)
        first = self.torch.steps(name, stored.shape) if self.torch and not is_given else []
        if not rules:
            return tuple(first)
        was_idle = self._idle_rules.intersection(rules)
        self._idle_rules -= was_idle  # an unfit rule is reported as a mismatch, not as idle
        steps = steps_for(rules, first[-1].shape if first else stored.shape, variable)
        self._idle_rules |= was_idle - steps.keys()
        return (*first, *steps.values())

    def _dtype_fits(self, stored: Entry, variable: Entry) -> bool:
        if stored.dtype == variable.dtype:
            return True
        numeric = is_number(stored.dtype) and is_number(variable.dtype)
        return numeric and bool(self.options.settings["cast"])

    def _seed(self, name: str, weight: Assignment) -> None:
        shadow = self.target.entries[name]
        if shadow.dtype != weight.dtype:
            self.mismatched[name] = f"{shadow.dtype}, and its weight is {weight.dtype}"
        else:
            self.assigned[name] = replace(
                weight, name=name, role=Role.MOVING_AVERAGE, seeded_from=weight.name, why=None
            )


def _both_sides(stored: Entry, variable: Entry) -> str:
    def side(entry: Entry) -> str:
        dtype = f"{entry.dtype} " if stored.dtype != variable.dtype else ""
        return dtype + shape_text(entry.shape)

    return f"{side(variable)} in the model, {side(stored)} in the source"
