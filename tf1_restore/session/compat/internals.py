"""Every use of a private part of TensorFlow. The tests run each on 1.15, 2.15 and 2.22."""

from __future__ import annotations

import contextlib
import importlib
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, ContextManager, Iterator, Mapping, Sequence, cast

from tf1_restore.core.argument_types import Named, Operation, Session, Tensor, TensorLike
from tf1_restore.session.compat.tensorflow_v1 import BaseVariable, tf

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


def slice_info(variable: object) -> Any:
    """Gives the `SaveSliceInfo` that says where a partition lies, or None for a whole variable."""
    return getattr(components(variable)[0], "_save_slice_info", None)


def components(variable: object) -> list[Any]:
    """Gives the plain variables inside the wrappers of strategies and of mixed precision."""
    # Wrappers pass unknown attributes on to what they wrap, so this looks at their own alone.
    own = getattr(variable, "__dict__", {})
    wrapped = own.get("_values") if "_distribute_strategy" in own else None
    inner = wrapped or [
        own[key] for key in ("_v", "_variable") if isinstance(own.get(key), BaseVariable)
    ]
    return [plain for each in inner for plain in components(each)] or [variable]


def replicating_strategy(variable: object) -> Any:
    """Gives the strategy under which each replica has a copy of the variable, or None."""
    own = vars(variable)
    if isinstance(own.get("_variable"), BaseVariable):
        return replicating_strategy(own["_variable"])
    return own.get("_distribute_strategy") if "_values" in own else None


def saveable(variable: Any, key: str) -> Any:
    """Wraps a replicated variable so that a Saver reads `key` into it. Call it in its scope."""
    (factory,) = variable._gather_saveables_for_checkpoint().values()
    return factory(name=key)


def resource_variable(initializer: Operation, read: Operation, **fields: object) -> Any:
    """Makes a variable of ops that are in the graph already. `fields` go to its `VariableDef`."""
    description = new_message(
        "VariableDef",
        variable_name=read.inputs[0].name,
        initializer_name=initializer.name,
        snapshot_name=read.outputs[0].name,
        is_resource=True,
        **fields,
    )
    with read.outputs[0].graph.as_default():
        module = _module("python.ops.resource_variable_ops")
        return module.ResourceVariable.from_proto(description)


def is_eager(variable: object) -> bool:
    return not getattr(components(variable)[0], "_in_graph_mode", True)


def declares_inputs(model: object) -> bool:
    """Says whether a Keras model was built from its inputs, and is not subclassed.

    On 1.15 a subclassed model has `inputs` too, left over from an earlier trace.
    """
    return bool(getattr(model, "inputs", None)) and getattr(model, "_is_graph_network", True)


def eagerly() -> ContextManager[None]:
    """Gives a context in which eager variables can be used, even inside a default graph."""
    return _module("python.eager.context").eager_mode()


def raw_session(session: object) -> Session | None:
    """Gives the session inside a MonitoredSession, whose runs call no hooks, or None if none."""
    while session is not None and not isinstance(session, (tf.Session, tf.InteractiveSession)):
        session = getattr(session, "_sess", None)
    return cast("Session | None", session)


def server_address(session: Any) -> str:
    """Gives a raw session's target, which is empty if it runs in this process."""
    return session.sess_str


def is_closed(session: Any) -> bool:
    return bool(session._closed)


@contextlib.contextmanager
def taking_in_the_graph(session: Any) -> Iterator[None]:
    """Lets the session take in the graph's new ops while the block runs.

    Its next run would do so first, and for a training graph that takes longer than planning.
    """
    with ThreadPoolExecutor(1) as background:
        if not server_address(session):  # an error in the block must not wait for a cluster
            background.submit(session._extend_graph)  # its own error comes again with the next run
        yield


def before_each_run(
    session: Any, see: Callable[[Sequence[Operation], Sequence[Tensor]], None] | None
) -> None:
    """Shows `see` the wanted ops and the fed tensors of each step of this session. None ends that.

    Every step passes through one of two methods, and one that is compiled is shown only then.
    """
    own, kind, graph = vars(session), type(session), session.graph
    if see is None:
        own.pop("_call_tf_sessionrun", None)
        own.pop("_make_callable_from_options", None)
        return
    itself = weakref.ref(session)  # a cycle would keep the session's memory alive

    def run(options: Any, feeds: Any, fetches: Any, targets: Any, metadata: Any) -> Any:
        wanted = [graph._get_tensor_by_tf_output(output).op for output in fetches]
        wanted += map(graph._get_operation_by_tf_operation, targets)
        see(wanted, [graph._get_tensor_by_tf_output(output) for output in feeds])
        return kind._call_tf_sessionrun(itself(), options, feeds, fetches, targets, metadata)

    def compile_run(options: Any) -> Any:
        compiled = kind._make_callable_from_options(itself(), options)
        names = (name.partition(":")[0] for name in (*options.fetch, *options.target))
        # The nodes whose names begin with "_" are added for the run, as `_compile` explains.
        wanted = [graph.get_operation_by_name(n) for n in names if not n.startswith("_")]
        see(wanted, list(map(graph.as_graph_element, options.feed)))
        return compiled

    own.update(_call_tf_sessionrun=run, _make_callable_from_options=compile_run)


def runner(
    session: Session,
    feeds: Sequence[Named],
    targets: Sequence[Named],
    fetches: Sequence[Named] = (),
) -> Callable[..., Any]:
    """Compiles a function of the fed arrays that runs the targets, and returns the fetches.

    Unlike `session.run` it can feed a tensor marked unfeedable, and a value whose shape is not
    the tensor's static shape. It checks nothing, so the plan must have. A fetched array may be
    a variable's own memory.
    """
    names = tuple(tuple(each.name for each in group) for group in (feeds, targets, fetches))
    cache = vars(session).setdefault("_tf1_restore_runners", {})
    if names not in cache:
        if len(cache) >= _MAX_CACHED_RUNS:
            cache.clear()
        cache[names] = _compile(session, *names)
        cache[names]._session = _WeakSession(session)
    run: Callable[..., Any] = cache[names]
    return run


class _WeakSession:
    """Stands in for the session of a cached run, which a cycle would otherwise keep alive."""

    def __init__(self, session: Session) -> None:
        self._find = weakref.ref(session)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._find(), name, None)


def _compile(
    session: Any, feeds: Sequence[str], targets: Sequence[str], fetches: Sequence[str]
) -> Any:
    """Compiles the run without Grappler, which takes many times longer than moving the values.

    No option turns Grappler off for one run. But it passes over a run with a target that is not
    in the graph, and the node that carries a feed or a fetch is added only after its turn.
    """
    options = new_message("CallableOptions", feed=feeds, target=targets, fetch=fetches)
    # TensorFlow 1 passes over runs with feeds like ours anyway, and does not check targets first.
    if (feeds or fetches) and not tf.__version__.startswith("1."):
        tensor = (feeds or fetches)[0].replace(":", "_")
        local, remote = ("_arg", "_recv") if feeds else ("_retval", "_send")
        options.target.append(f"{remote}_{tensor}" if session.sess_str else f"{local}_{tensor}_0")
        try:
            return session._make_callable_from_options(options)
        except tf.errors.NotFoundError:  # a TensorFlow that gives that node another name
            options.target.pop()
    return session._make_callable_from_options(options)


def op_definition(op_type: str) -> Any:
    """Gives the `OpDef`, or None if this TensorFlow lacks the op."""
    registry = _module("python.framework.op_def_registry")
    if hasattr(registry, "get"):
        return registry.get(op_type)
    return registry.get_registered_ops().get(op_type)


def import_scoped(
    meta_graph: Any, scope: str | None, input_map: Mapping[str, TensorLike] | None
) -> None:
    """`tf.train.import_meta_graph` without its Saver, which fails on graphs with tables."""
    module = _module("python.framework.meta_graph")
    module.import_scoped_meta_graph(meta_graph, import_scope=scope, input_map=input_map)


def tensor_info(tensor: Any) -> Any:
    """`build_tensor_info`, without the deprecation notice that it logs."""
    with _module("python.util.deprecation").silence():
        return tf.saved_model.build_tensor_info(tensor)


def python_call_token(function: Callable[..., object]) -> bytes:
    """Gives a token by which a `PyFunc` node calls the function while the default graph lives."""
    with _module("python.util.deprecation").silence():
        return bytes(tf.py_func(function, [], []).get_attr("token"))


def new_message(kind: str, **fields: Any) -> Any:
    """Makes a message of TensorFlow's own, which unlike ours has every field."""
    return getattr(_module(_MESSAGE_MODULES[kind]), kind)(**fields)
