"""`freeze`: merges a graph and its weights, and proves the result before writing it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Iterator, Mapping, Sequence

from tf1_restore.core.argument_types import (
    Names,
    Path,
    Patterns,
    Sample,
    Session,
    Tags,
    Variable,
)
from tf1_restore.core.errors import Error
from tf1_restore.core.index import ANY_SHAPE, Entry
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.signatures import takes
from tf1_restore.core.wording import counted, first_few, size_text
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
from tf1_restore.storage.graphs.graph_nodes import VARIABLE_OPS
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.tensors.dtypes import byte_size
from tf1_restore.tools.editing.graph_editing import prune, without_nodes
from tf1_restore.tools.editing.variable_uses import turn_into_constants
from tf1_restore.tools.export.inference_graph import InferenceGraph, variables_in
from tf1_restore.tools.export.review import log, review
from tf1_restore.tools.export.trial import Trial, from_values
from tf1_restore.tools.export.weights import Weights, variables_of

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

    graph_def: Any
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


@takes("overwrite")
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
    """Merges a graph and its weights, compares the result with the original, and gives a `Frozen`.

    The comparison runs no op that writes, saves, prints, enqueues or calls Python. If an output
    only waits for such an op, the op stays in the result, and a note names it. Tables are filled
    afresh, so the result follows a vocabulary file that changed after a session read it.

    The graph gets the repairs of `import_meta_graph`. The limits are in docs/commands.md.

    Args:
        source: A saved graph's path, a `GraphDef` or a session.
        output: The file to write, if any. One that ends in `.pbtxt` gets text.
        outputs: The tensors to keep, or their names. Without them, the error lists likely ones.
        checkpoint: The weights, if they do not lie beside the graph.
        tags: Which graph of a SavedModel to take. By default it is the only one, or else `serve`.
        inputs: The tensors to turn into placeholders, which cuts queues and iterators off.
        constants: Tensors' names with the values to pin them to. Dead branches are removed.
        ema: Freeze the moving averages.
        training_mode: Accept dropout and batch norm that stay in training mode.
        keep_variables: Patterns for the variables that stay variables.
        convert_variables: Patterns for the only variables to convert.
        initializer_nodes: The ops to run before freezing.
        clear_devices: Remove the device pins.
        sample: Real inputs for the comparison, as `compare` takes them.

    Example:
        >>> frozen = tr.freeze("run/", "model.pb", outputs="y")
        >>> tr.describe_graph("model.pb").outputs
        ('y',)
    """
    path = None if output is None else output_file(output, "model.pb")
    with collector_paused():
        model = InferenceGraph(
            source, outputs, inputs, constants, initializer_nodes, tags, clear_devices
        )
        graph_def, variables = model.graph_def, variables_of(model)
        converted = _chosen(model, variables, convert_variables, keep_variables)
        model.finish(converted)
        converted &= variables_in(graph_def)
        _require_room(graph_def, [v for v in all_copies(variables) if v.op.name in converted])
        weights = Weights(model, variables, source, checkpoint)
        if path:
            check_new_file(path, overwrite)
        values = weights.load(ema)
        warnings, notes = review(model, values, training_mode, is_written=bool(path))
        trial = Trial(model, values, sample)
        turn_into_constants(graph_def, {name: values.pop(name) for name in converted})
        prune(graph_def, model.roots(graph_def))
        compared, comparison = trial.judge("frozen graph", graph_def, from_values(values))

    notes += tuple(weights.notes)
    log(warnings, [*notes, comparison])
    if path:
        with new_file(path, overwrite) as stream:
            as_text = path.endswith(".pbtxt")
            for piece in [str(graph_def).encode()] if as_text else _serialized(graph_def):
                stream.write(piece)
    fed = tuple(f"{node.name}:0" for node in graph_def.node if node.op.startswith("Placeholder"))
    repairs = tuple(model.repaired.repairs)
    return Frozen(
        graph_def, fed, tuple(model.outputs), compared, comparison, warnings, repairs, notes
    )


def _serialized(graph_def: Any) -> Iterator[bytes]:
    """Node by node, because all at once would take the weights' memory twice more."""
    for node in graph_def.node:
        data = node.SerializeToString()
        yield _NODE_TAG + varint.encode(len(data))
        yield data
    yield without_nodes(graph_def).SerializeToString()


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
                findings.problems.append(_unmatched(option, pattern, needed, model))
    accept_findings(label, findings)
    keeps_all = not options.include and len(left_out(needed, Findings(options))) == len(grouped)
    names = [] if keeps_all else select(label, needed, options)
    parts = (part for name in names for part, _ in grouped[name].parts)
    return {copy.op.name for copy in all_copies(parts)}


def _unmatched(option: str, pattern: Pattern, needed: Catalog, model: InferenceGraph) -> Problem:
    graph, training = model.original, model.repaired.left_out
    slots = {
        name: Entry(ANY_SHAPE, "float32") for name, op in training.items() if op in VARIABLE_OPS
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


def _require_room(graph_def: Any, variables: Sequence[Variable]) -> None:
    sizes = {v.op.name: byte_size(Entry(static_shape(v), dtype_of(v))) for v in variables}
    total = graph_def.ByteSize() + sum(sizes.values()) + 100 * len(sizes)
    if total > limits.MAX_GRAPH_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        raise Error(
            f"The frozen graph would be {size_text(total)}, and none over 2 GiB can be loaded. "
            f"Keep the largest as variables ({first_few(largest, 3)}), or use saved_model "
            "(Python: to_saved_model)."
        )
