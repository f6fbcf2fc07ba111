"""The types of what callers pass in, and of TensorFlow's objects.

TensorFlow ships no types, so each protocol lists the members that this package relies on. What a
caller gets back from TensorFlow stays `Any`, so that all its other members can be used.
"""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING, Any, Callable, ContextManager, Iterable, Mapping, Sequence

if TYPE_CHECKING:
    from typing_extensions import Protocol, TypeAlias
else:
    Protocol = object  # Python 3.7 has none

Path: TypeAlias = "str | bytes | PathLike[str] | PathLike[bytes]"
Patterns: TypeAlias = "str | Iterable[str] | None"
Tags: TypeAlias = "str | Iterable[str] | None"


class Graph(Protocol):
    """A `tf.Graph`."""

    @property
    def finalized(self) -> bool: ...
    @property
    def version(self) -> int: ...
    def as_default(self) -> ContextManager[Any]: ...
    def as_graph_element(self, obj: Any) -> Any: ...
    def colocate_with(self, op: Any, ignore_existing: bool = ...) -> ContextManager[Any]: ...
    def control_dependencies(self, control_inputs: Any) -> ContextManager[Any]: ...
    def device(self, device_name_or_function: Any) -> ContextManager[Any]: ...
    def get_collection(self, name: str) -> list[Any]: ...
    def get_operation_by_name(self, name: str) -> Any: ...
    def get_operations(self) -> list[Any]: ...
    def get_tensor_by_name(self, name: str) -> Any: ...
    def name_scope(self, name: str | None) -> ContextManager[Any]: ...
    def unique_name(self, name: str, mark_as_used: bool = ...) -> str: ...


class Session(Protocol):
    """A `tf.Session`, an `InteractiveSession` or a `MonitoredSession`."""

    @property
    def graph(self) -> Graph: ...
    def run(
        self, fetches: Any, feed_dict: Any = ..., options: Any = ..., run_metadata: Any = ...
    ) -> Any: ...


class Named(Protocol):
    """A tensor, an op or a `tf.VariableScope`, which stands for its name."""

    @property
    def name(self) -> str: ...


class TensorLike(Named, Protocol):
    """A tensor or any kind of variable, be it partitioned, distributed or Keras's."""

    @property
    def dtype(self) -> Any: ...
    @property
    def shape(self) -> Any: ...


class Variable(TensorLike, Protocol):
    """One `tf.Variable` of a graph."""

    @property
    def device(self) -> str: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def initializer(self) -> Any: ...
    @property
    def op(self) -> Any: ...
    @property
    def aggregation(self) -> Any: ...
    def assign(self, value: Any, *, read_value: bool = ...) -> Any: ...
    def read_value(self) -> Any: ...
    def value(self) -> Any: ...


class DType(Named, Protocol):
    """A `tf.DType`. That of a ref variable differs from its `base_dtype`."""

    @property
    def base_dtype(self) -> DType: ...
    @property
    def as_numpy_dtype(self) -> type: ...


class Operation(Named, Protocol):
    """A `tf.Operation`."""

    @property
    def type(self) -> str: ...
    @property
    def inputs(self) -> Sequence[Tensor]: ...
    @property
    def outputs(self) -> Sequence[Tensor]: ...
    @property
    def control_inputs(self) -> Sequence[Operation]: ...
    @property
    def op_def(self) -> Any: ...
    @property
    def traceback(self) -> Sequence[Sequence[object]]: ...
    def get_attr(self, name: str) -> Any: ...


class Tensor(TensorLike, Protocol):
    """A `tf.Tensor` of a graph."""

    @property
    def graph(self) -> Graph: ...
    @property
    def op(self) -> Operation: ...
    @property
    def value_index(self) -> int: ...
    def consumers(self) -> list[Operation]: ...


class Saver(Protocol):
    """A `tf.train.Saver`. This package replaces `save` and `restore` on some instances."""

    save: Callable[..., object]
    restore: Callable[..., None]

    @property
    def last_checkpoints(self) -> list[str]: ...
    def recover_last_checkpoints(self, checkpoint_paths: list[str]) -> None: ...


class Scaffold(Protocol):
    """A `tf.train.Scaffold`."""

    @property
    def local_init_op(self) -> Operation | None: ...


class Model(Named, Protocol):
    """A Keras model or layer, or a `tf.Module`."""

    @property
    def variables(self) -> Sequence[Any]: ...


class Array(Protocol):
    """A NumPy array, or anything that turns into one."""

    def __array__(self) -> object: ...


SampleValue: TypeAlias = "Array | Sequence[object] | float"
Sample: TypeAlias = "Path | SampleValue | Mapping[Any, SampleValue]"
Names: TypeAlias = "str | Named | Sequence[str | Named] | None"
Variables: TypeAlias = "TensorLike | Iterable[TensorLike | Iterable[TensorLike]]"
VarList: TypeAlias = "Variables | Mapping[str, Variables]"
