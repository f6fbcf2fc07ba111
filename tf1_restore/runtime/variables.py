"""A graph's variables as an index, with the parts of a partitioned one under its full name."""

from __future__ import annotations

import contextlib
from typing import Any, Iterable, Iterator, Mapping, NamedTuple

from tf1_restore.errors import UsageError
from tf1_restore.operations.request import FILTERS, parse_options
from tf1_restore.operations.selecting import select
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.index import ANY_SHAPE, Entry, Hints, Shape
from tf1_restore.planning.roles import MOVING_AVERAGE, OPTIMIZER, STEP, UPDATE_OP
from tf1_restore.runtime import internals
from tf1_restore.runtime.tensorflow_v1 import Variable, tf
from tf1_restore.storage.slices import Box


class ModelVariable(NamedTuple):
    entry: Entry
    parts: list[tuple[Any, Box | None]]  # each TensorFlow variable; the box is None for a whole


def full_name(variable: Any) -> str:
    info = internals.slice_info(variable)
    return str(info.full_name if info else variable.op.name)


def flatten(variables: Any) -> Iterator[Any]:
    """The TensorFlow variables inside lists, partitioned variables and Keras 3 wrappers."""
    inner = getattr(variables, "value", None)
    if isinstance(variables, Variable) or isinstance(inner, Variable):
        variable = inner if isinstance(inner, Variable) else variables
        try:
            variable.op  # noqa: B018
        except AttributeError:
            raise UsageError(
                f"{variable.name} is an eager variable. Build the model inside "
                "`with tf.Graph().as_default():`."
            ) from None
        yield variable
    elif isinstance(variables, Iterable) and not isinstance(variables, (str, bytes, tf.Tensor)):
        for item in variables:
            yield from flatten(item)
    else:
        raise UsageError(f"Expected variables, found {variables!r:.100}.")


def in_collection(graph: Any, collection: str) -> list[Any]:
    """Old graphs hold tensors in some collections; each stands for its variable."""
    if not isinstance(collection, str):
        raise UsageError(f"A collection is named by a string, not by {collection!r}.")
    items = graph.get_collection(collection)
    if all(isinstance(item, Variable) for item in items):
        return list(items)
    everything = graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    by_name = {item.name: item for item in everything if isinstance(item, Variable)}
    found = (by_name.get(item.name) if isinstance(item, tf.Tensor) else item for item in items)
    return list(flatten(item for item in found if item is not None))


def global_and_local(graph: Any) -> list[Any]:
    keys = (tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.LOCAL_VARIABLES)
    listed = (item for key in keys for item in in_collection(graph, key))
    return list({item.name: item for item in listed if isinstance(item, Variable)}.values())


def model_variables(graph: Any, chosen: Any = None) -> dict[str, ModelVariable]:
    """`chosen` is a list of variables, a mapping from source names to them, or None for all."""
    if chosen is None:
        chosen = in_collection(graph, tf.GraphKeys.GLOBAL_VARIABLES)
    groups = chosen.items() if isinstance(chosen, Mapping) else [(None, chosen)]
    hints = _GraphHints(graph)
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
                described = hints.of(variable, key, partitioned=bool(info))
                model[name] = ModelVariable(Entry(shape, dtype_of(variable), described), [])
            if model[name].entry._hints.alias != key:
                raise UsageError(f"{name} is listed under two source names. Keep one.")
            if variable.op.name not in seen:
                seen.add(variable.op.name)
                box = tuple(zip(info.var_offset, info.var_shape)) if info else None
                model[name].parts.append((variable, box))
    return model


def index_of(model: Mapping[str, ModelVariable]) -> dict[str, Entry]:
    return {name: variable.entry for name, variable in model.items()}


def static_shape(variable: Any) -> Shape:
    if variable.shape.ndims is None:
        return ANY_SHAPE
    return tuple(-1 if size is None else size for size in variable.shape.as_list())


def dtype_of(variable: Any) -> str:
    return str(variable.dtype.base_dtype.name)


def consumers(variable: Any) -> list[Any]:
    """The ops that take the variable itself, as opposed to its value."""
    op = variable.op
    return list(op.outputs[0].consumers()) if isinstance(op, tf.Operation) else []


@contextlib.contextmanager
def building_in(graph: Any) -> Iterator[None]:
    """Adds ops to the graph, free of the scopes, devices and dependencies that the caller is in."""
    with graph.as_default(), graph.control_dependencies(None), graph.device(None):  # noqa: SIM117
        with graph.colocate_with(None, ignore_existing=True), graph.name_scope(None):
            with graph.name_scope("tf1_restore"):
                yield


class _GraphHints:
    def __init__(self, graph: Any) -> None:
        def names(collection: str) -> set[str]:
            items = graph.get_collection(collection)
            return {item.name for item in items if hasattr(item, "name")}

        self._trainable = names(tf.GraphKeys.TRAINABLE_VARIABLES)
        self._steps = names(tf.GraphKeys.GLOBAL_STEP)
        self._averaged = names(tf.GraphKeys.MOVING_AVERAGE_VARIABLES)

    def of(self, variable: Any, alias: str | None, partitioned: bool) -> Hints:
        name = variable.name
        trainable = name in self._trainable or bool(getattr(variable, "trainable", False))
        role = STEP if name in self._steps else None if trainable else self._role_by_use(variable)
        return Hints(alias, trainable, role, partitioned)

    def _role_by_use(self, variable: Any) -> str | None:
        """Finds the slots and shadows of an optimizer or an average that has a custom name."""
        name = variable.op.name
        for op in consumers(variable):
            if UPDATE_OP.match(op.type) and op.inputs[0].op is not variable.op:
                return OPTIMIZER
            # Sparse updates have no op of their own, but lie in the optimizer's "update_" scope.
            if "Scatter" in op.type and "/update_" in op.name and _under(name, self._trainable):
                return OPTIMIZER
            if op.type.startswith("AssignSub") and _under(name, self._averaged):
                return MOVING_AVERAGE
        return None


def _under(name: str, owners: set[str]) -> bool:
    path = name.split("/")[:-1]
    return any("/".join(path[start:]) + ":0" in owners for start in range(len(path)))


def select_variables(
    graph: Any = None,
    include: Any = None,
    exclude: Any = None,
    collection: str = "trainable_variables",
    *,
    match: str = "auto",
    on_unmatched: str = "error",
) -> list[Any]:
    """The variables of a collection that the patterns take: an optimizer's `var_list`, say."""
    graph = graph_or_default(graph)
    keywords = dict(zip(FILTERS, (include, exclude, match, on_unmatched)))
    model = model_variables(graph, in_collection(graph, collection))
    if not model:
        raise UsageError(f"The graph has no variables in {collection!r}. Build the model first.")
    names = select(
        f"the collection {collection!r}",
        Catalog(index_of(model)),
        parse_options(keywords),
        elsewhere=lambda: Catalog(index_of(model_variables(graph))),
    )
    return [variable for name in names for variable, _ in model[name].parts]


def graph_or_default(graph: Any) -> Any:
    if graph is not None and not isinstance(graph, tf.Graph):
        raise UsageError(f"Expected a tf.Graph, found {graph!r:.80}.")
    return graph or tf.get_default_graph()
