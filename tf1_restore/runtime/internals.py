"""Every use of a private part of TensorFlow. The tests run each on 1.15, 2.15 and 2.21."""

from __future__ import annotations

import importlib
from typing import Any, Callable, Sequence

from tf1_restore.runtime.tensorflow_v1 import tf

_MAX_CACHED_RUNS = 64
_MESSAGE_MODULES = {
    "AssetFileDef": "core.protobuf.meta_graph_pb2",
    "CallableOptions": "core.protobuf.config_pb2",
    "MetaGraphDef": "core.protobuf.meta_graph_pb2",
    "SavedModel": "core.protobuf.saved_model_pb2",
    "VariableDef": "core.framework.variable_pb2",
}


def _module(name: str) -> Any:
    return importlib.import_module(f"tensorflow.{name}")


def slice_info(variable: Any) -> Any:
    """Where a part lies in its partitioned variable; None for any other variable."""
    return getattr(variable, "_save_slice_info", None)


def raw_session(session: Any) -> Any:
    """The session inside a MonitoredSession, whose runs call no hooks; None for a non-session."""
    while session is not None and not isinstance(session, (tf.Session, tf.InteractiveSession)):
        session = getattr(session, "_sess", None)
    return session


def is_closed(session: Any) -> bool:
    return bool(session._closed)


def runner(session: Any, feeds: Sequence[Any], targets: Sequence[Any]) -> Callable[..., Any]:
    """A function of the fed arrays that runs the targets.

    Unlike `session.run` it can feed a tensor marked unfeedable, and a value whose shape is not
    the tensor's static shape. It checks nothing, so the plan must have.
    """
    names = (tuple(feed.name for feed in feeds), tuple(target.name for target in targets))
    cache = vars(session).setdefault("_tf1_restore_runners", {})
    if names not in cache:
        if len(cache) >= _MAX_CACHED_RUNS:
            cache.clear()
        options = new_message("CallableOptions")
        options.feed.extend(names[0])
        options.target.extend(names[1])
        cache[names] = session._make_callable_from_options(options)
    run: Callable[..., Any] = cache[names]
    return run


def op_definition(op_type: str) -> Any:
    """The OpDef; None if this TensorFlow lacks the op."""
    registry = _module("python.framework.op_def_registry")
    if hasattr(registry, "get"):
        return registry.get(op_type)
    return registry.get_registered_ops().get(op_type)


def import_scoped(meta_graph: Any, scope: str | None, input_map: Any) -> None:
    """`tf.train.import_meta_graph` without its Saver, which fails on graphs with tables."""
    module = _module("python.framework.meta_graph")
    module.import_scoped_meta_graph(meta_graph, import_scope=scope, input_map=input_map)


def convert_variables(session: Any, graph_def: Any, roots: list[str], names: set[str]) -> Any:
    """`convert_variables_to_constants`, without the deprecation notices that it logs."""
    with _module("python.util.deprecation").silence():
        return tf.graph_util.convert_variables_to_constants(session, graph_def, roots, names)


def new_message(kind: str) -> Any:
    """An empty message of TensorFlow's own, which unlike ours has every field."""
    return getattr(_module(_MESSAGE_MODULES[kind]), kind)()
