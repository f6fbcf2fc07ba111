"""What a rule is given, and what it gives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Container, Iterator, Mapping, Sequence

from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import exact_pattern
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.layouts.axes import axes_text, unchanged
from tf1_restore.planning.meaning.derived import Derived
from tf1_restore.planning.renames.new_names import RenamedSource

if TYPE_CHECKING:
    from typing_extensions import TypeAlias

# A variable with its new value, or a problem that names the variables that can get none.
Outcomes: TypeAlias = "Iterator[tuple[str, Derived] | Problem]"


@dataclass(frozen=True)
class Sides:
    """The source and the model, with what the rules have made of them so far.

    Attributes:
        wanted: The weights and statistics that are to get a value, in the model's order.
        tensors: Those that have found a tensor by name or by `pair_by`, each with that tensor.
        values: What each would get as things stand.
        by_hand: Those that a `transpose` rule takes. It says that nothing else differs.
        may_have_cells: Whether the hints or the names suggest a recurrent cell in the model.
    """

    renamed: RenamedSource
    target: Catalog
    findings: Findings
    wanted: Sequence[str]
    tensors: Mapping[str, str]
    values: Mapping[str, Derived]
    by_hand: Container[str]
    may_have_cells: bool

    @property
    def source(self) -> Catalog:
        return self.renamed.source

    @property
    def is_torch(self) -> bool:
        return self.findings.options.settings["layout"] == "torch"

    @property
    def reads_graphs(self) -> bool:
        """Whether the options have the graphs read anyway. Otherwise a rule needs a cause to."""
        return self.is_torch or self.findings.options.settings["pair_by"] == "structure"

    def open_values(self) -> list[tuple[str, Derived]]:
        """Lists the values that a rule may change."""
        return [(name, value) for name, value in self.values.items() if name not in self.by_hand]

    def refusal(self, names: Sequence[str], message: str, fix: str) -> Problem:
        """Makes a problem whose way out is a `transpose` rule that keeps the axes."""
        rank = len(self.target.shape(names[0]))
        rule = f"{exact_pattern(names[0], self.target)}={axes_text(unchanged(rank))}"
        as_stored = self.findings.options.spell("transpose", rule)
        fix += f"\nTo take a tensor as it is stored, say so for each, as with {as_stored}"
        return Problem(ProblemKind.LAYOUT, message, fix, tuple(names))
