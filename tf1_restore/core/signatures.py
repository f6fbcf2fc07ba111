"""Spells out what a call's `**options` stand for, for `help()`, `inspect` and completion."""

from __future__ import annotations

import inspect
import re
import textwrap
from typing import TYPE_CHECKING, Any, Callable, Mapping, TypeVar

from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS

_Target = TypeVar("_Target", bound=Callable[..., object])

# Keywords that are no options of a source, and that several calls take or pass on.
_ARGUMENTS: dict[str, tuple[object, str]] = {
    "graph": (None, "The graph to restore into. It is that of `variables`, or the default graph."),
    "variables": (
        None,
        "A list that stands in for the global variables, or a mapping from the source's names "
        "to variables.",
    ),
    "train_dir": (None, "If this directory holds a checkpoint, resume from that one instead."),
    "initialize_rest": (
        False,
        "Initialize whatever has no value afterwards. An initial value that runs a restored "
        "variable's initializer does not undo the restore.",
    ),
    "argv": (
        None,
        "The command line, by default `sys.argv`. It is searched for misspellings of our flags, "
        "which `tf.app.run` lets through.",
    ),
    "strip_training_state": (False, "Drop optimizer state and the step."),
    "reset_step": (False, "Set the step to 0."),
    "dtype": (None, "Cast every float but the step to float16, bfloat16, float32 or float64."),
    "link": (False, "Hard-link the data files instead of copying, if all is kept."),
    "overwrite": (False, "Replace an output that exists."),
    "progress": (None, "A function that is called as `progress(done, total)`, in bytes."),
}
_SCAFFOLD = {
    "init_fn": "A function of the scaffold and the session, which runs after the restore.",
    "ready_op": "The tensor that names the variables that have no value yet.",
    "ready_for_local_init_op": "The same, for those that `local_init_op` needs.",
    "local_init_op": "The op that initializes local variables and tables.",
    "local_init_feed_dict": "The feeds of `local_init_op`, where TensorFlow takes them.",
    "summary_op": "The tensor of merged summaries.",
    "saver": "The Saver that writes this run's checkpoints.",
}
_ARGUMENTS.update({name: (None, text) for name, text in _SCAFFOLD.items()})

JOB_FLAGS = ("feed", "compare", "sample", "record")  # about the whole restore, and no one source
RESTORE_CALL = ("variables", "initialize_rest", *JOB_FLAGS, *RESTORE_OPTIONS)
RESTORER = ("graph", "train_dir", *RESTORE_CALL)
EDITS = ("strip_training_state", "reset_step", "dtype", "link", "overwrite", "progress")
SCAFFOLD = tuple(_SCAFFOLD)

if TYPE_CHECKING:
    from typing import Sequence

    from typing_extensions import TypedDict

    from tf1_restore.core.argument_types import Graph, Named, Path, Sample, Session, VarList
    from tf1_restore.core.options import RestoreKeywords, RewriteKeywords

    class RestoreCallKeywords(RestoreKeywords, total=False):
        variables: VarList | None
        initialize_rest: bool
        feed: bool
        compare: bool
        sample: Sample | None
        record: Path | None

    class RestorerKeywords(RestoreCallKeywords, total=False):
        graph: Graph | None
        train_dir: Path | None

    class OwnFlagsKeywords(RestorerKeywords, total=False):
        argv: Sequence[str] | None

    class RewriteCallKeywords(RewriteKeywords, total=False):
        strip_training_state: bool
        reset_step: bool
        dtype: str | None
        link: bool
        overwrite: bool
        dry_run: bool
        progress: Callable[[int, int], None] | None

    class ScaffoldKeywords(TypedDict, total=False):
        init_fn: Callable[[Any, Session], object] | None
        ready_op: Named | None
        ready_for_local_init_op: Named | None
        local_init_op: Named | None
        local_init_feed_dict: Mapping[Any, object] | None
        summary_op: Named | None
        saver: object


def takes(*names: str, **defaults: object) -> Callable[[_Target], _Target]:
    """Adds these keywords to a function's or a class's signature, and to its docstring's `Args:`.

    Calls are not wrapped, so an unknown keyword still reaches the check that suggests another.
    `defaults` are for a call whose default differs from the table's.
    """

    def decorate(target: _Target) -> _Target:
        function: Any = vars(target)["__init__"] if isinstance(target, type) else target
        signature = inspect.signature(function)
        listed = {n: p for n, p in signature.parameters.items() if p.kind != p.VAR_KEYWORD}
        doc, lines = inspect.cleandoc(target.__doc__ or ""), ""
        for name in names:
            default, text = _row(name)
            default, kind = defaults.get(name, default), inspect.Parameter.KEYWORD_ONLY
            listed.setdefault(name, inspect.Parameter(name, kind, default=default))
            if f"\n    {name}: " not in doc:
                lines += textwrap.fill(f"    {name}: {text}", 92, subsequent_indent=" " * 8) + "\n"
        function.__signature__ = signature.replace(parameters=list(listed.values()))
        target.__doc__ = re.sub(r"\nArgs:\n(    .*\n)*", lambda found: found[0] + lines, doc)
        return target

    return decorate


def _row(name: str) -> tuple[object, str]:
    """A keyword's default and its help."""
    if name not in OPTIONS:
        return _ARGUMENTS[name]
    option = OPTIONS[name]
    choices = f" It is {' or '.join(map(repr, option.choices))}." if option.choices else ""
    return option.default, option.help + choices
