"""Stages a new checkpoint, and puts it in place."""

from __future__ import annotations

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterator, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, UsageError
from tf1_restore.storage.atomic import exchange
from tf1_restore.storage.atomic.signals import uninterrupted
from tf1_restore.storage.atomic.staging import Staging, names_a_directory, refuse_to_replace
from tf1_restore.storage.checkpoint.bundle_index import data_path
from tf1_restore.storage.checkpoint.bundle_writer import DataWriter
from tf1_restore.storage.checkpoint.live_saver import may_be_of_a_later_save
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, state_with_latest
from tf1_restore.storage.formats.registry import format_of
from tf1_restore.storage.fs import files
from tf1_restore.storage.source import Source


def output_prefix(given: Path, default_name: str = "model.ckpt") -> str:
    """A directory gets `default_name` inside it."""
    path = files.absolute(given)
    if names_a_directory(given):
        return files.join(path, default_name)
    row = format_of(path)
    if row and not row.signature:
        raise UsageError(f"{path} is not a checkpoint's prefix. For that format, use export.")
    return re.sub(r"\.(index|meta|data-\d{5}-of-\d{5})$", "", path)


def _files_at(prefix: str) -> list[str]:
    """With those that a write which was cut off left in its folder."""
    cut_off = exchange.unfinished_in(files.split(prefix)[0])
    copies = (each.whole_copy() for each in cut_off if each.prefix == prefix)
    places = (prefix, *filter(None, copies))
    return [place + tail for place in places for tail in exchange.tails_at(place)]


class NewCheckpoint:
    """Use it in a `with` block: add the data, and then `publish`."""

    def __init__(self, prefix: str, inputs: Sequence[str], overwrite: bool) -> None:
        self._prefix, self._inputs, self._overwrite = prefix, inputs, overwrite
        self._staging = Staging(prefix)
        self._state_path = files.join(self._staging.directory, STATE_FILE)
        self._tails: list[str] = []

    def __enter__(self) -> NewCheckpoint:
        # Entering may finish an earlier write, which would move an input that lies in its folder.
        refuse_to_replace(_files_at(self._prefix), self._inputs, overwrite=True)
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
        return state_with_latest(existing, files.split(self._prefix)[1])

    @contextlib.contextmanager
    def data(self) -> Iterator[DataWriter]:
        name = self._added(data_path("", 0, 1))
        with self._staging.create(name) as stream, ThreadPoolExecutor(1) as background:
            writer = DataWriter(stream, background)
            yield writer
            writer.wait()

    def link_data(self, bundle: Source, keys: Sequence[str]) -> None:
        doubtful = False
        for shard in range(bundle.shard_count):
            tail = data_path("", shard, bundle.shard_count)
            original, link = bundle.prefix + tail, self._staging.path(self._added(tail))
            try:
                os.link(os.path.realpath(original), link)
                doubtful |= may_be_of_a_later_save(link, bundle.prefix + ".index")
            except OSError as error:
                bundle.require_unchanged()
                raise CheckpointError(
                    f"Cannot link {original} into {self._staging.directory}: {error.strerror}. "
                    "A link needs one local file system; copy instead."
                ) from None
        for key in keys if doubtful else ():
            bundle.verify(key)
        bundle.require_unchanged()

    def publish(self, index: bytes, meta: bytes | None) -> None:
        staging = self._staging
        if meta is not None:
            self._stage(self._added(".meta"), meta)
        self._stage(self._added(".index"), index)
        self._stage(exchange.LEAVING, exchange.journal(self._prefix, self._tails))
        with staging.directory_lock():
            self._stage("state", self.check())
            with uninterrupted():
                moves = exchange.Exchange(staging.folder, self._prefix, self._tails)
                moves.run((staging.path("state"), self._state_path))
                with contextlib.suppress(OSError):  # a held SIGTERM leaves no later chance
                    exchange.remove_folder(staging.folder)

    def _added(self, tail: str) -> str:
        """Counts a file among the checkpoint's, and gives its name in the staging folder."""
        self._tails.append(tail)
        return exchange.NEW + tail

    def _stage(self, name: str, contents: bytes) -> None:
        with self._staging.create(name) as stream:
            stream.write(contents)
