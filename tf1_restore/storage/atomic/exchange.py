"""Exchanges the checkpoint at a prefix for a staged one, so that one of the two is always whole.

A checkpoint is several files, and a rename moves one. So first the old files move into the staging
folder, while the new ones lie whole in it. Then the new files move out, while the old lie whole in
it. The journal's name says which half is under way, and whoever comes after a kill can finish.
"""

from __future__ import annotations

import contextlib
import logging
import os
import platform
import re
import time
from typing import Iterable, Iterator, NamedTuple

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.encoding.table import is_table
from tf1_restore.storage.fs import directories, files, limits

_log = logging.getLogger("tf1_restore")

# In a staging folder: the two prefixes, and the journal's two names.
NEW, OLD = "new", "old"
LEAVING, ARRIVING = "leaving", "arriving"

_LONGEST_EXCHANGE_SECONDS = 60
_FOLDER = re.compile(r"\..*\.tf1-restore-[0-9a-f]{16}", re.DOTALL)
_V1_TAIL = re.compile(r"(?:-\d{5}-of-(\d{5}))?")
_TAIL = re.compile(r"(\.index|\.meta|(\.data)?-\d{5}-of-\d{5})?\Z")


def new_folder(output: str) -> str:
    directory, name = files.split(output)
    return files.join(directory, f".{name[:100]}.tf1-restore-{os.urandom(8).hex()}")


def staging_folders(directory: str) -> list[str]:
    paths = (files.join(directory, n) for n in files.list_dir(directory) if _FOLDER.fullmatch(n))
    return [path for path in paths if not os.path.islink(path)]


def remove_folder(folder: str) -> None:
    system = files.file_system(folder)
    # Without its journal, what is left of the folder is never taken for a checkpoint.
    for name in sorted(files.list_dir(folder), key=lambda name: name not in (LEAVING, ARRIVING)):
        path = files.join(folder, name)
        if files.is_dir(path) and not os.path.islink(path):
            remove_folder(path)
        else:
            system.remove(path)
    system.remove_dir(folder)


def holds_table(path: str) -> bool:
    with files.File(path) as file:
        return is_table(file)


def tails_at(prefix: str) -> list[str]:
    """How the checkpoint's files end, in the order in which they must go.

    A V1 file would open once the index was gone. The disk is asked for each, as it may ignore case.
    """
    found = (_TAIL.search(name) for name in files.list_dir(files.split(prefix)[0]))
    tails = sorted({match.group() for match in found if match})
    present = [tail for tail in tails if files.is_file(prefix + tail)]
    return [
        *(tail for tail in present if _V1_TAIL.fullmatch(tail) and holds_table(prefix + tail)),
        *(tail for tail in present if tail == ".index"),
        *(tail for tail in present if tail.startswith((".meta", ".data"))),
    ]


def _opens(prefix: str) -> bool:
    tails = tails_at(prefix)
    counts = [int(match.group(1) or 1) for match in map(_V1_TAIL.fullmatch, tails) if match]
    return ".index" in tails or any(counts.count(count) >= count for count in counts)


def journal(prefix: str, tails: Iterable[str]) -> bytes:
    return os.fsencode("\0".join([files.split(prefix)[1], platform.node(), *tails]))


class Exchange(NamedTuple):
    """Whoever runs it holds the lock on the directory."""

    folder: str
    prefix: str
    tails: list[str]  # of the new files, with the index last
    host: str = ""  # the writer's

    def staged(self, name: str) -> str:
        return files.join(self.folder, name)

    def whole_copy(self) -> str | None:
        """The prefix in the folder at which a checkpoint lies whole. A first write has no old."""
        prefix = self.staged(OLD if files.is_file(self.staged(ARRIVING)) else NEW)
        return prefix if _opens(prefix) else None

    def run(self, *afterwards: tuple[str, str]) -> None:
        """Makes the moves that remain, and those given. If one fails, all are taken back."""
        system, made = files.file_system(self.prefix), []
        try:
            for moves in (*self._steps(), afterwards):
                for old, new in moves:
                    system.replace(old, new)
                    made.append((old, new))
                directories.sync(self.folder)  # every move begins or ends there
            directories.sync(files.split(self.prefix)[0])
        except OSError:
            with contextlib.suppress(OSError):
                for old, new in reversed(made):
                    system.replace(new, old)
            raise

    def can_finish(self) -> bool:
        """Not if someone has tidied away the new files that had already moved out."""
        places = [self.staged(NEW), *[self.prefix] * files.is_file(self.staged(ARRIVING))]
        return all(any(files.is_file(place + tail) for place in places) for tail in self.tails)

    def _steps(self) -> Iterator[list[tuple[str, str]]]:
        if files.is_file(self.staged(LEAVING)):
            yield []  # the staged files reach the disk before anything depends on them
            yield [(self.prefix + tail, self.staged(OLD + tail)) for tail in tails_at(self.prefix)]
            yield [(self.staged(LEAVING), self.staged(ARRIVING))]
        moves = [(self.staged(NEW + tail), self.prefix + tail) for tail in self.tails]
        yield [move for move in moves[:-1] if files.is_file(move[0])]
        yield moves[-1:]


def unfinished(folder: str) -> Exchange | None:
    """The folder's exchange, if it has begun and nothing opens at its prefix."""
    names = files.list_dir(folder)
    begun = ARRIVING in names or (LEAVING in names and any(n.startswith(OLD) for n in names))
    if not begun or f"{NEW}.index" not in names:
        return None
    path = files.join(folder, ARRIVING if ARRIVING in names else LEAVING)
    fields = os.fsdecode(files.read_whole(path, limits.MAX_STATE_FILE_BYTES)).split("\0")
    name, tails = fields[0], fields[2:]
    # The folder may have come in an archive, so it must not lead outside its directory.
    plain = name == os.path.basename(name) and name not in ("", os.curdir, os.pardir)
    if not plain or tails[-1:] != [".index"] or not all(t and _TAIL.match(t) for t in tails):
        return None
    prefix = files.join(files.split(folder)[0], name)
    return None if _opens(prefix) else Exchange(folder, prefix, tails, fields[1])


def unfinished_in(directory: str) -> list[Exchange]:
    found = []
    for folder in staging_folders(directory):
        with contextlib.suppress(CheckpointError):  # another user's, or gone since the listing
            found.append(unfinished(folder))
    return [exchange for exchange in found if exchange]


def finish(exchange: Exchange) -> bool:
    if not exchange.can_finish():
        return False
    with uninterrupted():
        exchange.run()
        with contextlib.suppress(OSError):
            remove_folder(exchange.folder)
    _log.warning("A write of %s was cut off, and has now been finished.", exchange.prefix)
    return True


def settle(directory: str) -> dict[str, str]:
    """For readers: waits for a running exchange, and finishes those that a kill cut off.

    Where it cannot, as on a read-only disk, it gives the checkpoint's name and its whole copy.
    """
    if not staging_folders(directory):
        return {}
    copies = {}
    with files.explained("read", directory), directories.lock(directory) as locked:
        for exchange in unfinished_in(directory):
            with contextlib.suppress(OSError):
                if locked and not _may_run_elsewhere(exchange) and finish(exchange):
                    continue
            copy = exchange.whole_copy()
            if copy:
                copies[files.split(exchange.prefix)[1]] = copy
    return copies


def _may_run_elsewhere(exchange: Exchange) -> bool:
    """On NFS, the lock on a directory is known to one machine only."""
    age = time.time() - os.stat(exchange.folder).st_mtime
    return exchange.host != platform.node() and age < _LONGEST_EXCHANGE_SECONDS


def whole_prefix(prefix: str) -> str:
    """Where the files of the checkpoint at `prefix` are to be read."""
    directory, name = files.split(prefix)
    copy = settle(directory).get(name)
    if copy:
        _log.warning("A write of %s is unfinished. Reading the whole copy at %s.", prefix, copy)
    return copy or prefix
