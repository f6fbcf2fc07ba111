"""Takes one source through the steps, and says what it does for each of the model's variables."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Container, Iterable, Mapping, TypeVar

from tf1_restore.core.index import Shape
from tf1_restore.core.names import bare
from tf1_restore.core.plan.rows import Assignment, Reason
from tf1_restore.core.roles import Role
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import Why, report_selection, select
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.meaning.derived import AxesBy
from tf1_restore.planning.meaning.rules import derive
from tf1_restore.planning.options import Options
from tf1_restore.planning.pairing.by_name import Lack, Missing, look_up, owner_in_model
from tf1_restore.planning.pairing.methods import rename_and_pair
from tf1_restore.planning.pairing.pairs import Pairs
from tf1_restore.planning.renames.new_names import RenamedSource
from tf1_restore.planning.shapes.conversions import (
    Conversion,
    convert,
    reach_of_rules,
    report_rules,
    transposed_by_hand,
)

_T = TypeVar("_T")


@dataclass(frozen=True)
class Matching:
    """What one source does for a model.

    Each variable is in exactly one of `assigned`, `missing`, `mismatched` and `left_out`.

    Attributes:
        asks_for: Each variable with the name that it looks up: its own, or the key that the user
            listed it under.
        found: Each variable that has a tensor, with that tensor, whether or not it fits.
        conversions: For the same variables, how the tensor changes on its way.
        mismatched: Each variable whose tensor does not fit, with both shapes or dtypes.
    """

    target: Catalog
    indexed: IndexedSource
    findings: Findings
    asks_for: Mapping[str, str]
    renamed: RenamedSource
    pairs: Pairs
    found: Mapping[str, str]
    conversions: Mapping[str, Conversion]
    assigned: Mapping[str, Assignment]
    missing: Mapping[str, Missing]
    mismatched: Mapping[str, str]
    left_out: Mapping[str, Why]

    @property
    def source(self) -> Catalog:
        return self.indexed.catalog

    @property
    def options(self) -> Options:
        return self.indexed.options

    @property
    def is_torch(self) -> bool:
        return self.options.settings["layout"] == "torch"

    def stored_shape(self, name: str) -> Shape:
        """Gives the shape that a variable's tensor has in the source."""
        return self.source.shape(self.found[name])

    def is_resized(self, name: str) -> bool:
        """Tells whether the variable has a tensor, which is stored in another shape."""
        return name in self.found and self.stored_shape(name) != self.target.shape(name)

    def with_axes_by(self, decider: AxesBy) -> list[str]:
        """Lists the variables that have a tensor whose order of axes is decided in this way."""
        return [name for name, each in self.conversions.items() if each.axes_by is decider]


def match(target: Catalog, indexed: IndexedSource, number: int = 0) -> Matching:
    """Selects, renames, pairs and converts. `number` is the source's position in the plan.

    It then revises the outcomes that depend on another variable's: on its kernel or its weight.
    """
    source, options, findings = indexed.catalog, indexed.options, Findings(indexed.options)
    asks_for = {name: bare(entry.hints.alias or name) for name, entry in target.entries.items()}

    selection = select(target, options, training_state=bool(options.settings["training_state"]))
    renamed, pairs = rename_and_pair(
        source, selection, asks_for, findings, same_graph=indexed.is_target
    )
    report_selection(selection, findings, elsewhere=renamed.catalog)
    left_out = {**dict.fromkeys(pairs.undecided, Why(Reason.UNDECIDED)), **selection.left_out}

    names = [name for name in (*target.leaders, *target.followers) if name not in left_out]
    found, missing, left_alone = look_up(
        names, target, asks_for, renamed, pairs, findings, same_graph=indexed.is_target
    )
    left_out.update(dict.fromkeys(left_alone, Why(Reason.NOT_A_DESTINATION)))

    found = _unswapped(found, target, source, findings)

    reach = reach_of_rules(target, findings)
    by_hand = transposed_by_hand(reach, target, {n: source.shape(old) for n, old in found.items()})
    names = [name for name in names if name not in left_out]
    values, lacking, refused = derive(names, found, target, renamed, findings, by_hand)
    left_out.update(dict.fromkeys(refused, Why(Reason.UNDECIDED)))
    found = {name: source.names[value.key] for name, value in values.items()}
    missing = {
        n: each
        for n, each in {**missing, **lacking}.items()
        if n not in found and n not in left_out
    }
    conversions = {}
    for name, value in values.items():
        rules = [rule for rule, taken in reach.items() if name in taken]
        stored, variable = source.entries[found[name]], target.entries[name]
        conversions[name] = convert(value, stored, variable, rules, options)

    matching = Matching(
        target=target,
        indexed=indexed,
        findings=findings,
        asks_for=asks_for,
        renamed=renamed,
        pairs=pairs,
        found=found,
        conversions=conversions,
        assigned={},
        mismatched={},
        missing=missing,
        left_out=left_out,
    )
    matching = _assign(matching, number)
    matching = _refuse_unlike_layers(matching)
    matching = _drop_followers_of_failed_weights(matching)
    matching = _seed_moving_averages(matching)
    report_rules(reach, matching.conversions.values(), findings)
    return matching


def rematch(matching: Matching, options: Options) -> Matching:
    """Matches the same two sides under other options, to see what those would do."""
    return match(matching.target, matching.indexed._replace(options=options))


def leave_fresh(matching: Matching, names: Iterable[str]) -> Matching:
    """Gives a matching in which these variables take nothing, and that is no problem."""
    reasons = {
        name: Why(Reason.MISMATCH if name in matching.found else Reason.MISSING)
        for name in names
        if name not in matching.left_out
    }
    return _revised(matching, left_out=reasons)


def _unswapped(
    found: Mapping[str, str], target: Catalog, source: Catalog, findings: Findings
) -> Mapping[str, str]:
    """Mends what names found in a source whose saver swapped the weights and their averages.

    A variable that is listed under a key takes just that.
    """
    swapped = source.swapped_averages()
    mended = {
        name: swapped[old]
        for name, old in found.items()
        if old in swapped and not target.entries[name].hints.alias
    }
    if mended:
        findings.notes.append("The source's saver swapped the weights and their moving averages.")
    return {**found, **mended}


def _assign(matching: Matching, number: int) -> Matching:
    """Gives each variable that has a tensor its row in the plan, if that tensor fits."""
    source, target = matching.source, matching.target
    assigned, mismatched, undecided = {}, {}, {}
    for name, old in matching.found.items():
        conversion = matching.conversions[name]
        if conversion.axes_by is AxesBy.NOTHING:
            undecided[name] = Why(Reason.UNDECIDED)
        elif conversion.mismatch:
            mismatched[name] = conversion.mismatch
        else:
            assigned[name] = Assignment(
                name=name,
                source=number,
                key=source.keys[old],
                shape=conversion.shape,
                dtype=target.entries[name].dtype,
                source_dtype=source.entries[old].dtype,
                role=target.role(name),
                steps=conversion.steps,
                why=matching.pairs.why(name),
            )
    return _revised(matching, assigned=assigned, mismatched=mismatched, left_out=undecided)


def _refuse_unlike_layers(matching: Matching) -> Matching:
    """Refuses a layer that merely stands in another's place, unless a shape rule adapts it."""
    refused = {}
    for layer in matching.pairs.unlike:
        kernel = matching.assigned.get(layer[0])
        if kernel and kernel.steps:
            continue
        for name in filter(matching.found.__contains__, layer):
            default = f"its layer differs from that of {matching.found[name]}"
            refused[name] = matching.mismatched.get(name, default)
    settings = matching.options.settings
    if (settings["on_missing"], settings["on_mismatch"]) == ("skip", "error"):
        # A new head counts as missing, whatever the source has in its place.
        missing = {name: Missing(Lack.TENSOR, text) for name, text in refused.items()}
        return _revised(_without_tensors(matching, missing), missing=missing)
    return _revised(matching, mismatched=refused)


def _drop_followers_of_failed_weights(matching: Matching) -> Matching:
    """Leaves out the slots and moving averages of the weights that a problem names already."""
    target = matching.target
    undecided = (*matching.pairs.undecided, *matching.with_axes_by(AxesBy.NOTHING))
    failed = {*matching.missing, *matching.mismatched, *undecided}
    dropped = {
        name: Why(Reason.WEIGHT_NOT_RESTORED)
        for name in target.followers
        if name in matching.found or name in matching.missing
        if owner_in_model(target, name) in failed
    }
    return _revised(_without_tensors(matching, dropped), left_out=dropped)


def _seed_moving_averages(matching: Matching) -> Matching:
    """Starts each moving average that the source lacks from the value of its weight."""
    target, seeded, mismatched = matching.target, {}, {}
    for name, missing in matching.missing.items():
        weight = matching.assigned.get(owner_in_model(target, name) or "")
        if (
            not weight
            or missing.lack is not Lack.TENSOR
            or target.role(name) != Role.MOVING_AVERAGE
        ):
            continue
        dtype = target.entries[name].dtype
        if dtype == weight.dtype:
            seeded[name] = replace(
                weight, name=name, role=Role.MOVING_AVERAGE, seeded_from=weight.name, why=None
            )
        else:
            mismatched[name] = f"{dtype}, and its weight is {weight.dtype}"
    return _revised(matching, assigned=seeded, mismatched=mismatched)


def _revised(
    matching: Matching,
    assigned: Mapping[str, Assignment] = {},
    missing: Mapping[str, Missing] = {},
    mismatched: Mapping[str, str] = {},
    left_out: Mapping[str, Why] = {},
) -> Matching:
    """Gives some variables an outcome, in place of any that they had."""
    names = {*assigned, *missing, *mismatched, *left_out}
    if not names:
        return matching
    return replace(
        matching,
        assigned={**_without(matching.assigned, names), **assigned},
        missing={**_without(matching.missing, names), **missing},
        mismatched={**_without(matching.mismatched, names), **mismatched},
        left_out={**_without(matching.left_out, names), **left_out},
    )


def _without_tensors(matching: Matching, names: Mapping[str, object]) -> Matching:
    """Forgets the tensors that were found for these variables, so that they count as unused."""
    if not names:
        return matching
    found, conversions = _without(matching.found, names), _without(matching.conversions, names)
    return replace(matching, found=found, conversions=conversions)


def _without(items: Mapping[str, _T], names: Container[str]) -> dict[str, _T]:
    return {name: item for name, item in items.items() if name not in names}
