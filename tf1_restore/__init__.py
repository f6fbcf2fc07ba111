"""Restore part of a TensorFlow checkpoint, and never be silently wrong.

Importing this package loads neither TensorFlow nor NumPy: each name is imported on first use.
"""

# Python 2 must be able to parse this file, to reach the message below.
import importlib
import sys

if sys.version_info < (3, 7):  # noqa: UP036
    raise ImportError(
        "tf1_restore needs Python 3.7 or later, and this is " + sys.version.split()[0] + "."
    )

from typing import TYPE_CHECKING

from tf1_restore.errors import CheckpointError, Error, PlanError
from tf1_restore.storage.fs import files as _files

if TYPE_CHECKING:
    import typing  # noqa: F401

    from tf1_restore.core.plan.plan import Plan
    from tf1_restore.operations.arguments.parts import Part
    from tf1_restore.operations.average import average
    from tf1_restore.operations.check import check
    from tf1_restore.operations.describe_graph import describe_graph
    from tf1_restore.operations.diff import diff
    from tf1_restore.operations.export import export
    from tf1_restore.operations.list_tensors import list_tensors
    from tf1_restore.operations.plan_restore import plan_restore
    from tf1_restore.operations.rename import rename
    from tf1_restore.operations.rewrite import rewrite
    from tf1_restore.operations.summarize import summarize
    from tf1_restore.operations.write_checkpoint import write_checkpoint
    from tf1_restore.runtime.convert.freeze import freeze
    from tf1_restore.runtime.importing.import_meta_graph import import_meta_graph
    from tf1_restore.runtime.restore.restorer import Restorer, copy_variables, restore
    from tf1_restore.runtime.variables.select_variables import select_variables
    from tf1_restore.storage.opening import open_checkpoint

__version__ = "0.1.0"

_HOMES = {
    "Part": "operations.arguments.parts",
    "Plan": "core.plan.plan",
    "Restorer": "runtime.restore.restorer",
    "average": "operations.average",
    "check": "operations.check",
    "copy_variables": "runtime.restore.restorer",
    "describe_graph": "operations.describe_graph",
    "diff": "operations.diff",
    "export": "operations.export",
    "freeze": "runtime.convert.freeze",
    "import_meta_graph": "runtime.importing.import_meta_graph",
    "list_tensors": "operations.list_tensors",
    "open_checkpoint": "storage.opening",
    "plan_restore": "operations.plan_restore",
    "rename": "operations.rename",
    "restore": "runtime.restore.restorer",
    "rewrite": "operations.rewrite",
    "select_variables": "runtime.variables.select_variables",
    "summarize": "operations.summarize",
    "write_checkpoint": "operations.write_checkpoint",
}

__all__ = [
    "CheckpointError",
    "Error",
    "Part",
    "Plan",
    "PlanError",
    "Restorer",
    "average",
    "check",
    "copy_variables",
    "describe_graph",
    "diff",
    "export",
    "freeze",
    "import_meta_graph",
    "list_tensors",
    "open_checkpoint",
    "plan_restore",
    "rename",
    "restore",
    "rewrite",
    "select_variables",
    "summarize",
    "write_checkpoint",
]


def __getattr__(name):  # type: (str) -> typing.Any
    if name in _HOMES:
        return getattr(importlib.import_module("." + _HOMES[name], __name__), name)
    if name in ("restore_flags", "slim"):
        return importlib.import_module("." + name, __name__)
    raise AttributeError("module " + repr(__name__) + " has no attribute " + repr(name))


def __dir__():  # type: () -> list[str]
    return sorted(__all__)


def _url_file_system():  # type: () -> _files.FileSystem
    from tf1_restore.runtime.compat.url_files import UrlFileSystem

    return UrlFileSystem()


_files.serve_urls_with(_url_file_system)
