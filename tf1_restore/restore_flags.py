"""Adds `--restore_from` and its options to a training binary. Nothing is defined on import."""

from __future__ import annotations

import difflib
import re
import sys
from typing import TYPE_CHECKING, Any, Sequence

from absl import flags

from tf1_restore.errors import PlanError, UsageError
from tf1_restore.flag_files import expand_flag_files
from tf1_restore.operations.request import RESTORE_OPTIONS, Part
from tf1_restore.option_flags import define_options, further_part, read_options
from tf1_restore.planning.patterns import split_list
from tf1_restore.planning.spelling import Spelling

if TYPE_CHECKING:
    from tf1_restore.runtime.restorer import Restorer

__all__ = ["define", "from_bert_flags", "from_slim_flags", "restorer"]

_OPTIONS = (*RESTORE_OPTIONS, "also", "feed", "dry_run")
_FLAG_NAME = re.compile(r"--?([\w-]+)")
_PASTED_DASH = re.compile("^[\u2010-\u2015\u2212]-?(?=\\w+(=|$))")
_NEAR = 0.85
# Guesses that are not near in spelling: the commands' flags, and the other word order.
_SYNONYMS = {
    **{option: option for option in ("include", "rename", "ema", "cast", "dry_run")},
    **{option: option for option in ("on_missing", "on_mismatch", "training_state")},
    **dict.fromkeys(("restore_exclude", "restore_exclude_scopes", "exclude_scopes"), "exclude"),
    **dict.fromkeys(("restore_include", "include_scopes"), "include"),
}


class _SourceFlag(flags.Flag):
    """Its type marks a set of our flags among a binary's own."""

    def __init__(self, spell: Spelling) -> None:
        text = "The checkpoint to start from: a directory, a prefix, or any of its files."
        name = spell.flag_name("source")
        super().__init__(flags.ArgumentParser(), flags.ArgumentSerializer(), name, None, text)
        self.spell = spell


def define(prefix: str = "", flag_values: flags.FlagValues = flags.FLAGS) -> None:
    """Defines the flags. `prefix="ft_"` gives `--ft_restore_from`, `--ft_exclude` and so on."""
    spell = _spelling(prefix)
    if spell in _defined(flag_values):
        return
    clashes = [name for name in _flag_names(spell) if name in set(flag_values)]
    if clashes:
        raise UsageError(
            f"This binary already defines --{', --'.join(clashes)}. Give ours a prefix: "
            f'restore_flags.define(prefix="ft_") names them --ft_restore_from, --ft_exclude, ...'
        )
    flags.DEFINE_flag(_SourceFlag(spell), flag_values)
    define_options(_OPTIONS, spell, flag_values)


def restorer(
    prefix: str | None = None,
    flag_values: flags.FlagValues = flags.FLAGS,
    *,
    argv: Sequence[str] | None = None,
    **defaults: Any,
) -> Restorer:
    """The `Restorer` that the flags describe; a falsy one without `--restore_from`.

    `defaults` are arguments of `Restorer`, such as `graph` and `train_dir`. `argv`, by default
    `sys.argv`, is searched for misspellings of our flags, which `tf.app.run` lets through.
    """
    spell = _choose(prefix, flag_values)
    if "source" in defaults:
        raise UsageError("The source comes from the flags. Give it a default with set_default.")
    _check_command_line(list(sys.argv if argv is None else argv)[1:], spell, flag_values)
    source = (flag_values[spell.flag_name("source")].value or "").strip()
    options = read_options(_OPTIONS, spell, flag_values)
    if not source and not flag_values.is_parsed():
        raise UsageError("The flags are not parsed yet. Call restorer() from main().")
    needy = [option for option, value in options.items() if value not in (False, "error", "auto")]
    if not source and needy:
        raise UsageError(
            f"--{spell.flag_name(needy[0])} is set, but --{spell.flag_name('source')} is not, so "
            "nothing would be restored. Give both, or neither."
        )
    dry_run = options.pop("dry_run", False)
    if "feed" in options:
        defaults["feed"] = options.pop("feed")
    further = [further_part(text) for text in options.pop("also", ())]
    try:
        result = _restorer([Part(source, **options), *further] if source else None, spell, defaults)
    except PlanError as error:
        if not dry_run:
            raise
        print(error.plan)
        raise SystemExit(1) from None
    if dry_run:
        print(result.plan)
        raise SystemExit(0)
    return result


def from_slim_flags(flag_values: flags.FlagValues = flags.FLAGS, **defaults: Any) -> Restorer:
    """Reads the flags of slim's trainer, with their meaning there.

    It takes the model variables whose names do not start with one of
    `--checkpoint_exclude_scopes`, and a checkpoint in `--train_dir` wins.
    """
    source = _legacy(flag_values, "checkpoint_path", required=True)
    scopes = _legacy(flag_values, "checkpoint_exclude_scopes") or ""
    scopes = split_list(scopes if isinstance(scopes, str) else ",".join(scopes))
    options = {
        "exclude": [re.escape(scope) for scope in scopes],
        "match": "slim",
        "on_unmatched": "warn",
        "on_missing": "skip" if _legacy(flag_values, "ignore_missing_vars") else "error",
        "train_dir": _legacy(flag_values, "train_dir"),
    }
    return _legacy_restorer(source, "model_variables", {**options, **defaults})


def from_bert_flags(flag_values: flags.FlagValues = flags.FLAGS, **defaults: Any) -> Restorer:
    """Reads BERT's `--init_checkpoint`: it takes the trainable variables that the file has."""
    source = _legacy(flag_values, "init_checkpoint", required=True)
    return _legacy_restorer(source, "trainable_variables", {"on_missing": "skip", **defaults})


def _restorer(source: Any, spell: Spelling | None, arguments: dict[str, Any]) -> Restorer:
    from tf1_restore.runtime.restorer import NO_SOURCE, Restorer

    arguments = {**arguments, "_spell": spell} if spell else arguments
    return Restorer(source or NO_SOURCE, **arguments)


def _legacy_restorer(source: Any, collection: str, arguments: dict[str, Any]) -> Restorer:
    from tf1_restore.runtime.variables import graph_or_default, in_collection

    variables = in_collection(graph_or_default(arguments.get("graph")), collection)
    if source and not variables:
        raise UsageError(f"The collection {collection!r}, which these flags restore, is empty.")
    return _restorer(source, None, {"variables": variables, "training_state": True, **arguments})


def _legacy(flag_values: flags.FlagValues, name: str, required: bool = False) -> Any:
    if name not in set(flag_values):
        if required:
            raise UsageError(f"This binary defines no --{name}. Use restore_flags.define().")
        return None
    if required and flag_values[name].value is None and not flag_values.is_parsed():
        raise UsageError("The flags are not parsed yet. Call this from main().")
    return flag_values[name].value


def _spelling(prefix: str) -> Spelling:
    return Spelling(prefix + "_" if prefix[-1:].isalnum() else prefix)


def _flag_names(spell: Spelling) -> list[str]:
    return [spell.flag_name(option) for option in ("source", *_OPTIONS)]


def _defined(flag_values: flags.FlagValues) -> list[Spelling]:
    every_flag = (flag_values[name] for name in flag_values)
    return [flag.spell for flag in every_flag if isinstance(flag, _SourceFlag)]


def _choose(prefix: str | None, flag_values: flags.FlagValues) -> Spelling:
    defined = _defined(flag_values)
    spell = defined[0] if prefix is None and len(defined) == 1 else _spelling(prefix or "")
    if spell in defined:
        return spell
    if defined:
        prefixes = " or ".join(repr(each.flag_prefix) for each in defined)
        raise UsageError(f"Say which flags to read: prefix={prefixes}.")
    raise UsageError("Call restore_flags.define() before the flags are parsed.")


def _check_command_line(argv: list[str], spell: Spelling, flag_values: flags.FlagValues) -> None:
    arguments = expand_flag_files(argv)
    arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
    ours = _flag_names(spell)
    known = {*flag_values, *(f"no{name}" for name in flag_values)}
    synonyms = {f"{spell.flag_prefix}{k}": spell.flag_name(v) for k, v in _SYNONYMS.items()}
    meant = {**synonyms, **{name: name for name in ours}}
    for argument in arguments:
        typed = _PASTED_DASH.sub("--", argument)
        name = _name_in(typed)
        if name is None or (name in known and typed == argument):
            continue
        near = difflib.get_close_matches(name.replace("-", "_").lower(), meant, 1, _NEAR)
        if near:
            wrong = argument.partition("=")[0]
            raise UsageError(f"There is no flag {wrong}. Did you mean --{meant[near[0]]}?")
    if arguments != argv:
        as_absl_read = flag_values.read_flags_from_files(argv)
        misread = {_name_in(argument) for argument in arguments if argument not in as_absl_read}
        _parse_again(
            [name for name in ours if {name, f"no{name}"} & misread], arguments, flag_values
        )


def _parse_again(names: list[str], arguments: list[str], flag_values: flags.FlagValues) -> None:
    """absl passes over a flag file's line that has a BOM or stray spaces, without a word."""
    for name in names:
        flag = flag_values[name]
        values = []
        for argument, following in zip(arguments, [*arguments[1:], ""]):
            if flag.boolean and _name_in(argument) == f"no{name}":
                values.append("false")
            elif _name_in(argument) == name:
                _, equals, value = argument.partition("=")
                values.append(value if equals else "true" if flag.boolean else following)
        flag.unparse()
        for value in values:
            flag.parse(value)


def _name_in(argument: str) -> str | None:
    found = _FLAG_NAME.match(argument)
    return found.group(1) if found else None
