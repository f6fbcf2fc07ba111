"""Restore part of a TensorFlow checkpoint, and never be silently wrong.

Importing this package loads neither TensorFlow nor NumPy: each name is imported on first use.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from tf1_restore.errors import CheckpointError, Error, PlanError
from tf1_restore.storage import files as _files

if TYPE_CHECKING:
    from tf1_restore.operations.request import Part
    from tf1_restore.planning.plan import Plan
    from tf1_restore.runtime.meta_graph import import_meta_graph
    from tf1_restore.runtime.restorer import Restorer, copy_variables, restore
    from tf1_restore.runtime.variables import select_variables
    from tf1_restore.storage.opening import open_checkpoint

__version__ = "0.1.0"

_HOMES = {
    "Part": "operations.request",
    "Plan": "planning.plan",
    "Restorer": "runtime.restorer",
    "copy_variables": "runtime.restorer",
    "import_meta_graph": "runtime.meta_graph",
    "open_checkpoint": "storage.opening",
    "restore": "runtime.restorer",
    "select_variables": "runtime.variables",
}

__all__ = [
    "CheckpointError",
    "Error",
    "Part",
    "Plan",
    "PlanError",
    "Restorer",
    "copy_variables",
    "import_meta_graph",
    "open_checkpoint",
    "restore",
    "select_variables",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in ("restore_flags", "slim"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


def _url_file_system() -> _files.FileSystem:
    from tf1_restore.runtime.url_files import UrlFileSystem

    return UrlFileSystem()


_files.serve_urls_with(_url_file_system)
