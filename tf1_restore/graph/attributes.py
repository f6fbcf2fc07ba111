"""The attributes of a node as plain values, and the way in and out of an `AttrValue`.

An attribute is a string, a number, one of the classes here, or a tuple of these.
"""

from __future__ import annotations

import struct
from typing import Any, Callable, NamedTuple, Sequence, Tuple

from tf1_restore.core.dtypes import dtype_name, dtype_number
from tf1_restore.core.index import ANY_SHAPE, Shape, element_count
from tf1_restore.graph.protos import AttrValue, TensorProto, TensorShapeProto

_MAX_NUMBERS = 8
# For each dtype whose small constants are read: its field in a TensorProto, and its `struct` code.
_NUMBER_FIELDS = {
    "bool": ("bool_val", "?"),
    "float32": ("float_val", "f"),
    "float64": ("double_val", "d"),
    "int32": ("int_val", "i"),
    "int64": ("int64_val", "q"),
}


class TypeName(str):
    """An attribute that is a dtype, such as `T`."""


class FunctionName(str):
    """An attribute that names a function, such as a loop's `body`."""


class Dimensions(Tuple[int, ...]):
    """An attribute that is a shape, and no list of integers."""


class Constant(NamedTuple):
    """An attribute that is a tensor, such as the `value` of a `Const`."""

    dtype: str
    shape: Shape
    numbers: tuple[float, ...] | None = None  # None unless it holds a few plain numbers
    strings: Sequence[bytes] = ()
    content: Callable[[], bytes] = bytes  # the raw bytes, which are copied only on request
    fill: float | None = None  # the one number that fills it, where TensorFlow stored just that


def integers(values: Sequence[int]) -> Constant:
    """A vector of `int32`, such as a shape."""
    content = struct.pack(f"<{len(values)}i", *values)
    return Constant("int32", (len(values),), tuple(values), content=lambda: content)


def is_read_as_numbers(dtype: str, count: int) -> bool:
    """Whether a `Constant` with that many elements has its `numbers`."""
    return count <= _MAX_NUMBERS and dtype in _NUMBER_FIELDS


def decode(attribute: AttrValue) -> object:
    for field, content in attribute.ListFields():
        if field.name != "list":
            return _decode_item(field.name, content)
        lists = content.ListFields()
        return tuple(_decode_item(kind.name, item) for kind, items in lists for item in items)
    return None


def _decode_item(field: str, item: Any) -> object:
    if field == "s":
        return item.decode("utf-8", "replace")
    if field == "type":
        return TypeName(dtype_name(item))
    if field == "shape":
        return Dimensions(shape_of(item))
    if field == "func":
        return FunctionName(item.name)
    return _decode_tensor(item) if field == "tensor" else item


def shape_of(proto: TensorShapeProto) -> Shape:
    return ANY_SHAPE if proto.unknown_rank else tuple(max(dim.size, -1) for dim in proto.dim)


def _decode_tensor(tensor: TensorProto) -> Constant:
    dtype, shape = dtype_name(tensor.dtype), shape_of(tensor.tensor_shape)
    count, numbers = element_count(shape), None
    if is_read_as_numbers(dtype, count):
        field, code = _NUMBER_FIELDS[dtype]
        if len(tensor.tensor_content) == count * struct.calcsize(code):
            numbers = struct.unpack(f"<{count}{code}", tensor.tensor_content)
        else:  # the last number repeats to fill the shape
            given = list(getattr(tensor, field)) or [0]
            numbers = tuple(given + given[-1:] * count)[:count]
    elif count == 1 and tensor.half_val:  # a rate or a factor, stored as its bits
        bits = struct.pack("<H", tensor.half_val[0])
        is_half = dtype == "float16"
        numbers = struct.unpack("<e", bits) if is_half else struct.unpack("<f", b"\0\0" + bits)
    listed = getattr(tensor, _NUMBER_FIELDS[dtype][0]) if dtype in _NUMBER_FIELDS else []
    fill = listed[0] if len(listed) == 1 else None
    return Constant(dtype, shape, numbers, tensor.string_val, lambda: tensor.tensor_content, fill)


def encode(value: object, into: AttrValue) -> None:
    """A function that gets another name keeps the attributes that `into` has for it."""
    if isinstance(value, FunctionName):
        into.func.name = str(value)
    elif isinstance(value, TypeName):
        into.type = dtype_number(value)
    elif isinstance(value, str):
        into.s = value.encode()
    elif isinstance(value, bool):
        into.b = value
    elif isinstance(value, int):
        into.i = value
    elif isinstance(value, Constant):
        _encode_tensor(value, into.tensor)
    elif isinstance(value, Dimensions):
        _encode_shape(value, into.shape)
    elif isinstance(value, tuple):
        _encode_list(value, into)
    else:
        raise TypeError(f"{value!r} cannot be written as an attribute")


def _encode_list(items: tuple[object, ...], into: AttrValue) -> None:
    for function, name in zip(into.list.func, items):
        function.name = str(name)
    into.list.type[:] = [dtype_number(item) for item in items if isinstance(item, TypeName)]
    into.list.i[:] = [item for item in items if type(item) is int]
    del into.list.shape[:]
    for item in items:
        if isinstance(item, Dimensions):
            _encode_shape(item, into.list.shape.add())


def _encode_shape(shape: Shape, into: TensorShapeProto) -> None:
    into.Clear()
    into.unknown_rank = shape == ANY_SHAPE
    for size in () if shape == ANY_SHAPE else shape:
        into.dim.add(size=size)


def _encode_tensor(constant: Constant, into: TensorProto) -> None:
    into.dtype = dtype_number(constant.dtype)
    _encode_shape(constant.shape, into.tensor_shape)
    if constant.dtype == "string":
        into.string_val[:] = list(constant.strings)
    elif constant.numbers and len(constant.numbers) == 1:  # where TensorFlow puts a lone number
        getattr(into, _NUMBER_FIELDS[constant.dtype][0]).extend(constant.numbers)
    else:
        into.tensor_content = constant.content()
