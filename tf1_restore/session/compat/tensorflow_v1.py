"""`tf` is `tensorflow.compat.v1`. Without a TensorFlow that works, importing this says why."""

from __future__ import annotations

import importlib
import re
import sys
from types import ModuleType
from typing import Any

from tf1_restore.core.errors import MissingDependencyError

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
_OLDEST = (1, 14)


def _causes(error: BaseException, unrelated: BaseException | None) -> str:
    """Lists an error's causes from the first, since TensorFlow's fallbacks fail in turn."""
    text = f"{type(error).__name__}: {str(error).strip()}"
    earlier = error.__context__
    if earlier is None or earlier is unrelated or str(earlier) in text:
        return text
    return f"{_causes(earlier, unrelated)}\nThat led to {text}"


def _import(submodule: str = "") -> Any:
    being_handled = sys.exc_info()[1]
    try:
        return importlib.import_module(f"tensorflow{submodule}")
    except (Exception, SystemExit) as error:  # a mismatched NumPy or protobuf can raise anything
        if isinstance(error, ModuleNotFoundError) and error.name == "tensorflow":
            raise MissingDependencyError(
                f"This needs TensorFlow, which is not installed. To get it: {_HOW}"
            ) from error
        raise MissingDependencyError(
            "TensorFlow is installed, but importing it fails. Often a package that it needs "
            "has the wrong version, which `pip check` may show. The cause is "
            f"{_causes(error, being_handled)}"
        ) from error


def _check_version(package: ModuleType) -> None:
    version = getattr(package, "__version__", None)
    if version is None:
        raise MissingDependencyError(
            f"`import tensorflow` finds {package.__file__ or ', '.join(package.__path__)}, which "
            "is not a whole TensorFlow. If it is a file or folder of your own, rename it."
        )
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST:
        raise MissingDependencyError(
            f"This needs TensorFlow {_OLDEST[0]}.{_OLDEST[1]} or later, and {version} is "
            f"installed. To upgrade: {_HOW}"
        )


_check_version(_import())
tf: Any = _import(".compat.v1")
# Resource variables are not instances of `tf.compat.v1.Variable` on every version.
BaseVariable: Any = _import(".compat.v2").Variable


def gist(error: Exception) -> str:
    """Gives the line of a TensorFlow error that says what went wrong."""
    cause = _FRAMING.sub("", str(getattr(error, "message", error)), count=1)
    return cause.partition("\n")[0].strip()[:500] or type(error).__name__


def unoptimized(config: Any) -> Any:
    """Turns off a config's optimizers, which take far longer than one or two runs of a graph."""
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    return config
