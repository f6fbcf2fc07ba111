"""Tells whether two paths are one file. Links and case can hide that, so the disk is asked."""

from __future__ import annotations

import os.path
import re
import unicodedata

from tf1_restore.storage.fs import files


def resolved(path: str) -> str:
    """Gives the path without symbolic links, and without `file://`."""
    path = re.sub(r"^file://[^/]*", "", path)
    return path if files.is_url(path) else os.path.realpath(path)


def same_directory(first: str, second: str) -> bool:
    first, second = resolved(first), resolved(second)
    if first == second or files.is_url(first) or files.is_url(second):
        return first == second
    if not (files.is_dir(first) and files.is_dir(second)):
        return False
    # Some FUSE disks give each path to a directory an inode number of its own.
    return files.file_system(first).same_file(first, second) or same_entry(first, second)


def same_entry(first: str, second: str) -> bool:
    """Tells whether replacing one replaces the other. That is not so for a link of either kind."""
    (directory, name), (other_directory, other_name) = files.split(first), files.split(second)
    if _folded(name) != _folded(other_name) or not same_directory(directory, other_directory):
        return False
    if name == other_name:
        return True
    # Both names lead somewhere, but the directory does not list both: the disk ignores case.
    reachable = all(files.is_file(path) or files.is_dir(path) for path in (first, second))
    return reachable and not {name, other_name} <= set(files.list_dir(directory))


def _folded(name: str) -> str:
    """Gives what is left of a name on a disk that ignores case, accents' forms and final dots."""
    return unicodedata.normalize("NFD", name.upper().casefold()).rstrip(". ")
