from tf1_restore.graph.layers import Structure
from tf1_restore.storage.graphs.saved_graph import SavedGraph, structure_of

__all__ = ["structure_of"]


def saved_structure(meta: object, path: str, *, by_key: bool) -> Structure:
    return SavedGraph(meta, path).structure(by_key=by_key)
