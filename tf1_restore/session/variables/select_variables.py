"""`select_variables`: a collection's variables, chosen by patterns."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tf1_restore.core.argument_types import Graph, Patterns
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import BUILD_A_GRAPH
from tf1_restore.operations.arguments.accepting import select
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.catalog import Catalog
from tf1_restore.session.variables.model import (
    graph_or_default,
    in_collection,
    index_of,
    model_variables,
)

if TYPE_CHECKING:
    from typing_extensions import Literal


def select_variables(
    graph: Graph | None = None,
    include: Patterns = None,
    exclude: Patterns = None,
    collection: str = "trainable_variables",
    *,
    match: Literal["auto", "slim"] = "auto",
    on_unmatched: Literal["error", "warn"] = "error",
) -> list[Any]:
    """Gives the list of variables that the patterns take, such as an optimizer's `var_list`.

    Args:
        graph: The graph, if it is not the default one.
        include: Patterns to take, as in docs/options.md. By default everything is taken.
        exclude: Patterns to leave out.
        collection: The collection to choose from.
        match: How patterns match. With "slim", each is a regex that matches the start of `name:0`.
        on_unmatched: What to do about a pattern that matches nothing: "error" or "warn".

    Example:
        >>> build_model()
        >>> [variable.name for variable in tr.select_variables(include="head")]
        ['head/w:0']
    """
    graph = graph_or_default(graph)
    keywords = {
        "include": include,
        "exclude": exclude,
        "match": match,
        "on_unmatched": on_unmatched,
    }
    model = model_variables(graph, in_collection(graph, collection))
    if not model:
        raise UsageError(f"The graph has no variables in {collection!r}. {BUILD_A_GRAPH}")
    names = select(
        f"the collection {collection!r}",
        Catalog(index_of(model)),
        parse_options(keywords),
        elsewhere=lambda: Catalog(index_of(model_variables(graph))),
    )
    return [variable for name in names for variable, _ in model[name].parts]
