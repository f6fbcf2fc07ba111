"""Verifies every checksum, and looks for NaN and infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tf1_restore.errors import CheckpointError, NoCheckpointError
from tf1_restore.operations.listing import selected_keys
from tf1_restore.operations.parallel import in_parallel
from tf1_restore.operations.progress import Meter, Progress
from tf1_restore.planning.index import element_count, is_float
from tf1_restore.storage import files
from tf1_restore.storage.arrays import numbers
from tf1_restore.storage.bundle import Bundle
from tf1_restore.storage.opening import opener
from tf1_restore.storage.source import Source


@dataclass(frozen=True)
class Finding:
    name: str | None  # None where it is about a file
    kind: str  # "unreadable", "nan" or "infinity"
    message: str


@dataclass(frozen=True)
class CheckReport:
    prefix: str
    checked: int  # tensors
    findings: tuple[Finding, ...]


def check(source: Any, *, progress: Progress = None, **filters: Any) -> CheckReport:
    """Damage is a finding. What kept the files from being read at all is an error."""
    prefix, open_it = opener(source)
    try:
        opened = open_it()
    except (NoCheckpointError, files.UnavailableError):
        raise
    except CheckpointError as error:
        return CheckReport(prefix, 0, (Finding(None, "unreadable", str(error)),))
    keys = selected_keys(opened, filters)
    meter = Meter(progress, sum(map(opened.byte_size, keys)))
    findings: list[Finding] = []
    for found in in_parallel(lambda key: _check(opened, key, meter), keys, opened.byte_size):
        findings += found
    if len(keys) == len(opened.index):
        # A shard may hold no tensor, and TensorFlow's tools still expect it.
        missing = [path for path in opened.paths if not files.is_file(path)]
        if missing and isinstance(opened, Bundle):
            opened.require_unchanged()
        findings += [
            Finding(None, "unreadable", f"The file {path} is missing.")
            for path in missing
            if not any(path in each.message for each in findings)
        ]
    return CheckReport(opened.prefix, len(keys), tuple(findings))


def _check(source: Source, key: str, meter: Meter) -> list[Finding]:
    entry = source.index[key]
    counts = {"nan": 0, "infinity": 0}
    try:
        if not (is_float(entry.dtype) or "complex" in entry.dtype):
            source.verify(key)
            meter.add(source.byte_size(key))
            return []
        for chunk in meter.counting(source.chunks(key)):
            values = numbers(chunk, entry.dtype)
            if not np.isfinite(values).all():
                counts["nan"] += int(np.isnan(values).sum())
                counts["infinity"] += int(np.isinf(values).sum())
    except files.UnavailableError:
        raise
    except CheckpointError as error:
        return [Finding(key, "unreadable", str(error))]
    total = element_count(entry.shape)
    return [Finding(key, kind, f"{n:,} of {total:,} values") for kind, n in counts.items() if n]
