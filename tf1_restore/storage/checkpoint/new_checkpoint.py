"""Stages a new checkpoint, and puts it in place."""

from __future__ import annotations

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Iterator, Sequence

from tf1_restore.core.argument_types import Path
from tf1_restore.core.errors import CheckpointError, NoCheckpointError, UsageError
from tf1_restore.storage.atomic.staging import (
    NEW,
    Staging,
    names_a_directory,
    refuse_to_replace,
)
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.checkpoint.bundle_writer import DataWriter, IndexWriter
from tf1_restore.storage.checkpoint.live_saver import may_be_of_a_later_save
from tf1_restore.storage.checkpoint.replacing import (
    Replacement,
    data_suffixes,
    opens,
    suffixes_at,
    was_moving_in,
)
from tf1_restore.storage.checkpoint.state_file import (
    STATE_FILE,
    named_checkpoints,
    state_with_latest,
)
from tf1_restore.storage.formats.registry import format_of
from tf1_restore.storage.fs import files, inputs
from tf1_restore.storage.fs.identity import same_entry
from tf1_restore.storage.source import Source


def output_prefix(given: Path, default_name: str = "model.ckpt") -> str:
    """Gives the prefix that an output's path means. A directory gets `default_name` inside it."""
    path = files.absolute(given)
    if names_a_directory(given):
        return files.join(path, default_name)
    row = format_of(path)
    if row and not row.signature:
        raise UsageError(f"{path} is not a checkpoint's prefix. For that format, use export.")
    return re.sub(r"\.(index|meta|data-\d{5}-of-\d{5})$", "", path)


class NewCheckpoint:
    """A checkpoint that is being written. In a `with` block, add the data and then `publish`."""

    def __init__(self, prefix: str, overwrite: bool) -> None:
        self._prefix, self._overwrite = prefix, overwrite
        self._staging = Staging(prefix)
        self._linked_shards = 0
        self._follows_a_kill = was_moving_in(self._staging)  # entering sweeps the evidence away
        self._check()
        self._has_another = _leads_elsewhere(prefix)
        self._new_state()  # raises now if the state file cannot be parsed

    def __enter__(self) -> NewCheckpoint:
        self._staging.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._staging.__exit__(kind, error, traceback)

    def notes(self) -> list[str]:
        """Gives what the plan should tell the user about this output."""
        text = "The directory has another checkpoint, so no state file is written for this one."
        return [f"{text} Open it by its prefix."] if self._has_another else []

    @contextlib.contextmanager
    def data(self) -> Iterator[DataWriter]:
        """Opens the one data file for writing."""
        name = NEW + data_suffixes(1)[0]
        with self._staging.create(name) as stream, ThreadPoolExecutor(1) as background:
            writer = DataWriter(stream, background)
            yield writer
            writer.wait()

    def link_data(self, bundle: Source, keys: Sequence[str]) -> None:
        """Hard-links a source's data files, and verifies them if they may be a later save's."""
        doubtful, self._linked_shards = False, bundle.shard_count
        for suffix in data_suffixes(bundle.shard_count):
            original, link = bundle.prefix + suffix, self._staging.path(NEW + suffix)
            try:
                os.link(os.path.realpath(original), link)
                doubtful |= may_be_of_a_later_save(link, bundle.prefix + ".index")
            except FileNotFoundError:  # a Saver replaces its data a moment before its index
                raise files.UnavailableError(
                    f"{original} was replaced or deleted after it was opened. Try again."
                ) from None
            except OSError as error:
                bundle.require_unchanged()
                raise CheckpointError(
                    f"Cannot link {original} into {self._staging.directory}: {error.strerror}. "
                    "A link needs one local file system; copy instead."
                ) from None
        for key in keys if doubtful else ():
            bundle.verify(key)
        bundle.require_unchanged()

    def publish(self, index: IndexWriter, meta: bytes | None) -> None:
        """Moves the checkpoint in, with this index and, unless it is None, this `.meta`."""
        with self._staging.directory_lock():
            self._check()
            replacement = Replacement(self._staging, self._prefix, self._linked_shards or 1)
            replacement.run(index, meta, self._new_state(), own=not self._linked_shards)

    def _check(self) -> None:
        suffixes = suffixes_at(self._prefix)
        may_replace = self._overwrite or (self._follows_a_kill and not opens(suffixes))
        refuse_to_replace([self._prefix + suffix for suffix in suffixes], may_replace)

    @inputs.job()
    def _new_state(self) -> bytes | None:
        """Builds a state file that names the output, or None if the directory is another's.

        A run resumes from what its state file names, and deletes that in time.
        """
        directory, name = files.split(self._prefix)
        path = files.join(directory, STATE_FILE)
        existing = path if files.is_file(path) else None
        entry = named_checkpoints(path)[0] if existing else ""
        named = locating.as_named(directory, entry)
        if named and named.v1_shard_count and same_entry(named.prefix, self._prefix):
            return state_with_latest(existing, name)  # the old shards' pattern would lead nowhere
        if named or self._has_another or files.is_url(entry) or files.is_dir(path):
            return None
        return state_with_latest(existing, name)


@inputs.job()
def _leads_elsewhere(prefix: str) -> bool:
    """Tells whether the output's directory stands for another checkpoint, or for several."""
    try:
        return not same_entry(locating.in_directory(files.split(prefix)[0]).prefix, prefix)
    except CheckpointError as error:
        # A shared directory may hold files that we cannot read.
        return not isinstance(error, (NoCheckpointError, files.UnavailableError))
