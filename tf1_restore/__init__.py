"""Restore part of a TensorFlow checkpoint, and never be silently wrong.

Importing this package loads neither TensorFlow nor NumPy: each name is imported on first use. The
public names are those of this module, `restore_flags` and `slim`. Other modules, and names that
begin with `_`, may change. Warnings and plans go to the logger `tf1_restore`.

The options that choose, rename and reshape tensors are in docs/options.md. The functions that work
on files do what the commands in docs/commands.md do. Their results are frozen dataclasses with the
keys of the command's JSON.

Every other example starts in an empty default graph, after this one has run.

Example:
    >>> import numpy as np
    >>> import tensorflow.compat.v1 as tf
    >>> import tf1_restore as tr
    >>> from absl import flags
    >>> from tf1_restore import restore_flags, slim
    >>> def build_model(classes=2):
    ...     x = tf.placeholder(tf.float32, [None, 3], name="x")
    ...     body = tf.get_variable("body/w", initializer=tf.ones([3, 4]))
    ...     head = tf.get_variable("head/w", initializer=tf.ones([4, classes]))
    ...     tf.add_to_collection("model_variables", body)
    ...     tf.matmul(tf.matmul(x, body), head, name="y")
    >>> with tf.Graph().as_default(), tf.Session() as session:
    ...     build_model()
    ...     session.run(tf.global_variables_initializer())
    ...     saver = tf.train.Saver(save_relative_paths=True)
    ...     prefix = saver.save(session, "run/model.ckpt")
"""

# Python 2 must be able to parse this file, to reach the message below.
import importlib
import sys

if sys.version_info < (3, 7):  # noqa: UP036
    raise ImportError(
        "tf1_restore needs Python 3.7 or later, and this is " + sys.version.split()[0] + "."
    )

from typing import TYPE_CHECKING

from tf1_restore import errors as errors
from tf1_restore.storage.fs import files as _files

__version__ = "0.1.0"

# Each module's public names, in the order of docs/python.md.
_NAMES = {
    "session.restore.restorer": "restore copy_variables Restorer",
    "session.copying.copier": "Copier",
    "session.restore.restore_into": "restore_into",
    "operations.arguments.parts": "Part",
    "session.variables.select_variables": "select_variables",
    "session.importing.import_meta_graph": "import_meta_graph",
    "session.importing.imported_model": "ImportedModel",
    "tools.compare.compare": "compare",
    "core.results.comparison": "Comparison ComparedLayer Verdict",
    "storage.opening": "open_checkpoint Checkpoint",
    "core.index": "Entry",
    "operations.write_checkpoint": "write_checkpoint",
    "operations.list_tensors": "list_tensors",
    "core.results.listing": "Listing Tensor",
    "operations.summarize": "summarize Summary Statistics",
    "operations.diff": "diff",
    "core.results.difference": "Difference Changed Reshaped",
    "operations.check": "check CheckReport Finding FindingKind",
    "operations.plan_restore": "plan_restore",
    "operations.describe_graph": "describe_graph GraphDescription Input",
    "operations.export": "export",
    "operations.rewrite": "rewrite",
    "operations.rename": "rename",
    "operations.average": "average",
    "tools.export.freeze": "freeze Frozen",
    "tools.export.saved_model": "to_saved_model SavedModel",
    "core.plan.plan": "Plan",
    "core.plan.rows": (
        "Problem Assignment Step Operand Omission Leftover Action ProblemKind StepKind Reason"
    ),
    "core.roles": "Role",
    "errors": " ".join(errors.__all__),
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}

# Type checkers cannot read that table, and would accept any name if they saw `__getattr__`.
if TYPE_CHECKING:
    from tf1_restore import restore_flags as restore_flags, slim as slim
    from tf1_restore.core.index import Entry as Entry
    from tf1_restore.core.plan.plan import Plan as Plan
    from tf1_restore.core.plan.rows import (
        Action as Action,
        Assignment as Assignment,
        Leftover as Leftover,
        Omission as Omission,
        Operand as Operand,
        Problem as Problem,
        ProblemKind as ProblemKind,
        Reason as Reason,
        Step as Step,
        StepKind as StepKind,
    )
    from tf1_restore.core.results.comparison import (
        ComparedLayer as ComparedLayer,
        Comparison as Comparison,
        Verdict as Verdict,
    )
    from tf1_restore.core.results.difference import (
        Changed as Changed,
        Difference as Difference,
        Reshaped as Reshaped,
    )
    from tf1_restore.core.results.listing import Listing as Listing, Tensor as Tensor
    from tf1_restore.core.roles import Role as Role
    from tf1_restore.errors import *  # noqa: F403
    from tf1_restore.operations.arguments.parts import Part as Part
    from tf1_restore.operations.average import average as average
    from tf1_restore.operations.check import (
        CheckReport as CheckReport,
        Finding as Finding,
        FindingKind as FindingKind,
        check as check,
    )
    from tf1_restore.operations.describe_graph import (
        GraphDescription as GraphDescription,
        Input as Input,
        describe_graph as describe_graph,
    )
    from tf1_restore.operations.diff import diff as diff
    from tf1_restore.operations.export import export as export
    from tf1_restore.operations.list_tensors import list_tensors as list_tensors
    from tf1_restore.operations.plan_restore import plan_restore as plan_restore
    from tf1_restore.operations.rename import rename as rename
    from tf1_restore.operations.rewrite import rewrite as rewrite
    from tf1_restore.operations.summarize import (
        Statistics as Statistics,
        Summary as Summary,
        summarize as summarize,
    )
    from tf1_restore.operations.write_checkpoint import write_checkpoint as write_checkpoint
    from tf1_restore.session.copying.copier import Copier as Copier
    from tf1_restore.session.importing.import_meta_graph import (
        import_meta_graph as import_meta_graph,
    )
    from tf1_restore.session.importing.imported_model import ImportedModel as ImportedModel
    from tf1_restore.session.restore.restore_into import restore_into as restore_into
    from tf1_restore.session.restore.restorer import (
        Restorer as Restorer,
        copy_variables as copy_variables,
        restore as restore,
    )
    from tf1_restore.session.variables.select_variables import select_variables as select_variables
    from tf1_restore.storage.opening import (
        Checkpoint as Checkpoint,
        open_checkpoint as open_checkpoint,
    )
    from tf1_restore.tools.compare.compare import compare as compare
    from tf1_restore.tools.export.freeze import Frozen as Frozen, freeze as freeze
    from tf1_restore.tools.export.saved_model import (
        SavedModel as SavedModel,
        to_saved_model as to_saved_model,
    )
else:
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name in _HOMES:
            return getattr(importlib.import_module("." + _HOMES[name], __name__), name)
        if name in ("restore_flags", "slim"):
            return importlib.import_module("." + name, __name__)
        raise AttributeError("module " + repr(__name__) + " has no attribute " + repr(name))

    def __dir__():
        return sorted(__all__)


def _url_file_system():  # type: () -> _files.FileSystem
    from tf1_restore.session.compat.url_files import UrlFileSystem

    return UrlFileSystem()


_files.serve_urls_with(_url_file_system)
