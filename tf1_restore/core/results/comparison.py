"""What `compare` gives: a verdict for each layer, and the cause of each difference."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Iterator, Mapping, Sequence

from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import at_most, counted, first_few, printable
from tf1_restore.render.document import (
    Bar,
    Chart,
    Column,
    Document,
    Leaf,
    Line,
    Outcome,
    Paragraphs,
    Picture,
    Point,
    Row,
    Section,
    Status,
    Style,
    Table,
    Tree,
    log_share,
)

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


_STYLES = {
    Verdict.AGREES: Style.PLAIN,
    Verdict.DIFFERS: Style.BAD,
    Verdict.NOT_COMPARED: Style.WARNING,
}
_STATUSES = {
    Verdict.AGREES: Status.GOOD,
    Verdict.DIFFERS: Status.BAD,
    Verdict.NOT_COMPARED: Status.IDLE,
}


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
        measured = self.verdict == Verdict.DIFFERS and self.error not in (None, math.inf)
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
        parameters: Each variable's size. This is for the picture, is not in the JSON, and may
            change.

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
    parameters: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)

    def __bool__(self) -> bool:
        return self.agrees is True

    def __repr__(self) -> str:
        return f"<Comparison: {_tally(self)}>"

    def _repr_html_(self) -> str:
        from tf1_restore.render import html

        return html.fragment(ComparisonDocument(self).picture())

    def __str__(self) -> str:
        lines = []
        for verdict in (Verdict.DIFFERS, Verdict.NOT_COMPARED):
            layers = [str(layer) for layer in self.layers if layer.verdict == verdict]
            if layers:
                lines.append(f"{verdict.capitalize()}:")
                lines += [f"  {line}" for line in at_most(layers, _MAX_LINES)]
        return "\n".join(map(printable, [*lines, *_remarks(self), _headline(self)]))


class ComparisonDocument(Document):
    """Shows each layer's verdict and error, and then the causes."""

    def __init__(self, result: Comparison) -> None:
        self._result = result

    def body(self) -> Iterator[Line | Table]:
        layers, first = self._result.layers, self._result.first_difference
        if not layers:
            return
        error = Column("error", align_right=True)
        yield Table(
            [Column("layer"), Column(), error, Column("1e-8 ...   1")],
            [Row(_cells(layer), _STYLES[layer.verdict]) for layer in layers],
        )
        yield Line()
        # The headline gives the cause of the first difference.
        others = [layer for layer in layers if layer.cause and layer is not first]
        yield from (Line(str(layer), _STYLES[layer.verdict]) for layer in others[:_MAX_LINES])
        if len(others) > _MAX_LINES:
            yield Line(f"and {len(others) - _MAX_LINES:,} more, which --json lists")

    def records(self) -> Iterator[Sequence[str]]:
        return ((*_cells(layer), layer.cause) for layer in self._result.layers)

    def summary(self) -> Iterator[Line]:
        yield from map(Line, _remarks(self._result))
        yield Line(_headline(self._result), Style.HEADING)

    def data(self) -> object:
        return self._result

    def picture(self) -> Picture:
        result, points, leaves = self._result, [], []
        for layer in result.layers:
            outcome = Outcome(layer.verdict, _STATUSES[layer.verdict])
            size = sum(result.parameters.get(name, 0) for name in layer.variables)
            points.append(Point(layer.layer, layer.error, outcome))
            leaves.append(Leaf(layer.layer, size, outcome, layer.cause))
        return Picture(
            _headline(result),
            [
                Section("", Paragraphs(list(_remarks(result)))),
                Section("Error by layer", Chart(points)),
                Section("Parameters", Tree(leaves)),
            ],
        )


def _cells(layer: ComparedLayer) -> tuple[str, ...]:
    error = "" if layer.error is None else f"{layer.error:.2g}"
    return layer.layer, layer.verdict, error, Bar.of(log_share(layer.error))


def _remarks(result: Comparison) -> Iterator[str]:
    for name, error in list(result.outputs.items())[:_MAX_LINES]:
        yield f"From end to end, the output {name} has an error of {error:.2g}."
    if result.out_of_scope:
        yield f"Out of scope: {first_few(result.out_of_scope)}."
    yield from result.notes


def _headline(result: Comparison) -> str:
    if result.first_difference:
        return f"The models differ ({_tally(result)}), first at {result.first_difference}"
    return f"{'The models agree' if result.agrees else 'Could not tell'} ({_tally(result)})."


def _tally(result: Comparison) -> str:
    counts = Counter(layer.verdict for layer in result.layers)
    parts = [counted(len(result.layers), "layer")]
    if counts[Verdict.DIFFERS]:
        parts.append(f"{counts[Verdict.DIFFERS]:,} different")
    if counts[Verdict.NOT_COMPARED]:
        parts.append(f"{counts[Verdict.NOT_COMPARED]:,} not compared")
    return ", ".join(parts)
