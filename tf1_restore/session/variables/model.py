"""A graph's variables as an index, with the parts of a partitioned one under its full name."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

from tf1_restore.core.argument_types import Graph, Variable, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import ANY_SHAPE, Entry, Shape
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.planning.catalog import Catalog
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import BaseVariable, tf
from tf1_restore.session.variables.graph_hints import GraphHints
from tf1_restore.session.variables.replicas import primary
from tf1_restore.storage.tensors.slices import Box


class ModelVariable(NamedTuple):
    """What a checkpoint stores as one tensor: a variable, or all the parts of a partitioned one.

    Attributes:
        entry: The whole tensor's shape and dtype.
        parts: Each TensorFlow variable as its user knows it, so perhaps distributed, with its place
            in the whole. That place is None for a variable that is not partitioned.
    """

    entry: Entry
    parts: list[tuple[Variable, Box | None]]


def full_name(variable: Variable) -> str:
    """Gives the name under which a variable is saved. A partition has that of the whole."""
    info = internals.slice_info(variable)
    return str(info.full_name if info else primary(variable).op.name)


def is_variable(item: object) -> bool:
    """Says whether this is a TensorFlow variable, plain or distributed."""
    return isinstance(internals.components(item)[0], BaseVariable)


def flatten(variables: Any) -> Iterator[Variable]:
    """Gives the TensorFlow variables inside lists, partitioned variables and Keras 3 wrappers."""
    inner: Any = getattr(variables, "value", None)
    if is_variable(variables) or is_variable(inner):
        variable = inner if is_variable(inner) else variables
        try:
            primary(variable).op  # noqa: B018
        except AttributeError:
            raise UsageError(
                f"{variable.name} is an eager variable. Use tf1_restore.restore_into, or build the "
                "model inside `with tf.Graph().as_default():`."
            ) from None
        yield variable
    elif isinstance(variables, Iterable) and not isinstance(variables, (str, bytes, tf.Tensor)):
        for item in variables:
            yield from flatten(item)
    else:
        raise UsageError(f"Expected variables, found {variables!r:.100}.")


def listed(variables: VarList | None) -> VarList | None:
    """Gives a caller's `variables` in a form that can be gone through more than once."""
    if variables is None or isinstance(variables, Mapping):
        return variables
    return list(flatten(variables))


def in_collection(graph: Graph, collection: str) -> list[Variable]:
    """Gives a collection's variables. In old graphs a tensor may stand for its variable there."""
    if not isinstance(collection, str):
        raise UsageError(f"A collection is named by a string, not by {collection!r}.")
    items = graph.get_collection(collection)
    if all(map(is_variable, items)):
        return list(items)
    everything = graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    by_name = {item.name: item for item in everything if is_variable(item)}
    found = (by_name.get(item.name) if isinstance(item, tf.Tensor) else item for item in items)
    return list(flatten(item for item in found if item is not None))


def global_and_local(graph: Graph) -> list[Variable]:
    keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
    listed = (item for key in keys for item in in_collection(graph, key))
    return list({item.name: item for item in listed if is_variable(item)}.values())


def model_variables(graph: Graph, chosen: VarList | None = None) -> dict[str, ModelVariable]:
    """Describes a graph's variables, under the names that a plan uses.

    `chosen` is a list of variables, a mapping from a source's names to them, or None for all.
    """
    if chosen is None:
        chosen = in_collection(graph, tf.GraphKeys.GLOBAL_VARIABLES)
    groups = chosen.items() if isinstance(chosen, Mapping) else [(None, chosen)]
    hints = GraphHints(graph)
    model: dict[str, ModelVariable] = {}
    seen = set()
    for key, group in groups:
        if isinstance(chosen, Mapping) and not isinstance(key, str):
            raise UsageError(f"The keys of `variables` must be names, and one is {key!r:.80}.")
        for variable in flatten(group):
            if variable.graph is not graph:
                raise UsageError(f"{variable.name} belongs to another graph. Pass its graph too.")
            name, info = full_name(variable), internals.slice_info(variable)
            if name not in model:
                shape = tuple(map(int, info.full_shape)) if info else static_shape(variable)
                described = hints.of(primary(variable), key, partitioned=bool(info))
                model[name] = ModelVariable(Entry(shape, dtype_of(variable), described), [])
            if model[name].entry.hints.alias != key:
                raise UsageError(f"{name} is listed under two source names. Keep one.")
            if variable.name not in seen:
                seen.add(variable.name)
                box = tuple(zip(info.var_offset, info.var_shape)) if info else None
                model[name].parts.append((variable, box))
    return model


def with_training_state(graph: Graph, collection: str) -> list[Variable]:
    """Gives a collection with its variables' slots, the optimizer's other state and the step."""
    chosen = in_collection(graph, collection)
    names, model = set(map(full_name, chosen)), model_variables(graph)
    state = (
        name
        for name, (role, owner, _) in Catalog(index_of(model)).classified.items()
        if role in TRAINING_STATE and (owner is None or owner in names)
    )
    return [*chosen, *(part for name in state for part, _ in model[name].parts)]


def index_of(model: Mapping[str, ModelVariable]) -> dict[str, Entry]:
    return {name: variable.entry for name, variable in model.items()}


def static_shape(variable: Variable) -> Shape:
    """Gives the shape that the graph knows, with -1 for a size that it does not."""
    if variable.shape.ndims is None:
        return ANY_SHAPE
    return tuple(-1 if size is None else size for size in variable.shape.as_list())


def dtype_of(variable: Variable) -> str:
    return str(primary(variable).dtype.base_dtype.name)


@contextlib.contextmanager
def building_in(graph: Graph) -> Iterator[None]:
    """Adds ops to the graph, free of the scopes, devices and dependencies that the caller is in."""
    with graph.as_default(), graph.control_dependencies(None), graph.device(None):  # noqa: SIM117
        with graph.colocate_with(None, ignore_existing=True), graph.name_scope(None):
            with graph.name_scope("tf1_restore"):
                yield


def graph_or_default(graph: Graph | None) -> Graph:
    if graph is not None and not isinstance(graph, tf.Graph):
        raise UsageError(f"Expected a tf.Graph, found {graph!r:.80}.")
    return graph or tf.get_default_graph()
