"""`rewrite`: a filtered, renamed, cast or merged checkpoint, written without TensorFlow."""

from __future__ import annotations

import os.path
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import UsageError
from tf1_restore.core.options import REWRITE_OPTIONS
from tf1_restore.core.plan.plan import Plan
from tf1_restore.operations.arguments.accepting import accept
from tf1_restore.operations.arguments.parts import StoredSources, open_parts, structure_in
from tf1_restore.operations.arguments.roles import catalog_for_filters
from tf1_restore.operations.streaming.new_meta import meta_for
from tf1_restore.operations.streaming.progress import Progress
from tf1_restore.operations.streaming.writing import check_writable, why_not_link, write_plan
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.indexed_source import IndexedSource
from tf1_restore.planning.renames.rules import Substring
from tf1_restore.planning.rewrite_planner import Edits, plan_rewrite
from tf1_restore.storage.checkpoint.new_checkpoint import NewCheckpoint, output_prefix
from tf1_restore.storage.fs import inputs
from tf1_restore.storage.graphs.saved_graph import with_graph_hints
from tf1_restore.storage.opening import open_source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import RewriteKeywords

FLOAT_DTYPES = ("float16", "bfloat16", "float32", "float64")


@inputs.job()
def rewrite(
    source: StoredSources,
    output: Path,
    *,
    strip_training_state: bool = False,
    reset_step: bool = False,
    dtype: str | None = None,
    link: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    progress: Progress = None,
    **options: Unpack[RewriteKeywords],
) -> Plan:
    """Writes a source, filtered, renamed or cast, as a V2 checkpoint, and gives the `Plan`.

    The plan's notes say where it was written, and whether with a `.meta`.

    A trailing `:0` is dropped from a key, unless the source is a TensorFlow checkpoint, whose graph
    asks for that key. Under `ema`, an average that was saved without its weight takes the weight's
    name. `link` verifies only data files that are newer than their index, because those may belong
    to a save that is under way.

    Args:
        source: A path, an opened checkpoint or a dict of arrays. A list of these and `Part`s is
            merged.
        output: The new checkpoint's prefix or directory.
        strip_training_state: Drop optimizer state and the step.
        reset_step: Set the step to 0.
        dtype: Cast every float but the step to float16, bfloat16, float32 or float64.
        link: Hard-link the data files instead of copying, if all is kept.
        overwrite: Replace an output that exists.
        dry_run: Give the plan, and write nothing.
        progress: A function that is called as `progress(done, total)`, in bytes.
        **options: Options from docs/options.md.

    Example:
        >>> plan = tr.rewrite("run/", "small/", exclude="head", dtype="float16")
        >>> dict(tr.open_checkpoint("small/").index)
        {'body/w': Entry(shape=(3, 4), dtype='float16')}
    """
    if dtype not in (None, *FLOAT_DTYPES):
        raise UsageError(f"dtype must be one of {', '.join(FLOAT_DTYPES)}, not {dtype!r}.")
    parts = open_parts(source, options, open_source, REWRITE_OPTIONS)
    sources = [opened for opened, _ in parts]
    indexed_sources = []
    for opened, parsed in parts:
        needs_roles = strip_training_state or reset_step or dtype or parsed.settings["ema"]
        index = with_graph_hints(opened) if needs_roles else None
        # The script's substrings see a key's ":0", and may remove it.
        literal = any(isinstance(rule, Substring) and ":" in rule.old for rule in parsed.renames)
        if index:
            catalog = Catalog(index, literal=literal, structure=partial(structure_in, opened))
        else:
            catalog = catalog_for_filters(opened, parsed, literal)
        indexed_sources.append(IndexedSource(opened.label, catalog, parsed))
    plan = accept(plan_rewrite(indexed_sources, Edits(strip_training_state, reset_step, dtype)))
    check_writable(plan, sources, link)
    named = sources[0].saver_path and not sources[0].prefix.endswith("variables")
    prefix = output_prefix(output, os.path.basename(sources[0].prefix) if named else "model.ckpt")
    checkpoint = NewCheckpoint(prefix, overwrite)
    meta, notes = meta_for(plan, sources)
    notes += checkpoint.notes()
    reason = link and why_not_link(plan, sources[0], prefix)
    if reason:
        link = False
        notes.append(f"The data is copied, because {reason}.")
    if not dry_run:
        write_plan(plan, sources, checkpoint, meta, link, progress)
    where = f"{'Would write' if dry_run else 'Wrote'} {prefix}{' with its .meta' if meta else ''}."
    return replace(plan, notes=(*plan.notes, *notes, where))
