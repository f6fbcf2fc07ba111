"""`import_meta_graph`: a saved model in a graph of its own, or under a scope of the caller's."""

from __future__ import annotations

import os.path
from typing import TYPE_CHECKING, Any, Callable, Mapping

import numpy as np

from tf1_restore.core.argument_types import Graph, Path, Session, Tags, TensorLike, Variable
from tf1_restore.core.errors import CheckpointError, Error, UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.options import RESTORE_OPTIONS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Action
from tf1_restore.core.signatures import takes
from tf1_restore.core.wording import did_you_mean
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.options import Options
from tf1_restore.runtime.compat import internals
from tf1_restore.runtime.compat.tensorflow_v1 import gist, tf
from tf1_restore.runtime.importing.graph_loading import GraphLoading
from tf1_restore.runtime.importing.repairing import RepairedGraph
from tf1_restore.runtime.session.initializing import (
    fill_static_tables,
    initialize,
    initialize_after_restore,
)
from tf1_restore.runtime.session.reading import fetch, open_any, require_session
from tf1_restore.runtime.variables.model import graph_or_default, in_collection, model_variables
from tf1_restore.runtime.variables.probing import uninitialized
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.fs import files
from tf1_restore.storage.graphs.graph_files import GraphFile, find_graph
from tf1_restore.storage.graphs.graph_nodes import node_name
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import for_caller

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


class ImportedModel:
    """What `import_meta_graph` gives. A `with` block closes it.

    Names are the saved graph's own, without any scope.

    Example:
        >>> with tr.import_meta_graph("run/") as model:
        ...     print(model.session.graph is model.graph, model.plan.restored)
        ...     print(len(model.global_variables), len(model.trainable_variables))
        ...     print([variable.name for variable in model.model_variables])
        ...     print(model.repairs[0].startswith("Cleared the devices"))
        True ('body/w', 'head/w')
        2 2
        ['body/w:0']
        True
    """

    def __init__(
        self,
        repaired: RepairedGraph,
        file: GraphFile,
        graph: Graph,
        prefix: str = "",
        config: Message | None = None,
    ) -> None:
        self._repaired, self._file, self._graph = repaired, file, graph
        self._prefix, self._config = prefix, config
        self._own_nodes = {prefix + node.name for node in repaired.meta.graph_def.node}
        self._session: Any = None
        self._loading: GraphLoading | None = None
        self._startup: tuple[list[str], dict[str, str]] = ([], {})
        self._restores = self._initialize_rest = self._closed = False

    @property
    def graph(self) -> Any:
        """The graph that the model lies in."""
        return self._graph

    @property
    def session(self) -> Any:
        """The model's own session, with the weights restored unless `restore=False`."""
        if self._closed:
            raise Error("The model is closed. Use it inside its `with` block.")
        if self._session is None:
            session = tf.Session(graph=self._graph, config=self._config or self._repaired.config())
            try:
                self._start(session, self._restores)
            except BaseException:
                session.close()
                raise
            self._session = session
        return self._session

    @property
    def plan(self) -> Plan:
        """The `Plan` by which the weights are restored."""
        return self._loading.plan if self._loading else Plan(Action.RESTORE, ())

    @property
    def repairs(self) -> tuple[str, ...]:
        """A line for each change that was made so that the graph would import."""
        return tuple(self._repaired.repairs)

    @property
    def global_variables(self) -> list[Any]:
        """The model's global variables, without those of a graph that it joined."""
        return self._collection(tf.GraphKeys.GLOBAL_VARIABLES)

    @property
    def trainable_variables(self) -> list[Any]:
        """The model's trainable variables."""
        return self._collection(tf.GraphKeys.TRAINABLE_VARIABLES)

    @property
    def model_variables(self) -> list[Any]:
        """The model's variables in the collection `model_variables`."""
        return self._collection(tf.GraphKeys.MODEL_VARIABLES)

    def tensor(self, name: str) -> Any:
        """Gives one of the model's tensors.

        Args:
            name: The tensor's name, where `out` means `out:0`.

        Example:
            >>> with tr.import_meta_graph("run/") as model:
            ...     x, y = model.tensor("x"), model.tensor("y")
            ...     model.session.run(y, {x: [[1, 1, 1]]}).tolist()
            [[12.0, 12.0]]
        """
        own = self._own_name(name)
        missing = self._repaired.lost.get(node_name(own))
        if missing:
            raise Error(
                f"{name} was cut away, because this TensorFlow has no op {missing}. Feed the "
                "tensors that come after it, or load the op's library before importing."
            )
        if node_name(own) in self._repaired.left_out:
            raise Error(f"{name} is left out with the training ops. Pass training_ops=True.")
        try:
            return self._graph.get_tensor_by_name(self._prefix + own + ("" if ":" in own else ":0"))
        except (KeyError, ValueError):
            names = (node.name for node in self._repaired.meta.graph_def.node)
            advice = did_you_mean(node_name(own), names)
            raise Error(f"{self._repaired.label} has no tensor {name!r}.{advice}") from None

    def value(self, name: str) -> np.ndarray:
        """Gives a variable's live value, with its partitions joined.

        Args:
            name: The variable's name.

        Example:
            >>> with tr.import_meta_graph("run/") as model:
            ...     model.value("head/w").shape
            (4, 2)
        """
        everything = model_variables(self._graph, self.global_variables)
        variables = {scoped[len(self._prefix) :]: each for scoped, each in everything.items()}
        variable = variables.get(bare(name)) or everything.get(bare(name))
        if variable is None:
            raise Error(f"There is no variable {name!r}.{did_you_mean(name, variables)}")
        return for_caller(fetch(self.session, [variable])[0], variable.entry.dtype)

    def restore(self, session: Session) -> Plan:
        """Restores the weights into a session, such as the trainer's, and gives the `Plan`.

        Args:
            session: An open session on the model's graph.

        Example:
            >>> build_model()
            >>> graph = tf.get_default_graph()
            >>> teacher = tr.import_meta_graph("run/", graph=graph, scope="teacher")
            >>> with tf.Session() as session:
            ...     len(teacher.restore(session).restored)
            2
        """
        session = require_session(session)
        if session.graph is not self._graph:
            raise UsageError("That session is on another graph. Use copy_variables instead.")
        if self._loading is None:
            self._plan(
                values_for(self._repaired, self._file, None),
                parse_options({"training_state": True}),
            )
        self._start(session, restore=True)
        return self.plan

    def close(self) -> None:
        """Closes the model's own session.

        Example:
            >>> model = tr.import_meta_graph("run/")
            >>> model.close()
        """
        self._closed = True
        if self._session is not None:
            self._session.close()

    def __repr__(self) -> str:
        return f"<ImportedModel {self._repaired.label}{': closed' * self._closed}>"

    def __enter__(self) -> ImportedModel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _plan(self, source: Source | None, options: Options) -> None:
        if source:
            self._loading = GraphLoading(
                self._repaired, self._graph, self.global_variables, self._prefix, source, options
            )

    def _start(self, session: Session, restore: bool) -> None:
        if restore and self._loading:
            self._loading.run(session)
        if self._initialize_rest:
            run = initialize_after_restore if restore else initialize
            run(session, uninitialized(session, self.global_variables))
        if not restore:
            return
        ops, assets = self._startup
        feeds = {self._prefix + name: path for name, path in assets.items()}
        if not ops:
            listed = self._graph.get_collection(tf.GraphKeys.TABLE_INITIALIZERS)
            own = [item for item in listed if node_name(item.name) in self._own_nodes]
            fill_static_tables(session, own, feeds)
            return
        try:
            session.run([self._prefix + name for name in ops], feeds)
        except tf.errors.OpError as error:
            raise CheckpointError(
                f"The variables are restored, but the SavedModel's init op failed: {gist(error)}"
            ) from error

    def _own_name(self, name: str) -> str:
        scoped = self._prefix + node_name(name) not in self._own_nodes
        return name[len(self._prefix) :] if scoped and name.startswith(self._prefix) else name

    def _collection(self, key: str) -> list[Variable]:
        return [v for v in in_collection(self._graph, key) if bare(v.name) in self._own_nodes]


@takes("initialize_rest", *RESTORE_OPTIONS, training_state=True)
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
    static ones. A table that cannot be filled is a warning. An iterator's saved position is not
    restored. A graph that was saved under a strategy gets all its replicas back.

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
        training_ops: If this is false, the optimizer with its variables and gradients, the saver,
            and all that needs them are left out, which makes a training graph's import faster.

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

        def make_input_map() -> dict[str, Any]:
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


def values_for(
    repaired: RepairedGraph, file: GraphFile, checkpoint: StoredSource | Session | Source | None
) -> Source | None:
    """The source of the graph's values; None if it needs none."""
    if checkpoint is not None:
        return open_any(checkpoint)
    collections = repaired.meta.collection_def
    has_variables = "variables" in collections and collections["variables"].bytes_list.value
    if not has_variables and not repaired.keys.loaders:
        return None
    if file.checkpoint is None:
        raise UsageError(
            f"{file.path} has variables. Say which checkpoint holds their values, with "
            "--checkpoint (Python: checkpoint=)."
        )
    return open_any(file.checkpoint)


def _prepare_to_join(repaired: RepairedGraph, graph: Graph, prefix: str) -> None:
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


def saved_model_startup(meta: Any, file: GraphFile) -> tuple[list[str], dict[str, str]]:
    """The ops that fill a SavedModel's tables, and the asset paths to feed them."""
    if not file.is_saved_model:
        return [], {}
    collections = {key: meta.collection_def[key] for key in meta.collection_def}
    keys = [key for key in ("saved_model_main_op", "legacy_init_op") if key in collections]
    ops = [name for key in keys[:1] for name in collections[key].node_list.value]
    if "__saved_model_init_op" in meta.signature_def:
        ops = [info.name for info in meta.signature_def["__saved_model_init_op"].outputs.values()]
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in collections:
        for packed in collections["saved_model_assets"].any_list.value:
            assets.append(internals.new_message("AssetFileDef").FromString(packed.value))
    folder = files.join(os.path.dirname(file.path), "assets")
    return ops, {asset.tensor_info.name: files.join(folder, asset.filename) for asset in assets}
