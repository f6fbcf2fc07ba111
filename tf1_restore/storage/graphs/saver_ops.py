from tf1_restore.graph.op_kinds import SAVES as SAVE_OPS
from tf1_restore.graph.savers import Loader

__all__ = ["SAVE_OPS", "Loader"]
