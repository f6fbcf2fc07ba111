"""Exports tensors to a file of another format."""

from __future__ import annotations

import os.path
from typing import Any

from tf1_restore.core.errors import Error, UsageError
from tf1_restore.core.wording import first_few
from tf1_restore.operations.arguments.accepting import selected_keys
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.storage.atomic.staging import new_file, output_file
from tf1_restore.storage.formats.registry import FORMATS, format_of
from tf1_restore.storage.opening import open_source


def export(
    source: Any, output: Any, *, overwrite: bool = False, progress: Progress = None, **filters: Any
) -> list[str]:
    """Writes the format that the extension of `output` names. Gives the names written."""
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
