"""Finds what absl passed over in a training binary's arguments, and was meant for our flags."""

from __future__ import annotations

import difflib
import re
from typing import Container, Iterator, NamedTuple, Sequence

from absl import flags

from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import Entry
from tf1_restore.core.options import OPTIONS
from tf1_restore.core.plan.coverage import counting
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.spelling import Spelling
from tf1_restore.operations.arguments.flag_files import as_a_word, expand_flag_files
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Pattern, split_list

_FLAG_NAME = re.compile(r"--?([\w-]+)")
_PASTED_DASH = re.compile("^[\u2010-\u2015\u2212]-?(?=\\w+(=|$))")
_MIN_LIKENESS = 0.85
_WORDS_FOR_ON = ("true", "t", "1", "yes", "on")
_WORDS_FOR_OFF = ("false", "f", "0", "no", "off")
# What people guess a flag is called, with its option. Other options' bare names, such as `sample`
# or `input_channels`, are too likely to be flags of the trainer's own second parser.
_GUESSES = {
    **{option: option for option in ("include", "rename", "ema", "cast", "dry_run")},
    **{option: option for option in ("on_missing", "on_mismatch", "training_state")},
    "min_coverage": "min_coverage",
    **dict.fromkeys(("restore_exclude", "restore_exclude_scopes", "exclude_scopes"), "exclude"),
    **dict.fromkeys(("restore_include", "include_scopes"), "include"),
}


class LooseWord(NamedTuple):
    """A word after one of our flags, such as `logits` in `--exclude fc2 logits`.

    absl hands it to `main`, which seldom looks at it. It may be meant for the flag or for the
    trainer, and only the model can tell.
    """

    flag: str
    word: str

    def refusal(self) -> UsageError:
        return UsageError(
            f"{self.word!r} is not part of --{self.flag}, which ends at the space before it. Join "
            "them with a comma and no space. If it is the trainer's own argument, put it before "
            "the flags."
        )


def check_command_line(
    argv: list[str],
    file_lines: Container[str],
    ours: list[str],
    spell: Spelling,
    flag_values: flags.FlagValues,
) -> list[LooseWord]:
    """Refuses what is plainly a mistake, and gives the words that `check_loose_words` must judge.

    It also sets those of our flags whose lines in a flag file absl could not read.

    Args:
        argv: The words that absl parsed, with the lines of each flag file in its place.
        file_lines: Those of the words that are such lines.
        ours: The names of our flags.
        spell: Says which of them stands for an option.
        flag_values: All the binary's flags, parsed.
    """
    words: list[str] = []
    for word in argv:
        tidy = as_a_word(word, f"The flag file's line {word!r}") if word in file_lines else word
        words += [word] if tidy == word else expand_flag_files([tidy] if tidy else [])
    words = words[: words.index("--")] if "--" in words else words
    refuse_misspelt_flags(words, spell, {*flag_values, *(f"no{name}" for name in flag_values)})
    loose_words = list(_loose_words(words, ours, flag_values))
    misread = {_flag_name(word) for word in words if word not in argv}
    for name in ours:
        if name in misread or f"no{name}" in misread:
            _parse_again(flag_values[name], words)
    return loose_words


def check_loose_words(loose_words: Sequence[LooseWord], plan: Plan, spell: Spelling) -> None:
    """Refuses a word that would have changed the selection, had it been part of its flag."""
    if not loose_words:
        return
    model = Catalog({row.name: Entry(row.shape, "float32") for row in counting(plan)})
    restored = model.entries.keys() & set(plan.restored)
    for loose in loose_words:
        texts = split_list(loose.word.rpartition("=")[2])
        found = [Pattern(text).find(model) for text in texts if re.fullmatch(r"\w[\w./-]*", text)]
        names = {name for each in found if each.places for name in each.names}
        # A word that names the whole model, as a run's name may, is taken to be the trainer's.
        excludes_more = names & restored and not names >= restored
        includes_more = names - restored and len(names) < len(model.entries)
        if loose.flag == spell.flag_name("exclude") and excludes_more:
            raise loose.refusal()
        if loose.flag in (spell.flag_name("include"), spell.flag_name("rename")) and includes_more:
            raise loose.refusal()


def refuse_misspelt_flags(words: Sequence[str], spell: Spelling, known: set[str]) -> None:
    """Refuses a flag that is not `known`, and is nearly one of ours."""
    ours = list(map(spell.flag_name, OPTIONS))
    # A binary takes a prefix because it has one of these names, perhaps in a parser of its own.
    known = known | set(map(Spelling().flag_name, OPTIONS))
    meant = {f"{spell.flag_prefix}{guess}": spell.flag_name(o) for guess, o in _GUESSES.items()}
    meant.update({name: name for name in ours})
    for word in words:
        with_hyphens = _PASTED_DASH.sub("--", word)
        name = _flag_name(with_hyphens)
        if name is None or (name in known and with_hyphens == word):
            continue
        near = difflib.get_close_matches(name.replace("-", "_").lower(), meant, 1, _MIN_LIKENESS)
        if near:
            wrong = word.partition("=")[0]
            raise UsageError(f"There is no flag {wrong}. Did you mean --{meant[near[0]]}?")


def _loose_words(
    words: list[str], ours: list[str], flag_values: flags.FlagValues
) -> Iterator[LooseWord]:
    """Finds the words that follow our flags and set nothing. It refuses the plain mistakes."""
    last_flag = ""
    for before, word in zip(["", *words], words):
        if _flag_name(word):
            last_flag = word
            continue
        if _may_take_next_word(before, flag_values):
            continue
        if "=" in word and word.partition("=")[0].strip() in ours:
            raise UsageError(f"{word!r} has no dashes, so it sets no flag. Write --{word}")
        typed = _flag_name(last_flag) or ""
        is_negated = typed not in ours and typed.startswith("no")
        name = typed[len("no") :] if is_negated else typed
        if name not in ours:
            continue
        if flag_values[name].boolean:
            contrary = _WORDS_FOR_ON if is_negated else _WORDS_FOR_OFF
            if before == last_flag and "=" not in last_flag and word.lower() in contrary:
                raise UsageError(f"{last_flag} takes no separate value. Write --{name}={word}")
        elif before.rstrip().endswith(",") or word.lstrip().startswith(","):
            raise LooseWord(name, word).refusal()
        else:
            yield LooseWord(name, word)


def _may_take_next_word(word: str, flag_values: flags.FlagValues) -> bool:
    """Says whether this is a flag whose value may follow it. An unknown flag may have one."""
    name = _flag_name(word)
    if name is None or "=" in word:
        return False
    return not any(n in flag_values and flag_values[n].boolean for n in (name, name[len("no") :]))


def _parse_again(flag: flags.Flag, words: list[str]) -> None:
    """Sets a flag from the words. absl skips a flag file's line that has a BOM or extra spaces."""
    values = []
    for word, following in zip(words, [*words[1:], ""]):
        if flag.boolean and _flag_name(word) == f"no{flag.name}":
            values.append("false")
        elif _flag_name(word) == flag.name and "=" in word:
            values.append(word.partition("=")[2])
        elif _flag_name(word) == flag.name:
            values.append("true" if flag.boolean else following)
    flag.unparse()
    for value in values:
        flag.parse(value)


def _flag_name(word: str) -> str | None:
    """Gives the name of the flag that a word sets, or None if it is no flag."""
    found = _FLAG_NAME.match(word)
    return found.group(1) if found else None
