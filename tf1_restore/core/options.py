"""Describes every option, once.

An option is a field of one of the `TypedDict`s below. Type checkers read its type. The check of its
value, its flags, their help and its row in docs/options.md come from its `Option`. The class that
it stands in says which calls take it.
"""

# The annotations are read at run time, so they are written in a form that Python 3.7 can evaluate.
import enum
from dataclasses import dataclass, replace
from numbers import Rational, Real
from typing import Dict, Iterable, Mapping, Optional, Sequence, Tuple, Union

from typing_extensions import Annotated, Literal, TypedDict

from tf1_restore.core.argument_types import Path, Patterns, Sample
from tf1_restore.core.errors import UsageError
from tf1_restore.core.roles import Role


class Form(enum.Enum):
    """The kind of value that an option takes."""

    SWITCH = enum.auto()  # on or off
    CHOICE = enum.auto()  # one of the strings in the field's `Literal`
    SHARE = enum.auto()  # a number from 0 to 1
    PATH = enum.auto()
    PATTERNS = enum.auto()  # a list of patterns, which commas may separate
    WORDS = enum.auto()  # a list of the option's `choices`, which commas may separate
    RULES = enum.auto()  # a list whose items have a syntax of their own


@dataclass(frozen=True)
class Option:
    """All that is said about an option, apart from its type.

    Attributes:
        form: The kind of value that it takes.
        help: What it does, for `--help` and for docs/options.md.
        default: The choice that holds if none is given.
        choices: The strings that it allows. Those of a CHOICE are taken from its type.
        manual: The link from docs/options.md to the section that explains it.
        training_flag: Its flag in a training binary, if that is not `restore_NAME`.
        harmless_on_resume: Whether a resumed run loses nothing by ignoring it.
        name: Its keyword, and its flag on a command. This is taken from its field.
    """

    form: Form
    help: str
    default: Optional[str] = None
    choices: Tuple[str, ...] = ()
    manual: str = ""
    training_flag: str = ""
    harmless_on_resume: bool = False
    name: str = ""

    def checked(self, value: object) -> object:
        """Gives the value that holds for a switch, a choice or a share. None means the default.

        A value of any other form is checked when it is parsed, and comes back as it is.
        """
        if value is None:
            return False if self.form is Form.SWITCH else self.default
        if self.form is Form.SHARE:
            return self._share(value)
        allowed = (True, False) if self.form is Form.SWITCH else self.choices
        if self.form in (Form.SWITCH, Form.CHOICE) and value not in allowed:
            choices = " or ".join(map(repr, allowed))
            raise UsageError(f"{self.name} must be {choices}, not {value!r}.")
        return value

    def asks_for_something(self, value: object) -> bool:
        """Says whether a value is neither empty nor the default."""
        return bool(value) and value != self.default

    def _share(self, value: object) -> float:
        if isinstance(value, bool) or not (isinstance(value, Real) and 0 <= float(value) <= 1):
            raise UsageError(
                f"{self.name} must be a number from 0 to 1, such as 0.9, not {value!r:.40}."
            )
        # A float32 0.6 is a little more than 0.6, so go by what it prints as.
        return float(value if isinstance(value, Rational) else str(value))


class FilterKeywords(TypedDict, total=False):
    """The options of every call that reads tensors."""

    include: Annotated[
        Patterns,
        Option(
            Form.PATTERNS,
            "Patterns to take, comma-separated. By default everything is taken.",
            manual="#patterns",
            training_flag="restore_scopes",
        ),
    ]
    exclude: Annotated[
        Patterns,
        Option(
            Form.PATTERNS,
            "Patterns to leave out, comma-separated. It wins over include.",
            manual="#patterns",
            training_flag="exclude",
        ),
    ]
    match: Annotated[
        Optional[Literal["auto", "slim"]],
        Option(
            Form.CHOICE,
            "How patterns match. With slim, each is a regex that matches the start of name:0.",
            default="auto",
            harmless_on_resume=True,
        ),
    ]
    on_unmatched: Annotated[
        Optional[Literal["error", "warn"]],
        Option(
            Form.CHOICE,
            "What to do about a pattern or rule that matches nothing.",
            default="error",
            harmless_on_resume=True,
        ),
    ]
    roles: Annotated[
        Patterns,
        Option(
            Form.WORDS,
            "Take only these roles, comma-separated.",
            choices=tuple(role.value for role in Role),
            manual="#roles",
        ),
    ]


class RenameKeywords(FilterKeywords, total=False):
    """The options that a restore, `diff`, `rewrite` and `export` share."""

    rename: Annotated[
        Union[str, Mapping[str, str], Iterable[Union[str, Sequence[str]]], None],
        Option(
            Form.RULES,
            "OLD=NEW, from the source's name to the new one. Rules apply in order.",
            manual="#renames",
        ),
    ]
    rename_file: Annotated[
        Optional[Path],
        Option(Form.PATH, "A file with an old and a new whole name per line.", manual="#renames"),
    ]
    rename_preset: Annotated[
        Optional[Literal["old_rnn"]],
        Option(Form.CHOICE, "A built-in set of renames.", manual="#renames"),
    ]


class DiffKeywords(RenameKeywords, total=False):
    """The options that `diff` shares with a restore."""

    pair_by: Annotated[
        Optional[Literal["names", "structure", "order"]],
        Option(
            Form.CHOICE,
            "How variables find their tensors: by name, by their place in the two graphs, or by "
            "their order.",
            default="names",
            manual="porting.md#pairing-by-structure",
        ),
    ]


class ExportKeywords(RenameKeywords, total=False):
    """The options that `export` shares with a restore."""

    layout: Annotated[
        Optional[Literal["tensorflow", "torch"]],
        Option(
            Form.CHOICE,
            "Whose names and order of axes the file has. With torch, they are translated.",
            default="tensorflow",
            manual="porting.md#pytorchs-weights",
        ),
    ]
    transpose: Annotated[
        Union[Patterns, Mapping[str, Optional[Sequence[int]]]],
        Option(
            Form.RULES,
            "PATTERN[=AXES], such as conv=2,3,1,0. Without AXES it transposes matrices.",
            manual="#shapes-that-changed",
        ),
    ]


class RewriteKeywords(RenameKeywords, total=False):
    """The options that `rewrite` shares with a restore."""

    ema: Annotated[
        Optional[bool],
        Option(Form.SWITCH, "Take each trainable weight from its moving average."),
    ]
    on_missing: Annotated[
        Optional[Literal["error", "skip"]],
        Option(Form.CHOICE, "What to do about a variable that the source lacks.", default="error"),
    ]


class RestoreKeywords(DiffKeywords, ExportKeywords, RewriteKeywords, total=False):
    """All the options that say what a restore takes from a source."""

    on_mismatch: Annotated[
        Optional[Literal["error", "skip"]],
        Option(Form.CHOICE, "What to do about a different shape or dtype.", default="error"),
    ]
    cast: Annotated[
        Optional[bool],
        Option(
            Form.SWITCH,
            "Convert dtypes. Floats may be rounded, but any other change of value is an error.",
        ),
    ]
    training_state: Annotated[
        Optional[bool],
        Option(
            Form.SWITCH, "Also take the optimizer's state and the step.", harmless_on_resume=True
        ),
    ]
    reshape: Annotated[
        Patterns,
        Option(
            Form.PATTERNS,
            "Patterns: reshape these tensors to the model's shape.",
            manual="#shapes-that-changed",
        ),
    ]
    input_channels: Annotated[
        Patterns,
        Option(
            Form.PATTERNS,
            "Patterns: adapt these kernels to the model's input channels.",
            manual="#shapes-that-changed",
        ),
    ]
    vocabulary: Annotated[
        Union[Patterns, Mapping[str, Sequence[Union[Path, int]]]],
        Option(
            Form.RULES,
            "PATTERN=OLD_FILE,NEW_FILE[,AXIS]: move rows by token.",
            manual="#shapes-that-changed",
        ),
    ]
    overlap: Annotated[
        Patterns,
        Option(
            Form.PATTERNS,
            "Patterns: copy the part that fits, and keep fresh values elsewhere.",
            manual="#shapes-that-changed",
        ),
    ]
    min_coverage: Annotated[
        Optional[float],
        Option(
            Form.SHARE,
            "Stop if less than this share of the model's parameters gets a value, such as 0.9.",
            manual="training.md#checks-for-a-pipeline",
            harmless_on_resume=True,
        ),
    ]


class SessionKeywords(RestoreKeywords, total=False):
    """The options of a restore into a session. Those added here belong to no one source."""

    feed: Annotated[
        Optional[bool],
        Option(
            Form.SWITCH,
            "Send values through the chief, for clusters with no shared file system.",
            manual="training.md#clusters",
        ),
    ]
    compare: Annotated[
        Optional[bool],
        Option(
            Form.SWITCH,
            "After the restore, compare the model with its source, and stop unless they agree.",
            manual="porting.md#comparing-two-models",
        ),
    ]
    sample: Annotated[
        Optional[Sample],
        Option(
            Form.PATH,
            "An .npz file of real inputs to compare on, under the inputs' names.",
            manual="porting.md#comparing-two-models",
        ),
    ]
    record: Annotated[
        Optional[Path],
        Option(
            Form.PATH,
            "A JSON file that gets the plan, the options and the sources' fingerprints, once the "
            "restore has succeeded.",
            manual="training.md#checks-for-a-pipeline",
        ),
    ]


class _TrainingFlags(SessionKeywords, total=False):
    """The flags of a training binary. Those added here are no keywords in Python."""

    source: Annotated[
        str,
        Option(
            Form.PATH,
            "The checkpoint to start from, or a file in another format.",
            manual="formats.md#sources",
            training_flag="restore_from",
        ),
    ]
    also: Annotated[
        Sequence[str],
        Option(
            Form.RULES,
            "A further source with its own flags: 'PATH --include=decoder'.",
            manual="#several-sources",
        ),
    ]
    dry_run: Annotated[
        bool, Option(Form.SWITCH, "Print the plan and exit, with status 1 if it has problems.")
    ]


def _read_options(keywords: type) -> Dict[str, Option]:
    """Gives the `Option` of each field of a `TypedDict`, with its name and choices filled in."""
    options = {}
    for name, annotated in keywords.__annotations__.items():
        (option,) = annotated.__metadata__
        if option.form is Form.CHOICE:
            literal, _none = annotated.__origin__.__args__
            option = replace(option, choices=literal.__args__)
        options[name] = replace(option, name=name)
    return options


OPTIONS = _read_options(_TrainingFlags)

# The names of the options that each kind of call takes.
FILTERS = tuple(FilterKeywords.__annotations__)
DIFF_OPTIONS = tuple(DiffKeywords.__annotations__)
EXPORT_OPTIONS = tuple(ExportKeywords.__annotations__)
REWRITE_OPTIONS = tuple(RewriteKeywords.__annotations__)
RESTORE_OPTIONS = tuple(RestoreKeywords.__annotations__)
SESSION_OPTIONS = tuple(SessionKeywords.__annotations__)
