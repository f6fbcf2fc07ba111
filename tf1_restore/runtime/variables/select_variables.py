"""`select_variables`: a collection's variables, chosen by patterns."""

from __future__ import annotations

from typing import Any

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import FILTERS
from tf1_restore.operations.arguments.accepting import select
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.catalog import Catalog
from tf1_restore.runtime.variables.model import (
    graph_or_default,
    in_collection,
    index_of,
    model_variables,
)


def select_variables(
    graph: Any = None,
    include: Any = None,
    exclude: Any = None,
    collection: str = "trainable_variables",
    *,
    match: str = "auto",
    on_unmatched: str = "error",
) -> list[Any]:
    """The variables of a collection that the patterns take: an optimizer's `var_list`, say."""
    graph = graph_or_default(graph)
    keywords = dict(zip(FILTERS, (include, exclude, match, on_unmatched)))
    model = model_variables(graph, in_collection(graph, collection))
    if not model:
        raise UsageError(f"The graph has no variables in {collection!r}. Build the model first.")
    names = select(
        f"the collection {collection!r}",
        Catalog(index_of(model)),
        parse_options(keywords),
        elsewhere=lambda: Catalog(index_of(model_variables(graph))),
    )
    return [variable for name in names for variable, _ in model[name].parts]
