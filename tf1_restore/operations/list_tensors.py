"""Lists a source's tensors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Index, Shape
from tf1_restore.core.options import FILTERS
from tf1_restore.core.roles import Role
from tf1_restore.core.signatures import takes
from tf1_restore.operations.arguments.accepting import selected_in_order
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.roles.classify import in_doubt
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords

# Reading a larger graph would take longer than all the rest of a listing.
_MAX_GRAPH_BYTES = 4 << 20


@dataclass(frozen=True)
class Tensor:
    """One row of `list_tensors`.

    Attributes:
        name: The tensor's name.
        shape: Its shape.
        dtype: TensorFlow's name for its dtype.
        role: Its `Role`.
        size: Its size in bytes.

    Example:
        >>> tr.list_tensors("run/")[0]
        Tensor(name='body/w', shape=(3, 4), dtype='float32', role='weight', size=48)
    """

    name: str
    shape: Shape
    dtype: str
    role: Role
    size: int


@takes(*FILTERS)
def list_tensors(
    source: StoredSource, *, trainable: bool = False, **filters: Unpack[FilterKeywords]
) -> list[Tensor]:
    """Gives a list with a `Tensor` for each tensor of a source, in natural order.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        trainable: Keep only those that the saved graph marks as trainable.

    Example:
        >>> [tensor.name for tensor in tr.list_tensors("run/", exclude="head")]
        ['body/w']
    """
    opened = open_source(source)
    if trainable:
        index = _marked_by_graph(opened, None)
        if not index:
            raise CheckpointError(
                f"Only a TensorFlow 1 graph says what is trainable, and {opened.label} has no "
                "readable .meta beside it. Go by the role 'weight' instead."
            )
        catalog = Catalog(index)
    else:
        catalog = Catalog(opened.index)
        if opened.saver_path and in_doubt(catalog.entries, catalog.classified):
            index = _marked_by_graph(opened, _MAX_GRAPH_BYTES)
            catalog = Catalog(index) if index else catalog
    tensors = []
    for name in selected_in_order(opened, catalog, filters):
        key, entry = catalog.keys[name], catalog.entries[name]
        if entry.hints.trainable or not trainable:
            role = catalog.classified[name].role
            tensors.append(Tensor(key, entry.shape, entry.dtype, role, opened.byte_size(key)))
    return tensors


def _marked_by_graph(source: Source, max_bytes: int | None) -> Index | None:
    from tf1_restore.storage.graphs.variables import with_graph_hints

    return with_graph_hints(source, max_bytes)
