"""Makes up a valid value for a tensor, from what the graph does with it.

Ids stay within their table. The last example of a batch is padded: its mask and its ids end in
zeros, and its length is shorter. The outputs of a queue or an iterator are made up likewise.
"""

from __future__ import annotations

from typing import Container, Iterator

import numpy as np

from tf1_restore.core.index import ANY_SHAPE, Shape, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.walking import walk
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.tools.sandbox.inference_model import InferenceModel
from tf1_restore.tools.sandbox.sizes import Sizes

_KEEPS_THE_SHAPE = (
    (op_kinds.PASS_THROUGH - {"Reshape", "Squeeze", "ExpandDims", "BroadcastTo"})
    | (op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.PADDING | op_kinds.ACTIVATIONS.keys())
    | {"IdentityN", "Maximum", "Minimum", "MaxPool", "AvgPool", "ResizeBilinear"}
)
_KEEPS_THE_VALUES = op_kinds.PASS_THROUGH | {"StridedSlice", "Tile", "Transpose", "IdentityN"}
_TAKES_IDS = op_kinds.LOOKUPS | {"OneHot"}
_WORDS = np.array([b"the model", b"a b c d", b"1 2 3", b"x = f(y)"], object)


def make_up(
    model: InferenceModel, tensor: TensorId, shape: Shape, sizes: Sizes, seed: int, ids: int | None
) -> np.ndarray:
    """`shape` is from `shape_for`, and `ids` from `id_limit`."""
    dtype, shape, random = model.dtype(tensor), sizes.fill(shape), np.random.RandomState(seed)
    if dtype == "string":
        return _text(model, tensor, shape, random)
    # A Keras input is of floats unless told otherwise, also where it holds ids.
    holds_ids = ids and any(n.op in _TAKES_IDS for n in _readers(model, tensor, _KEEPS_THE_VALUES))
    is_discrete = holds_ids or (shape and is_a_mask(model, tensor))
    if (is_float(dtype) or "complex" in dtype) and not is_discrete:
        return np.asarray(random.uniform(size=shape) if shape else 1.0)
    if ids:  # 0 is mostly the id of the padding
        return np.asarray(random.randint(ids, size=shape) * _mask(shape))
    if dtype == "uint8":
        return np.asarray(random.randint(256, size=shape))
    if len(shape) == 1 and dtype.startswith(("int", "uint")):
        return _lengths(shape[0], sizes.length or 1)
    return _mask(shape) if shape or dtype == "bool" else np.asarray(sizes.batch)


def shape_for(model: InferenceModel, tensor: TensorId) -> Shape | None:
    """The shape that the tensor must have, with -1 where any size may do.

    It is None if nothing tells, and a wrong guess might reach a convolution.
    """
    declared = model.declared_shape(tensor)
    if declared != ANY_SHAPE and declared[-1:] != (-1,):
        return declared
    for node in _readers(model, tensor, _KEEPS_THE_SHAPE):
        needed = _shape_needed_by(model, node)
        if needed and declared == ANY_SHAPE:
            return needed
        if needed and node.op != "Reshape" and len(needed) == len(declared):
            return (*declared[:-1], needed[-1])
    if declared != ANY_SHAPE:
        return declared
    return None if any(n.op in op_kinds.CONVOLUTIONS for n in _up_to_layers(model, tensor)) else ()


def id_limit(model: InferenceModel, tensor: TensorId) -> int | None:
    """The number of rows in the smallest table that the tensor picks from."""
    limits: list[float] = []
    for node in _up_to_layers(model, tensor):
        if node.op == "OneHot":
            limits += model.origin_node(node.inputs[1]).numbers or ()
        elif node.op in op_kinds.LOOKUPS and not model.is_data(node.inputs[0]):
            limits += _stored_shape(model, node.inputs[0])[:1]
    return int(min(limits)) if limits else None


def is_a_mask(model: InferenceModel, tensor: TensorId) -> bool:
    """Whether floats must be 0 or 1. Others would saturate a softmax after `(1 - mask) * -1e4`."""
    readers = list(_readers(model, tensor, _KEEPS_THE_VALUES))
    if any(node.op in op_kinds.KERNELS or node.op in op_kinds.FUSED_NORMS for node in readers):
        return False
    inverted = any(
        n.op == "Sub" and model.origin_node(n.inputs[0]).numbers == (1.0,) for n in readers
    )
    return inverted or "mask" in tensor.node.rpartition("/")[2].lower()


def is_a_first_state(model: InferenceModel, tensor: TensorId) -> bool:
    """Whether a loop or a fused cell starts from it."""
    readers = _readers(model, tensor, _KEEPS_THE_VALUES | op_kinds.SPLITS | {"Slice"})
    starts = any(node.op == op_kinds.LOOP_STATE or node.op in op_kinds.CELLS for node in readers)
    return starts and is_float(model.dtype(tensor))


def _mask(shape: Shape) -> np.ndarray:
    """Ones, with some padding at the end of the last example."""
    mask = np.ones(shape, int)
    axes = [axis for axis, size in enumerate(shape) if axis and size > 1]
    if axes:
        np.moveaxis(mask[-1:], axes[-1], 0)[-_padding(shape[axes[-1]]) :] = 0
    return mask


def _lengths(batch: int, full: int) -> np.ndarray:
    lengths = np.full(batch, full)
    if batch > 1:
        lengths[-1] = max(full - _padding(full), 1)
    return lengths


def _padding(length: int) -> int:
    return max(length // 4, 1)


def _readers(model: InferenceModel, tensor: TensorId, through: Container[str]) -> Iterator[Node]:
    """The ops that read the tensor, directly or through these ops. The nearest come first."""
    return walk(model.flat.readers(tensor), model.flat.users_through(through))


def _up_to_layers(model: InferenceModel, tensor: TensorId) -> Iterator[Node]:
    """The ops that the tensor's values reach, as far as the first layers."""

    def later(node: Node) -> list[Node]:
        picks_from_data = node.op.startswith("Gather") and model.is_data(node.inputs[0])
        is_a_layer = node.op == "OneHot" or (node.op in op_kinds.KERNELS and not picks_from_data)
        return [] if is_a_layer or node.op in op_kinds.SHAPE_ONLY else model.flat.users(node)

    return walk(model.flat.readers(tensor), later)


def _stored_shape(model: InferenceModel, tensor: TensorId) -> Shape:
    """The shape of a variable or a constant. It is empty for any other tensor."""
    node = model.origin_node(tensor)
    stored = model.forward.variables.get(node.name) or node.constant
    return stored.shape if stored else ()


def _shape_needed_by(model: InferenceModel, node: Node) -> Shape:
    """The shape that the op needs of its data. It is empty if the op does not say."""
    if node.op == "Reshape":
        return tuple(map(int, model.origin_node(node.inputs[1]).numbers or ()))
    if node.op.startswith("ParseExample"):
        return (-1,)
    if node.op in _TAKES_IDS:
        return (-1, -1)
    kernel = _stored_shape(model, node.inputs[1]) if node.inputs[1:] else ()
    if node.op in op_kinds.MATRIX_PRODUCTS and len(kernel) == 2:
        return (-1, kernel[1 if node.attribute("transpose_b") else 0])
    if node.op in op_kinds.FUSED_NORMS and kernel:
        channels, sides = kernel[0], [-1, -1]
    elif node.op in op_kinds.CONVOLUTIONS and len(kernel) >= 4:
        is_transposed = op_kinds.KERNELS[node.op] == "deconvolution"
        channels, sides = kernel[-1 if is_transposed else -2], [-1] * (len(kernel) - 2)
    else:
        return ()
    return (-1, channels, *sides) if node.is_channels_first else (-1, *sides, channels)


def _text(
    model: InferenceModel, tensor: TensorId, shape: Shape, random: np.random.RandomState
) -> np.ndarray:
    ops = {node.op for node in _up_to_layers(model, tensor)}
    if "DecodeWav" in ops:
        sound = random.uniform(-0.5, 0.5, [16000, 1]).astype(np.float32)
        return _encoded("EncodeWav", shape, audio=sound, sample_rate=16000)
    if ops & {"DecodeJpeg", "DecodePng", "DecodeImage"}:
        image = random.randint(256, size=[64, 64, 3]).astype(np.uint8)
        return _encoded("EncodeJpeg", shape, image=image)
    if any("Parse" in op for op in ops):  # an Example with no features
        return np.full(shape, b"", object)
    return np.asarray(_WORDS[random.randint(len(_WORDS), size=shape)], object)


def _encoded(op: str, shape: Shape, **arguments: object) -> np.ndarray:
    with tf.Graph().as_default(), tf.Session() as session:
        texts = np.empty(shape, object)
        texts.fill(session.run(getattr(tf.raw_ops, op)(**arguments)))
        return texts
