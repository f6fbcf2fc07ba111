"""Moves a staged checkpoint in, so that TensorFlow reads the old or the new one at every instant.

A data file's name holds the shard count, and the index says which count to look for. So new data
under an unused count can lie beside the old, and one rename of the index switches every reader.
A second round of the same kind brings the usual names back.

A graph cannot change in that same rename. So if it differs, the old one steps aside before it, and
the new one arrives after it: for a moment the checkpoint has no graph, but never the wrong one.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Iterable

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.atomic.modes import set_modes
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.atomic.staging import NEW, Staging
from tf1_restore.storage.checkpoint.bundle_index import data_path
from tf1_restore.storage.checkpoint.bundle_writer import IndexWriter
from tf1_restore.storage.checkpoint.locating import holds_table
from tf1_restore.storage.checkpoint.state_file import STATE_FILE
from tf1_restore.storage.fs import directories, files, inputs

_OLD_GRAPH = ".before-overwrite.meta"
_SUFFIX = re.compile(r"(\.index|\.meta|(\.data)?-\d{5}-of-\d{5})?\Z")


def suffixes_at(prefix: str) -> list[str]:
    """Lists the suffixes of a checkpoint's files. Each is looked up, as a disk may ignore case."""
    found = (_SUFFIX.search(name) for name in files.list_dir(files.split(prefix)[0]))
    suffixes = [*sorted({match.group() for match in found if match}), _OLD_GRAPH]
    present = [suffix for suffix in suffixes if files.is_file(prefix + suffix)]
    return [suffix for suffix in present if not _is_v1(suffix) or holds_table(prefix + suffix)]


def opens(suffixes: Iterable[str]) -> bool:
    """Tells whether files with these suffixes are a checkpoint, and not just leftover parts."""
    return any(suffix == ".index" or _is_v1(suffix) for suffix in suffixes)


def was_moving_in(staging: Staging) -> bool:
    """Tells whether another writer got so far that leftover files at the prefix are its own."""
    with contextlib.suppress(CheckpointError):  # another user's folder
        staged = (name for folder in staging.other_folders() for name in files.list_dir(folder))
        return any(name.endswith(".index") for name in staged)
    return False


def data_suffixes(shard_count: int) -> list[str]:
    return [data_path("", shard, shard_count) for shard in range(shard_count)]


def _is_v1(suffix: str) -> bool:
    return not suffix.startswith(".")


class Replacement:
    """Moves one staged checkpoint in. The caller has staged the data and locked the directory."""

    def __init__(self, staging: Staging, prefix: str, shard_count: int) -> None:
        self._staging, self._prefix, self._system = staging, prefix, files.file_system(prefix)
        self._old, self._usual = suffixes_at(prefix), shard_count
        taken = {int(suffix[-5:]) for suffix in self._old if suffix.startswith(".data")}
        self._free = next(count for count in itertools.count(shard_count) if count not in taken)
        self._moved: list[tuple[str, str]] = []

    def run(self, index: IndexWriter, meta: bytes | None, state: bytes | None, own: bool) -> None:
        """Stages the other files, and then moves all in.

        `state` is a new state file. `own` is False if the data files are links to an input's.
        """
        data, graph = data_suffixes(self._usual), [] if meta is None else [".meta"]
        state_path = files.join(self._staging.directory, STATE_FILE)
        # All that needs room comes first, so a full disk changes nothing.
        self._stage_data(own)
        indexes = {count: index.finish(count) for count in {self._free, self._usual}}
        for count, table in indexes.items():
            self._staging.write(f"{count}.index", table, self._replaced(".index"))
        if meta is not None:
            self._staging.write(NEW + ".meta", meta, self._replaced(".meta"))
        if state is not None:
            self._staging.write(STATE_FILE, state, [state_path])
        # Where nothing opens yet, the graph can come first, and so is never missing.
        early, late = ([], graph) if opens(self._old) else (graph, [])
        graph_changes = ".meta" in self._old and not self._holds(".meta", meta)
        with uninterrupted():
            try:
                self._move_in(data_suffixes(self._free))
                if graph_changes:
                    self._move(self._prefix + ".meta", self._prefix + _OLD_GRAPH)
                self._move_in(early)
                self._switch_to(self._free)
            except OSError:
                self._take_back(indexes[self._free])
                raise
            with files.explained("finish the write, though the new values are at", self._prefix):
                if state is not None:  # before a V1 checkpoint goes, whose shards it may name
                    self._move(self._staging.path(STATE_FILE), state_path)
                    directories.sync(self._staging.directory)
                self._remove([_OLD_GRAPH, *filter(_is_v1, self._old)])
                self._move_in(late)
                if self._free != self._usual:
                    self._move_in(data)
                    self._switch_to(self._usual)
                self._remove({*self._old, *data_suffixes(self._free)} - {".index", *graph, *data})
            self._staging.clear()  # a SIGTERM that is held back leaves no later chance

    def _stage_data(self, own: bool) -> None:
        """Names the data files under the free count too, with empty ones to make it up."""
        path, replaced = self._staging.path, self._replaced(".data")
        usual, free = data_suffixes(self._usual), data_suffixes(self._free)
        if free != usual:
            for first, second in zip(usual, free):
                self._system.duplicate(path(NEW + first), path(NEW + second))
            for suffix in free[len(usual) :]:
                self._staging.write(NEW + suffix, b"", replaced)
        if own:
            set_modes([path(NEW + suffix) for suffix in {*usual, *free}], replaced)

    def _replaced(self, kind: str) -> list[str]:
        """Lists the old files of a kind, or all of them if there are none of that kind."""
        suffixes = [suffix for suffix in self._old if suffix.startswith(kind)] or self._old
        return [self._prefix + suffix for suffix in suffixes]

    def _switch_to(self, shard_count: int) -> None:
        directories.sync(self._staging.directory)
        self._move(self._staging.path(f"{shard_count}.index"), self._prefix + ".index")
        directories.sync(self._staging.directory)

    def _take_back(self, new_index: bytes) -> None:
        """Undoes the moves so far, unless the new index is in place already."""
        with contextlib.suppress(OSError, CheckpointError):
            # A remote rename may report a failure although it was made.
            if not self._holds(".index", new_index):
                for source, target in reversed(self._moved):
                    self._system.replace(target, source)

    @inputs.job()
    def _holds(self, suffix: str, contents: bytes | None) -> bool:
        if contents is None or not files.is_file(self._prefix + suffix):
            return False
        with files.File(self._prefix + suffix) as file:
            return file.size == len(contents) and file.read(0, file.size) == contents

    def _move_in(self, suffixes: Iterable[str]) -> None:
        for suffix in suffixes:
            self._move(self._staging.path(NEW + suffix), self._prefix + suffix)

    def _move(self, source: str, target: str) -> None:
        self._system.replace(source, target)
        self._moved.append((source, target))

    def _remove(self, suffixes: Iterable[str]) -> None:
        for path in filter(files.is_file, (self._prefix + suffix for suffix in suffixes)):
            self._system.remove(path)
