"""The constants of a frozen graph, as a source."""

from __future__ import annotations

import numpy as np

from tf1_restore.core.dtypes import byte_size, dtype_name, raw_code
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Entry, element_count
from tf1_restore.core.wording import printable
from tf1_restore.graph import op_kinds
from tf1_restore.graph.layers.structure import Structure
from tf1_restore.graph.protos import TensorProto
from tf1_restore.storage.fs import limits
from tf1_restore.storage.graphs.graph_files import GraphFile, read_graph
from tf1_restore.storage.graphs.saved_graph import graph_structure
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import allocate

_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "string": "string_val",
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
    "int64": "int64_val",
    "bool": "bool_val",
    "float16": "half_val",
    "bfloat16": "half_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
}


class FrozenGraph(Source):
    """Each constant is a tensor, under its node's name."""

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._graph_def = read_graph(GraphFile(path, None)).graph_def
        nodes = self._graph_def.node
        ops = {node.op for node in nodes}
        if ops.intersection(op_kinds.VARIABLES) and ops.intersection(
            ("Assign", "AssignVariableOp")
        ):
            raise CheckpointError(
                f"{path} is not frozen: its weights are variables, whose values are in a "
                "checkpoint. Give that checkpoint."
            )
        constants = (node for node in nodes if node.op == "Const" and "value" in node.attr)
        self._tensors = {node.name: node.attr["value"].tensor for node in constants}
        self.index = {
            name: Entry(
                limits.checked_shape([dim.size for dim in tensor.tensor_shape.dim], name, path),
                dtype_name(tensor.dtype),
            )
            for name, tensor in self._tensors.items()
        }

    def own_structure(self) -> Structure:
        return graph_structure(self._graph_def, {}, self.prefix)

    def read(self, name: str) -> np.ndarray:
        entry = self.decodable(name)
        count = element_count(entry.shape)
        size = byte_size(entry) or 8 * count
        limits.check(f"the size of {name}", size, limits.MAX_GRAPH_BYTES, self.prefix)
        try:
            values = _stored_values(self._tensors[name], entry.dtype, count)
        except (ValueError, OverflowError) as error:
            raise CheckpointError(
                f"{self.prefix}: cannot decode {printable(name)}: {error}."
            ) from None
        array = allocate((count,), entry.dtype)
        array[: len(values)] = values
        # The last value repeats to fill the shape.
        array[len(values) :] = values[-1:] if len(values) else b"" if entry.dtype == "string" else 0
        return array.reshape(entry.shape)


def _stored_values(tensor: TensorProto, dtype: str, count: int) -> np.ndarray:
    raw = np.dtype(raw_code(dtype))
    content = tensor.tensor_content
    if content:
        return np.frombuffer(content, raw.newbyteorder("<")).reshape(count)
    if dtype.startswith(("float8", "float4")):
        raise ValueError(f"{dtype} values are read only from tensor_content")
    items = list(getattr(tensor, _FIELDS.get(dtype, "int_val")))
    if dtype == "string":
        values = np.empty(len(items), object)
        values[:] = items
    elif raw.kind == "c":
        values = np.array(items, f"f{raw.itemsize // 2}").view(raw)
    elif dtype in ("float16", "bfloat16"):
        values = np.array(items, np.int64).astype(np.uint16).view(raw)
    else:
        values = np.array(items, raw)
    if len(values) > count:
        raise ValueError("it has more values than its shape holds")
    return values


open_file = FrozenGraph
