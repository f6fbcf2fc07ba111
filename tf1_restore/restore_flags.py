"""Adds `--restore_from` and its options to a training binary. Nothing is defined on import."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, Any, Sequence

from absl import flags

from tf1_restore.command_line import check_command_line
from tf1_restore.errors import PlanError, UsageError
from tf1_restore.operations.request import RESTORE_OPTIONS, Part
from tf1_restore.option_flags import define_options, further_part, read_options
from tf1_restore.planning.patterns import split_list
from tf1_restore.planning.spelling import Spelling

if TYPE_CHECKING:
    from tf1_restore.runtime.restorer import Restorer

__all__ = ["define", "from_bert_flags", "from_slim_flags", "restorer"]

_OPTIONS = (*RESTORE_OPTIONS, "also", "feed", "dry_run")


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
    arguments = list(sys.argv if argv is None else argv)[1:]
    check_command_line(arguments, _flag_names(spell), spell, flag_values)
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
