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
from tf1_restore.storage import files as _files

if TYPE_CHECKING:
    import typing  # noqa: F401

    from tf1_restore.operations.averaging import average
    from tf1_restore.operations.checking import check
    from tf1_restore.operations.diffing import diff
    from tf1_restore.operations.exporting import export
    from tf1_restore.operations.file_planning import plan_restore
    from tf1_restore.operations.graph_description import describe_graph
    from tf1_restore.operations.listing import list_tensors
    from tf1_restore.operations.request import Part
    from tf1_restore.operations.rewriting import rename, rewrite, write_checkpoint
    from tf1_restore.operations.summarizing import summarize
    from tf1_restore.planning.plan import Plan
    from tf1_restore.runtime.freezing import freeze
    from tf1_restore.runtime.meta_graph import import_meta_graph
    from tf1_restore.runtime.restorer import Restorer, copy_variables, restore
    from tf1_restore.runtime.variables import select_variables
    from tf1_restore.storage.opening import open_checkpoint

__version__ = "0.1.0"

_HOMES = {
    "Part": "operations.request",
    "Plan": "planning.plan",
    "Restorer": "runtime.restorer",
    "average": "operations.averaging",
    "check": "operations.checking",
    "copy_variables": "runtime.restorer",
    "describe_graph": "operations.graph_description",
    "diff": "operations.diffing",
    "export": "operations.exporting",
    "freeze": "runtime.freezing",
    "import_meta_graph": "runtime.meta_graph",
    "list_tensors": "operations.listing",
    "open_checkpoint": "storage.opening",
    "plan_restore": "operations.file_planning",
    "rename": "operations.rewriting",
    "restore": "runtime.restorer",
    "rewrite": "operations.rewriting",
    "select_variables": "runtime.variables",
    "summarize": "operations.summarizing",
    "write_checkpoint": "operations.rewriting",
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
    from tf1_restore.runtime.url_files import UrlFileSystem

    return UrlFileSystem()


_files.serve_urls_with(_url_file_system)
