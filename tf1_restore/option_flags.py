"""The options as absl flags, shared by training binaries and by the commands."""

from __future__ import annotations

import shlex
from typing import Any, Iterable, Sequence

from absl import flags

from tf1_restore.errors import UsageError
from tf1_restore.operations.request import CHOICES, RESTORE_OPTIONS, Part
from tf1_restore.planning.patterns import split_list
from tf1_restore.planning.spelling import COMMAND, Spelling
from tf1_restore.planning.text import did_you_mean

_ALIAS = "restore_scopes"
_PATTERN_LISTS = {
    "include": "Patterns to take, comma-separated. Default: everything.",
    "exclude": "Patterns to leave out, comma-separated.",
    "overlap": "Patterns: copy the part that fits, and keep fresh values elsewhere.",
    "input_channels": "Patterns: adapt these kernels to the model's input channels.",
    "reshape": "Patterns: reshape these tensors to the model's shape.",
}
_REPEATED = {
    "rename": "OLD=NEW, from the source's name to the new one. Applied in order.",
    "transpose": "PATTERN[=AXES], such as conv=2,3,1,0. Without AXES: a matrix.",
    "vocabulary": "PATTERN=OLD_FILE,NEW_FILE[,AXIS]: move rows by token.",
    "also": "A further source with its own flags: 'PATH --include=decoder'.",
}
_SWITCHES = {
    "cast": "Convert dtypes. A value that would not fit is an error.",
    "ema": "Take each weight from its moving average.",
    "training_state": "Also take optimizer state and the step.",
    "feed": "Send values through the chief, for clusters with no shared file system.",
    "dry_run": "Print the plan and exit.",
}
_SINGLE = {
    "match": "How patterns match; slim is exactly slim's regex rule.",
    "on_missing": "What to do about a variable that the source lacks.",
    "on_mismatch": "What to do about a different shape or dtype.",
    "on_unmatched": "What to do about a pattern or rule that matches nothing.",
    "rename_preset": "A built-in set of renames.",
    "rename_file": "A file with an old and a new whole name on each line.",
}


def define_options(names: Iterable[str], spell: Spelling, flag_values: flags.FlagValues) -> None:
    for option in names:
        name = spell.flag_name(option)
        if option in _SWITCHES:
            flags.DEFINE_bool(name, False, _SWITCHES[option], flag_values=flag_values)
        elif option in CHOICES:
            default = None if option == "rename_preset" else CHOICES[option][0]
            flags.DEFINE_enum(name, default, CHOICES[option], _SINGLE[option], flag_values)
        elif option in _SINGLE:
            flags.DEFINE_string(name, None, _SINGLE[option], flag_values=flag_values)
        else:
            text = _PATTERN_LISTS.get(option) or _REPEATED[option]
            flags.DEFINE_multi_string(name, [], text, flag_values=flag_values)
        if name == "include":  # so that a training binary's filters can be pasted
            flags.DEFINE_multi_string(_ALIAS, [], "The same as --include.", flag_values=flag_values)


def read_options(
    names: Iterable[str], spell: Spelling, flag_values: flags.FlagValues
) -> dict[str, Any]:
    """The keywords for the flags that were set."""
    options = {}
    for option in names:
        flag = flag_values[spell.flag_name(option)]
        value = flag.value
        if option in _PATTERN_LISTS or option in _REPEATED:
            texts = [value] if isinstance(value, str) else value or []
            texts = [*texts, *((flag_values[_ALIAS].value or ()) if flag.name == "include" else ())]
            if option in _PATTERN_LISTS:
                texts = [item for text in texts for item in split_list(text)]
            value = [text for text in texts if text.strip()]
        if value not in ([], "", None) and (flag.present or value != flag.default):
            options[option] = value
    return options


def parse_strictly(arguments: Sequence[str], flag_values: flags.FlagValues) -> list[str]:
    """Gives the positional arguments. An unknown flag is an error that offers the nearest."""
    try:
        return list(flag_values(["tf1-restore", *arguments])[1:])
    except flags.UnrecognizedFlagError as error:
        known = [f"--{name}" for name in flag_values]
        wrong = f"--{error.flagname}"
        raise UsageError(f"There is no flag {wrong}.{did_you_mean(wrong, known)}") from None
    except flags.Error as error:
        raise UsageError(str(error)) from None


def further_part(text: str, names: Sequence[str] = RESTORE_OPTIONS) -> Part:
    """The value of `--also`: a path and its own flags, quoted as in a shell."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.escape, words.commenters = True, "", ""  # backslashes are text
    flag_values = flags.FlagValues()
    flag_values.set_gnu_getopt(True)
    define_options(names, COMMAND, flag_values)
    try:
        paths = parse_strictly(list(words), flag_values)
    except ValueError as error:
        raise UsageError(f"In the further source {text!r}: {error}") from None
    if len(paths) != 1:
        raise UsageError(f"The further source {text!r} must be one path, and then its flags.")
    return Part(paths[0], **read_options(names, COMMAND, flag_values))
