"""`tf` is `tensorflow.compat.v1`. Without TensorFlow, importing this says how to get it."""

from __future__ import annotations

import importlib
import re
import sys
from typing import Any

from tf1_restore.errors import MissingDependencyError

# What TensorFlow puts before a cause. These nest, in an order that depends on who fails first.
_FRAMING = re.compile(
    r"""(?: \s
      | Graph\ execution\ error:
      | Detected\ at\ node.* (?:\n[ \t].*)* (?:\nNode:.*)?    # where Python made the op
      | ={5,} \n [\w ]+:                                      # several servers, then a status code
      | \d+\ root\ error.* \s+ \(0\)\ [\w ]+:                 # several devices, likewise
      | From\ /job:\S+
    )*""",
    re.VERBOSE,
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
    cause = _FRAMING.sub("", str(getattr(error, "message", error)), count=1)
    return cause.partition("\n")[0].strip()[:500] or type(error).__name__
