"""Works out, for a tensor and its variable, the steps between them and whether it then fits."""

from __future__ import annotations

from typing import Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import Entry, Shape, is_number, shape_accepts
from tf1_restore.core.plan.rows import Step, StepKind
from tf1_restore.core.wording import shape_text
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import resolve
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.meaning.derived import AxesBy, Derived
from tf1_restore.planning.options import Options, ShapeRule
from tf1_restore.planning.shapes.steps import UnfitError, axes_for, steps_for
from tf1_restore.planning.shapes.vocabularies import check_vocabularies

# Each shape rule, with the names that its pattern takes.
Reach = Mapping[ShapeRule, "frozenset[str]"]


class Conversion(NamedTuple):
    """How one tensor gets into one variable.

    Attributes:
        shape: The tensor's shape after the steps.
        mismatch: Why it does not fit the variable even then. It is empty if it fits.
        rules: The user's rules that made a step, or that were found not to suit the tensor.
    """

    steps: tuple[Step, ...]
    shape: Shape
    mismatch: str
    axes_by: AxesBy
    rules: tuple[ShapeRule, ...]


def reach_of_rules(catalog: Catalog, findings: Findings) -> Reach:
    """Finds the names that each shape rule takes, and reports the patterns."""
    rules = findings.options.shape_rules
    return {rule: resolve(rule.kind, rule.pattern, catalog, findings) for rule in rules}


def transposed_by_hand(reach: Reach, target: Catalog, stored: Mapping[str, Shape]) -> set[str]:
    """Finds the variables whose axes a rule gives. `stored` has the shapes of their tensors."""
    return {
        name
        for rule, names in reach.items()
        for name in names
        if axes_for(rule, stored.get(name, target.shape(name)))
    }


def convert(
    value: Derived, stored: Entry, variable: Entry, rules: Sequence[ShapeRule], options: Options
) -> Conversion:
    """Applies the user's rules for a variable to its value, whose first tensor is `stored`."""
    try:
        by_rule = steps_for(rules, value.shape, variable) if rules else {}
    except UnfitError as unfit:
        mismatch = f"{_both_sides(stored, variable)}; {unfit}"
        return Conversion((), stored.shape, mismatch, value.axes_by, (*rules,))
    steps = (*value.steps, *by_rule.values())
    shape, mismatch = steps[-1].shape if steps else value.shape, ""
    if not shape_accepts(variable.shape, shape) or not _dtype_fits(stored, variable, options):
        mismatch = _both_sides(stored, variable)
        if shape != stored.shape:
            mismatch += f", {shape_text(shape)} once {steps[-1].summary}"
    return Conversion((*steps, *value.last_steps), shape, mismatch, value.axes_by, tuple(by_rule))


def report_rules(reach: Reach, conversions: Iterable[Conversion], findings: Findings) -> None:
    """Reports faulty vocabularies, and each transpose or vocabulary that changes no variable.

    The other kinds of rule may have nothing to do because the shapes agree already.
    """
    used = {rule for conversion in conversions for rule in conversion.rules}
    for rule, names in reach.items():
        check_vocabularies(rule, findings)
        if names and rule not in used and rule.kind in (StepKind.TRANSPOSE, StepKind.VOCABULARY):
            findings.unmatched(
                f"{rule.kind} {rule.pattern.text!r} applies to no variable that is restored.",
                "Check the filters, and that a transpose lists one number for each axis.",
            )


def _dtype_fits(stored: Entry, variable: Entry, options: Options) -> bool:
    if stored.dtype == variable.dtype:
        return True
    return bool(options.settings["cast"]) and is_number(stored.dtype) and is_number(variable.dtype)


def _both_sides(stored: Entry, variable: Entry) -> str:
    def side(entry: Entry) -> str:
        dtype = f"{entry.dtype} " if stored.dtype != variable.dtype else ""
        return dtype + shape_text(entry.shape)

    return f"{side(variable)} in the model, {side(stored)} in the source"
