"""Makes up a valid value for a tensor, from what the graph does with it.

Ids stay within their table. The last example of a batch is padded: its mask and its ids end in
zeros, and its length is shorter. The outputs of a queue or an iterator are made up likewise.
"""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np

from tf1_restore.core.index import ANY_SHAPE, Shape, is_float
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Constant, Node, Ref, numbers_in
from tf1_restore.graph.flattening import LOOP_STATE
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.tools.compare.models.model import PreparedModel

_KEEPS_THE_SHAPE = (
    (op_kinds.PLUMBING - {"Reshape", "Squeeze", "ExpandDims", "BroadcastTo"})
    | (op_kinds.SUMS | op_kinds.PRODUCTS | op_kinds.PADDING | op_kinds.ACTIVATIONS.keys())
    | {"IdentityN", "Maximum", "Minimum", "MaxPool", "AvgPool", "ResizeBilinear"}
)
_MOVES_A_MASK = op_kinds.PLUMBING | {"StridedSlice", "Tile", "Transpose", "IdentityN"}
_WORDS = np.array([b"the model", b"a b c d", b"1 2 3", b"x = f(y)"], object)


class Sizes(NamedTuple):
    """For the axes that the graph leaves open."""

    batch: int
    side: int
    length: int | None = None  # for a vector of integers, which is mostly of sequence lengths


def shape_for(model: PreparedModel, ref: Ref) -> Shape | None:
    """With -1 where any size may do. None if a wrong guess might reach a convolution."""
    declared = model.declared_shape(ref)
    if declared != ANY_SHAPE and declared[-1:] != (-1,):
        return declared
    for node in _readers(model, ref, _KEEPS_THE_SHAPE):
        needed = _needed_by(model, node)
        if needed and declared == ANY_SHAPE:
            return needed
        if needed and node.op != "Reshape" and len(needed) == len(declared):
            return (*declared[:-1], needed[-1])
    if declared != ANY_SHAPE:
        return declared
    windowed = ("convolution", "depthwise", "deconvolution")
    readers = _readers(model, ref, None)
    return None if any(op_kinds.KERNELS.get(node.op) in windowed for node in readers) else ()


def filled(shape: Shape, sizes: Sizes) -> Shape:
    return tuple(
        n if n >= 0 else sizes.side if axis else sizes.batch for axis, n in enumerate(shape)
    )


def id_limit(model: PreparedModel, ref: Ref) -> int | None:
    """The number of rows in the smallest table that the tensor picks from."""
    limits: list[float] = []
    for node in _readers(model, ref, None):
        operands = [model.forward.origin(each)[0] for each in node.inputs]
        if node.op == "OneHot":
            limits += numbers_in(model.nodes.get(operands[1])) or ()
        elif op_kinds.KERNELS.get(node.op) == "table" and not model.is_data(node.inputs[0]):
            limits += _stored_shape(model, operands[0])[:1]
    return int(min(limits)) if limits else None


def make_up(
    model: PreparedModel,
    ref: Ref,
    shape: Shape,
    sizes: Sizes,
    random: np.random.RandomState,
    ids: int | None,
) -> np.ndarray:
    dtype = model.dtype(ref)
    if dtype == "string":
        return _text(model, ref, shape, random)
    is_discrete = (ids and _holds_ids(model, ref)) or (shape and is_a_mask(model, ref))
    if (is_float(dtype) or "complex" in dtype) and not is_discrete:
        return np.asarray(random.uniform(size=shape) if shape else 1.0)
    if ids or dtype == "uint8":  # 0 is mostly the id of the padding
        return np.asarray(random.randint(ids or 256, size=shape) * (_mask(shape) if ids else 1))
    if len(shape) == 1 and dtype.startswith(("int", "uint")):
        lengths = np.full(shape, sizes.length or 1)
        lengths[1:][-1:] = max(lengths[0] - _padding(lengths[0]), 1) if lengths.size else 0
        return lengths
    return _mask(shape) if shape or dtype == "bool" else np.asarray(sizes.batch)


def is_a_mask(model: PreparedModel, ref: Ref) -> bool:
    """For floats. Values between 0 and 1 would saturate the softmax behind `(1 - mask) * -1e4`."""
    readers = list(_readers(model, ref, _MOVES_A_MASK))
    if any(node.op in op_kinds.KERNELS or node.op in op_kinds.FUSED_NORMS for node in readers):
        return False
    firsts = (model.forward.origin(node.inputs[0])[0] for node in readers if node.op == "Sub")
    inverted = any(numbers_in(model.nodes.get(name)) == (1.0,) for name in firsts)
    return inverted or "mask" in ref[0].rpartition("/")[2].lower()


def is_a_first_state(model: PreparedModel, ref: Ref) -> bool:
    """Whether a loop or a fused cell starts from it."""
    readers = _readers(model, ref, _MOVES_A_MASK | op_kinds.SPLITS | {"Slice"})
    starts = any(node.op == LOOP_STATE or node.op in op_kinds.CELLS for node in readers)
    return starts and is_float(model.dtype(ref))


def _holds_ids(model: PreparedModel, ref: Ref) -> bool:
    """For floats, which is what a Keras input is unless told otherwise."""
    readers = _readers(model, ref, _MOVES_A_MASK)
    return any(op_kinds.KERNELS.get(n.op) == "table" or n.op == "OneHot" for n in readers)


def _mask(shape: Shape) -> np.ndarray:
    """Ones, with some padding at the end of the last example."""
    mask = np.ones(shape, int)
    axes = [axis for axis, size in enumerate(shape) if axis and size > 1]
    if axes:
        np.moveaxis(mask[-1:], axes[-1], 0)[-_padding(shape[axes[-1]]) :] = 0
    return mask


def _padding(length: int) -> int:
    return max(length // 4, 1)


def _readers(model: PreparedModel, ref: Ref, through: frozenset[str] | None) -> Iterator[Node]:
    """Nearest first. With `through` as None, it goes on as far as the first layers."""
    ring = [n for n in model.users.get(ref[0], ()) if ref in model.nodes[n].inputs]
    seen = set(ring)
    while ring:
        further: list[str] = []
        for node in map(model.nodes.__getitem__, ring):
            yield node
            looks_up_data = node.op.startswith("Gather") and model.is_data(node.inputs[0])
            ends = node.op in op_kinds.BLIND or (node.op in op_kinds.KERNELS and not looks_up_data)
            if node.op in through if through else not ends and node.op != "OneHot":
                further += model.users.get(node.name, ())
        ring = [name for name in dict.fromkeys(further) if name not in seen]
        seen.update(ring)


def _stored_shape(model: PreparedModel, name: str) -> Shape:
    if name in model.forward.variables:
        return model.forward.variables[name].shape
    value = model.nodes[name].attribute("value") if name in model.nodes else None
    return value.shape if isinstance(value, Constant) else ()


def _needed_by(model: PreparedModel, node: Node) -> Shape:
    """The shape that the op needs of its data; empty if it does not say."""
    operands = [model.forward.origin(each)[0] for each in node.inputs]
    family = op_kinds.KERNELS.get(node.op)
    if node.op == "Reshape":
        return tuple(map(int, numbers_in(model.nodes.get(operands[1])) or ()))
    if node.op.startswith("ParseExample"):
        return (-1,)
    if family == "table" or node.op == "OneHot":
        return (-1, -1)
    kernel = _stored_shape(model, operands[1]) if operands[1:] else ()
    if family == "matrix" and len(kernel) == 2:
        return (-1, kernel[bool(node.attribute("transpose_b"))])
    if node.op in op_kinds.FUSED_NORMS and kernel:
        kernel = (1, 1, kernel[0], 1)
    elif family not in ("convolution", "depthwise", "deconvolution") or len(kernel) < 4:
        return ()
    channels, sides = kernel[-1 if family == "deconvolution" else -2], (-1,) * (len(kernel) - 2)
    first = str(node.attribute("data_format")).startswith("NC")
    return (-1, channels, *sides) if first else (-1, *sides, channels)


def _text(
    model: PreparedModel, ref: Ref, shape: Shape, random: np.random.RandomState
) -> np.ndarray:
    ops = " ".join(node.op for node in _readers(model, ref, None))
    if "DecodeWav" in ops:
        sound = random.uniform(-0.5, 0.5, [16000, 1]).astype(np.float32)
        return _encoded("EncodeWav", shape, audio=sound, sample_rate=16000)
    if any(f"Decode{kind}" in ops for kind in ("Jpeg", "Png", "Image")):
        image = random.randint(256, size=[64, 64, 3]).astype(np.uint8)
        return _encoded("EncodeJpeg", shape, image=image)
    if "Parse" in ops:  # an Example with no features
        return np.full(shape, b"", object)
    return np.asarray(_WORDS[random.randint(len(_WORDS), size=shape)], object)


def _encoded(op: str, shape: Shape, **arguments: object) -> np.ndarray:
    with tf.Graph().as_default(), tf.Session() as session:
        texts = np.empty(shape, object)
        texts.fill(session.run(getattr(tf.raw_ops, op)(**arguments)))
        return texts
