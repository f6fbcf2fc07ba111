"""`compare`: opens the two models, and pairs their variables as a restore would."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from tf1_restore.core.argument_types import Model, Path, Sample, Session, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.plan.rows import Reason
from tf1_restore.core.results.comparison import Comparison
from tf1_restore.graph.nodes import TensorId
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.parts import Part, index_source, open_parts
from tf1_restore.operations.arguments.samples import read_sample
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.session.eager.eager_model import EagerModel
from tf1_restore.session.eager.naming import is_model
from tf1_restore.session.importing.imported_model import ImportedModel
from tf1_restore.session.variables.model import index_of, model_variables
from tf1_restore.session.variables.reading import SessionSource, open_any
from tf1_restore.storage.opening import Checkpoint
from tf1_restore.storage.source import Source
from tf1_restore.tools.compare.expected import compare_with_expected
from tf1_restore.tools.compare.model import SOURCE, TARGET
from tf1_restore.tools.compare.planned import compare_planned
from tf1_restore.tools.compare.sides import index_as_target, open_side

if TYPE_CHECKING:
    import numpy as np
    from typing_extensions import Unpack

    from tf1_restore.core.options import RestoreKeywords


def compare(
    source: Path | Checkpoint | Session | ImportedModel | Model | Part | None,
    target: Path | Checkpoint | Session | ImportedModel | Model,
    sample: Sample | None = None,
    *,
    expected: Sample | None = None,
    variables: VarList | None = None,
    **options: Unpack[RestoreKeywords],
) -> Comparison:
    """Finds whether the target computes what the source does, and gives a `Comparison`.

    The options are those of the restore, and say which layers correspond. Each of the target's
    layers gets the input that its counterpart had. Both models run as copies, so nothing in a
    session or its graph changes. See docs/porting.md.

    Args:
        source: A checkpoint with its `.meta`, a SavedModel, a frozen graph, a session, or an
            eager Keras model or `tf.Module`.
        target: The restored model: a session, or another of those.
        sample: Real data in place of the seeded inputs: a mapping from inputs or their names to
            arrays, the path of an `.npz` file, or one array for a model with one input.
        expected: Outputs that were recorded elsewhere for `sample`, in the same forms, by the names
            of the target's tensors. They alone then judge the target, from end to end. The source
            and the options are not used, so the source needs no graph, and may be None.
        variables: A list that stands in for the global variables, or a mapping from the source's
            names to variables.
        **options: Options from docs/options.md.

    Example:
        >>> build_model()
        >>> with tf.Session() as session:
        ...     plan = tr.restore(session, "run/")
        ...     print(tr.compare("run/", session).agrees)
        ...     tf.global_variables()[1].load(np.zeros((4, 2)), session)
        ...     print(tr.compare("run/", session).first_difference)
        True
        head: the weights themselves differ: head/w (8 of 8 values) (error 1)
    """
    arrays, named = read_sample(sample), list(variables) if isinstance(variables, Mapping) else []
    if expected is not None:
        parse_options(options)
        side = open_side(_open((), arrays, target))
        return compare_with_expected(side, arrays, read_sample(expected))
    if source is None or isinstance(source, (list, tuple)):
        raise UsageError("compare takes one source. Call it for each, with that one's options.")
    ((opened, parsed),) = open_parts(source, options, partial(_open, named, arrays))  # type: ignore[arg-type]
    old, new = open_side(opened), open_side(_open((), arrays, target))
    index, unlisted = index_as_target(new), None
    if variables is not None:
        if not isinstance(new.source, SessionSource):
            raise UsageError("`variables` goes with a session. For a saved target, use include.")
        index, unlisted = index_of(model_variables(new.source.session.graph, variables)), index
    sessions = [getattr(side.source, "session", side) for side in (old, new)]
    within_one = sessions[SOURCE] is sessions[TARGET] and bool(parsed.renames) and not named
    indexed = index_source(opened, parsed, is_target=within_one)
    planned = partial(
        plan_restore, unlisted=unlisted, structure=new.catalog.structure, checked=False
    )
    plan = planned(index, [indexed])
    constants = new.unconfirmed.intersection(
        e.name for e in plan.omissions if e.reason == Reason.MISSING
    )
    if constants and constants != index.keys():
        plan = planned({n: entry for n, entry in index.items() if n not in constants}, [indexed])
    return compare_planned(old, new, accept(plan), plan.assignments, arrays)


def _open(tensor_names: Sequence[str], sample: Mapping[TensorId, np.ndarray], given: Any) -> Source:
    if is_model(given):
        return EagerModel(given, sample)
    return open_any(given.session if isinstance(given, ImportedModel) else given, tensor_names)
