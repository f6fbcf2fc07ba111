"""Restores by the flags that slim's and BERT's trainers already have, together with ours."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple, Sequence

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.spelling import PYTHON
from tf1_restore.core.wording import BUILD_A_GRAPH
from tf1_restore.operations.arguments.keywords import parse_options, parse_patterns
from tf1_restore.planning.filters.patterns import Pattern, split_list
from tf1_restore.restore_flags.absl_flags import FlagSet
from tf1_restore.restore_flags.given import GivenFlags, restorer_from

if TYPE_CHECKING:
    from tf1_restore.session.restore.restorer import Restorer


class Trainer(NamedTuple):
    """How an existing trainer restores.

    Attributes:
        source_flag: The flag that gives its source.
        collection: The variables that it restores.
        min_share: How much of those we require the source to have, without `min_coverage`.
    """

    source_flag: str
    collection: str
    min_share: float = 0


SLIM = Trainer("checkpoint_path", "model_variables")
BERT = Trainer("init_checkpoint", "trainable_variables", min_share=0.5)


def slim_arguments(flag_values: flags.FlagValues, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the arguments of `Restorer` that slim's flags stand for. The `defaults` win."""
    scopes = _value(flag_values, "checkpoint_exclude_scopes") or ""
    scopes = split_list(scopes if isinstance(scopes, str) else ",".join(scopes))
    arguments = {
        "match": "slim",
        "on_missing": "skip" if _value(flag_values, "ignore_missing_vars") else "error",
        "train_dir": _value(flag_values, "train_dir"),
        **defaults,
    }
    arguments["exclude"] = [
        *(Pattern(re.escape(scope), slim=True, optional=True) for scope in scopes),
        *parse_patterns("exclude", defaults.get("exclude") or (), arguments["match"] == "slim"),
    ]
    return arguments


def restorer_of(
    trainer: Trainer,
    flag_values: flags.FlagValues,
    argv: Sequence[str] | None,
    arguments: Mapping[str, Any],
) -> Restorer:
    """Gives the `Restorer` for a trainer's own source flag.

    If the binary has our flags too, `--restore_from` may stand in for that flag, and a set of ours
    that names no source adds its options to it.
    """
    # This imports TensorFlow, which defining the flags must not.
    from tf1_restore.session.variables import model

    source = _source(trainer, flag_values)
    sets = {flag_set: flag_set.read(argv) for flag_set in FlagSet.all_in(flag_values)}
    unread = [
        flag_set for flag_set, given in sets.items() if given.source and not flag_set.was_read
    ]
    for flag_set in unread:
        if not source and not flag_set.spell.flag_prefix:
            flag_set.was_read = True
            parsed = _with_patterns_parsed(arguments)
            return restorer_from(sets[flag_set], parsed, min_share=trainer.min_share)

    given = _with_our_options(trainer, source, list(sets.values()))
    if given.options:
        given = replace(given, options={"match": "auto", **given.options})
        arguments = _with_patterns_parsed(arguments)
    graph = model.graph_or_default(arguments.get("graph"))
    if source and not graph.get_collection(trainer.collection):
        raise UsageError(
            f"The collection {trainer.collection!r}, which these flags restore, is empty. "
            f"{BUILD_A_GRAPH}"
        )
    wants_state = given.options.get("training_state")
    collect = model.with_training_state if wants_state else model.in_collection
    return restorer_from(
        given,
        {"training_state": True, **arguments},  # the collection alone says what is restored
        choose_variables=partial(collect, graph, trainer.collection),
        # The binary may yet call `restorer()` for a second model, so this waits for the restore.
        late_checks=[partial(_require_read, flag_set, trainer) for flag_set in unread],
        min_share=trainer.min_share,
    )


def _with_our_options(
    trainer: Trainer, source: str | None, sets: Sequence[GivenFlags]
) -> GivenFlags:
    """Gives the trainer's source, with the options of the set of ours that has no source."""
    sourceless = [given for given in sets if not given.source]
    adding = [given for given in sourceless if given.options]
    if len(adding) > 1:
        raise UsageError(
            f"Several sets of flags would apply to --{trainer.source_flag}. Use one of them."
        )
    if not sourceless:
        return GivenFlags(PYTHON, trainer.source_flag, source)
    return replace((adding or sourceless)[0], source_flag=trainer.source_flag, source=source)


def _require_read(flag_set: FlagSet, trainer: Trainer) -> None:
    spell = flag_set.spell
    if not flag_set.was_read:
        raise UsageError(
            f"--{spell.flag_name('source')} is set, but this binary restores from "
            f"--{trainer.source_flag}. Give only that, or read the other with "
            f"restore_flags.restorer({spell.flag_prefix!r})."
        )


def _with_patterns_parsed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Parses the binary's own filters by its `match`, so that our flags can go by another."""
    parsed = parse_options({name: arguments.get(name) for name in ("include", "exclude", "match")})
    filters = {"include": parsed.include, "exclude": parsed.exclude}
    return {
        **{name: value for name, value in arguments.items() if name != "match"},
        **{name: list(patterns) for name, patterns in filters.items() if patterns},
    }


def _source(trainer: Trainer, flag_values: flags.FlagValues) -> str | None:
    if trainer.source_flag not in set(flag_values):
        raise UsageError(
            f"This binary defines no --{trainer.source_flag}. Use restore_flags.define()."
        )
    source = _value(flag_values, trainer.source_flag)
    if source is None and not flag_values.is_parsed():
        raise UsageError("The flags are not parsed yet. Call this from main().")
    return source


def _value(flag_values: flags.FlagValues, name: str) -> Any:
    """Gives the value of one of the binary's flags, or None if it has no such flag."""
    return flag_values[name].value if name in set(flag_values) else None
