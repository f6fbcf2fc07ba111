"""Names for TensorFlow's protobuf messages, which have no static types.

A message may be of TensorFlow's own class, or of the one in `storage/graphs/messages.py`.
"""

from typing import Any

AttrValue = Any
FunctionDef = Any
GraphDef = Any
MetaGraphDef = Any
NodeDef = Any
OpDef = Any
TensorProto = Any
TensorShapeProto = Any
VariableDef = Any
