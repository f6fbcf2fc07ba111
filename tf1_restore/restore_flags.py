"""Adds `--restore_from` and its options to a training binary. Nothing is defined on import."""

from __future__ import annotations

import re
import sys
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Callable, Mapping, Sequence, cast

from absl import flags

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import OPTIONS, RESTORE_OPTIONS
from tf1_restore.core.plan.plan import Plan, PlanError, require_sound
from tf1_restore.core.plan.rows import Reason
from tf1_restore.core.signatures import JOB_FLAGS, RESTORER, takes
from tf1_restore.core.spelling import PYTHON, Spelling
from tf1_restore.core.wording import BUILD_A_GRAPH
from tf1_restore.flag_parsing.near_misses import check_command_line, check_stray_words
from tf1_restore.flag_parsing.option_flags import define_options, further_part, read_options
from tf1_restore.operations.arguments.keywords import parse_options, parse_patterns
from tf1_restore.operations.arguments.parts import Part
from tf1_restore.planning.checks.coverage import too_little_filled
from tf1_restore.planning.filters.patterns import Pattern, split_list

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.signatures import OwnFlagsKeywords, RestorerKeywords
    from tf1_restore.session.restore.restorer import Restorer

__all__ = ["define", "from_bert_flags", "from_slim_flags", "restorer"]

_OPTIONS = (*RESTORE_OPTIONS, "also", *JOB_FLAGS, "dry_run")


class _SourceFlag(flags.Flag):
    """Its type marks a set of our flags among a binary's own."""

    def __init__(self, spell: Spelling) -> None:
        text = OPTIONS["source"].help
        name = spell.flag_name("source")
        super().__init__(flags.ArgumentParser(), flags.ArgumentSerializer(), name, None, text)
        self.spell = spell
        self.was_read = False


def define(prefix: str = "", flag_values: flags.FlagValues = flags.FLAGS) -> None:
    """Defines `--restore_from` and the other flags in docs/options.md.

    Args:
        prefix: Text to put before each name, so that "ft_" gives `--ft_restore_from`.
        flag_values: The set of flags to add them to.

    Example:
        >>> values = flags.FlagValues()
        >>> restore_flags.define("ft_", values)
        >>> "ft_exclude" in values
        True
    """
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


@takes("argv", *RESTORER)
def restorer(
    prefix: str | None = None,
    flag_values: flags.FlagValues = flags.FLAGS,
    *,
    argv: Sequence[str] | None = None,
    **defaults: Unpack[RestorerKeywords],
) -> Restorer:
    """Gives the `Restorer` that the flags describe. It is false without `--restore_from`.

    The other keywords are arguments of `Restorer`. A flag wins over one, and excludes add up.

    Args:
        prefix: Which flags to read, if `define` was called with several prefixes.
        flag_values: The set that holds the parsed flags.

    Example:
        >>> values = flags.FlagValues()
        >>> restore_flags.define(flag_values=values)
        >>> rest = values(["train.py", "--restore_from=run/", "--exclude=head"])
        >>> build_model(classes=5)
        >>> restore_flags.restorer(flag_values=values).plan.restored
        ('body/w',)
    """
    spell = _choose(prefix, flag_values)
    if "source" in defaults:
        raise UsageError("The source comes from the flags. Give it a default with set_default.")
    source, options = _read(spell, flag_values, argv)
    _source_flag(spell, flag_values).was_read = True
    if not source and not flag_values.is_parsed():
        raise UsageError("The flags are not parsed yet. Call restorer() from main().")
    return _restorer(source, spell.flag_name("source"), options, spell, defaults)


@takes("argv", *RESTORER, match="slim", training_state=True)
def from_slim_flags(
    flag_values: flags.FlagValues = flags.FLAGS, **defaults: Unpack[OwnFlagsKeywords]
) -> Restorer:
    """Gives the `Restorer` that the flags of slim's trainer describe, with their meaning there.

    It takes the model variables whose names do not start with one of `--checkpoint_exclude_scopes`,
    with their moving averages. A checkpoint in `--train_dir` wins. The flags of `define()` apply
    too, as docs/training.md explains. The other keywords are arguments of `Restorer`.

    Args:
        flag_values: The set that holds the parsed flags.

    Example:
        >>> values = flags.FlagValues()
        >>> flag = flags.DEFINE_string("checkpoint_path", None, "The weights.", flag_values=values)
        >>> rest = values(["train.py", "--checkpoint_path=run/"])
        >>> build_model()
        >>> restore_flags.from_slim_flags(values).plan.restored
        ('body/w',)
    """
    scopes = _legacy(flag_values, "checkpoint_exclude_scopes") or ""
    scopes = split_list(scopes if isinstance(scopes, str) else ",".join(scopes))
    options = {
        "match": "slim",
        "on_missing": "skip" if _legacy(flag_values, "ignore_missing_vars") else "error",
        "train_dir": _legacy(flag_values, "train_dir"),
    }
    arguments: dict[str, Any] = {**options, **defaults}
    arguments["exclude"] = [
        *(Pattern(re.escape(scope), slim=True, optional=True) for scope in scopes),
        *parse_patterns("exclude", defaults.get("exclude") or (), arguments["match"] == "slim"),
    ]
    return _legacy_restorer(flag_values, "checkpoint_path", "model_variables", arguments)


@takes("argv", *RESTORER, on_missing="skip", training_state=True, min_coverage=0.5)
def from_bert_flags(
    flag_values: flags.FlagValues = flags.FLAGS, **defaults: Unpack[OwnFlagsKeywords]
) -> Restorer:
    """Gives the `Restorer` that BERT's `--init_checkpoint` describes.

    It takes the trainable variables that the checkpoint has, with their layers' statistics and
    moving averages, and refuses if they are less than half of what the filters select. The flags
    of `define()` apply too, as docs/training.md explains. The other keywords are arguments of
    `Restorer`.

    Args:
        flag_values: The set that holds the parsed flags.

    Example:
        >>> values = flags.FlagValues()
        >>> flag = flags.DEFINE_string("init_checkpoint", None, "The weights.", flag_values=values)
        >>> rest = values(["train.py", "--init_checkpoint=run/"])
        >>> build_model()
        >>> restore_flags.from_bert_flags(values).plan.restored
        ('body/w', 'head/w')
    """
    arguments = {"on_missing": "skip", "_least_of_the_selected": 0.5, **defaults}
    return _legacy_restorer(flag_values, "init_checkpoint", "trainable_variables", arguments)


def _read(
    spell: Spelling, flag_values: flags.FlagValues, argv: Sequence[str] | None
) -> tuple[str, dict[str, Any]]:
    """The source, and the keywords for the other flags that were set."""
    arguments = list(sys.argv if argv is None else argv)[1:]
    strays = check_command_line(arguments, _flag_names(spell), spell, flag_values)
    source = (_source_flag(spell, flag_values).value or "").strip()
    options = read_options(_OPTIONS, spell, flag_values)
    return source, {**options, "_strays": strays} if options else {}


def _restorer(
    source: Path | None,
    source_flag: str,
    options: dict[str, Any],
    spell: Spelling | None,
    defaults: Mapping[str, Any],
) -> Restorer:
    """`options` come from our flags, and win over the `defaults` from the code."""
    from tf1_restore.session.restore.restorer import NO_SOURCE, Restorer

    options, arguments = dict(options), {**defaults, **({"_spell": spell} if spell else {})}
    strays, least = options.pop("_strays", []), arguments.pop("_least_of_the_selected", 0)
    needy = [name for name, value in options.items() if value and value != OPTIONS[name].default]
    if spell and needy and not source:
        raise UsageError(
            f"--{spell.flag_name(needy[0])} is set, but --{source_flag} is not, so nothing would "
            "be restored. Give both, or neither."
        )
    dry_run = arguments["_dry_run"] = options.pop("dry_run", False)
    arguments.update({n: options.pop(n) for n in (*JOB_FLAGS, "min_coverage") if n in options})
    further = [further_part(text) for text in options.pop("also", ())]
    try:
        result = Restorer([Part(source, **options), *further] if source else NO_SOURCE, **arguments)
        if spell:
            check_stray_words(strays, result.plan, spell)
        if result and least and arguments.get("min_coverage") is None:
            _require_coverage(result.plan, least, spell or PYTHON)
    except PlanError as error:
        if not dry_run:
            raise
        print(error.plan)
        raise SystemExit(1) from None
    if dry_run:
        print(result.plan)
        raise SystemExit(0)
    return result


def _require_coverage(plan: Plan, least: float, spell: Spelling) -> None:
    """Of the variables that the filters select: whoever leaves some out has said so."""
    unmet = [row for row in plan.omissions if row.reason in (Reason.MISSING, Reason.MISMATCH)]
    problems = too_little_filled(replace(plan, omissions=tuple(unmet)), least, spell)
    require_sound(replace(plan, problems=tuple(problems)))


def _legacy_restorer(
    flag_values: flags.FlagValues, source_flag: str, collection: str, arguments: dict[str, Any]
) -> Restorer:
    """A set of our flags without a source of its own adds its options to the binary's source."""
    from tf1_restore.session.variables.model import (
        graph_or_default,
        in_collection,
        with_training_state,
    )

    source = _legacy(flag_values, source_flag, required=True)
    argv = arguments.pop("argv", None)
    sets = {spell: _read(spell, flag_values, argv) for spell in _defined(flag_values)}
    plain = _spelling("")
    if not source and _is_unread(plain, sets, flag_values):
        return restorer("", flag_values, argv=argv, **_with_patterns_parsed(arguments))
    adding = [spell for spell, (own_source, given) in sets.items() if given and not own_source]
    if len(adding) > 1:
        raise UsageError(f"Several sets of flags would apply to --{source_flag}. Use one of them.")
    spell = next(iter(adding), None) or next((s for s in sets if not sets[s][0]), None)
    options = sets[spell][1] if adding and spell else {}
    if options:
        options = {"match": "auto", **options}
        arguments = _with_patterns_parsed(arguments)
    graph = graph_or_default(arguments.get("graph"))
    collect = with_training_state if options.get("training_state") else in_collection
    choose = partial(collect, graph, collection)
    if source and not graph.get_collection(collection):
        raise UsageError(
            f"The collection {collection!r}, which these flags restore, is empty. {BUILD_A_GRAPH}"
        )
    unread = [each for each in sets if _is_unread(each, sets, flag_values)]
    arguments = {"_choose_variables": choose, "training_state": True, **arguments}
    result = _restorer(source, source_flag, options, spell, arguments)
    result._checks = [_demand_reading(each, flag_values, source_flag) for each in unread]
    return result


def _is_unread(
    spell: Spelling, sets: dict[Spelling, tuple[str, dict[str, Any]]], flag_values: flags.FlagValues
) -> bool:
    return spell in sets and bool(sets[spell][0]) and not _source_flag(spell, flag_values).was_read


def _demand_reading(
    spell: Spelling, flag_values: flags.FlagValues, source_flag: str
) -> Callable[[], None]:
    """The binary may yet call `restorer()` for a second model, so the error waits for a restore."""
    message = (
        f"--{spell.flag_name('source')} is set, but this binary restores from --{source_flag}. "
        f"Give only that, or read the other with restore_flags.restorer({spell.flag_prefix!r})."
    )

    def check() -> None:
        if not _source_flag(spell, flag_values).was_read:
            raise UsageError(message)

    return check


def _with_patterns_parsed(arguments: dict[str, Any]) -> dict[str, Any]:
    """The binary's own filters keep their rules, and those in our flags go by ours."""
    parsed = parse_options({name: arguments.get(name) for name in ("include", "exclude", "match")})
    filters = {"include": parsed.include, "exclude": parsed.exclude}
    return {
        **{name: value for name, value in arguments.items() if name != "match"},
        **{name: list(patterns) for name, patterns in filters.items() if patterns},
    }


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


def _source_flag(spell: Spelling, flag_values: flags.FlagValues) -> _SourceFlag:
    return cast(_SourceFlag, flag_values[spell.flag_name("source")])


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
