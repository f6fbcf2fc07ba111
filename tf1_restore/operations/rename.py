"""`rename`: a rewrite that replaces substrings in names."""

from __future__ import annotations

from typing import Any, Sequence

from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import RENAMES
from tf1_restore.core.plan.plan import Plan
from tf1_restore.operations.rewrite import rewrite
from tf1_restore.planning.renames.rules import Substring


def rename(
    source: Any,
    output: Any,
    old: str | Sequence[str] = (),
    new: str | Sequence[str] = (),
    *,
    add_prefix: str = "",
    **options: Any,
) -> Plan:
    """`rewrite` with plain substring replacements, made in order, and then a prefix."""
    olds, news = (
        [item.strip() for item in items.split(",")] if isinstance(items, str) else list(items)
        for items in (old, new)
    )
    if olds[-1:] == [""] and news[-1:] == [""]:  # trailing commas
        olds, news = olds[:-1], news[:-1]
    if len(olds) != len(news) or "" in olds:
        raise UsageError(
            f"There are {len(olds)} texts to replace, {olds}, and {len(news)} new ones, {news}. "
            "Give as many of each; only a replacement may be empty."
        )
    rules = [*map(Substring, olds, news), *([Substring("", add_prefix)] if add_prefix else [])]
    if "rename" in options:
        raise UsageError("For rules of whole segments, use rewrite.")
    if not rules and not any(options.get(name) for name in RENAMES):
        raise UsageError("Nothing to rename: give replacements, a prefix or a mapping file.")
    return rewrite(source, output, rename=rules, **options)
