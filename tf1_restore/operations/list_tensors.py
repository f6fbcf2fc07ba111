"""Lists a source's tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import OBJECT_GRAPH_KEY
from tf1_restore.core.options import FILTERS
from tf1_restore.core.results.listing import Listing, Tensor
from tf1_restore.operations.arguments.accepting import selected_in_order
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.roles import catalog_with_roles, marked_by_graph
from tf1_restore.planning.catalog import Catalog
from tf1_restore.storage.notes import note
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords


def list_tensors(
    source: StoredSource, *, trainable: bool = False, **filters: Unpack[FilterKeywords]
) -> Listing:
    """Gives a `Listing` with a `Tensor` for each tensor of a source, in natural order.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        trainable: Keep only those that the saved graph marks as trainable.
        **filters: Options from docs/options.md.

    Example:
        >>> [tensor.name for tensor in tr.list_tensors("run/", exclude="head")]
        ['body/w']
    """
    opened = open_source(source)
    if trainable:
        index = marked_by_graph(opened)
        if not index:
            raise CheckpointError(
                f"Only a TensorFlow 1 graph says what is trainable, and {opened.label} has no "
                "readable .meta beside it. Go by the role 'weight' instead."
            )
        catalog = Catalog(index)
    else:
        catalog = catalog_with_roles(opened)
    tensors, variables = Listing(), _variable_names(opened)
    for name in selected_in_order(opened, catalog, parse_options(filters, FILTERS)):
        key, entry = catalog.keys[name], catalog.entries[name]
        if entry.hints.trainable or not trainable:
            role = catalog.classified[name].role
            size = opened.byte_size(key)
            tensors.append(Tensor(key, entry.shape, entry.dtype, role, size, variables.get(key)))
    return tensors


def _variable_names(source: Source) -> dict[str, str | None]:
    """Gives the variable's name behind each key of an object-based checkpoint."""
    if OBJECT_GRAPH_KEY not in source.index:
        return {}
    try:
        return {key: entry.hints.alias for key, entry in source.planning_index().items()}
    except CheckpointError as error:  # they lie in a data file, and a listing needs none
        note("The variables' names cannot be shown. %s", error)
        return {}
