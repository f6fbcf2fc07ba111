"""Verifies every checksum, and looks for NaN and infinity."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.core.index import element_count, is_float
from tf1_restore.core.string_enum import StringEnum
from tf1_restore.core.wording import counted
from tf1_restore.operations.arguments.accepting import selected_keys
from tf1_restore.operations.streaming.progress import Meter, Progress
from tf1_restore.operations.streaming.scheduling import run_reads
from tf1_restore.storage.checkpoint.bundle_index import MissingShardError
from tf1_restore.storage.fs import files
from tf1_restore.storage.opening import StoredSource, opener
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import numbers

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from tf1_restore.core.options import FilterKeywords


class FindingKind(StringEnum):
    """What `check` found. Each member equals its string.

    Example:
        >>> tr.check({"w": [np.inf]}).findings[0].kind is tr.FindingKind.INFINITY
        True
    """

    UNREADABLE = "unreadable"
    NAN = "nan"
    INFINITY = "infinity"


@dataclass(frozen=True)
class Finding:
    """One thing that `check` found.

    Attributes:
        name: The tensor's name, or None if it is about a file.
        kind: What was found, as a `FindingKind`.
        message: The same in words.

    Example:
        >>> tr.check({"w": [1.0, np.nan]}).findings[0]
        Finding(name='w', kind='nan', message='1 of 2 values')
    """

    name: str | None
    kind: FindingKind
    message: str


@dataclass(frozen=True, repr=False)
class CheckReport:
    """What `check` gives.

    Attributes:
        prefix: What the source resolved to.
        checked: How many tensors were checked.
        findings: Each `Finding`. A sound checkpoint has none.

    Example:
        >>> report = tr.check("run/")
        >>> report.checked, report.findings
        (2, ())
    """

    prefix: str
    checked: int
    findings: tuple[Finding, ...]

    def __repr__(self) -> str:
        found = counted(len(self.findings), "finding")
        return f"<CheckReport: {counted(self.checked, 'tensor')} checked, {found}>"


def check(
    source: StoredSource, *, progress: Progress = None, **filters: Unpack[FilterKeywords]
) -> CheckReport:
    """Verifies every checksum, looks for NaN and infinity, and gives a `CheckReport`.

    Damage is a finding. What kept the files from being read at all is an error.

    Args:
        source: A path, an opened checkpoint or a dict of arrays.
        progress: A function that is called as `progress(done, total)`, in bytes.
        **filters: The options from docs/options.md that choose tensors.

    Example:
        >>> tr.check("run/", include="body").findings
        ()
    """
    prefix, open_it = opener(source)
    try:
        opened = open_it()
    except (NoCheckpointError, files.UnavailableError):
        raise
    except CheckpointError as error:
        return CheckReport(prefix, 0, (Finding(None, FindingKind.UNREADABLE, str(error)),))
    keys = selected_keys(opened, filters)
    meter = Meter(progress, sum(map(opened.byte_size, keys)))
    done = dict(run_reads(lambda n: _check(opened, keys[n], meter), [[(opened, k)] for k in keys]))
    results = [done[number] for number in range(len(keys))]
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
    return CheckReport(opened.label, len(keys), tuple(findings))


def _check(source: Source, key: str, meter: Meter) -> tuple[list[Finding], str | None]:
    """Checks one tensor. It gives the findings, and the path of a missing file that they name."""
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
