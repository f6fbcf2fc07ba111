from tf1_restore.storage.graphs.saved_graph import SavedGraph as GraphVariables, with_graph_hints

__all__ = ["GraphVariables", "with_graph_hints"]
