"""What a caller asks of a `Restorer`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Collection, Mapping, Sequence, cast

from tf1_restore.core.argument_types import Graph, Path, Session, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS, SESSION_OPTIONS, SessionKeywords
from tf1_restore.core.spelling import Spelling, current_spelling
from tf1_restore.operations.arguments.keywords import require_known
from tf1_restore.operations.arguments.parts import GivenPart, Sources, parts_of
from tf1_restore.session.variables.model import flatten, graph_or_default, listed


@dataclass(frozen=True)
class Request:
    """The arguments of a `Restorer`, and what callers inside this package add to them.

    Attributes:
        source: The sources, not opened yet. A resume needs none.
        graph: The graph to restore into.
        variables: The variables that the caller chose, or None for the global ones.
        train_dir: The directory whose checkpoint wins over the sources.
        initialize_rest: Whether variables that the restore leaves without a value get one.
        source_options: The options that all the sources share, as the caller gave them.
        settings: The checked value or the default of each option that belongs to no source.
        spell: Writes an option in the way that this user would.
        target_session: The session to restore into, if it is known already. It may be a source too.
        choose_variables: Stands in for `variables`, and is asked again when the graph has grown.
        optional: The variables that the sources need not have.
        ignored: The variables to plan without, as if the graph lacked them.
        is_from_flags: Whether a training binary asks. It starts afresh without a source, and always
            shows what was restored.
        dry_run: Whether only the plan is wanted, so that no file may change.
        late_checks: Checks that cannot be made until the restore runs. They raise.
    """

    source: Sources | None
    graph: Graph
    variables: VarList | None
    train_dir: Path | None
    initialize_rest: bool
    source_options: Mapping[str, object]
    settings: SessionKeywords
    spell: Spelling
    target_session: Session | None = None
    choose_variables: Callable[[], VarList] | None = None
    optional: Collection[str] = ()
    ignored: Collection[str] = ()
    is_from_flags: bool = False
    dry_run: bool = False
    late_checks: Sequence[Callable[[], None]] = ()

    @staticmethod
    def of(
        source: Sources | None,
        graph: Graph | None = None,
        variables: VarList | None = None,
        train_dir: Path | None = None,
        initialize_rest: bool = False,
        **options: object,
    ) -> Request:
        """Checks the public arguments of `Restorer`, and gives their request."""
        require_known(options, SESSION_OPTIONS)
        source_options = {name: value for name, value in options.items() if name in RESTORE_OPTIONS}
        settings = {
            name: OPTIONS[name].checked(options.get(name))
            for name in SESSION_OPTIONS
            if name not in RESTORE_OPTIONS
        }
        spell = current_spelling()
        if settings["sample"] is not None and not settings["compare"]:
            raise UsageError(f"A sample is only for comparing. Add {spell('compare')}")
        variables = listed(variables)
        if graph is None and variables:
            given = variables.values() if isinstance(variables, Mapping) else variables
            graph = next((variable.graph for variable in flatten(given)), None)
        return Request(
            source=source,
            graph=graph_or_default(graph),
            variables=variables,
            train_dir=train_dir,
            initialize_rest=initialize_rest,
            source_options=source_options,
            settings=cast(SessionKeywords, settings),
            spell=spell,
        )

    def parts(self) -> list[GivenPart]:
        return [] if self.source is None else parts_of(self.source)

    def option_sets(self) -> list[Mapping[str, object]]:
        """Gives the options that the sources share, and then each source's own."""
        return [self.source_options, *(part.options for part in self.parts())]
