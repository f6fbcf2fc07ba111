"""What `compare` gives: a verdict for each layer, and the cause of each difference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Iterator, Mapping

from tf1_restore.core.pictures.chart import Point, chart
from tf1_restore.core.pictures.page import Look, paragraphs, picture, section
from tf1_restore.core.pictures.scope_tree import Leaf, Outcome, scope_tree
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import counted, first_few, printable

_MAX_LINES = 10


class Verdict(StringEnum):
    """How a layer compared. Each member equals its string.

    Example:
        >>> tr.compare("run/", "run/").layers[0].verdict is tr.Verdict.AGREES
        True
    """

    AGREES = "agrees"
    DIFFERS = "differs"
    NOT_COMPARED = "not compared"


_LOOKS = {Verdict.AGREES: Look.GOOD, Verdict.DIFFERS: Look.BAD, Verdict.NOT_COMPARED: Look.IDLE}


@dataclass(frozen=True)
class ComparedLayer:
    """A layer of the target, with its activation and whatever else follows it.

    Attributes:
        layer: Its name: the scope of its variables, or else the first of them.
        source_layer: The name of its counterpart in the source.
        variables: Its variables that take a value from the source.
        verdict: A `Verdict`.
        error: The largest difference, as a share of the largest value. It is infinite where the
            shapes differ, and None where nothing was measured.
        cause: What differs, or why it was not compared. It is empty where the layer agrees.

    Example:
        >>> row = tr.compare("run/", "run/").layers[0]
        >>> row.layer, row.variables, row.error
        ('body', ('body/w',), 0.0)
    """

    layer: str
    source_layer: str
    variables: tuple[str, ...]
    verdict: Verdict
    error: float | None = None
    cause: str = ""

    def __str__(self) -> str:
        measured = self.verdict == Verdict.DIFFERS and self.error not in (None, float("inf"))
        size = f" (error {self.error:.2g})" if measured else ""
        return printable(f"{self.layer}: {self.cause or self.verdict}{size}")


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` gives. `str()` of it is a short report, and it is true only if it agrees.

    Attributes:
        agrees: True if every paired layer was compared and agreed, False if something differs,
            and otherwise None.
        first_difference: The first of `layers` that differs, or None.
        layers: A `ComparedLayer` for each paired layer, in the order of the data.
        outputs: Each final output of the target that the source has too, with its error when both
            models run from end to end.
        out_of_scope: The target's layers that take no values, or values of another shape.
        notes: Sentences that say what else there is to know.

    Example:
        >>> result = tr.compare("run/", "run/", exclude="head")
        >>> result.agrees, result.first_difference, result.out_of_scope
        (True, None, ('head',))
    """

    agrees: bool | None
    first_difference: ComparedLayer | None
    layers: tuple[ComparedLayer, ...]
    outputs: dict[str, float]
    out_of_scope: tuple[str, ...]
    notes: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.agrees is True

    def __repr__(self) -> str:
        return f"<Comparison: {_tally(self)}>"

    def _repr_html_(self) -> str:
        rows = [(row, Outcome(row.verdict, _LOOKS[row.verdict])) for row in self.layers]
        errors = [Point(row.layer, row.error, look, word) for row, (word, look) in rows]
        sizes = vars(self).get("_parameters", {})
        leaves = (
            Leaf(row.layer, sum(sizes.get(name, 0) for name in row.variables), outcome, row.cause)
            for row, outcome in rows
        )
        return picture(
            headline(self),
            paragraphs(remarks(self)),
            section("Error by layer", chart(errors)),
            section("Parameters", scope_tree(leaves)),
        )

    def __str__(self) -> str:
        lines = []
        for verdict in (Verdict.DIFFERS, Verdict.NOT_COMPARED):
            rows = [row for row in self.layers if row.verdict == verdict]
            lines += [f"{verdict.capitalize()}:"] if rows else []
            lines += [f"  {row}" for row in rows[:_MAX_LINES]]
            lines += [f"  and {len(rows) - _MAX_LINES:,} more"] if rows[_MAX_LINES:] else []
        return "\n".join([*lines, *remarks(self), headline(self)])


def with_parameters(result: Comparison, counts: Mapping[str, int]) -> Comparison:
    """Each variable's size, for the picture. It is no field, so that it stays out of the JSON."""
    vars(result)["_parameters"] = counts
    return result


def remarks(result: Comparison) -> Iterator[str]:
    for name, error in list(result.outputs.items())[:_MAX_LINES]:
        yield printable(f"From end to end, the output {name} has an error of {error:.2g}.")
    if result.out_of_scope:
        yield f"Out of scope: {first_few(result.out_of_scope)}."
    yield from map(printable, result.notes)


def headline(result: Comparison) -> str:
    if result.first_difference:
        return f"The models differ ({_tally(result)}), first at {result.first_difference}"
    return f"{'The models agree' if result.agrees else 'Could not tell'} ({_tally(result)})."


def _tally(result: Comparison) -> str:
    verdicts = [row.verdict for row in result.layers]
    differ, unknown = verdicts.count(Verdict.DIFFERS), verdicts.count(Verdict.NOT_COMPARED)
    parts = [counted(len(verdicts), "layer"), f"{differ:,} different", f"{unknown:,} not compared"]
    return ", ".join(part for part, count in zip(parts, (1, differ, unknown)) if count)
