"""Exports tensors to a file of another format."""

from __future__ import annotations

import os.path
from typing import TYPE_CHECKING

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.options import FILTERS
from tf1_restore.core.signatures import takes
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.accepting import selected_keys
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.storage.atomic.staging import new_file, output_file
from tf1_restore.storage.formats.registry import FORMATS, format_of
from tf1_restore.storage.opening import StoredSource, open_source

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords


@takes("overwrite", "progress", *FILTERS)
def export(
    source: StoredSource,
    output: Path,
    *,
    overwrite: bool = False,
    progress: Progress = None,
    **filters: Unpack[FilterKeywords],
) -> list[str]:
    """Writes tensors to a file of another format, and gives the names written.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        output: The file. Its extension names one of the formats in docs/formats.md.

    Example:
        >>> tr.export("run/", "body.npz", include="body")
        ['body/w']
    """
    path = output_file(output, "weights.npz")
    extension, row = os.path.splitext(path)[1].lower(), format_of(path)
    if row is None or not row.writes:
        endings = ", ".join(ending for ending, each in FORMATS.items() if each.writes)
        raise UsageError(
            f"{path} must end in one of {endings}. To write a checkpoint, use rewrite."
        )
    objection, write = row.module().objection, row.module().write
    opened = open_source(source)
    keys = selected_keys(opened, filters)
    reasons = {key: objection(key, opened.index[key]) for key in keys}
    refused = [f"{key} ({reason})" for key, reason in reasons.items() if reason]
    if refused:
        raise Error(
            f"{extension} cannot hold {first_few(refused)}. "
            "Exclude them, or choose another format, such as .json."
        )
    opened.check_available(keys)
    meter = Meter(progress, sum(map(opened.byte_size, keys)))
    with new_file(path, opened.paths, overwrite) as stream:
        write(stream, opened, keys, lambda key: meter.add(opened.byte_size(key)))
    return keys
