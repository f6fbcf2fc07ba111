"""The kinds of rule that turn one name into another."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Callable, Mapping, Union

from tf1_restore.core.errors import UsageError
from tf1_restore.core.names import bare
from tf1_restore.planning.filters.patterns import compile_regex
from tf1_restore.planning.layouts.names import words_of

# Gives the new name, or None where the rule does not apply.
Renamer = Callable[[str], Union[str, None]]


@dataclass(frozen=True)
class Replace:
    """The rule `OLD=NEW`, where OLD is whole segments or a `re:` regex."""

    old: str
    new: str
    dotted: bool = False  # `a.0`, `a/0` and `a_0` are the same two segments

    def __post_init__(self) -> None:
        if not (self.old + self.new).strip("/"):
            raise UsageError("A rename needs OLD, NEW or both, as in OLD=NEW.")
        self.renamer()  # raises for an invalid regex

    def __str__(self) -> str:
        return f"{self.old}={self.new}"

    def renamer(self) -> Renamer:
        if self.old.startswith("re:"):
            return self._regex_renamer()
        old, new = bare(self.old).strip("/"), bare(self.new).strip("/")
        if not old:
            return lambda name: f"{new}/{name}"
        start = "^" if self.old.startswith("/") else ""
        first, *rest = words_of(old) if self.dotted else (old,)
        joined = "".join(("[./_]" if word.isdigit() else "[./]") + re.escape(word) for word in rest)
        separator = "[./]" if self.dotted else "/"
        regex = re.compile(f"{start}{separator}{re.escape(first)}{joined}(?={separator}|\\Z)")
        template = f"/{new}".replace("\\", "\\\\") if new else ""

        def rename(name: str) -> str | None:
            if first not in name:
                return None
            renamed, count = regex.subn(template, "/" + name)
            return renamed[1:] if count else None

        return rename

    def _regex_renamer(self) -> Renamer:
        regex = compile_regex(self.old[3:])

        def rename(name: str) -> str | None:
            # `(.*)` matches again after the name's end, which would write NEW twice.
            last_end = -1

            def expand(match: re.Match[str]) -> str:
                nonlocal last_end
                repeated, last_end = match.end() == last_end, match.end()
                return "" if repeated else match.expand(self.new)

            try:
                renamed, count = regex.subn(expand, name)
            except (re.error, IndexError) as error:
                raise UsageError(f"The rename {self} has an invalid NEW: {error}.") from None
            return renamed if count else None

        return rename


@dataclass(frozen=True)
class Substring:
    """Replaces plain text, whatever the segments and slots. An empty `old` puts `new` in front."""

    old: str
    new: str

    def __str__(self) -> str:
        return f"{self.old}={self.new}"

    def renamer(self) -> Renamer:
        if not self.old:
            return lambda name: self.new + name
        return lambda name: name.replace(self.old, self.new) if self.old in name else None


@dataclass(frozen=True)
class Table:
    """Replaces whole names, all at once, as the mapping file `origin` says."""

    origin: str
    rows: Mapping[str, str]
    # A first line that reads like a heading. Only the source can tell whether it is a row.
    heading: tuple[str, str] | None = None
    new_first: bool = False

    def __str__(self) -> str:
        return self.origin

    def renamer(self) -> Renamer:
        return self.rows.get


@dataclass(frozen=True)
class Preset:
    """A named series of replacements, of which any one may apply."""

    name: str

    def __str__(self) -> str:
        return f"preset {self.name}"

    def renamer(self) -> Renamer:
        steps = [(re.compile(old), new) for old, new in PRESETS[self.name]]

        def rename(name: str) -> str | None:
            renamed = name
            if "cell" in name.lower() or "wrapper" in name.lower():
                for regex, new in steps:
                    renamed = regex.sub(new, renamed)
            return renamed if renamed != name else None

        return rename


Rule = Union[Replace, Substring, Table, Preset]

_OLD_RNN_SCOPES = {
    "RNN": "rnn",
    "BiRNN/FW": "bidirectional_rnn/fw",
    "BiRNN/BW": "bidirectional_rnn/bw",
    "BiRNN_FW": "bidirectional_rnn/fw",
    "BiRNN_BW": "bidirectional_rnn/bw",
    "MultiRNNCell": "multi_rnn_cell",
    r"Cell(\d+)": r"cell_\1",
    "BasicRNNCell": "basic_rnn_cell",
    "BasicLSTMCell": "basic_lstm_cell",
    "LSTMCell": "lstm_cell",
    "GRUCell/Gates": "gru_cell/gates",
    "GRUCell/Candidate": "gru_cell/candidate",
    "InputProjectionWrapper": "input_projection_wrapper",
    "OutputProjectionWrapper": "output_projection_wrapper",
    "lstm_cell/W_0": "lstm_cell/kernel",
    "lstm_cell/B": "lstm_cell/bias",
    "lstm_cell/W_P_0": "lstm_cell/projection/kernel",
    "lstm_cell/W_F_diag": "lstm_cell/w_f_diag",
    "lstm_cell/W_I_diag": "lstm_cell/w_i_diag",
    "lstm_cell/W_O_diag": "lstm_cell/w_o_diag",
}
_CELL = r"(\w+_cell(?:/gates|/candidate|/projection)?|\w+_wrapper)"
_OLD_RNN_LEAVES = {
    rf"{_CELL}/(?:Linear/Matrix|weights)": r"\1/kernel",
    rf"{_CELL}/(?:Linear/Bias|biases)": r"\1/bias",
}

PRESETS = {
    "old_rnn": [
        (f"(?<![^/]){old}(?![^/])", new)
        for old, new in {**_OLD_RNN_SCOPES, **_OLD_RNN_LEAVES}.items()
    ]
}


def parse_rule(text: str) -> Replace:
    """Reads a rule of the form `OLD=NEW`."""
    # A regex may hold "=", as in a look-ahead; a name does not.
    old, equals, new = text.rpartition("=")
    if not equals or ("=" in old and not old.lstrip().startswith("re:")):
        raise UsageError(
            f"The rename {text!r} is not of the form OLD=NEW. "
            "Write 'OLD=' to remove a scope and '=NEW' to add one."
        )
    return Replace(old.strip(), new.strip())
