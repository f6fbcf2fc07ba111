"""The `.meta` of a new checkpoint, if the source's graph still fits it."""

from __future__ import annotations

from typing import Sequence

from tf1_restore.core.errors import Error
from tf1_restore.core.plan.plan import Plan
from tf1_restore.storage.graphs.graph_files import graph_beside, is_text_graph, read_graph
from tf1_restore.storage.graphs.repairs import beyond_repair, mend_for_stock_import
from tf1_restore.storage.graphs.variable_names import rename_in_meta
from tf1_restore.storage.source import Source


def meta_for(plan: Plan, sources: Sequence[Source]) -> tuple[bytes | None, list[str]]:
    graphs = [graph_beside(source.prefix) for source in sources if source.saver_path]
    file = next(filter(None, graphs), None)
    if file is None:
        return None, []
    try:
        if len(sources) > 1:
            raise Error("no one graph fits a merge")
        if file.is_saved_model or is_text_graph(file.path):
            raise Error("only a binary .meta is carried over")
        if len(plan.assignments) < len(sources[0].index):
            raise Error("tensors were dropped, so the graph no longer fits")
        if any(item.dtype != item.source_dtype for item in plan.assignments):
            raise Error("tensors were cast, so the graph no longer fits")
        # Nothing was dropped, so the assignments are in the index's order. `key` may be a shadow's.
        keys = dict(zip(sources[0].index, plan.restored))
        meta = read_graph(file)
        repairs = [f"In the .meta: {repair}" for repair in mend_for_stock_import(meta)]
        rename_in_meta(meta, keys, file.path)
    except Error as reason:
        return None, [f"No .meta is written: {str(reason).rstrip('.')}."]
    # The same graph gives the same bytes, so an overwrite can tell that it may stay in place.
    return meta.SerializeToString(deterministic=True), [*repairs, *beyond_repair(meta)]
