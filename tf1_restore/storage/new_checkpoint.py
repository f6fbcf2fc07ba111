"""Puts a new checkpoint in place: the prefix holds the old one, the new one, or none that opens.

A checkpoint opens only through its index. So the old index goes first, and the new one comes last.
"""

from __future__ import annotations

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterator, Sequence

from tf1_restore.errors import CheckpointError, UsageError
from tf1_restore.storage import files
from tf1_restore.storage.bundle import Bundle, data_path
from tf1_restore.storage.bundle_writer import DataWriter
from tf1_restore.storage.locating import SINGLE_FILE_SUFFIXES, holds_table
from tf1_restore.storage.staging import Staging, refuse_to_replace
from tf1_restore.storage.state_file import STATE_FILE, state_with_latest

_V1_PART = re.compile(r"(-\d{5}-of-\d{5})?")
_OTHER_PART = re.compile(r"\.meta|\.data-\d{5}-of-\d{5}")
# In a staging folder, this says that the files at the prefix are being exchanged.
_EXCHANGING = "exchanging"


def output_prefix(given: Any, default_name: str = "model.ckpt") -> str:
    """A directory gets `default_name` inside it."""
    path = files.absolute(given)
    if os.fsdecode(given).endswith(("/", os.sep)) or (files.list_dir(path) or _is_local_dir(path)):
        return files.join(path, default_name)
    if path.lower().endswith((*SINGLE_FILE_SUFFIXES, ".json", ".txt")):
        raise UsageError(f"{path} is not a checkpoint's prefix. For that format, use export.")
    return re.sub(r"\.(index|meta|data-\d{5}-of-\d{5})$", "", path)


def _is_local_dir(path: str) -> bool:
    return not files.is_url(path) and files.is_dir(path)


def _files_at(prefix: str) -> list[str]:
    """In the order in which they must go: a V1 file would open once the index was gone."""
    directory, stem = os.path.split(prefix)
    tails = [name[len(stem) :] for name in files.list_dir(directory) if name.startswith(stem)]
    v1 = [prefix + tail for tail in tails if _V1_PART.fullmatch(tail)]
    return [
        *(path for path in v1 if files.is_file(path) and holds_table(path)),
        *(prefix + tail for tail in tails if tail == ".index"),
        *(prefix + tail for tail in tails if _OTHER_PART.fullmatch(tail)),
    ]


class NewCheckpoint:
    """Use it in a `with` block: add the data, and then `publish`."""

    def __init__(self, prefix: str, inputs: Sequence[str], overwrite: bool) -> None:
        self._prefix, self._inputs, self._overwrite = prefix, inputs, overwrite
        self._staging = Staging(prefix, self._remove_half_an_exchange)
        self._state_path = files.join(self._staging.directory, STATE_FILE)
        self._destinations: dict[str, str] = {}

    def __enter__(self) -> NewCheckpoint:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._staging)
            self.check()
            stack.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._staging.__exit__(*details)

    def check(self) -> bytes:
        """Raises if the output cannot be written. Gives the state file that would be."""
        refuse_to_replace(_files_at(self._prefix), self._inputs, self._overwrite)
        if files.is_dir(self._state_path) and files.list_dir(self._state_path):
            raise CheckpointError(
                f"{self._state_path} is a directory, where the state file must go."
            )
        existing = self._state_path if files.is_file(self._state_path) else None
        return state_with_latest(existing, os.path.basename(self._prefix))

    @contextlib.contextmanager
    def data(self) -> Iterator[DataWriter]:
        with self._staging.create("data") as stream, ThreadPoolExecutor(1) as background:
            writer = DataWriter(stream, background)
            yield writer
            writer.wait()
        self._destinations["data"] = data_path(self._prefix, 0, 1)

    def link_data(self, bundle: Bundle) -> None:
        for shard in range(bundle.shard_count):
            name, original = f"data-{shard}", data_path(bundle.prefix, shard, bundle.shard_count)
            try:
                os.link(os.path.realpath(original), self._staging.path(name))
            except OSError as error:
                raise CheckpointError(
                    f"Cannot link {original} into {self._staging.directory}: {error.strerror}. "
                    "A link needs one local file system; copy instead."
                ) from None
            self._destinations[name] = data_path(self._prefix, shard, bundle.shard_count)
        bundle.require_unchanged()

    def publish(self, index: bytes, meta: bytes | None) -> None:
        staging = self._staging
        self._stage("index", index)
        if meta is not None:
            self._stage("meta", meta)
            self._destinations["meta"] = self._prefix + ".meta"
        with staging.directory_lock():
            self._stage("state", self.check())
            self._stage(_EXCHANGING, b"")
            self._remove(_files_at(self._prefix))
            staging.sync_directory()
            for name, destination in self._destinations.items():
                staging.move_out(name, destination)
            staging.sync_directory()
            staging.move_out("index", self._prefix + ".index")
            staging.move_out("state", self._state_path)
            staging.sync_directory()

    def _stage(self, name: str, contents: bytes) -> None:
        with self._staging.create(name) as stream:
            stream.write(contents)

    def _remove_half_an_exchange(self, staged: Sequence[str]) -> None:
        """Data files without their index would stand in the way of a rerun."""
        if _EXCHANGING in staged and "index" in staged:
            remains = _files_at(self._prefix)
            if all(_OTHER_PART.fullmatch(path, len(self._prefix)) for path in remains):
                self._remove(remains)

    def _remove(self, paths: Sequence[str]) -> None:
        for path in paths:
            files.file_system(path).remove(path)
