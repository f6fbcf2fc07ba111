"""`write_checkpoint`, `rewrite` and `rename`: new V2 checkpoints, written without TensorFlow."""

from __future__ import annotations

import os.path
from dataclasses import replace
from typing import Any, Mapping, Sequence

from tf1_restore.errors import Error, UsageError
from tf1_restore.operations.meta_renaming import rename_in_meta
from tf1_restore.operations.progress import Progress
from tf1_restore.operations.request import FILTERS, RENAMES, open_parts
from tf1_restore.operations.selecting import accept
from tf1_restore.operations.writing import check_writable, write_plan
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.matching import Offer
from tf1_restore.planning.plan import Assignment, Plan
from tf1_restore.planning.rename_rules import Substring
from tf1_restore.planning.rewrite_planner import Edits, plan_rewrite
from tf1_restore.planning.roles import WEIGHT
from tf1_restore.storage import files
from tf1_restore.storage.graph_files import graph_beside, is_text_graph, read_graph
from tf1_restore.storage.graph_repairs import beyond_repair, mend_for_stock_import
from tf1_restore.storage.graph_variables import with_graph_hints
from tf1_restore.storage.identity import same_directory
from tf1_restore.storage.new_checkpoint import NewCheckpoint, output_prefix
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.source import Source

REWRITE_OPTIONS = (*FILTERS, *RENAMES, "ema", "on_missing")
FLOAT_DTYPES = ("float16", "bfloat16", "float32", "float64")


def write_checkpoint(prefix: Any, tensors: Mapping[str, Any], *, overwrite: bool = False) -> str:
    """Writes arrays as a V2 checkpoint, under exactly these names. Gives the prefix."""
    source = open_source(tensors)
    if not source.index:
        raise UsageError("There are no tensors to write.")
    assignments = tuple(
        Assignment(name, 0, name, entry.shape, entry.dtype, entry.dtype, WEIGHT)
        for name, entry in source.index.items()
    )
    plan, path = Plan("write", (source.prefix,), assignments), output_prefix(prefix)
    check_writable(plan, [source], link=False)
    write_plan(plan, [source], NewCheckpoint(path, source.paths, overwrite), None, False, None)
    return path


def rewrite(
    source: Any,
    output: Any,
    *,
    strip_training_state: bool = False,
    reset_step: bool = False,
    dtype: str | None = None,
    link: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Progress = None,
    **options: Any,
) -> Plan:
    """Writes a source, filtered, renamed or cast, as a V2 checkpoint. A list of sources is merged.

    The plan's notes say where it was written, and whether with a `.meta`.
    """
    if dtype not in (None, *FLOAT_DTYPES):
        raise UsageError(f"dtype must be one of {', '.join(FLOAT_DTYPES)}, not {dtype!r}.")
    parts = open_parts(source, options, open_source, REWRITE_OPTIONS)
    sources = [opened for opened, _ in parts]
    offers = []
    for opened, parsed in parts:
        needs_roles = strip_training_state or reset_step or dtype or parsed.ema
        index = (with_graph_hints(opened) if needs_roles else None) or opened.index
        # The script's substrings see a key's ":0", and may remove it.
        literal = any(isinstance(rule, Substring) and ":" in rule.old for rule in parsed.renames)
        offers.append(Offer(opened.prefix, Catalog(index, literal=literal), parsed))
    plan = accept(plan_rewrite(offers, Edits(strip_training_state, reset_step, dtype)))
    check_writable(plan, sources, link)
    named = sources[0].saver_path and not sources[0].prefix.endswith("variables")
    prefix = output_prefix(output, os.path.basename(sources[0].prefix) if named else "model.ckpt")
    checkpoint = NewCheckpoint(prefix, [path for each in sources for path in each.paths], overwrite)
    meta, notes = meta_for(plan, sources)
    notes += redirection(prefix, sources)
    if link and plan.unused:
        notes.append("The linked data files still hold the bytes of the dropped tensors.")
    if dry_run:
        checkpoint.check()
    else:
        write_plan(plan, sources, checkpoint, meta, link, progress)
    where = f"{'Would write' if dry_run else 'Wrote'} {prefix}{' with its .meta' if meta else ''}."
    return replace(plan, notes=(*plan.notes, *notes, where))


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


def redirection(prefix: str, sources: Sequence[Source]) -> list[str]:
    directory = files.split(prefix)[0]
    beside = (files.split(source.prefix)[0] for source in sources if source.saver_path)
    if not any(same_directory(other, directory) for other in beside):
        return []
    return [
        f"The output lies beside the input, and becomes the latest checkpoint of {directory}: "
        "a run that resumes there would start from it."
    ]


def meta_for(plan: Plan, sources: Sequence[Source]) -> tuple[bytes | None, list[str]]:
    graphs = [graph_beside(source.prefix) for source in sources if source.saver_path]
    file = next(filter(None, graphs), None)
    if file is None:
        return None, []
    try:
        if len(sources) > 1:
            raise Error("no one graph fits a merge")
        if file.is_saved_model or is_text_graph(file.path):
            raise Error("only a binary .meta is carried over")
        if len(plan._assignments) < len(sources[0].index):
            raise Error("tensors were dropped, so the graph no longer fits")
        if any(item.dtype != item.source_dtype for item in plan._assignments):
            raise Error("tensors were cast, so the graph no longer fits")
        # Nothing was dropped, so the assignments are in the index's order. `key` may be a shadow's.
        keys = dict(zip(sources[0].index, plan.restored))
        meta = read_graph(file)
        repairs = [f"In the .meta: {repair}" for repair in mend_for_stock_import(meta)]
        rename_in_meta(meta, keys, file.path)
    except Error as reason:
        return None, [f"No .meta is written: {str(reason).rstrip('.')}."]
    return meta.SerializeToString(), [*repairs, *beyond_repair(meta)]
