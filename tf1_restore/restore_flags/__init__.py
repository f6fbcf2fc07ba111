"""Adds `--restore_from` and its options to a training binary. Nothing is defined on import."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING, Sequence

from absl import flags

from tf1_restore.core.argument_types import Graph, Path, VarList
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import SessionKeywords
from tf1_restore.core.spelling import Spelling
from tf1_restore.restore_flags import trainers
from tf1_restore.restore_flags.absl_flags import FlagSet
from tf1_restore.restore_flags.argparse_flags import add_flags, prefixes_in, read_flags
from tf1_restore.restore_flags.given import restorer_from
from tf1_restore.restore_flags.mistakes import refuse_misspelt_flags

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.session.restore.restorer import Restorer

__all__ = [
    "add_arguments",
    "define",
    "from_arguments",
    "from_bert_flags",
    "from_slim_flags",
    "restorer",
]


class ArgumentsKeywords(SessionKeywords, total=False):
    """The keywords that these functions pass on to `Restorer`, which explains them."""

    graph: Graph | None
    variables: VarList | None
    initialize_rest: bool


class RestorerKeywords(ArgumentsKeywords, total=False):
    """The same, for the functions that have no `train_dir` of their own."""

    train_dir: Path | None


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
    if all(flag_set.spell != spell for flag_set in FlagSet.all_in(flag_values)):
        FlagSet(spell, flag_values).define()


def restorer(
    prefix: str | None = None,
    flag_values: flags.FlagValues = flags.FLAGS,
    *,
    argv: Sequence[str] | None = None,
    **defaults: Unpack[RestorerKeywords],
) -> Restorer:
    """Gives the `Restorer` that the flags describe. It is false without `--restore_from`.

    Args:
        prefix: Which flags to read, if `define` was called with several prefixes.
        flag_values: The set that holds the parsed flags.
        argv: The command line, by default `sys.argv`. It is searched for misspellings of our flags,
            which `tf.app.run` lets through.
        **defaults: Arguments of `Restorer`. A flag wins over one, and excludes add up.

    Example:
        >>> values = flags.FlagValues()
        >>> restore_flags.define(flag_values=values)
        >>> rest = values(["train.py", "--restore_from=run/", "--exclude=head"])
        >>> build_model(classes=5)
        >>> restore_flags.restorer(flag_values=values).plan.restored
        ('body/w',)
    """
    flag_set = _flag_set(prefix, flag_values)
    if "source" in defaults:
        raise UsageError("The source comes from the flags. Give it a default with set_default.")
    given = flag_set.read(argv)
    flag_set.was_read = True
    if not given.source and not flag_values.is_parsed():
        raise UsageError("The flags are not parsed yet. Call restorer() from main().")
    return restorer_from(given, defaults)


def add_arguments(parser: argparse.ArgumentParser, prefix: str = "") -> None:
    """Adds the flags of `define` to a trainer that uses argparse.

    Args:
        parser: The trainer's parser.
        prefix: Text to put before each name, so that "ft_" gives `--ft_restore_from`.

    Example:
        >>> import argparse
        >>> parser = argparse.ArgumentParser()
        >>> restore_flags.add_arguments(parser, "ft_")
        >>> parser.parse_args(["--ft_exclude=head"]).ft_exclude
        ['head']
    """
    add_flags(parser, _spelling(prefix))


def from_arguments(
    args: argparse.Namespace,
    train_dir: Path | None = None,
    *,
    prefix: str | None = None,
    argv: Sequence[str] | None = None,
    **defaults: Unpack[ArgumentsKeywords],
) -> Restorer:
    """Gives the `Restorer` that argparse's arguments describe. It is false without a source.

    Args:
        args: What the parser gave, after `add_arguments`.
        train_dir: If this directory holds a checkpoint, resume from that one instead.
        prefix: Which flags to read, if `add_arguments` was called with several prefixes.
        argv: The command line, by default `sys.argv`. It is searched for misspellings of our flags,
            which `parse_known_args` lets through.
        **defaults: Arguments of `Restorer`. A flag wins over one, and excludes add up.

    Example:
        >>> import argparse
        >>> parser = argparse.ArgumentParser()
        >>> restore_flags.add_arguments(parser)
        >>> args = parser.parse_args(["--restore_from=run/", "--exclude=head"])
        >>> build_model(classes=5)
        >>> restore_flags.from_arguments(args).plan.restored
        ('body/w',)
    """
    added = prefixes_in(args)
    if not added:
        raise UsageError(
            "Call restore_flags.add_arguments(parser) before the arguments are parsed."
        )
    spell = Spelling(added[0]) if prefix is None and len(added) == 1 else _spelling(prefix or "")
    if (spell.flag_prefix or "").replace("-", "_") not in added:
        raise UsageError(f"Say which flags to read: prefix={' or '.join(map(repr, added))}.")
    words = list(sys.argv if argv is None else argv)[1:]
    refuse_misspelt_flags(
        words, spell, {name for each in vars(args) for name in (each, each.replace("_", "-"))}
    )
    return restorer_from(read_flags(args, spell), {**defaults, "train_dir": train_dir})


def from_slim_flags(
    flag_values: flags.FlagValues = flags.FLAGS,
    *,
    argv: Sequence[str] | None = None,
    **defaults: Unpack[RestorerKeywords],
) -> Restorer:
    """Gives the `Restorer` that the flags of slim's trainer describe, with their meaning there.

    It takes the model variables whose names do not start with one of `--checkpoint_exclude_scopes`,
    with their moving averages. A checkpoint in `--train_dir` wins. The flags of `define()` apply
    too, as docs/training.md explains.

    Args:
        flag_values: The set that holds the parsed flags.
        argv: The command line, as for `restorer`.
        **defaults: Arguments of `Restorer`. Here `match` is "slim" and `training_state` is on by
            default.

    Example:
        >>> values = flags.FlagValues()
        >>> flag = flags.DEFINE_string("checkpoint_path", None, "The weights.", flag_values=values)
        >>> rest = values(["train.py", "--checkpoint_path=run/"])
        >>> build_model()
        >>> restore_flags.from_slim_flags(values).plan.restored
        ('body/w',)
    """
    arguments = trainers.slim_arguments(flag_values, defaults)
    return trainers.restorer_of(trainers.SLIM, flag_values, argv, arguments)


def from_bert_flags(
    flag_values: flags.FlagValues = flags.FLAGS,
    *,
    argv: Sequence[str] | None = None,
    **defaults: Unpack[RestorerKeywords],
) -> Restorer:
    """Gives the `Restorer` that BERT's `--init_checkpoint` describes.

    It takes the trainable variables that the checkpoint has, with their layers' statistics and
    moving averages, and refuses if they are less than half of what the filters select. The flags
    of `define()` apply too, as docs/training.md explains.

    Args:
        flag_values: The set that holds the parsed flags.
        argv: The command line, as for `restorer`.
        **defaults: Arguments of `Restorer`. Here `on_missing` is "skip" and `training_state` is on
            by default, and `min_coverage` replaces the rule of one half.

    Example:
        >>> values = flags.FlagValues()
        >>> flag = flags.DEFINE_string("init_checkpoint", None, "The weights.", flag_values=values)
        >>> rest = values(["train.py", "--init_checkpoint=run/"])
        >>> build_model()
        >>> restore_flags.from_bert_flags(values).plan.restored
        ('body/w', 'head/w')
    """
    arguments = {"on_missing": "skip", **defaults}
    return trainers.restorer_of(trainers.BERT, flag_values, argv, arguments)


def _spelling(prefix: str) -> Spelling:
    """The prefixes "ft" and "ft_" are the same."""
    return Spelling(prefix + "_" if prefix[-1:].isalnum() else prefix)


def _flag_set(prefix: str | None, flag_values: flags.FlagValues) -> FlagSet:
    """Gives the set with that prefix. Without one, it is the only set, or the one without."""
    defined = FlagSet.all_in(flag_values)
    if not defined:
        raise UsageError("Call restore_flags.define() before the flags are parsed.")
    if prefix is None and len(defined) == 1:
        return defined[0]
    for flag_set in defined:
        if flag_set.spell == _spelling(prefix or ""):
            return flag_set
    prefixes = " or ".join(repr(flag_set.spell.flag_prefix) for flag_set in defined)
    raise UsageError(f"Say which flags to read: prefix={prefixes}.")
