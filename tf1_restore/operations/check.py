"""Verifies every checksum, and looks for NaN and infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.core.index import element_count, is_float
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.operations.arguments.accepting import selected_keys
from tf1_restore.operations.streaming.parallel import in_parallel
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.storage.checkpoint.bundle_index import MissingShardError
from tf1_restore.storage.fs import files
from tf1_restore.storage.opening import opener
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers


class FindingKind(StringEnum):
    """What `check` found."""

    UNREADABLE = "unreadable"
    NAN = "nan"
    INFINITY = "infinity"


@dataclass(frozen=True)
class Finding:
    name: str | None  # None where it is about a file
    kind: FindingKind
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
        return CheckReport(prefix, 0, (Finding(None, FindingKind.UNREADABLE, str(error)),))
    keys = selected_keys(opened, filters)
    meter = Meter(progress, sum(map(opened.byte_size, keys)))
    results = list(in_parallel(lambda key: _check(opened, key, meter), keys, opened.byte_size))
    findings = [finding for found, _ in results for finding in found]
    if len(keys) == len(opened.index):
        # A shard may hold no tensor, and TensorFlow's tools still expect it.
        missing = [path for path in opened.paths if not files.is_file(path)]
        if missing:
            opened.require_unchanged()
        named = {path for _, path in results}
        findings += [
            Finding(None, FindingKind.UNREADABLE, f"The file {path} is missing.")
            for path in missing
            if path not in named
        ]
    return CheckReport(opened.prefix, len(keys), tuple(findings))


def _check(source: Source, key: str, meter: Meter) -> tuple[list[Finding], str | None]:
    """The findings, and the path of a missing file that they name."""
    entry = source.index[key]
    counts = {FindingKind.NAN: 0, FindingKind.INFINITY: 0}
    try:
        if not (is_float(entry.dtype) or "complex" in entry.dtype):
            source.verify(key)
            meter.add(source.byte_size(key))
            return [], None
        for chunk in meter.counting(source.chunks(key)):
            values = numbers(chunk, entry.dtype)
            if not np.isfinite(values).all():
                counts[FindingKind.NAN] += int(np.isnan(values).sum())
                counts[FindingKind.INFINITY] += int(np.isinf(values).sum())
    except files.UnavailableError:
        raise
    except CheckpointError as error:
        missing = error.path if isinstance(error, MissingShardError) else None
        return [Finding(key, FindingKind.UNREADABLE, str(error))], missing
    total = element_count(entry.shape)
    return [
        Finding(key, kind, f"{n:,} of {total:,} values") for kind, n in counts.items() if n
    ], None
