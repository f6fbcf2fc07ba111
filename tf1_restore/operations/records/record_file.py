"""A record is a plan's JSON with more keys. They are a stored format: see docs/formats.md."""

from __future__ import annotations

import hashlib
import json
import re
from typing import NamedTuple

from tf1_restore.core.dtypes import raw_code
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.core.plan.plan import Plan
from tf1_restore.storage.encoding import checksum
from tf1_restore.storage.fs import files
from tf1_restore.storage.source import Source
from tf1_restore.storage.tensors.arrays import as_bytes
from tf1_restore.storage.text_file import read_lines

_MAX_BYTES = 1 << 30  # a vocabulary's runs are in it


class Record(NamedTuple):
    """What is read back from a record: the plan, and a fingerprint of each of its sources."""

    plan: Plan
    fingerprints: list[str | None]  # None for a source that is no file


def begins_as_json(path: str) -> bool:
    with files.File(path) as file:
        head = file.head()
    return bool(re.match(r'\s*{\s*"', head.decode(json.detect_encoding(head), "replace")))


def begins_as_a_plan(path: str) -> bool:
    """Says whether a file may be a plan, without reading all of what may be a large file."""
    with files.File(path) as file:
        return b"format_version" in file.head().replace(b"\0", b"")


def read_record(path: str) -> Record:
    text = "\n".join(read_lines(path, _MAX_BYTES))
    try:
        plan = Plan.from_json(text)
    except UsageError as error:
        raise CheckpointError(f"{path} is not the record of a restore. {error}") from None
    fingerprints = json.loads(text).get("fingerprints")
    if not isinstance(fingerprints, list) or len(fingerprints) != len(plan.sources):
        raise CheckpointError(
            f"{path} is a plan without its sources' fingerprints. A record is what "
            '--restore_record=PATH writes (Python: record="PATH").'
        )
    if any(row.source not in range(len(plan.sources)) for row in plan.assignments):
        raise CheckpointError(
            f"{path} has been edited: a variable's source is not among its sources."
        )
    return Record(plan, fingerprints)


def fingerprint(source: Source) -> str:
    """Gives a hash of a source's names, shapes and values, which does not depend on its path.

    The values are read only if the format holds no checksums of them.
    """
    digest = hashlib.sha256()
    for name, entry in sorted(source.index.items()):
        if not entry.hints.tied:
            checksums = source.held_checksums(name) or _computed(source, name)
            digest.update(json.dumps([name, entry.dtype, entry.shape, checksums]).encode())
    return f"sha256:{digest.hexdigest()}"


def _computed(source: Source, name: str) -> list[int]:
    dtype, crc = source.index[name].dtype, 0
    for chunk in source.chunks(name) if raw_code(dtype) else ():
        if dtype == "string":
            crc = checksum.extend(crc, b"".join(b"%d:%b" % (len(item), item) for item in chunk))
        else:
            crc = checksum.extend(crc, as_bytes(chunk))
    return [checksum.masked(crc)]
