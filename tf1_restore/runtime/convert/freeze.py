"""`freeze`: merges a graph and its weights, and proves the result before writing it."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from tf1_restore.core.argument_types import Graph, Names, Path, Patterns, Session, Tags, Variable
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.names import bare
from tf1_restore.core.plan.plan import PlanError, with_fix
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.signatures import takes
from tf1_restore.core.wording import first_few, size_text
from tf1_restore.operations.arguments.accepting import accept_findings, select
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import resolve
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.roles.classify import OTHER_SHADOWS, SHADOW
from tf1_restore.runtime.compat import internals
from tf1_restore.runtime.compat.tensorflow_v1 import gist, tf
from tf1_restore.runtime.convert.freeze_comparison import compare, unoptimized
from tf1_restore.runtime.convert.graph_editing import variable_behind
from tf1_restore.runtime.convert.inference_graph import InferenceGraph, name_list
from tf1_restore.runtime.importing.graph_loading import GraphLoading
from tf1_restore.runtime.importing.import_meta_graph import saved_model_startup, values_for
from tf1_restore.runtime.importing.repairing import RepairedGraph
from tf1_restore.runtime.session.reading import SessionSource, require_initialized, require_session
from tf1_restore.runtime.variables.model import (
    dtype_of,
    full_name,
    global_and_local,
    index_of,
    model_variables,
    static_shape,
)
from tf1_restore.runtime.variables.replicas import all_copies, copies
from tf1_restore.storage.atomic.staging import check_new_file, new_file, output_file
from tf1_restore.storage.checkpoint.state_file import STATE_FILE
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.graphs.graph_files import GraphFile, find_graph
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS, by_name, called_functions
from tf1_restore.storage.graphs.repairs import forget_shapes
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.dtypes import byte_size

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from numpy.typing import ArrayLike

_log = logging.getLogger("tf1_restore")


@dataclass(frozen=True, eq=False)
class Frozen:
    """What `freeze` gives.

    Attributes:
        graph_def: The frozen `tf.GraphDef`.
        inputs: The names of its placeholders.
        outputs: The names of its outputs.
        compared: Whether it was run beside the original.
        comparison: What that run showed, or why there was none.
        warnings: What may surprise its user, such as dropout that remains.
        repairs: A line for each change that was made so that the graph would import.

    Example:
        >>> frozen = tr.freeze("run/", outputs="y")
        >>> frozen.inputs, frozen.outputs, frozen.compared
        (('x:0',), ('y:0',), True)
    """

    graph_def: Any
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    compared: bool
    comparison: str
    warnings: tuple[str, ...]
    repairs: tuple[str, ...]


@takes("overwrite")
def freeze(
    source: Path | Message | Session,
    output: Path | None = None,
    *,
    outputs: Names = None,
    checkpoint: StoredSource | Session | None = None,
    tags: Tags = None,
    inputs: Names = None,
    constants: Mapping[str, ArrayLike] | None = None,
    ema: bool = False,
    keep_variables: Patterns = None,
    convert_variables: Patterns = None,
    initializer_nodes: Names = None,
    clear_devices: bool = True,
    sample: Mapping[str, ArrayLike] | None = None,
    overwrite: bool = False,
) -> Frozen:
    """Merges a graph and its weights, compares the result with the original, and gives a `Frozen`.

    Its limits are in docs/commands.md.

    Args:
        source: A saved graph's path, a `GraphDef` or a session.
        output: The file to write, if any. One that ends in `.pbtxt` gets text.
        outputs: The tensors to keep, or their names. Without them, the error lists likely ones.
        checkpoint: The weights, if they do not lie beside the graph.
        tags: Which graph of a SavedModel to take. By default it is the only one, or else `serve`.
        inputs: The tensors to turn into placeholders, which cuts queues and iterators off.
        constants: Tensors' names with the values to pin them to. Dead branches are removed.
        ema: Freeze the moving averages.
        keep_variables: Patterns for the variables that stay variables.
        convert_variables: Patterns for the only variables to convert.
        initializer_nodes: The ops to run before freezing.
        clear_devices: Remove the device pins.
        sample: Inputs for the comparison, by name, where made-up ones would not run.

    Example:
        >>> frozen = tr.freeze("run/", "model.pb", outputs="y")
        >>> tr.describe_graph("model.pb").outputs
        ('y',)
    """
    path = None if output is None else output_file(output, "model.pb")
    repaired, file = _read(source, tags, clear_devices)
    model = InferenceGraph(repaired, outputs)
    model.cut(inputs, constants or {}, saved_model_startup(repaired.meta, file)[1])
    variables = _variables_of(model)
    converted = _chosen(model, variables, convert_variables, keep_variables) & model.variables()
    roots = model.finish(converted)
    _require_room(model.graph_def, [v for v in all_copies(variables) if v.op.name in converted])

    weights: StoredSource | Session | Source | None = checkpoint
    if internals.raw_session(source) is not None and checkpoint is None:
        weights = SessionSource(require_session(source), map(full_name, variables))
    values = values_for(repaired, file, weights) if variables else None
    read = [file.path, *(values.paths if values else ())]
    read += [files.join(files.split(each)[0], STATE_FILE) for each in read]
    if path:
        check_new_file(path, read, overwrite)
    initializers = name_list(initializer_nodes)
    loading = values and _loading(repaired, model, variables, values, ema, bool(initializers))

    with tf.Session(graph=model.original, config=unoptimized(repaired.config())) as session:

        def reset() -> None:
            if loading:
                loading.run(session)
            _run_initializers(session, initializers, model.constants)

        reset()
        _run_initializers(session, model.tables, model.constants)
        stored = _fetch(session, all_copies(variables), model.variables())
        model.graph_def = _convert(model.graph_def, roots, stored, converted)
        kept = {name: stored[name] for name in model.variables()}
        del stored
        given = {model.tensor(name): value for name, value in (sample or {}).items()}
        compared, comparison = compare(model, session, reset, kept, given)

    warnings = (*model.warnings(), *([] if compared else [comparison]))
    for warning in warnings:
        _log.warning("%s", warning)
    graph_def = model.graph_def
    if path:
        with new_file(path, read, overwrite) as stream:
            as_text = path.endswith(".pbtxt")
            stream.write(str(graph_def).encode() if as_text else graph_def.SerializeToString())
    fed = tuple(f"{node.name}:0" for node in graph_def.node if node.op.startswith("Placeholder"))
    repairs = tuple(repaired.repairs)
    return Frozen(graph_def, fed, tuple(model.outputs), compared, comparison, warnings, repairs)


def _read(source: Any, tags: Tags, clear_devices: bool) -> tuple[RepairedGraph, GraphFile]:
    if isinstance(source, tf.GraphDef):
        meta, label = tf.MetaGraphDef(graph_def=source), "the GraphDef"
    elif internals.raw_session(source) is not None:
        with require_session(source).graph.as_default():
            meta, label = tf.train.export_meta_graph(), "the session's graph"
    else:
        file = find_graph(source)
        return RepairedGraph.read(file, tags, clear_devices), file
    return RepairedGraph(meta, label, clear_devices), GraphFile(label, None)


def _variables_of(model: InferenceGraph) -> list[Variable]:
    """Those that the original needs for the outputs, each with all of its partitions."""
    everything = global_and_local(model.original)
    unlisted = model.original_variables - {copy.op.name for copy in all_copies(everything)}
    if unlisted:
        raise Error(
            f"No checkpoint or collection holds the variables {first_few(sorted(unlisted))}."
        )
    needed = model.original_variables
    used = {full_name(v) for v in everything if any(c.op.name in needed for c in copies(v))}
    return [variable for variable in everything if full_name(variable) in used]


def _chosen(
    model: InferenceGraph, variables: Sequence[Variable], include: Patterns, exclude: Patterns
) -> set[str]:
    grouped = model_variables(model.original, variables)
    options = parse_options({"include": include, "exclude": exclude})
    label, needed = "the variables that the outputs need", Catalog(index_of(grouped))
    findings = Findings(options)
    named = {"convert_variables": options.include or (), "keep_variables": options.exclude}
    for option, patterns in named.items():
        for pattern in patterns:
            found = pattern.find(needed)
            if found.ambiguous:
                resolve(option, pattern, needed, findings)
            elif not found.names:
                findings.problems.append(_unmatched(option, pattern, needed, model.original))
    accept_findings(label, findings)
    names = select(label, needed, options)
    parts = (part for name in names for part, _ in grouped[name].parts)
    return {copy.op.name for copy in all_copies(parts)}


def _unmatched(option: str, pattern: Pattern, needed: Catalog, graph: Graph) -> Problem:
    everything = Catalog(index_of(model_variables(graph, global_and_local(graph))))
    if pattern.find(everything).names:
        cause, fix = "matches only variables that the outputs do not need", "Leave it out."
    else:
        cause, choices = "matches no variable of the graph", pattern.alternatives(needed)
        fix = f"The outputs need {first_few(list(needed.entries)) or 'no variables'}."
        if choices:
            fix = f"Did you mean {' or '.join(choices)}?"
    return Problem(ProblemKind.UNMATCHED, f"{option} {pattern.text!r} {cause}.", fix)


def _require_room(graph_def: Any, variables: Sequence[Variable]) -> None:
    sizes = {v.op.name: byte_size(Entry(static_shape(v), dtype_of(v))) for v in variables}
    total = graph_def.ByteSize() + sum(sizes.values()) + 100 * len(sizes)
    if total > limits.MAX_GRAPH_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        raise Error(
            f"The frozen graph would be {size_text(total)}, and none over 2 GiB can be loaded. "
            f"Keep the largest as variables ({first_few(largest, 3)}), or export a SavedModel."
        )


def _loading(
    repaired: RepairedGraph,
    model: InferenceGraph,
    variables: Sequence[Variable],
    values: Source,
    ema: bool,
    has_initializers: bool,
) -> GraphLoading:
    # What the checkpoint lacks may come from an initializer. `_fetch` reports what does not.
    on_missing = "skip" if has_initializers and not ema else "error"
    # A graph that was made for evaluation may have a saver that reads the averages already.
    weights = (v.op.name for v in variables if not SHADOW.search(full_name(v)))
    reads_averages = any(SHADOW.search(bare(repaired.keys.variables.get(w, ""))) for w in weights)
    options = parse_options(
        {"training_state": True, "ema": ema and not reads_averages, "on_missing": on_missing}
    )
    repaired.keys.loaders.clear()  # a mutable table has been refused by now
    try:
        loading = GraphLoading(repaired, model.original, variables, "", values, options, quiet=True)
    except PlanError as error:
        fix = "Give the checkpoint that belongs to this graph, or make one with rewrite."
        if options.settings["ema"]:
            fix = (
                "If only some weights are averaged, freeze the output of `rewrite --ema "
                f"--on_missing=skip`, without ema.\n{OTHER_SHADOWS}"
            )
        raise PlanError(with_fix(error.plan, fix)) from None
    if ema and not any(SHADOW.search(bare(key)) for key in loading.plan.origins.values()):
        raise UsageError(f"{values.prefix} has no moving averages of these variables.")
    return loading


def _run_initializers(
    session: Session, names: Sequence[str], constants: Mapping[str, ArrayLike]
) -> None:
    try:
        if names:
            session.run([bare(name) for name in names], constants)
    except (tf.errors.OpError, ValueError, KeyError) as error:
        raise Error(f"Cannot run {first_few(names)}: {gist(error)}") from error


def _fetch(session: Session, variables: Sequence[Variable], names: set[str]) -> dict[str, Any]:
    wanted = {variable.op.name: variable for variable in variables if variable.op.name in names}
    try:
        return dict(
            session.run({name: session.graph.as_graph_element(v) for name, v in wanted.items()})
        )
    except tf.errors.OpError:
        require_initialized(session, list(wanted.values()), "Name their initializer nodes.")
        raise


class _Fetched:
    """Stands in for the session, which TensorFlow would ask for tensors that may not exist."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def run(self, tensors: Sequence[str]) -> list[Any]:
        names = (bare(tensor).replace("/Read/ReadVariableOp", "") for tensor in tensors)
        return [self._values[name] for name in names]


def _convert(
    graph_def: Any, roots: list[str], values: Mapping[str, Any], converted: set[str]
) -> Any:
    # TensorFlow 1.15 would turn the reads of the variables that stay into reads of constants too.
    nodes, staying = by_name(graph_def), values.keys() - converted
    hidden = {
        name: node.op
        for name, node in nodes.items()
        if node.op in ("ReadVariableOp", "ResourceGather")
        and variable_behind(node, nodes) in staying
    }
    for name in hidden:
        nodes[name].op = "Hidden"
    for name in converted & nodes.keys():
        if nodes[name].op == "Variable":  # TensorFlow 2 would pass over this op of 0.12
            nodes[name].op = "VariableV2"
    try:
        frozen = internals.convert_variables(_Fetched(values), graph_def, roots, converted)
    except (ValueError, KeyError, AssertionError) as error:
        raise Error(
            f"TensorFlow {tf.__version__} cannot turn these variables into constants: {error}. "
            "Pin the training switch to a constant, or keep the variables concerned."
        ) from error
    for node in frozen.node:
        node.op = hidden.get(node.name, node.op)
        if node.name in converted and node.op in VARIABLE_OPS:
            raise Error(f"TensorFlow {tf.__version__} left {node.name} as a variable.")
    # Where a loop or a branch took a variable's handle, the recorded shapes are the handle's.
    functions = {function.signature.name: function for function in frozen.library.function}
    forget_shapes([node for node in frozen.node if functions.keys() & called_functions(node)])
    forget_shapes([node for function in functions.values() for node in function.node_def])
    frozen.versions.CopyFrom(graph_def.versions)  # an old graph's ops keep their old meaning
    return frozen
