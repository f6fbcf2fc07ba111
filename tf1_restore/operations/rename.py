"""`rename`: a rewrite that replaces substrings in names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import RewriteKeywords
from tf1_restore.core.plan.plan import Plan
from tf1_restore.operations.arguments.parts import StoredSources
from tf1_restore.operations.rewrite import rewrite
from tf1_restore.operations.streaming.progress import Progress
from tf1_restore.planning.renames.rules import Substring

if TYPE_CHECKING:
    from typing_extensions import Unpack


class RewriteCallKeywords(RewriteKeywords, total=False):
    """The keywords that `rename` passes on to `rewrite`, which explains them."""

    strip_training_state: bool
    reset_step: bool
    dtype: str | None
    link: bool
    overwrite: bool
    dry_run: bool
    progress: Progress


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

    Args:
        source: A path, an opened checkpoint, a dict of arrays, or a list of these and `Part`s.
        output: The new checkpoint's prefix or directory.
        old: The texts to replace, in order, as a list or separated by commas.
        new: As many replacements.
        add_prefix: Text to put before every name afterwards.
        **options: The keywords of `rewrite`, except for `rename`.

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
    if not (rules or options.get("rename_file") or options.get("rename_preset")):
        raise UsageError("Nothing to rename: give replacements, a prefix or a mapping file.")
    keywords: dict[str, Any] = {**options, "rename": rules}
    return rewrite(source, output, **keywords)
