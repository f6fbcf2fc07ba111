"""Exports tensors to a file of another format."""

from __future__ import annotations

import os.path
from typing import TYPE_CHECKING

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.names import natural_key
from tf1_restore.core.options import EXPORT_OPTIONS
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.accepting import accept_findings, select
from tf1_restore.operations.arguments.keywords import parse_options
from tf1_restore.operations.arguments.parts import catalog_of
from tf1_restore.operations.arguments.roles import catalog_for_filters
from tf1_restore.operations.streaming.converting import Converted
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.operations.streaming.scheduling import reading
from tf1_restore.planning.export_planner import plan_export
from tf1_restore.planning.findings import Findings
from tf1_restore.planning.options import Options
from tf1_restore.storage.atomic.staging import new_file, output_file
from tf1_restore.storage.formats.registry import FORMATS, format_of
from tf1_restore.storage.fs import inputs
from tf1_restore.storage.graphs.saved_graph import with_graph_hints
from tf1_restore.storage.opening import StoredSource, open_source
from tf1_restore.storage.source import Source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import ExportKeywords


@inputs.job()
def export(
    source: StoredSource,
    output: Path,
    *,
    overwrite: bool = False,
    progress: Progress = None,
    **options: Unpack[ExportKeywords],
) -> list[str]:
    """Writes tensors to a file of another format, and gives the names written.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        output: The file. Its extension names one of the formats in docs/formats.md.
            With `layout="torch"` it gets the weights alone, as a PyTorch module would load them.
        overwrite: Replace an output that exists.
        progress: A function that is called as `progress(done, total)`, in bytes.
        **options: Options from docs/options.md.

    Example:
        >>> tr.export("run/", "body.npz", include="body")
        ['body/w']
    """
    path = output_file(output, "weights.npz")
    extension, row = os.path.splitext(path)[1].lower(), format_of(path)
    if row is None or not row.writes:
        extensions = ", ".join(name for name, each in FORMATS.items() if each.writes)
        raise UsageError(
            f"{path} must end in one of {extensions}. To write a checkpoint, use rewrite."
        )
    objection, write = row.module().objection, row.module().write
    opened = _as_exported(open_source(source), parse_options(options, EXPORT_OPTIONS))
    keys = list(opened.index)
    reasons = {key: objection(key, opened.index[key]) for key in keys}
    refused = [f"{key} ({reason})" for key, reason in reasons.items() if reason]
    if refused:
        raise Error(
            f"{extension} cannot hold {first_few(refused)}. "
            "Exclude them, or choose another format, such as .json."
        )
    opened.check_available(keys)
    meter = Meter(progress, sum(map(opened.byte_size, keys)))
    with new_file(path, overwrite) as stream, reading((opened, key) for key in keys):
        write(stream, opened, keys, lambda key: meter.add(opened.byte_size(key)))
    return keys


def _as_exported(source: Source, options: Options) -> Source:
    """Gives the source as the file will hold it: filtered, renamed and transposed."""
    # An object-based key says nothing to PyTorch, so there a tensor goes by its variable's name.
    to_torch = options.settings["layout"] == "torch"
    catalog = catalog_for_filters(source, options)
    catalog = catalog_of(source, with_graph_hints(source)) if to_torch else catalog
    selected = sorted(select(source.label, catalog, options), key=natural_key)
    findings = Findings(options)
    rows = plan_export(catalog, selected, findings)
    accept_findings(source.label, findings)
    return Converted(source, rows)
