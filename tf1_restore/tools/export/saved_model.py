"""`to_saved_model`: an inference graph with its variables, for serving and for TensorFlow 2."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Mapping

from tf1_restore.core.argument_types import Names, Path, Sample, Session, Tags
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import first_few
from tf1_restore.storage.atomic.new_directory import NewDirectory
from tf1_restore.storage.fs import files
from tf1_restore.storage.fs.inputs import job
from tf1_restore.storage.opening import StoredSource
from tf1_restore.tools.export.check import judge, open_the_batch_size
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.export.original import Original
from tf1_restore.tools.export.review import log, review
from tf1_restore.tools.export.servable import LAYOUT, Servable, as_stock_loads_it
from tf1_restore.tools.export.weights import Weights, variables_of

if TYPE_CHECKING:
    from google.protobuf.message import Message
    from numpy.typing import ArrayLike


@dataclass(frozen=True, repr=False)
class SavedModel:
    """What `to_saved_model` gives.

    Attributes:
        directory: Where it was written.
        inputs: The keys of its signature's inputs, each with its tensor's name.
        outputs: The same for the outputs.
        compared: Whether it was run beside the original.
        comparison: What that run showed, or why there was none.
        warnings: The dropout or batch norm that was left in training mode on request.
        repairs: A line for each change that was made so that the graph would import.
        notes: What else there is to know, such as a switch that is still an input.

    Example:
        >>> saved = tr.to_saved_model("run/", "export/1", outputs="y")
        >>> saved.inputs, saved.outputs, saved.compared
        ({'x': 'x:0'}, {'y': 'y:0'}, True)
    """

    directory: str
    inputs: dict[str, str]
    outputs: dict[str, str]
    compared: bool
    comparison: str
    warnings: tuple[str, ...]
    repairs: tuple[str, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<SavedModel {self.directory}: outputs {first_few(list(self.outputs), 2)}>"


@job()
def to_saved_model(
    source: Path | Message | Session,
    directory: Path,
    *,
    outputs: Names = None,
    inputs: Names = None,
    constants: Mapping[str, ArrayLike] | None = None,
    ema: bool = False,
    training_mode: bool = False,
    checkpoint: StoredSource | Session | None = None,
    tags: Tags = None,
    initializer_nodes: Names = None,
    sample: Sample | None = None,
    overwrite: bool = False,
) -> SavedModel:
    """Writes the model as a SavedModel, once that agrees with the original. Gives a `SavedModel`.

    It has the tag `serve` and the signature `serving_default`. Its variables are resource
    variables, so TensorFlow 2 can go on training them. See docs/commands.md.

    Args:
        source: A saved graph's path, a `GraphDef` or a session.
        directory: The directory to write.
        outputs: The tensors to keep, or their names. Without them, the error lists likely ones.
        inputs: The tensors to turn into placeholders, which cuts queues and iterators off.
        constants: Tensors' names with the values to pin them to. Dead branches are removed.
        ema: Take the moving averages.
        training_mode: Keep the graph as it was built, with its dropout, its batch norm, its
            switches' defaults and its batch size.
        checkpoint: The weights, if they do not lie beside the graph.
        tags: Which graph of a SavedModel to take. By default it is the only one, or else `serve`.
        initializer_nodes: The ops to run before the variables are read.
        sample: Real inputs for the comparison, as `compare` takes them.
        overwrite: Replace a SavedModel that is there.

    Example:
        >>> saved = tr.to_saved_model("run/", "served/", outputs="y")
        >>> tr.describe_graph("served/").tags
        ('serve',)
    """
    path = files.absolute(directory)
    if any(mark in path for mark in "[*?"):
        raise UsageError(
            f"TensorFlow would take {path} for a pattern, and could not load the variables there. "
            "Choose a path without [, * or ?."
        )
    export = ExportGraph(source, outputs, inputs, constants, initializer_nodes, tags, training_mode)
    variables = variables_of(export)
    export.finish({node.name for node in export.graph.variable_nodes()})
    weights = Weights(export, variables, source, checkpoint)
    output = NewDirectory(path, LAYOUT, overwrite)
    values = weights.load(ema)
    warnings, notes = review(export, values, training_mode, is_written=True)
    original = Original(export, values, sample)
    notes += () if training_mode else open_the_batch_size(original, values)
    servable = Servable(export, variables, values)
    with output.staged() as staged:
        servable.write(staged, values)
        compared, comparison = judge(original, as_stock_loads_it(staged, servable.renamed))
    notes += tuple(weights.notes)
    log(warnings, [*notes, comparison])
    repairs = tuple(export.repaired.repairs)
    return SavedModel(
        path, servable.inputs, servable.outputs, compared, comparison, warnings, repairs, notes
    )
