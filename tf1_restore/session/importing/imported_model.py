"""`ImportedModel`: an imported graph with its session and its weights."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import CheckpointError, Error, UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Action
from tf1_restore.core.wording import did_you_mean
from tf1_restore.graph.nodes import node_name
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.options import Options
from tf1_restore.session.compat.tensorflow_v1 import gist, tf
from tf1_restore.session.importing.graph_loading import GraphLoading
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.importing.stored_state import values_for
from tf1_restore.session.restore.watching import unwatched, watch
from tf1_restore.session.variables.initializing import (
    fill_static_tables,
    initialize,
    initialize_after_restore,
)
from tf1_restore.session.variables.model import in_collection, model_variables
from tf1_restore.session.variables.probing import uninitialized
from tf1_restore.session.variables.reading import fetch, require_session
from tf1_restore.storage.graphs.graph_files import GraphFile
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import for_caller

if TYPE_CHECKING:
    from google.protobuf.message import Message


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
        # A SavedModel's init ops, and the paths of the assets that they are fed.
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
        return f"<ImportedModel {self._repaired.label}{': closed' if self._closed else ''}>"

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
        """Gives the model its values in a session, and then guards them as a `Restorer` does."""
        with unwatched(session):
            self._give_values(session, restore)
        if restore and self._loading:
            watch(session, self._loading.transfer.weights())

    def _give_values(self, session: Session, restore: bool) -> None:
        """Restores, initializes the rest, and runs a SavedModel's init ops or fills the tables."""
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
        """Gives the name in the saved graph, for one that may have the import's scope too."""
        scoped = self._prefix + node_name(name) not in self._own_nodes
        return name[len(self._prefix) :] if scoped and name.startswith(self._prefix) else name

    def _collection(self, key: str) -> list[Variable]:
        return [v for v in in_collection(self._graph, key) if bare(v.name) in self._own_nodes]
