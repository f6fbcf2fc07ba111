"""`import_meta_graph`: a saved model in a graph of its own, or under a scope of the caller's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Mapping

from tf1_restore.core.argument_types import Graph, Path, Session, Tags, TensorLike
from tf1_restore.core.errors import UsageError
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.importing.imported_model import ImportedModel
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.importing.stored_state import saved_model_startup, values_for
from tf1_restore.session.variables.model import graph_or_default
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.graphs.graph_files import find_graph
from tf1_restore.storage.opening import StoredSource

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from numpy.typing import ArrayLike
    from typing_extensions import TypeAlias, Unpack

    from tf1_restore.core.options import RestoreKeywords

InputMap: TypeAlias = "Mapping[str, TensorLike | ArrayLike]"

# An imported model must not take over the training loop of the graph that it joins.
_LOOP_COLLECTIONS = (
    "global_step global_step_read_op_cache train_op savers init_op local_init_op ready_op "
    "ready_for_local_init_op summary_op saved_model_main_op legacy_init_op"
).split()


def import_meta_graph(
    path: Path,
    *,
    restore: bool = True,
    checkpoint: StoredSource | Session | None = None,
    tags: Tags = None,
    input_map: InputMap | Callable[[], InputMap] | None = None,
    config: Message | None = None,
    graph: Graph | None = None,
    scope: str | None = None,
    initialize_rest: bool = False,
    training_ops: bool = True,
    **options: Unpack[RestoreKeywords],
) -> ImportedModel:
    """Imports a saved graph, repaired if need be, restores it, and gives an `ImportedModel`.

    It restores by the keys of the graph's own saver, mutable lookup tables included, and fills the
    static ones. One that cannot be filled stays empty, and a look-up in it fails. An iterator's
    saved position is not restored. A graph that was saved under a strategy gets all its replicas
    back.

    Imported variables stay trainable, and keep their optimizer's slots. So give a new optimizer a
    `var_list` without them. To train them, give it another `name`, because TensorFlow refuses a
    second `w/Adam`.

    These repairs are made, and listed in the model's `repairs`:

    - Device pins are cleared. Stale `_output_shapes` and odd version strings are removed.
    - Collection entries that name no node are dropped. The `trainable` marks are kept.
    - An op that this TensorFlow lacks gives way to placeholders, so the model runs when it is fed
      at or past that op. Where no placeholder can stand in, what depends on the op is cut too.
      Variables always stay. On 1.15, import the op's `tf.contrib` module first to keep it.

    Args:
        path: A meta graph or its checkpoint, a SavedModel, or a frozen graph.
        restore: If this is false, only the graph is imported, and no data file is needed.
            `model.restore(session)` loads the weights later.
        checkpoint: The weights, if they do not lie beside the graph.
        tags: Which graph of a SavedModel to take. By default it is the only one, or else `serve`.
        input_map: Tensors that replace the named ones, whose graph is then imported into. It may
            also be a function that builds them in the new graph and gives that mapping.
        config: The `tf.ConfigProto` of the model's session.
        graph: The graph to import into. By default the model gets its own.
        scope: The scope to import under. There the model's variables have their own storage, and
            its global step, train op, savers and init ops stay out of the collections.
        initialize_rest: Initialize whatever has no value afterwards.
        training_ops: If this is false, the optimizer with its variables and gradients, the saver,
            and all that needs them are left out, which makes a training graph's import faster.
        **options: Options from docs/options.md. Here `training_state` is on by default.

    Example:
        >>> with tr.import_meta_graph("run/", input_map=lambda: {"x": tf.ones([1, 3])}) as model:
        ...     model.session.run(model.tensor("y")).tolist()
        [[12.0, 12.0]]
    """
    file = find_graph(path)
    parsed = parse_options({"training_state": True, **options})
    if not restore and (options or checkpoint is not None):
        raise UsageError("With restore=False, a checkpoint and filters would have no effect.")
    if not isinstance(config, (tf.ConfigProto, type(None))):
        raise UsageError(f"config must be a tf.ConfigProto, not {config!r:.80}.")
    with collector_paused():
        repaired = RepairedGraph.read(file, tags)
        if not training_ops:
            repaired.leave_out_training()
        startup = saved_model_startup(repaired.meta, file)
        source = values_for(repaired, file, checkpoint) if restore else None
        if graph is None and isinstance(input_map, Mapping):
            graph = next((t.graph for t in input_map.values() if isinstance(t, tf.Tensor)), None)
        scope = (scope or "").strip("/")
        prefix = f"{scope}/" if scope else ""

        def make_input_map() -> dict[str, TensorLike]:
            mapping = input_map() if callable(input_map) else input_map or {}
            try:
                return {name: tf.convert_to_tensor(value) for name, value in mapping.items()}
            except (AttributeError, TypeError, ValueError) as error:
                raise UsageError(f"input_map must map names to tensors: {error}") from error

        if graph is not None:
            graph = graph_or_default(graph)
            _prepare_to_join(repaired, graph, prefix)
            if "unbound_inputs" not in repaired.meta.collection_def:
                # A rehearsal, so that a failure leaves the caller's graph as it was.
                ImportedModel(repaired, file, repaired.new_graph())._plan(source, parsed)
            with graph.as_default():
                repaired.import_into(graph, scope or None, make_input_map() or None)
        model = ImportedModel(
            repaired,
            file,
            graph or repaired.new_graph(make_input_map, scope or None),
            prefix,
            config,
        )
        model._restores, model._initialize_rest, model._startup = restore, initialize_rest, startup
        model._plan(source, parsed)
        if graph is None:
            model.session  # noqa: B018  (a damaged checkpoint fails here, not at first use)
        return model


def _prepare_to_join(repaired: RepairedGraph, graph: Graph, prefix: str) -> None:
    """Refuses names that the caller's graph has, and keeps the two models' state apart."""
    meta = repaired.meta
    if graph.finalized:
        raise UsageError("The graph is finalized. Import before the session is created.")
    existing = {op.name.lower() for op in graph.get_operations()}
    if prefix:
        taken = graph.unique_name(prefix[:-1], mark_as_used=False).rpartition("/")[2]
        in_use = taken != prefix[:-1].rpartition("/")[2]
        if in_use or any(f"{name}/".startswith(prefix.lower()) for name in existing):
            raise UsageError(f"The scope {prefix[:-1]!r} is in use. Choose another.")
    elif any(node.name.lower() in existing for node in meta.graph_def.node):
        raise UsageError("The graph has some of these names already. Import under a scope.")
    if not prefix:
        return
    for node in meta.graph_def.node:
        # Two variables with one shared_name are one variable, whatever their nodes are called.
        if "shared_name" in node.attr and node.attr["shared_name"].s:
            node.attr["shared_name"].s = prefix.encode() + node.attr["shared_name"].s
    for key in _LOOP_COLLECTIONS:
        if key in meta.collection_def:
            del meta.collection_def[key]
