"""Applies rename rules to a source's names, with slots and shadows following their weights."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Callable, Container, Iterable, Mapping, NamedTuple

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted, did_you_mean, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.renames.rules import Replace, Rule, Substring, Table


class NewName(NamedTuple):
    name: str
    owner: str | None  # the new name of the weight that it follows
    suffix: str


class Renaming:
    """Where each name of a source ends up."""

    def __init__(
        self,
        source: Catalog,
        findings: Findings,
        target: Container[str] | None = None,
        ignore: Container[str] = (),
        pair: Callable[[Mapping[str, str], Iterable[str]], Mapping[str, str]] | None = None,
        spell: Callable[[Mapping[str, str]], Mapping[str, str]] | None = None,
    ) -> None:
        """Names in `ignore` will be dropped, so they cannot collide.

        `spell` translates another framework's names, once the rules have been applied.
        `pair` is told the new name of each, and which a rule matched. It gives names for others.
        """
        self._findings = findings
        self._source, self._spell = source, spell
        self.new = {
            name: NewName(name, each.owner, each.suffix) for name, each in source.classified.items()
        }
        self._touched: set[str] = set()
        self._unruled = {old: new.name for old, new in self._spelt(self.new).items()}
        effects = self._apply_all(findings.options.renames, target)
        if pair:
            self._apply_pairs(pair({o: n.name for o, n in self.new.items()}, sorted(self._touched)))
        self.displaced: dict[str, str] = {}
        self.origin: dict[str, str] = {}
        self._settle(ignore, may_displace=target is not None)
        for rule, matched in effects:
            self._findings.rules.append(f"rename {rule}: {counted(len(set(matched)), 'name')}")
            if target is not None:
                self._require_arrival(rule, matched, target)

    def catalog(self) -> Catalog:
        """The source under its new names."""
        return Catalog({new: self._source.entries[old] for new, old in self.origin.items()})

    def excluded(self) -> set[str]:
        """The new names that an `exclude` matches."""
        patterns = self._findings.options.exclude
        renamed = self.catalog() if patterns else Catalog({})
        return {name for pattern in patterns for name in pattern.find(renamed).names}

    def _require_arrival(self, rule: Rule, matched: list[str], target: Container[str]) -> None:
        """A rule must lead to a variable, or make way for another tensor."""
        names = [self.new[old].owner or self.new[old].name for old in matched]
        makes_way = (self._unruled[old] for old in matched if self._unruled[old] in self.origin)
        followers = (self.new[old].name for old in matched)
        if any(
            name in target for name in (*names, *followers, *makes_way)
        ) or self.excluded() >= set(names):
            return
        self._findings.unmatched(
            f"The rename {rule} gives names that the model does not have, such as {names[0]}.",
            "Correct the part after the = sign. To leave a tensor out, use exclude.",
            tuple(names),
        )

    def _spelt(self, names: dict[str, NewName]) -> dict[str, NewName]:
        if self._spell is None:
            return names
        spelt = self._spell({old: new.name for old, new in names.items() if not new.owner})
        return {**names, **{old: NewName(new, None, "") for old, new in spelt.items()}}

    def _apply_all(
        self, rules: tuple[Rule, ...], target: Container[str] | None
    ) -> list[tuple[Rule, list[str]]]:
        """Gives each rule that matched, with the source's names that it did."""
        # A key may go by its variable's name, but a rule or the model may name the key itself.
        keys = {
            name: NewName(key, None, "")
            for name, key in self._source.keys.items()
            if self._source.entries[name].hints.alias == name
        }
        effects = []
        for rule in rules:
            before = [new.name for names in (self.new, keys) for new in names.values()]
            if isinstance(rule, Table):
                rule = self._with_first_line(rule, before)
            elif isinstance(rule, Replace) and self._spell:
                rule = replace(rule, dotted=True)
            matched = _apply(rule, self.new) + _apply(rule, keys)
            self._touched.update(matched)
            if isinstance(rule, Table):
                self._check_rows(rule, before)
            elif not matched:
                self._report_dead(rule, before)
            effects.append((rule, matched))
        self.new, keys = self._spelt(self.new), self._spelt(keys)
        if target is not None:
            self.new.update({name: key for name, key in keys.items() if key.name in target})
        return [(rule, matched) for rule, matched in effects if matched]

    def _apply_pairs(self, pairs: Mapping[str, str]) -> None:
        for old, owner in self._source.followers.items():
            if owner in pairs and self.new[old].owner:
                self.new[old] = _following(self.new[old], "", pairs[owner])
        self.new.update({old: NewName(new, None, "") for old, new in pairs.items()})

    def _with_first_line(self, table: Table, names: list[str]) -> Table:
        """What reads like a heading is a row if it names a tensor that no other row does."""
        if not table.heading or table.heading[0] not in names or table.heading[0] in table.rows:
            return table
        old, new = table.heading
        if table.new_first:
            message = (
                f"The first line of {table} is a heading that swaps the columns, or a row: "
                f"{old} is a tensor."
            )
            fix = "If it is a row, put the line old,new above it. If not, write it as new,old."
            self._findings.problems.append(Problem(ProblemKind.AMBIGUOUS, message, fix, (old,)))
            return table
        self._findings.notes.append(f"The first line of {table} is a row, as {old} is a tensor.")
        return replace(table, rows={old: new, **table.rows})

    def _check_rows(self, table: Table, names: list[str]) -> None:
        known = set(names)
        dead = [old for old in table.rows if old not in known]
        if dead:
            self._findings.unmatched(
                f"{counted(len(dead), 'row')} of {table} matched nothing: {first_few(dead)}.",
                "The first column holds whole names of the source." + did_you_mean(dead[0], names),
            )

    def _report_dead(self, rule: Rule, names: list[str]) -> None:
        fix = "Correct it or remove it."
        if (
            isinstance(rule, Replace)
            and not rule.old.startswith("re:")
            and self._findings.may_search
        ):
            segments = (
                segment
                for name in names
                for segment in re.split("[./]" if rule.dotted else "/", name)
            )
            fix = "OLD is whole segments of the source's names, or a re: regex."
            fix += did_you_mean(rule.old.strip("/"), names if "/" in rule.old[1:] else segments)
            if any(map(replace(rule, dotted=True).renamer(), names)):
                regex = rf"re:\b{re.escape(rule.old.strip('/'))}\b={rule.new}"
                option = self._findings.options.spell("rename", regex)
                fix = f"Only a slash separates segments here. For a part between dots: {option}"
        self._findings.unmatched(f"The rename {rule} matches nothing in the source.", fix)

    def _settle(self, ignore: Container[str], *, may_displace: bool) -> None:
        if may_displace:
            unruled, followers = self._unruled, self._source.followers
            arrivals = {new.name: old for old, new in self.new.items() if new.name != unruled[old]}
            for old, new in self.new.items():
                displacer = arrivals.get(new.name) or arrivals.get(followers.get(old, ""))
                if new.name == unruled[old] and displacer and old not in self._touched:
                    self.displaced[old] = displacer
        landing: dict[str, list[str]] = {}
        for old, new in self.new.items():
            if old not in self.displaced and old not in ignore:
                landing.setdefault(new.name, []).append(old)
        self.origin = {new: olds[0] for new, olds in landing.items()}
        self._report_collisions(
            f"{first_few(olds)} -> {new or '(no name)'}"
            for new, olds in landing.items()
            if len(olds) > 1 or not new
        )

    def _report_collisions(self, collisions: Iterable[str]) -> None:
        details = tuple(collisions)
        if details:
            message = "After renaming, names collide or are empty:"
            fix = (
                "Narrow the rule: a leading / ties OLD to the root. Rules apply in order, so a "
                "swap needs a third name: a=tmp, b=a, tmp=b."
            )
            self._findings.problems.append(
                Problem(ProblemKind.COLLISION, message, fix, details=details)
            )


def _apply(rule: Rule, names: dict[str, NewName]) -> list[str]:
    """Renames in place, and gives the original names of those that the rule matched."""
    rename = rule.renamer()
    matched = []
    for original, current in names.items():
        direct = rename(current.name)
        owner = rename(current.owner) if current.owner else None
        if direct is None and owner is None:
            continue
        matched.append(original)
        literal = isinstance(rule, (Substring, Table)) and direct is not None
        if current.owner is None or isinstance(rule, Substring):
            names[original] = NewName(current.name if direct is None else direct, None, "")
        elif owner is None or literal:
            names[original] = _renamed_itself(direct or "", owner or current.owner, current)
        else:
            names[original] = _following(current, direct or "", owner)
    return matched


def _renamed_itself(name: str, owner: str, before: NewName) -> NewName:
    """A slot or shadow that a rule changed apart from its weight."""
    _, found, suffix = f"/{name}".rpartition(f"/{owner}")
    if found and (suffix == before.suffix or suffix.startswith("/")):
        return NewName(name, owner, suffix)
    # Without its suffix it stands in for the weight, whatever scope was in front of it.
    return NewName(owner if found and not suffix else name, None, "")


def _following(before: NewName, direct: str, owner: str) -> NewName:
    tail = owner + before.suffix
    if f"/{direct}".endswith(f"/{tail}"):
        return NewName(direct, owner, before.suffix)
    front = before.name[: -len(f"{before.owner}{before.suffix}")]
    return NewName(front + tail, owner, before.suffix)
