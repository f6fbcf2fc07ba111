"""Lists a zip file's members, and reads one in place without parsing the directory again."""

from __future__ import annotations

import contextlib
import io
import struct
import zipfile
import zlib
from typing import IO, Iterator

from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.wording import printable
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.impostors import reject_exported_program
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.fs.window import Window

_HEADER_BYTES = 30
_PADDING_BYTES = 68  # PyTorch's most; a header with more costs one further read


def open_zip(file: files.File, max_members: int = limits.MAX_ENTRIES) -> zipfile.ZipFile:
    """Opens a zip file, and raises where `zipfile` would leave members out unsaid."""
    stream = io.BufferedReader(Window(file, 0, file.size), 4096)  # a header is then one read
    # zipfile parses the count in the end record, but neither shows it nor checks it.
    end = zipfile._EndRecData(stream)  # type: ignore[attr-defined]
    count = end[zipfile._ECD_ENTRIES_TOTAL] if end else 0  # type: ignore[attr-defined]
    limits.check("the number of its members", count, max_members, file.path)
    archive = zipfile.ZipFile(stream)
    members = archive.infolist()
    limits.check("the number of its members", len(members), max_members, file.path)
    if (len(members) - count) % (1 << 16):  # some writers let the count wrap around
        raise zipfile.BadZipFile(f"its directory lists {len(members):,} of {count:,} members")
    if members and min(each.header_offset for each in members) > 0:
        raise CheckpointError(
            f"{file.path} has other data in front of its members, as after two saves into one "
            "open file. Save each into a file of its own."
        )
    reject_exported_program(file.path, archive.namelist())
    return archive


def extent_of(path: str, member: zipfile.ZipInfo) -> Extent:
    """Estimates where a member lies. Only its own header says how long that header is."""
    header = _HEADER_BYTES + len(member.filename) + _PADDING_BYTES
    return Extent(path, max(member.header_offset, 0), header + member.compress_size)


def start_of(file: files.File, member: zipfile.ZipInfo) -> int:
    """Gives the offset of a member's data, which follows its header, name and extra field."""
    local = file.read(max(member.header_offset, 0), _HEADER_BYTES)
    name_bytes, extra_bytes = struct.unpack("<HH", local[-4:])
    return member.header_offset + _HEADER_BYTES + name_bytes + extra_bytes


@contextlib.contextmanager
def reading(file: files.File, member: zipfile.ZipInfo, label: str) -> Iterator[IO[bytes]]:
    """Opens a member. The stream verifies the checksum once it has been read to its end."""
    try:
        stored = Window(file, start_of(file, member), member.compress_size)
        yield zipfile.ZipExtFile(stored, "r", member)  # type: ignore[misc]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise CheckpointError(
            f"{file.path} is damaged at {printable(label)}: {error}. Copy or download it again."
        ) from None
