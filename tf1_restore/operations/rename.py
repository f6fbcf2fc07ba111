"""`rename`: a rewrite that replaces substrings in names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import RENAMES, REWRITE_OPTIONS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.signatures import EDITS, takes
from tf1_restore.operations.arguments.parts import StoredSources
from tf1_restore.operations.rewrite import rewrite
from tf1_restore.planning.renames.rules import Substring

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.signatures import RewriteCallKeywords


@takes(*EDITS, "dry_run", *(name for name in REWRITE_OPTIONS if name != "rename"))
def rename(
    source: StoredSources,
    output: Path,
    old: str | Sequence[str] = (),
    new: str | Sequence[str] = (),
    *,
    add_prefix: str = "",
    **options: Unpack[RewriteCallKeywords],
) -> Plan:
    """Writes a checkpoint with substrings of its names replaced, and gives the `Plan`.

    It takes the arguments of `rewrite`, except for `rename`.

    Args:
        source: A path, an opened checkpoint, a dict of arrays, or a list of these and `Part`s.
        output: The new checkpoint's prefix or directory.
        old: The texts to replace, in order, as a list or separated by commas.
        new: As many replacements.
        add_prefix: Text to put before every name afterwards.
        dry_run: Give the plan, and write nothing.

    Example:
        >>> tr.rename("run/", "renamed/", "body", "trunk", add_prefix="net/").restored
        ('net/trunk/w', 'net/head/w')
    """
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
    keywords: dict[str, Any] = {**options, "rename": rules}
    return rewrite(source, output, **keywords)
