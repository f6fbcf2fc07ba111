"""Splits, sorts and compares the names of tensors."""

from __future__ import annotations

import difflib
import re
from typing import Iterable, Iterator

_DIGITS = re.compile(r"([0-9]{1,100})")
_REPLICA = re.compile(r"(.+)/replica_[1-9][0-9]*")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


def bare(name: str) -> str:
    """Gives the name without TensorFlow's `:0`."""
    return name[:-2] if name.endswith(":0") else name


def scope_at(name: str, depth: int) -> str:
    """Gives the first `depth` segments. A name without slashes is split at its dots."""
    separator = "/" if "/" in name else "."
    return separator.join(name.split(separator, depth)[:depth])


def scope_of(name: str) -> str:
    """Gives the layer that a tensor belongs to. A tensor without a scope is its own layer."""
    name = name.partition("/.ATTRIBUTES/")[0]
    return name.rpartition("/" if "/" in name else ".")[0] or name


def within_owners(owners: Iterable[str], name: str) -> str | None:
    """Shortens a Keras variable's name to begin at the outermost of its layers that it mentions.

    `owners` are the names of the layers that hold it, the outermost first. A variable is named by
    the scopes that were open when it was made. Those may begin with a model's name, and an old
    Keras adds a number to a scope that it has seen before. Both are dropped. The result is None if
    the name mentions none of the layers.
    """
    segments = name.split("/")
    start = last = len(segments) - 1
    for owner in reversed([part for each in owners for part in each.split("/")]):
        numbered = re.compile(rf"{re.escape(owner)}(_\d+)?")
        found = next((n for n in reversed(range(start)) if numbered.fullmatch(segments[n])), None)
        if found is not None:
            segments[found], start = owner, found
    return None if start == last else "/".join(segments[start:])


def natural_key(name: str) -> list[int | str]:
    """Gives a sort key that puts `layer_2` before `layer_10`, and keeps each scope together."""
    pieces = _DIGITS.split(name.replace("/", "\0"))
    pieces[1::2] = map(int, pieces[1::2])
    return pieces


def nearest(word: str, choices: Iterable[str], limit: int = 3, cutoff: float = 0.6) -> list[str]:
    """Gives the choices that look most like `word`, whatever their case."""
    by_lower_case: dict[str, list[str]] = {}
    for choice in dict.fromkeys(choices):
        by_lower_case.setdefault(choice.lower(), []).append(choice)
    close = difflib.get_close_matches(word.lower(), by_lower_case, limit, cutoff)
    return [choice for match in close for choice in by_lower_case[match]][:limit]


def is_utf8(name: str) -> bool:
    """Tells whether a name was stored as UTF-8. Other bytes are held as surrogates."""
    return not re.search("[\ud800-\udfff]", name)


def scopes_around(name: str) -> Iterator[str]:
    """Gives the scopes that hold a name, from the innermost to the root, which is empty."""
    while name:
        name = name.rpartition("/")[0]
        yield name


def words_in(name: str) -> list[str]:
    """Splits a name into words in lower case: `attnOut_2/W` has attn, out, 2 and w."""
    return [word.lower() for word in _WORD.findall(name)]


def primary_of(node: str) -> str | None:
    """Gives the variable that a strategy's replica copies: `w` for `w/replica_1`, or else None."""
    found = _REPLICA.fullmatch(node)
    return found[1] if found else None
