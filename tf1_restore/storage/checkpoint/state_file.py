"""The `checkpoint` file, which names a directory's latest checkpoint."""

from __future__ import annotations

import re
import time
from typing import Any, Sequence

from tf1_restore.core.errors import CheckpointError
from tf1_restore.storage.checkpoint.messages import MESSAGES
from tf1_restore.storage.encoding.schema import merge_text
from tf1_restore.storage.fs import limits
from tf1_restore.storage.text_file import read_lines

STATE_FILE = "checkpoint"

# A Windows path typed by hand has single backslashes, which protobuf would take for escapes.
_TYPED_WINDOWS_PATH = re.compile(r'"[A-Za-z]:\\[^\\"][^"]*"')


class StateFileError(CheckpointError):
    """A state file cannot be parsed. `cause` is the message without its advice."""

    @property
    def cause(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"{self.cause}. Mend it or remove it."


def _read(path: str) -> Any:
    from google.protobuf import text_format

    text = "\n".join(read_lines(path, limits.MAX_STATE_FILE_BYTES))
    text = _TYPED_WINDOWS_PATH.sub(lambda match: match.group().replace("\\", "\\\\"), text)
    state = MESSAGES.new("CheckpointState")
    try:
        merge_text(text, state)
    except (text_format.ParseError, ValueError) as error:
        cause = f"The state file {path} cannot be parsed ({str(error)[:200]})"
        raise StateFileError(cause) from None
    return state


def named_checkpoints(path: str) -> list[str]:
    """Gives the paths as stored: the latest, and then the others from new to old."""
    state = _read(path)
    stored = [state.model_checkpoint_path, *reversed(state.all_model_checkpoint_paths)]
    return [entry.decode("utf-8", "surrogateescape").strip() for entry in stored]


def state_with_latest(path: str | None, name: str) -> bytes:
    """Builds a state file whose latest is `name`, with the entries of the one at `path`."""
    from google.protobuf import text_format

    state = _read(path) if path else MESSAGES.new("CheckpointState")
    latest = name.encode("utf-8", "surrogateescape")
    paths, times = state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps
    timed = len(times) == len(paths) > 0
    entries = dict(zip(paths, times if timed else [0.0] * len(paths)))
    if state.model_checkpoint_path:
        entries.setdefault(state.model_checkpoint_path, time.time())
    entries.pop(latest, None)
    entries[latest] = time.time()
    state.model_checkpoint_path = latest
    paths[:] = list(entries)
    times[:] = list(entries.values()) if timed else []
    return str(text_format.MessageToString(state)).encode()


def state_naming(paths: Sequence[str]) -> bytes:
    """Builds a state file with these entries, from old to new."""
    from google.protobuf import text_format

    state = MESSAGES.new("CheckpointState")
    entries = [path.encode("utf-8", "surrogateescape") for path in paths]
    state.model_checkpoint_path = entries[-1]
    state.all_model_checkpoint_paths[:] = list(dict.fromkeys(entries[::-1]))[::-1]
    return str(text_format.MessageToString(state)).encode()
