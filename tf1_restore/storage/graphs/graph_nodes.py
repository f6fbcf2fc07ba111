from tf1_restore.graph.nodes import node_name
from tf1_restore.graph.op_kinds import VARIABLES as VARIABLE_OPS

__all__ = ["VARIABLE_OPS", "node_name"]
