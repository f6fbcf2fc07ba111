"""Applies rename rules to a source's names. Slots and moving averages follow their weights.

`rename` is the whole step where there is no model. A restore or a diff calls its parts in turn:
`apply_rules`, then `apply_pairs` if `pair_by` is given, then `settle`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Container, Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted, did_you_mean, first_few
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.layouts.names import TensorFlowNames
from tf1_restore.planning.renames.rules import Replace, Rule, Substring, Table


class NewName(NamedTuple):
    """A tensor's name after some rules. A follower's ends in `owner` + `suffix`."""

    name: str
    owner: str | None = None  # the new name of the weight that it follows
    suffix: str = ""


@dataclass(frozen=True)
class ProposedNames:
    """The names that the rules give, of which two may still be the same.

    Attributes:
        new: Each tensor with its new name.
        default: Each tensor with the name that it would have without any rule.
        effects: Each rule that matched, with the tensors that it matched.
    """

    source: Catalog
    new: Mapping[str, NewName]
    default: Mapping[str, str]
    effects: Sequence[tuple[Rule, Sequence[str]]]

    def by_rules(self) -> dict[str, str]:
        """Gives each tensor that some rule matched, with its new name."""
        matched = {old for _, olds in self.effects for old in olds}
        return {old: self.new[old].name for old in sorted(matched)}


@dataclass(frozen=True)
class RenamedSource:
    """A source in which each new name stands for one tensor.

    Attributes:
        new: Each tensor with its new name.
        origin: Each new name with its tensor.
        displaced: The tensors that lost their names to renamed ones.
    """

    source: Catalog
    new: Mapping[str, NewName]
    origin: Mapping[str, str]
    displaced: frozenset[str]

    def name_of(self, old: str) -> str:
        return self.new[old].name

    def catalog(self) -> Catalog:
        """Gives the source under its new names."""
        return Catalog({new: self.source.entries[old] for new, old in self.origin.items()})

    def matched_by(self, patterns: Sequence[Pattern]) -> set[str]:
        """Gives the new names that any of the patterns takes."""
        if not patterns:
            return set()
        renamed = self.catalog()
        return {name for pattern in patterns for name in pattern.find(renamed).names}


def rename(source: Catalog, findings: Findings, ignore: Container[str] = ()) -> RenamedSource:
    """Applies the options' rules. The tensors in `ignore` will be dropped, so cannot collide."""
    return settle(apply_rules(source, findings), findings, ignore=ignore)


def apply_rules(
    source: Catalog,
    findings: Findings,
    target: Container[str] = (),
    torch: TensorFlowNames | None = None,
) -> ProposedNames:
    """Applies each rule in turn, and reports those that match nothing.

    `target` has the names that the model asks for. `torch` translates the names afterwards.
    """
    new = {name: NewName(name, each.owner, each.suffix) for name, each in source.classified.items()}
    default = {old: each.name for old, each in _translated(new, torch).items()}
    # An object-based key goes by its variable's name, but a rule or the model may name the key.
    keys = {
        name: NewName(key)
        for name, key in source.keys.items()
        if source.entries[name].hints.alias == name
    }
    effects = []
    for rule in findings.options.renames:
        before = [each.name for names in (new, keys) for each in names.values()]
        if isinstance(rule, Table):
            rule = _with_first_line(rule, before, findings)
        elif isinstance(rule, Replace) and torch:
            rule = replace(rule, dotted=True)
        changed, changed_keys = _changed_by(rule, new), _changed_by(rule, keys)
        new.update(changed)
        keys.update(changed_keys)
        if changed or changed_keys:
            effects.append((rule, [*changed, *changed_keys]))
        if isinstance(rule, Table):
            _report_unmatched_rows(rule, before, findings)
        elif not changed and not changed_keys:
            _report_unmatched_rule(rule, before, findings)
    asked_for = {name: key for name, key in _translated(keys, torch).items() if key.name in target}
    return ProposedNames(source, {**_translated(new, torch), **asked_for}, default, effects)


def apply_pairs(proposed: ProposedNames, pairs: Mapping[str, str]) -> ProposedNames:
    """Gives each tensor of `pairs` the name that `pair_by` chose for it. Its followers go along."""
    new = dict(proposed.new)
    for old, owner in proposed.source.followers.items():
        if owner in pairs and new[old].owner:
            new[old] = _following(new[old], "", pairs[owner])
    new.update({old: NewName(name) for old, name in pairs.items()})
    return replace(proposed, new=new)


def settle(
    proposed: ProposedNames,
    findings: Findings,
    target: Container[str] | None = None,
    ignore: Container[str] = (),
) -> RenamedSource:
    """Gives each new name to one tensor, and reports collisions and what each rule did.

    With a `target`, a renamed tensor wins over an untouched one of the same name, and each rule
    must lead to one of the target's names.
    """
    displaced = frozenset() if target is None else _displaced(proposed)
    kept = (
        (old, new.name)
        for old, new in proposed.new.items()
        if old not in displaced and old not in ignore
    )
    origin, collisions = origins_of(kept)
    if collisions:
        message = "After renaming, names collide or are empty:"
        fix = (
            "Narrow the rule: a leading / ties OLD to the root. Rules apply in order, so a "
            "swap needs a third name: a=tmp, b=a, tmp=b."
        )
        findings.problems.append(Problem(ProblemKind.COLLISION, message, fix, details=collisions))
    renamed = RenamedSource(proposed.source, proposed.new, origin, displaced)
    for rule, matched in proposed.effects:
        findings.rules.append(f"rename {rule}: {counted(len(set(matched)), 'name')}")
        if target is not None:
            freed = [proposed.default[old] for old in matched if proposed.default[old] in origin]
            _report_if_useless(rule, matched, freed, renamed, target, findings)
    return renamed


def origins_of(names: Iterable[tuple[str, str]]) -> tuple[dict[str, str], tuple[str, ...]]:
    """Maps new names back to old ones, with a line for each new name that is shared or empty."""
    claims: dict[str, list[str]] = {}
    for old, new in names:
        claims.setdefault(new, []).append(old)
    collisions = tuple(
        f"{first_few(olds)} -> {new or '(no name)'}"
        for new, olds in claims.items()
        if len(olds) > 1 or not new
    )
    return {new: olds[0] for new, olds in claims.items()}, collisions


def _displaced(proposed: ProposedNames) -> frozenset[str]:
    """Finds the untouched tensors whose name, or whose weight's name, a renamed tensor takes."""
    default, followers = proposed.default, proposed.source.followers
    taken = {new.name for old, new in proposed.new.items() if new.name != default[old]}
    if not taken:
        return frozenset()
    matched = {old for _, olds in proposed.effects for old in olds}
    return frozenset(
        old
        for old, new in proposed.new.items()
        if new.name == default[old] and old not in matched
        if new.name in taken or followers.get(old) in taken
    )


def _translated(names: dict[str, NewName], torch: TensorFlowNames | None) -> dict[str, NewName]:
    if torch is None:
        return names
    translated = torch.translate({old: new.name for old, new in names.items() if not new.owner})
    return {**names, **{old: NewName(new) for old, new in translated.items()}}


def _changed_by(rule: Rule, names: Mapping[str, NewName]) -> dict[str, NewName]:
    """Gives the tensors that the rule matches, with their names afterwards."""
    renamer = rule.renamer()
    changed = {}
    for old, current in names.items():
        direct = renamer(current.name)
        owner = renamer(current.owner) if current.owner else None
        if direct is None and owner is None:
            continue
        has_own_row = isinstance(rule, Table) and direct is not None
        if current.owner is None or isinstance(rule, Substring):
            changed[old] = NewName(current.name if direct is None else direct)
        elif owner is None or has_own_row:
            changed[old] = _renamed_itself(current, direct or "", owner or current.owner)
        else:
            changed[old] = _following(current, direct or "", owner)
    return changed


def _renamed_itself(before: NewName, name: str, owner: str) -> NewName:
    """Names a follower that a rule changed apart from its weight, which it may no longer follow."""
    _, found, suffix = f"/{name}".rpartition(f"/{owner}")
    if found and (suffix == before.suffix or suffix.startswith("/")):
        return NewName(name, owner, suffix)
    # Without its suffix it stands in for the weight, whatever scope was in front of it.
    return NewName(owner if found and not suffix else name)


def _following(before: NewName, direct: str, owner: str) -> NewName:
    """Names a follower whose weight is now `owner`. `direct` is what the rule made of its name."""
    unscoped = owner + before.suffix
    if f"/{direct}".endswith(f"/{unscoped}"):
        return NewName(direct, owner, before.suffix)
    scope = before.name[: -len(f"{before.owner}{before.suffix}")]
    return NewName(scope + unscoped, owner, before.suffix)


def _with_first_line(table: Table, names: Sequence[str], findings: Findings) -> Table:
    """Makes a row of a first line that reads like a heading, if no other row names its tensor."""
    if not table.heading or table.heading[0] not in names or table.heading[0] in table.rows:
        return table
    old, new = table.heading
    if table.new_first:
        message = (
            f"The first line of {table} is a heading that swaps the columns, or a row: "
            f"{old} is a tensor."
        )
        fix = "If it is a row, put the line old,new above it. If not, write it as new,old."
        findings.problems.append(Problem(ProblemKind.AMBIGUOUS, message, fix, (old,)))
        return table
    findings.notes.append(f"The first line of {table} is a row, as {old} is a tensor.")
    return replace(table, rows={old: new, **table.rows})


def _report_unmatched_rows(table: Table, names: Sequence[str], findings: Findings) -> None:
    known = set(names)
    rows = [old for old in table.rows if old not in known]
    if rows:
        findings.unmatched(
            f"{counted(len(rows), 'row')} of {table} matched nothing: {first_few(rows)}.",
            "The first column holds whole names of the source." + did_you_mean(rows[0], names),
        )


def _report_unmatched_rule(rule: Rule, names: Sequence[str], findings: Findings) -> None:
    fix = "Correct it or remove it."
    if isinstance(rule, Replace) and not rule.old.startswith("re:") and findings.may_search:
        old, separator = rule.old.strip("/"), "[./]" if rule.dotted else "/"
        if any(map(replace(rule, dotted=True).renamer(), names)):
            option = findings.options.spell("rename", rf"re:\b{re.escape(old)}\b={rule.new}")
            fix = f"Only a slash separates segments here. For a part between dots: {option}"
        else:
            segments = (segment for name in names for segment in re.split(separator, name))
            fix = "OLD is whole segments of the source's names, or a re: regex."
            fix += did_you_mean(old, names if "/" in rule.old[1:] else segments)
    findings.unmatched(f"The rename {rule} matches nothing in the source.", fix)


def _report_if_useless(
    rule: Rule,
    matched: Sequence[str],
    freed: Sequence[str],
    renamed: RenamedSource,
    target: Container[str],
    findings: Findings,
) -> None:
    """Reports a rule that leads to no variable, unless all that it gives is excluded.

    A rule is also of use if another tensor takes a name that it has `freed`.
    """
    results = [renamed.new[old] for old in matched]
    weights = [new.owner or new.name for new in results]
    if any(name in target for name in (*weights, *(new.name for new in results), *freed)):
        return
    if not renamed.matched_by(findings.options.exclude).issuperset(weights):
        findings.unmatched(
            f"The rename {rule} gives names that the model does not have, such as {weights[0]}.",
            "Correct the part after the = sign. To leave a tensor out, use exclude.",
            tuple(weights),
        )
