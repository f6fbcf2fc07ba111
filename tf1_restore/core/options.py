"""The table of options. Each keyword's check, flags, help and spelling in fixes come from its row.

Type checkers cannot read a table, so each option also has a line in a `TypedDict` below.
"""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Iterable, Mapping, NamedTuple, Sequence

from tf1_restore.core.roles import Role


class Form(enum.Enum):
    """What an option takes."""

    SWITCH = enum.auto()
    CHOICE = enum.auto()
    PATH = enum.auto()
    SHARE = enum.auto()  # a number from 0 to 1
    PATTERNS = enum.auto()  # split at commas
    RULES = enum.auto()  # each with a syntax of its own


class Group(enum.Enum):
    """Which calls take an option. A restore takes every group but the last."""

    FILTER = enum.auto()  # every call that reads tensors
    RENAME = enum.auto()  # also diff, rewrite and export
    PAIRING = enum.auto()  # also diff
    REWRITE = enum.auto()  # also rewrite
    LAYOUT = enum.auto()  # also export
    RESTORE = enum.auto()
    FLAG = enum.auto()  # a flag whose keyword, if it has one, is no option of a source


class Option(NamedTuple):
    name: str  # the keyword, and a command's flag
    group: Group
    form: Form
    help: str
    choices: tuple[str, ...] = ()
    default: str | bool | None = None
    training_flag: str = ""  # if it is not restore_NAME


def _switch(name: str, group: Group, text: str) -> Option:
    return Option(name, group, Form.SWITCH, text, default=False)


def _choice(name: str, group: Group, text: str, *choices: str) -> Option:
    """The first choice is the default."""
    return Option(name, group, Form.CHOICE, text, choices, choices[0])


# fmt: off
_ROWS = (
    Option("include", Group.FILTER, Form.PATTERNS,
           "Patterns to take, comma-separated. Default: everything.",
           training_flag="restore_scopes"),
    Option("exclude", Group.FILTER, Form.PATTERNS,
           "Patterns to leave out, comma-separated.", training_flag="exclude"),
    _choice("match", Group.FILTER,
            "How patterns match; slim is exactly slim's regex rule.", "auto", "slim"),
    _choice("on_unmatched", Group.FILTER,
            "What to do about a pattern or rule that matches nothing.", "error", "warn"),
    Option("roles", Group.FILTER, Form.PATTERNS,
           f"Roles to take, comma-separated: {', '.join(Role)}."),
    Option("rename", Group.RENAME, Form.RULES,
           "OLD=NEW, from the source's name to the new one. Applied in order."),
    Option("rename_file", Group.RENAME, Form.PATH,
           "A file with an old and a new whole name on each line."),
    Option("rename_preset", Group.RENAME, Form.CHOICE,
           "A built-in set of renames.", ("old_rnn",)),
    _choice("pair_by", Group.PAIRING,
            "How variables find their tensors: by name, by their place in the two graphs, or by "
            "their order.", "names", "structure", "order"),
    _choice("layout", Group.LAYOUT,
            "Whose names and order of axes the file has. With torch, they are translated.",
            "tensorflow", "torch"),
    _choice("on_missing", Group.REWRITE,
            "What to do about a variable that the source lacks.", "error", "skip"),
    _choice("on_mismatch", Group.RESTORE,
            "What to do about a different shape or dtype.", "error", "skip"),
    _switch("cast", Group.RESTORE, "Convert dtypes. A value that would not fit is an error."),
    _switch("ema", Group.REWRITE, "Take each weight from its moving average."),
    _switch("training_state", Group.RESTORE, "Also take optimizer state and the step."),
    Option("min_coverage", Group.RESTORE, Form.SHARE,
           "Stop if less than this share of the model's parameters gets a value, such as 0.9."),
    Option("transpose", Group.LAYOUT, Form.RULES,
           "PATTERN[=AXES], such as conv=2,3,1,0. Without AXES: a matrix."),
    Option("reshape", Group.RESTORE, Form.PATTERNS,
           "Patterns: reshape these tensors to the model's shape."),
    Option("input_channels", Group.RESTORE, Form.PATTERNS,
           "Patterns: adapt these kernels to the model's input channels."),
    Option("vocabulary", Group.RESTORE, Form.RULES,
           "PATTERN=OLD_FILE,NEW_FILE[,AXIS]: move rows by token."),
    Option("overlap", Group.RESTORE, Form.PATTERNS,
           "Patterns: copy the part that fits, and keep fresh values elsewhere."),
    Option("source", Group.FLAG, Form.PATH,
           "The checkpoint to start from: a directory, a prefix, or any of its files.",
           training_flag="restore_from"),
    Option("also", Group.FLAG, Form.RULES,
           "A further source with its own flags: 'PATH --include=decoder'."),
    _switch("feed", Group.FLAG,
            "Send values through the chief, for clusters with no shared file system."),
    _switch("compare", Group.FLAG,
            "After the restore, compare the model with its source, and stop unless they agree."),
    Option("sample", Group.FLAG, Form.PATH,
           "An .npz file of real inputs to compare on, under the inputs' names."),
    Option("record", Group.FLAG, Form.PATH,
           "A JSON file that gets the plan, the options and the sources' fingerprints, once the "
           "restore has succeeded."),
    _switch("dry_run", Group.FLAG, "Print the plan and exit."),
)
# fmt: on

OPTIONS = {option.name: option for option in _ROWS}


def _in(*groups: Group) -> tuple[str, ...]:
    return tuple(option.name for option in _ROWS if option.group in groups)


FILTERS = _in(Group.FILTER)
RENAMES = _in(Group.RENAME)
REWRITE_OPTIONS = _in(Group.FILTER, Group.RENAME, Group.REWRITE)
DIFF_OPTIONS = _in(Group.FILTER, Group.RENAME, Group.PAIRING)
EXPORT_OPTIONS = _in(Group.FILTER, Group.RENAME, Group.LAYOUT)
RESTORE_OPTIONS = _in(*(group for group in Group if group is not Group.FLAG))

if TYPE_CHECKING:
    from typing_extensions import Literal, TypedDict

    from tf1_restore.core.argument_types import Path, Patterns

    class FilterKeywords(TypedDict, total=False):
        include: Patterns
        exclude: Patterns
        match: Literal["auto", "slim"] | None
        on_unmatched: Literal["error", "warn"] | None
        roles: Patterns

    class RenameKeywords(FilterKeywords, total=False):
        rename: str | Mapping[str, str] | Iterable[str | Sequence[str]] | None
        rename_file: Path | None
        rename_preset: Literal["old_rnn"] | None

    class DiffKeywords(RenameKeywords, total=False):
        pair_by: Literal["names", "structure", "order"] | None

    class RewriteKeywords(RenameKeywords, total=False):
        on_missing: Literal["error", "skip"] | None
        ema: bool | None

    class ExportKeywords(RenameKeywords, total=False):
        layout: Literal["tensorflow", "torch"] | None
        transpose: Patterns | Mapping[str, Sequence[int] | None]

    class RestoreKeywords(RewriteKeywords, DiffKeywords, ExportKeywords, total=False):
        on_mismatch: Literal["error", "skip"] | None
        cast: bool | None
        training_state: bool | None
        min_coverage: float | None
        reshape: Patterns
        input_channels: Patterns
        vocabulary: Patterns | Mapping[str, Sequence[Path | int]]
        overlap: Patterns
