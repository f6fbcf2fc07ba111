"""`tf` is `tensorflow.compat.v1`. Without TensorFlow, importing this says how to get it."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from tf1_restore.errors import MissingDependencyError

_FRAMING = re.compile(
    r"Graph execution error|Detected at|File \"|Node:|From /job:\S+$|\d+ root error"
)
_HOW = (
    "pip install 'tensorflow==1.15.5' 'protobuf<3.21'"
    if sys.version_info[:2] == (3, 7)
    else "pip install tensorflow"
)

try:
    tf: Any = importlib.import_module("tensorflow.compat.v1")
    # Resource variables are not instances of `tf.compat.v1.Variable` on every version.
    Variable: Any = importlib.import_module("tensorflow.compat.v2").Variable
except (ImportError, TypeError) as error:  # TypeError: TensorFlow 1.15 with a newer protobuf
    raise MissingDependencyError(
        f"This needs TensorFlow, which cannot be imported ({error}). To get it: {_HOW}"
    ) from error


def gist(error: Exception) -> str:
    """The line of a TensorFlow error that says what went wrong."""
    lines = (line.strip() for line in str(getattr(error, "message", error)).splitlines())
    return next((line for line in lines if line and not _FRAMING.match(line)), "")[:500]
