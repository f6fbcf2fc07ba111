"""The values of the variables that an export needs."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from tf1_restore.core.argument_types import Session, Variable
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import PlanError, with_fix
from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.passes.side_effects import nodes_that_reach_out
from tf1_restore.graph.savers import swapped_keys
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.roles.classify import OTHER_SHADOWS, SHADOW
from tf1_restore.session.compat import internals
from tf1_restore.session.compat.tensorflow_v1 import gist, tf, unoptimized
from tf1_restore.session.importing.graph_loading import GraphLoading
from tf1_restore.session.importing.stored_state import values_for
from tf1_restore.session.variables.assigning import feedable
from tf1_restore.session.variables.model import full_name, global_and_local
from tf1_restore.session.variables.reading import (
    SessionSource,
    require_initialized,
    require_session,
)
from tf1_restore.session.variables.replicas import all_copies, copies
from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.source import Source
from tf1_restore.tools.export.export_graph import ExportGraph


def variables_of(export: ExportGraph) -> list[Variable]:
    """Those that the original needs for the outputs, each with all of its partitions."""
    everything, needed = global_and_local(export.imported), _needed(export)
    unlisted = needed - {copy.op.name for copy in all_copies(everything)}
    if unlisted:
        raise Error(
            f"No checkpoint or collection holds the variables {first_few(sorted(unlisted))}."
        )
    used = {full_name(v) for v in everything if any(c.op.name in needed for c in copies(v))}
    return [variable for variable in everything if full_name(variable) in used]


class Weights:
    """Reads them from the checkpoint or the session, as a restore into the graph would."""

    def __init__(
        self,
        export: ExportGraph,
        variables: Sequence[Variable],
        source: object,
        checkpoint: StoredSource | Session | None,
    ) -> None:
        """Opens their source, and reads no value yet."""
        self._export, self._variables = export, variables
        given: StoredSource | Session | Source | None = checkpoint
        if internals.raw_session(source) is not None and checkpoint is None:
            given = SessionSource(require_session(source), map(full_name, variables))
        self._source = values_for(export.repaired, export.file, given) if variables else None
        paths = [*export.assets.values(), *export.files_read().values()]
        inputs.report(*map(files.absolute, filter(str.strip, paths)))  # TensorFlow opens these
        self.notes: list[str] = []

    def load(self, ema: bool) -> dict[str, np.ndarray]:
        """Gives the values, by node."""
        export, needed = self._export, _needed(self._export)
        loading = self._source and self._loading(self._source, ema, bool(export.initializers))
        wanted = {v.op.name: v for v in all_copies(self._variables) if v.op.name in needed}
        if loading and not export.initializers and loading.is_plain:
            read = loading.transfer.values()
            if all(v.name in read for v in wanted.values()):  # then no session is needed
                return {name: feedable(read[v.name], v.dtype) for name, v in wanted.items()}
        with tf.Session(
            graph=export.imported, config=unoptimized(export.repaired.config())
        ) as session:
            if loading:
                self._restore(loading, session)
            if export.initializers:
                self._run(session, export.initializers)
            try:
                read = session.run(
                    {n: session.graph.as_graph_element(v) for n, v in wanted.items()}
                )
            except tf.errors.OpError:
                require_initialized(session, list(wanted.values()), "Name their initializer nodes.")
                raise
        return {n: np.asarray(v, object if isinstance(v, bytes) else None) for n, v in read.items()}

    def _loading(self, source: Source, ema: bool, has_initializers: bool) -> GraphLoading:
        repaired, variables = self._export.repaired, self._variables
        # What the checkpoint lacks may come from an initializer. `load` reports what does not.
        on_missing = "skip" if has_initializers and not ema else "error"
        keys = repaired.keys.variables
        swapped = swapped_keys(keys)
        if ema:  # the plan then finds the averages as it does for any model
            keys.update({name: name for name in swapped})
        # A graph that was made for evaluation may have a saver that reads the averages already.
        weights = (v.op.name for v in variables if not SHADOW.search(full_name(v)))
        reads_averages = any(SHADOW.search(bare(keys.get(name, ""))) for name in weights)
        options = parse_options(
            {"training_state": True, "ema": ema and not reads_averages, "on_missing": on_missing}
        )
        names = {variable.op.name for variable in variables}
        repaired.keys.loaders[:] = [
            each for each in repaired.keys.loaders if each.variable in names
        ]
        try:
            loading = GraphLoading(
                repaired, self._export.imported, variables, "", source, options, for_an_export=True
            )
        except PlanError as error:
            fix = "Give the checkpoint that belongs to this graph, or make one with rewrite."
            if options.settings["ema"]:
                fix = (
                    "If only some weights are averaged, take the output of `rewrite --ema "
                    f"--on_missing=skip`, without ema.\n{OTHER_SHADOWS}"
                )
            raise PlanError(with_fix(error.plan, fix)) from None
        taken = set(map(bare, loading.plan.origins.values()))
        if ema and not swapped and not any(map(SHADOW.search, taken)):
            raise UsageError(f"{source.label} has no moving averages of these variables.")
        unused = (name for name in map(bare, source.index) if name not in taken)
        averaged = {SHADOW.sub("", name) for name in unused if SHADOW.search(name)} & taken
        trained = averaged.intersection(map(full_name, _trainable(self._export)))
        if trained and not ema:
            self.notes.append(
                f"There are moving averages of {counted(len(trained), 'weight')}, which are not "
                "used. To take them, add --ema (Python: ema=True)."
            )
        return loading

    def _restore(self, loading: GraphLoading, session: Session) -> None:
        try:
            loading.run(session)
        except tf.errors.OpError as error:
            if "Cudnn" not in error.message:
                raise
            raise Error(
                "cuDNN keeps a layer's weights in a form that only a GPU can make. Do this on a "
                "machine with a GPU. For a model that runs on a CPU, build it with "
                "CudnnCompatibleLSTMCell or CudnnCompatibleGRUCell, restore into that, and give "
                "its session."
            ) from error

    def _run(self, session: Session, initializers: Sequence[str]) -> None:
        needed = self._export.whole.ancestors(map(bare, initializers))
        for name, op in nodes_that_reach_out(self._export.whole).items():
            if name in needed:
                raise Error(
                    f"The initializer nodes need {name}, and a {op} is never run. Run them in a "
                    "session of your own, and give that session."
                )
        try:
            session.run([bare(name) for name in initializers], self._export.constants)
        except (tf.errors.OpError, ValueError, KeyError) as error:
            raise Error(f"Cannot run {first_few(initializers)}: {gist(error)}") from error


def _needed(export: ExportGraph) -> set[str]:
    return {node.name for node in export.reference.variable_nodes()}


def _trainable(export: ExportGraph) -> list[Variable]:
    return list(export.imported.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES))
