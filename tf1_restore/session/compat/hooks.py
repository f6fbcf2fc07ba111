"""Wraps private parts of TensorFlow for a whole process, to see what a trainer does.

Only `audit` and `run` use these, each in a process of its own. Nothing is ever unwrapped.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.argument_types import Operation, Session
from tf1_restore.session.compat.tensorflow_v1 import tf

_IS_TF1 = tf.__version__.startswith("1.")


class RawStep(NamedTuple):
    """One call of a session, before it runs."""

    session: Session
    wanted: Sequence[Operation]  # the ops that it runs or fetches
    feeds: Mapping[str, np.ndarray]  # by the tensors' names
    fetch_count: int
    run: Callable[[], Sequence[object]]


def wrap(owner: object, name: str, wrapper: Callable[..., object]) -> None:
    """From now on the function calls `wrapper` with the original function and its own arguments."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: object, **keywords: object) -> object:
        return wrapper(original, *args, **keywords)

    setattr(owner, name, wrapped)


def around_each_step(
    is_harmless: Callable[[Session, Iterable[Operation]], bool],
    is_our_own: Callable[[], bool],
    handle: Callable[[RawStep], Sequence[object]],
) -> None:
    """Lets `handle` run each step, and give its results, unless the step is harmless or our own.

    `is_harmless` gets the session, and the ops that the step runs without fetching them. A yes
    must hold until `handle` next runs in that session.
    """
    base = _module("client.session").BaseSession
    original = base._call_tf_sessionrun

    @functools.wraps(original)
    def run(
        session: Any,
        options: Any,
        feeds: Any,
        fetches: Any,
        targets: Any,
        metadata: Any,
    ) -> object:
        # A training loop repeats one step, so this comparison is all that the loop pays.
        if targets == session.tf1_restore_harmless_targets:
            return original(session, options, feeds, fetches, targets, metadata)
        op_of = session.graph._get_operation_by_tf_operation
        passes = is_harmless(session, map(op_of, targets))
        session.tf1_restore_harmless_targets = targets if passes else None
        if passes or is_our_own():
            return original(session, options, feeds, fetches, targets, metadata)
        tensor_of = session.graph._get_tensor_by_tf_output
        wanted = [tensor_of(each).op for each in fetches]
        wanted += map(op_of, targets)
        fed = {tensor_of(each).name: value for each, value in feeds.items()}
        proceed = functools.partial(original, session, options, feeds, fetches, targets, metadata)
        return handle(RawStep(session, wanted, fed, len(fetches), proceed))

    def compile_step(original: Any, session: Any, options: Any) -> object:
        compiled = original(session, options)
        compiled.tf1_restore_options = options
        return compiled

    def call(original: Any, compiled: Any, *args: np.ndarray, **keywords: object) -> object:
        session, options = compiled._session, compiled.tf1_restore_options
        # This package's own compiled steps refer to their session weakly.
        session = session._find() if hasattr(session, "_find") else session
        if is_harmless(session, ()) or is_our_own():
            return original(compiled, *args, **keywords)
        names = (name.partition(":")[0] for name in (*options.fetch, *options.target))
        wanted = [session.graph.get_operation_by_name(n) for n in names if not n.startswith("_")]
        fed = {session.graph.as_graph_element(n).name: v for n, v in zip(options.feed, args)}
        proceed = functools.partial(original, compiled, *args, **keywords)
        return handle(RawStep(session, wanted, fed, len(options.fetch), proceed))

    base._call_tf_sessionrun, base.tf1_restore_harmless_targets = run, None
    wrap(base, "_make_callable_from_options", compile_step)
    wrap(base._Callable, "__call__", call)


def before_what_cannot_be_followed(refuse: Callable[[str], None]) -> None:
    """Tells `refuse` of a way of training that passes through no whole step of a session."""

    def gradient(original: Any, *args: object, **keywords: object) -> object:
        if _module("framework.ops").executing_eagerly_outside_functions():
            refuse("trains eagerly, with a GradientTape or Keras's eager fit")
        return original(*args, **keywords)

    wrap(tf.GradientTape, "gradient", gradient)
    base = _module("client.session").BaseSession
    wrap(base, "partial_run_setup", lambda *_, **__: refuse("uses Session.partial_run"))


def on_checkpoint_reads(
    opened: Callable[[str], None], read: Callable[[str, str, np.ndarray], None]
) -> None:
    """Reports the path of each `CheckpointReader`, and its path, key and value for each read."""
    reader = _module(
        "pywrap_tensorflow" if _IS_TF1 else "training.py_checkpoint_reader"
    ).CheckpointReader
    paths: dict[int, str] = {}

    def construct(original: Any, self: object, path: bytes) -> None:
        original(self, path)
        paths[id(self)] = os.fsdecode(path)
        opened(paths[id(self)])

    def get_tensor(original: Any, self: object, key: str | bytes) -> object:
        value = original(self, key)
        read(paths[id(self)], os.fsdecode(key), np.asarray(value))
        return value

    wrap(reader, "__init__", construct)
    wrap(reader, "get_tensor", get_tensor)


def on_keras_file_reads(
    opened: Callable[[str], None], read: Callable[[str, str, np.ndarray], None]
) -> None:
    """The same for the weights in an `.h5`, which Keras reads with h5py."""
    if not importlib.util.find_spec("h5py"):
        return
    h5py = importlib.import_module("h5py")

    def holds_weights(file: Any) -> bool:
        return file.mode == "r" and ("layer_names" in file.attrs or "model_weights" in file)

    def construct(
        original: Any, file: Any, name: object, *args: object, **keywords: object
    ) -> None:
        original(file, name, *args, **keywords)
        if isinstance(name, (str, os.PathLike)) and holds_weights(file):
            opened(file.filename)

    def to_array(original: Any, dataset: Any, *args: object, **keywords: object) -> object:
        value = original(dataset, *args, **keywords)
        if holds_weights(dataset.file):
            read(dataset.file.filename, dataset.name, value)
        return value

    wrap(h5py.File, "__init__", construct)
    wrap(h5py.Dataset, "__array__", to_array)


def around_init_from_checkpoint(wrapper: Callable[..., object]) -> None:
    """`wrapper` gets the original function, the path and the assignment map."""
    wrap(_module("training.checkpoint_utils"), "_init_from_checkpoint", wrapper)


def around_state_file_updates(wrapper: Callable[..., object]) -> None:
    """`wrapper` gets the original function and its arguments, which begin with `save_dir`."""
    wrap(_checkpoint_management(), "update_checkpoint_state_internal", wrapper)


def around_removing_old_checkpoints(wrapper: Callable[..., object]) -> None:
    """`wrapper` gets the original function, and a pattern for some files of a checkpoint."""
    wrap(_checkpoint_management(), "_delete_file_if_exists", wrapper)


def before_each_deletion(check: Callable[[str], None]) -> None:
    """Shows `check` each path that `tf.io.gfile` is about to delete, move or replace."""
    file_io = _module("lib.io.file_io")
    calls = file_io.pywrap_tensorflow if _IS_TF1 else file_io._pywrap_file_io

    def checked(original: Any, *args: Any) -> object:
        for each in args[:2]:  # a move has two paths
            check(os.fsdecode(each))
        return original(*args)

    for name in ("DeleteFile", "DeleteRecursively", "RenameFile"):
        wrap(calls, name, checked)


def _checkpoint_management() -> object:
    """That module has moved between TensorFlow's versions."""
    return importlib.import_module(tf.train.CheckpointManager.__init__.__module__)


def _module(name: str) -> Any:
    return importlib.import_module(f"tensorflow.python.{name}")
