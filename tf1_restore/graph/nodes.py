"""A node of a graph, the name of a tensor, and the few ops that passes put into a graph."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.core.index import ANY_SHAPE, Shape
from tf1_restore.graph.attributes import (
    Constant,
    Dimensions,
    FunctionName,
    TypeName,
    decode,
    shape_of,
)
from tf1_restore.graph.protos import NodeDef


class TensorId(NamedTuple):
    """One output of a node. As a string it is TensorFlow's `node:0`."""

    node: str
    output: int = 0

    @staticmethod
    def parse(reference: str) -> TensorId:
        name, _, number = reference.partition(":")
        return TensorId(name, int(number) if number.isdecimal() else 0)

    @property
    def short_name(self) -> str:
        """Without `:0`."""
        return str(self) if self.output else self.node

    def __str__(self) -> str:
        return f"{self.node}:{self.output}"


def node_name(reference: str) -> str:
    """The node behind `x`, `x:1` or `^x`."""
    return reference.lstrip("^").partition(":")[0]


class Inlined(NamedTuple):
    """Where a node of a flattened graph lies in the graph itself."""

    call: Node
    function: str
    name: str


@dataclass(eq=False, repr=False)
class Node:
    """One op. It never changes, so graphs share nodes: a pass puts a new node in its place."""

    name: str
    op: str
    inputs: tuple[TensorId, ...] = ()
    controls: tuple[str, ...] = ()  # the nodes that it waits for
    # Few attributes are ever asked for, so they stay in the NodeDef that the node was read from.
    stored: NodeDef = None
    overrides: Mapping[str, object] = field(default_factory=dict)  # None removes an attribute
    next_value: TensorId | None = None  # of a loop's state, in a flattened graph
    inlined: Inlined | None = None

    def __repr__(self) -> str:
        return f"<{self.op} {self.name}>"

    def attribute(self, key: str) -> object:
        """A value as `attributes.py` describes it, or None."""
        if key in self.overrides:
            return self.overrides[key]
        if self.stored is None or key not in self.stored.attr:
            return None
        return decode(self.stored.attr[key])

    def attribute_names(self) -> list[str]:
        return sorted({*(() if self.stored is None else self.stored.attr), *self.overrides})

    def listed(self, key: str) -> tuple[object, ...]:
        """An attribute that is a list. It is empty if the node lacks it."""
        value = self.attribute(key)
        return value if isinstance(value, tuple) else ()

    def function_attributes(self) -> dict[str, FunctionName | tuple[FunctionName, ...]]:
        """The attributes that name a function, or several."""
        found: dict[str, FunctionName | tuple[FunctionName, ...]] = {}
        for key, stored in () if self.stored is None else self.stored.attr.items():
            if stored.func.name:
                found[key] = FunctionName(self.attribute(key))
            elif stored.list.func:
                found[key] = tuple(map(FunctionName, self.listed(key)))
        return found

    @property
    def tensor(self) -> TensorId:
        """Its first output."""
        return TensorId(self.name)

    @property
    def dtype(self) -> str:
        """The dtype that a variable, a placeholder or a plain op states. It may be empty."""
        return str(self.attribute("dtype") or self.attribute("T") or "")

    @property
    def shape(self) -> Shape:
        """The shape that a variable or a placeholder states."""
        shape = self.attribute("shape")
        return tuple(shape) if isinstance(shape, Dimensions) else ANY_SHAPE

    def recorded_shape(self, output: int) -> Shape:
        """What the graph says of one output's shape."""
        if self.op.startswith("Placeholder"):
            return self.shape
        for key in ("_output_shapes", "output_shapes"):
            if key in self.overrides:
                shapes = [each for each in self.listed(key) if isinstance(each, Dimensions)]
                if output < len(shapes):
                    return tuple(shapes[output])
            elif self.stored is not None and key in self.stored.attr:
                stored = self.stored.attr[key].list.shape  # an `Unpack` may have thousands
                if output < len(stored):
                    return shape_of(stored[output])
        return ANY_SHAPE

    @property
    def constant(self) -> Constant | None:
        value = self.attribute("value") if self.op == "Const" else None
        return value if isinstance(value, Constant) else None

    @property
    def numbers(self) -> tuple[float, ...] | None:
        """The values of a small constant."""
        constant = self.constant
        return constant.numbers if constant else None

    @property
    def is_channels_first(self) -> bool:
        return str(self.attribute("data_format")).startswith("NC")

    @property
    def needs(self) -> list[str]:
        """The nodes that must run before it, for their data or as control inputs."""
        return [*(name for name, _ in self.inputs), *self.controls]

    @property
    def calls_around(self) -> list[Node]:
        """The calls, branches and loops that it was inlined from, outermost first."""
        return [*self.inlined.call.calls_around, self.inlined.call] if self.inlined else []

    @property
    def outer_name(self) -> str:
        """The node that holds it in the graph as it was before flattening."""
        return self.calls_around[0].name if self.inlined else self.name

    def with_inputs(self, inputs: Iterable[TensorId]) -> Node:
        # `replace` would double the time that reading a large graph takes.
        return Node(
            self.name,
            self.op,
            tuple(inputs),
            self.controls,
            self.stored,
            self.overrides,
            self.next_value,
            self.inlined,
        )

    def with_attributes(self, **attributes: object) -> Node:
        return replace(self, overrides={**self.overrides, **attributes})


def new_node(
    name: str,
    op: str,
    inputs: Iterable[TensorId] = (),
    controls: Iterable[str] = (),
    **attributes: object,
) -> Node:
    return Node(name, op, tuple(inputs), tuple(controls), overrides=attributes)


def identity(name: str, tensor: TensorId, dtype: str, controls: Iterable[str] = ()) -> Node:
    return new_node(name, "Identity", [tensor], controls, T=TypeName(dtype))


def identity_n(
    name: str, tensors: Sequence[TensorId], dtypes: Iterable[str], controls: Iterable[str] = ()
) -> Node:
    """Hands several tensors on. Without any, it is a `NoOp`."""
    if not tensors:
        return new_node(name, "NoOp", (), controls)
    return new_node(name, "IdentityN", tensors, controls, T=tuple(map(TypeName, dtypes)))


def placeholder(name: str, dtype: str, shape: Shape = ANY_SHAPE) -> Node:
    return new_node(name, "Placeholder", dtype=TypeName(dtype), shape=Dimensions(shape))


def const(name: str, value: Constant, controls: Iterable[str] = ()) -> Node:
    return new_node(name, "Const", (), controls, dtype=TypeName(value.dtype), value=value)


def resource_variable(name: str, dtype: str, shape: Shape) -> Node:
    return new_node(
        name, "VarHandleOp", dtype=TypeName(dtype), shape=Dimensions(shape), shared_name=name
    )


def passing_on(node: Node, position: int = 0) -> Node:
    """The node as an `Identity` of one of its inputs."""
    return identity(node.name, node.inputs[position], node.dtype, node.controls)
