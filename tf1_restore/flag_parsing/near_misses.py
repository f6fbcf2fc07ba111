"""Finds what absl passed over in a training binary's arguments, and was meant for our flags."""

from __future__ import annotations

import difflib
import re

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.plan.coverage import counting
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.spelling import Spelling
from tf1_restore.flag_parsing.flag_files import expand_flag_files
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Pattern, split_list

_FLAG_NAME = re.compile(r"--?([\w-]+)")
_PASTED_DASH = re.compile("^[\u2010-\u2015\u2212]-?(?=\\w+(=|$))")
_NEAR = 0.85
# The words that contradict a switch that is on, and one that is off.
_CONTRARY = {True: ("false", "f", "0", "no", "off"), False: ("true", "t", "1", "yes", "on")}
# Guesses that are not near in spelling: the commands' flags, and the other word order.
_SYNONYMS = {
    **{option: option for option in ("include", "rename", "ema", "cast", "dry_run")},
    **{option: option for option in ("on_missing", "on_mismatch", "training_state")},
    "min_coverage": "min_coverage",
    **dict.fromkeys(("restore_exclude", "restore_exclude_scopes", "exclude_scopes"), "exclude"),
    **dict.fromkeys(("restore_include", "include_scopes"), "include"),
}


def check_command_line(
    argv: list[str], ours: list[str], spell: Spelling, flag_values: flags.FlagValues
) -> list[tuple[str, str]]:
    """Gives each bare word that follows one of our flags, with that flag's name before it."""
    arguments = expand_flag_files(argv)
    arguments = arguments[: arguments.index("--")] if "--" in arguments else arguments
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
    strays = _bare_words(arguments, ours, flag_values)
    if arguments != argv:
        as_absl_read = flag_values.read_flags_from_files(argv)
        misread = {_name_in(argument) for argument in arguments if argument not in as_absl_read}
        _parse_again(
            [name for name in ours if {name, f"no{name}"} & misread], arguments, flag_values
        )
    return strays


def _bare_words(
    arguments: list[str], ours: list[str], flag_values: flags.FlagValues
) -> list[tuple[str, str]]:
    """absl hands a word without dashes to `main`, which seldom looks at it."""
    strays, flag = [], ""
    for before, word in zip(["", *arguments], arguments):
        if _name_in(word):
            flag = word
        if _name_in(word) or _may_take_next(before, flag_values):
            continue
        if "=" in word and word.partition("=")[0].strip() in ours:
            raise UsageError(f"{word!r} has no dashes, so it sets no flag. Write --{word}")
        typed = _name_in(flag) or ""
        name = typed if typed in ours else typed[len("no") :] if typed.startswith("no") else ""
        if name not in ours:
            continue
        if flag_values[name].boolean:
            if before == flag and "=" not in flag and word.lower() in _CONTRARY[name == typed]:
                raise UsageError(f"{flag} takes no separate value. Write --{name}={word}")
        elif before.rstrip().endswith(",") or word.lstrip().startswith(","):
            raise UsageError(stray_word(name, word))
        else:
            strays.append((name, word))
    return strays


def stray_word(flag: str, word: str) -> str:
    return (
        f"{word!r} is not part of --{flag}, which ends at the space before it. Join them with a "
        "comma and no space. If it is the trainer's own argument, put it before the flags."
    )


def check_stray_words(strays: list[tuple[str, str]], plan: Plan, spell: Spelling) -> None:
    """Refuses a word that would have changed the selection, had it been part of its flag."""
    rows = counting(plan) if strays else []
    model = Catalog({row.name: Entry(row.shape, "float32") for row in rows})
    restored = model.entries.keys() & set(plan.restored)
    wideners = {spell.flag_name(option) for option in ("include", "rename")}
    for flag, word in strays:
        texts = split_list(word.rpartition("=")[2])
        found = [Pattern(text).find(model) for text in texts if re.fullmatch(r"\w[\w./-]*", text)]
        names = {name for each in found if each.places for name in each.names}
        if flag == spell.flag_name("exclude"):
            matters = names & restored and not names >= restored
        else:
            matters = flag in wideners and names - restored and len(names) < len(model.entries)
        if matters:
            raise UsageError(stray_word(flag, word))


def _may_take_next(argument: str, flag_values: flags.FlagValues) -> bool:
    name = _name_in(argument)
    if name is None or "=" in argument:
        return False
    return not any(n in flag_values and flag_values[n].boolean for n in (name, name[len("no") :]))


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
