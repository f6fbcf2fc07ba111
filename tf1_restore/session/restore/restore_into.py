"""`restore_into`: a restore whose target is a Keras model, a module or eager variables."""

from __future__ import annotations

import logging
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Iterator

from tf1_restore.core.argument_types import Model, Path, Sample, VarList
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.roles import Role
from tf1_restore.core.spelling import PYTHON
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.parts import Sources, index_source, open_parts
from tf1_restore.operations.arguments.samples import read_sample
from tf1_restore.operations.records.recording import Recorder
from tf1_restore.operations.streaming.loading import grouped, keeping_some, loaded
from tf1_restore.planning.filters.include_exclude import left_out
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.renames.new_names import rename
from tf1_restore.planning.restore_planner import plan_restore
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.eager.eager_model import EagerModel
from tf1_restore.session.eager.naming import layers_of
from tf1_restore.session.variables.reading import open_any
from tf1_restore.session.variables.replicas import is_chief
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.tools.compare.gate import ComparisonGate

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import RestoreKeywords

_log = logging.getLogger("tf1_restore")


def restore_into(
    model: Model | VarList,
    source: Sources,
    *,
    compare: bool = False,
    sample: Sample | None = None,
    record: Path | None = None,
    **options: Unpack[RestoreKeywords],
) -> Plan:
    """Sets all the planned variables of an eager model, or on an error none. Gives the `Plan`.

    A variable's name is its layer's path without the model's own name, such as `fc/kernel`. See
    docs/porting.md.

    Args:
        model: A built Keras model, a `tf.Module`, a list of eager variables, or a mapping from
            names to them.
        source: A path, an opened checkpoint, a dict of arrays, a session, or a list of these and
            `Part`s.
        compare: After the restore, compare the model with its source, and raise unless they agree.
        sample: Real inputs, as `compare` takes them. A subclassed model is traced on their shapes.
        record: A JSON file that gets the plan, the options and the sources' fingerprints.
        **options: Options from docs/options.md.

    Example:
        >>> module = tf.Module()  # in eager mode
        >>> module.w = tf.Variable(tf.zeros([3, 4]), name="body/w")
        >>> tr.restore_into(module, "run/").restored, float(module.w[0, 0])
        (('body/w',), 1.0)
    """
    target = EagerModel(model, read_sample(sample))
    parts = open_parts(source, options, open_any)
    sources = [opened for opened, _ in parts]
    indexed = [index_source(opened, parsed) for opened, parsed in parts]
    plan = plan_restore(target.index, indexed, structure=target.own_structure)
    problems = (p for each in indexed for p in _without_variables(model, each, plan))
    plan = accept(replace(plan, problems=plan.problems or tuple(dict.fromkeys(problems))))
    gate = ComparisonGate(plan, sources, sample, PYTHON) if compare else None
    recorder = Recorder(record, plan, parts, tf.__version__) if record and is_chief([]) else None
    if gate:
        target.traced()  # if this fails, nothing has changed yet
    fresh = {item.name: target.read(item.name) for item in keeping_some(plan.assignments)}
    values = dict(loaded(sources, grouped(plan.assignments), fresh))
    with uninterrupted():
        target.assign(values)
    _log.info("%s", plan)
    if gate:
        gate.check(target)
    if recorder:
        recorder.write()
    return plan


def _without_variables(model: object, source: IndexedSource, plan: Plan) -> Iterator[Problem]:
    """Finds what the source holds for parts of the model that have no variables to restore into.

    These are layers that are not built yet, and the optimizer.
    """
    catalog, options, unused = source.catalog, source.options, set(plan.unused)
    unbuilt = [layer.name for layer in layers_of(model, internal_too=False) if not layer.built]
    wants_state = options.settings["training_state"] and getattr(model, "optimizer", None)
    if not (unbuilt or wants_state):
        return
    renaming = rename(catalog, Findings(options))
    renamed = renaming.catalog()
    unwanted = left_out(renamed, Findings(options))
    unused_roles = {
        new: renamed.classified[new].role
        for new, old in renaming.origin.items()
        if catalog.keys[old] in unused and new not in unwanted
    }
    segments = {
        segment
        for name, role in unused_roles.items()
        if role in PARAMETERS
        for segment in re.split("[/.]", f"{name}/{catalog.keys[renaming.origin[name]]}")
    }
    by_names = options.settings["pair_by"] == "names"
    names = tuple(name for name in unbuilt if name in segments or (segments and not by_names))
    if names:
        message = f"These layers are not built, so they would get no weights: {first_few(names)}."
        fix = "Call the model once before the restore. If it does not use them, exclude them."
        yield Problem(ProblemKind.MISSING, message, fix, names)
    if wants_state and Role.OPTIMIZER in unused_roles.values():
        message = "The optimizer's variables are no part of the model, so they cannot be restored."
        fix = (
            "Leave out training_state, and restore them by a call of their own, with a mapping "
            "from their keys to them."
        )
        yield Problem(ProblemKind.MISSING, message, fix)
