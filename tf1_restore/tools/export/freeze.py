"""`freeze`: merges a graph and its weights, and proves the result before writing it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Iterator, Mapping, Sequence

import numpy as np

from tf1_restore.core.argument_types import (
    Names,
    Path,
    Patterns,
    Sample,
    Session,
    Tags,
    Variable,
)
from tf1_restore.core.dtypes import byte_size
from tf1_restore.core.errors import Error
from tf1_restore.core.index import ANY_SHAPE, Entry
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted, first_few, size_text
from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph_def import to_graph_def
from tf1_restore.graph.passes.read_only_variables import turn_into_constants
from tf1_restore.graph.protos import GraphDef
from tf1_restore.operations.arguments.accepting import accept_findings, select
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.include_exclude import left_out, resolve
from tf1_restore.planning.filters.patterns import Pattern
from tf1_restore.planning.findings import Findings
from tf1_restore.session.variables.model import (
    dtype_of,
    global_and_local,
    index_of,
    model_variables,
    static_shape,
)
from tf1_restore.session.variables.replicas import all_copies
from tf1_restore.storage.atomic.staging import check_new_file, new_file, output_file
from tf1_restore.storage.collector import collector_paused
from tf1_restore.storage.encoding import varint
from tf1_restore.storage.fs import limits
from tf1_restore.storage.fs.inputs import job
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.tensors.arrays import as_constant
from tf1_restore.tools.export.check import judge, open_the_batch_size
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.export.original import Original, Runnable
from tf1_restore.tools.export.review import log, review
from tf1_restore.tools.export.weights import Weights, variables_of
from tf1_restore.tools.sandbox.sandbox import runnable_graph

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from numpy.typing import ArrayLike

_NODE_TAG = b"\n"  # a GraphDef's field 1, with a length


@dataclass(frozen=True, eq=False, repr=False)
class Frozen:
    """What `freeze` gives.

    Attributes:
        graph_def: The frozen `tf.GraphDef`.
        inputs: The names of its placeholders.
        outputs: The names of its outputs.
        compared: Whether it was run beside the original.
        comparison: What that run showed, or why there was none.
        warnings: The dropout or batch norm that was left in training mode on request.
        repairs: A line for each change that was made so that the graph would import.
        notes: What else there is to know, such as a switch that is still an input.

    Example:
        >>> frozen = tr.freeze("run/", outputs="y")
        >>> frozen.inputs, frozen.outputs, frozen.compared
        (('x:0',), ('y:0',), True)
    """

    graph_def: GraphDef
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    compared: bool
    comparison: str
    warnings: tuple[str, ...]
    repairs: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        nodes = counted(len(self.graph_def.node), "node")
        return f"<Frozen: {nodes}, outputs {first_few(self.outputs, 2)}>"


@job()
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
    training_mode: bool = False,
    keep_variables: Patterns = None,
    convert_variables: Patterns = None,
    initializer_nodes: Names = None,
    clear_devices: bool = True,
    sample: Sample | None = None,
    overwrite: bool = False,
) -> Frozen:
    """Merges a graph and its weights for inference, checks the result, and gives a `Frozen`.

    The comparison runs no op that writes, saves, prints, enqueues or calls Python. If an output
    only waits for such an op, the op stays in the result, and a note names it. Tables are filled
    afresh, so the result follows a vocabulary file that changed after a session read it.

    The graph gets the repairs of `import_meta_graph`. The limits are in docs/commands.md.

    Args:
        source: A saved graph's path, a `GraphDef` or a session.
        output: The file to write, if any. One that ends in `.pbtxt` gets text.
        outputs: The tensors to keep, or their names. Without them, the error lists likely ones. An
            op that writes the variables in `keep_variables` may be among them.
        checkpoint: The weights, if they do not lie beside the graph.
        tags: Which graph of a SavedModel to take. By default it is the only one, or else `serve`.
        inputs: The tensors to turn into placeholders, which cuts queues and iterators off.
        constants: Tensors' names with the values to pin them to. Dead branches are removed.
        ema: Freeze the moving averages.
        training_mode: Keep the graph as it was built, with its dropout, its batch norm, its
            switches' defaults and its batch size.
        keep_variables: Patterns for the variables that stay variables.
        convert_variables: Patterns for the only variables to convert.
        initializer_nodes: The ops to run before freezing.
        clear_devices: Remove the device pins.
        sample: Real inputs for the comparison, as `compare` takes them.
        overwrite: Replace an output that exists.

    Example:
        >>> frozen = tr.freeze("run/", "model.pb", outputs="y")
        >>> tr.describe_graph("model.pb").outputs
        ('y',)
    """
    path = None if output is None else output_file(output, "model.pb")
    with collector_paused():
        export = ExportGraph(
            source,
            outputs,
            inputs,
            constants,
            initializer_nodes,
            tags,
            training_mode,
            clear_devices,
        )
        variables = variables_of(export)
        converted = _chosen(export, variables, convert_variables, keep_variables)
        export.finish(converted)
        converted &= export.graph.nodes.keys()
        _require_room(export, [v for v in all_copies(variables) if v.op.name in converted])
        weights = Weights(export, variables, source, checkpoint)
        if path:
            check_new_file(path, overwrite)
        values = weights.load(ema)
        warnings, notes = review(export, values, training_mode, is_written=bool(path))
        original = Original(export, values, sample)
        notes += () if training_mode else open_the_batch_size(original, values)
        graph_def = _frozen(export, {name: values.pop(name) for name in converted})
        frozen = Runnable.from_values("frozen graph", runnable_graph(graph_def), values)
        compared, comparison = judge(original, frozen)

    notes += tuple(weights.notes)
    log(warnings, [*notes, comparison])
    if path:
        with new_file(path, overwrite) as stream:
            as_text = path.endswith(".pbtxt")
            for piece in [str(graph_def).encode()] if as_text else _serialized(graph_def):
                stream.write(piece)
    fed = tuple(f"{node.name}:0" for node in graph_def.node if node.op.startswith("Placeholder"))
    repairs = tuple(export.repaired.repairs)
    kept = tuple(map(str, export.outputs))
    return Frozen(graph_def, fed, kept, compared, comparison, warnings, repairs, notes)


def _frozen(export: ExportGraph, values: Mapping[str, np.ndarray]) -> GraphDef:
    graph = export.graph.copy()
    constants = {n: as_constant(v, graph.nodes[n].dtype) for n, v in values.items()}
    turn_into_constants(graph, constants)
    graph.prune(export.roots(graph))
    return to_graph_def(graph)


def _serialized(graph_def: GraphDef) -> Iterator[bytes]:
    """Node by node, because all at once would take the weights' memory twice more."""
    for node in graph_def.node:
        data = node.SerializeToString()
        yield _NODE_TAG + varint.encode(len(data))
        yield data
    rest = {field.name: value for field, value in graph_def.ListFields() if field.name != "node"}
    yield type(graph_def)(**rest).SerializeToString()


def _chosen(
    export: ExportGraph, variables: Sequence[Variable], include: Patterns, exclude: Patterns
) -> set[str]:
    """The nodes of the variables to convert."""
    grouped = model_variables(export.imported, variables)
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
                findings.problems.append(_unmatched(option, pattern, needed, export))
    accept_findings(label, findings)
    keeps_all = not options.include and len(left_out(needed, Findings(options))) == len(grouped)
    names = [] if keeps_all else select(label, needed, options)
    parts = (part for name in names for part, _ in grouped[name].parts)
    return {copy.op.name for copy in all_copies(parts)}


def _unmatched(option: str, pattern: Pattern, needed: Catalog, export: ExportGraph) -> Problem:
    graph, training = export.imported, export.repaired.left_out
    slots = {
        name: Entry(ANY_SHAPE, "float32")
        for name, op in training.items()
        if op in op_kinds.VARIABLES
    }
    everything = Catalog({**slots, **index_of(model_variables(graph, global_and_local(graph)))})
    if pattern.find(everything).names:
        cause, fix = "matches only variables that the outputs do not need", "Leave it out."
    else:
        cause, choices = "matches no variable of the graph", pattern.alternatives(needed)
        fix = f"The outputs need {first_few(list(needed.entries)) or 'no variables'}."
        if choices:
            fix = f"Did you mean {' or '.join(choices)}?"
    return Problem(ProblemKind.UNMATCHED, f"{option} {pattern.text!r} {cause}.", fix)


def _require_room(export: ExportGraph, variables: Sequence[Variable]) -> None:
    sizes = {v.op.name: byte_size(Entry(static_shape(v), dtype_of(v))) for v in variables}
    total = to_graph_def(export.graph).ByteSize() + sum(sizes.values()) + 100 * len(sizes)
    if total > limits.MAX_GRAPH_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        raise Error(
            f"The frozen graph would be {size_text(total)}, and none over 2 GiB can be loaded. "
            f"Keep the largest as variables ({first_few(largest, 3)}), or use saved_model "
            "(Python: to_saved_model)."
        )
