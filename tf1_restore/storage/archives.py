"""Leads a path that names an archive, or something inside one, to the unpacked model."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from tf1_restore.storage.formats.registry import ARCHIVE, format_in, format_of
from tf1_restore.storage.fs import files

if TYPE_CHECKING:
    from tf1_restore.storage.formats.archive import Unpacked


def through_archives(path: str) -> tuple[str, Unpacked | None]:
    """Gives the path to open in place of one that names an archive, or something inside one.

    With it comes the unpacked archive, whose folder lasts only while the caller holds it. Any other
    path comes back as it is, with None.
    """
    # That module is slow to import, and nothing can have been unpacked before it is.
    loaded = sys.modules.get("tf1_restore.storage.formats.archive")
    holder = loaded and loaded.holder_of(path)
    if holder:
        return path, holder  # so an archive inside an archive stays packed
    archive, inner = path, ""
    while not files.is_file(archive) or (inner and format_of(archive) is not ARCHIVE):
        above, name = files.split(archive)
        if above == archive or not name or not _may_hold_an_archive(above):
            return path, None
        archive, inner = above, f"{name}/{inner}"
    if format_in(archive) is not ARCHIVE:
        return path, None
    from tf1_restore.storage.formats.archive import unpack

    unpacked = unpack(archive, inner)
    return unpacked.model(inner), unpacked


def _may_hold_an_archive(path: str) -> bool:
    """Judges a path by its names alone, so an ordinary one costs no request to a remote disk."""
    return any(format_of(part) is ARCHIVE for part in path.replace("\\", "/").split("/"))
