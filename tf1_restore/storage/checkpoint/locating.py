"""Finds the checkpoint that any spelling of a path means."""

from __future__ import annotations

import logging
import os.path
import re
from typing import NamedTuple

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.core.names import natural_key
from tf1_restore.core.wording import first_few
from tf1_restore.storage.atomic.exchange import holds_table, settle, whole_prefix
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, StateFileError, named_checkpoints
from tf1_restore.storage.encoding.table import is_table
from tf1_restore.storage.formats.registry import is_readable, models_among
from tf1_restore.storage.fs import files

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

_log = logging.getLogger("tf1_restore")

_COMPANION = re.compile(r"\.(index|meta|data(-[\d?*]+(-of-[\d?*]+)?|\*)?|\*)$|\*$")
_V1_SHARD = re.compile(r"-(?:[0-9]{5}|\?{5}|\*)-of-([0-9]{5})$")
_STEP = re.compile(r"-([0-9]+)$")
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")
_NEVER_V1 = re.compile(
    r"\.(jpe?g|png|txt|json|py|md|csv|wav|npy|tfrecords?)$|\.temp|\.tmp|^events\."
)


class Location(NamedTuple):
    prefix: str
    is_v2: bool = True
    v1_shard_count: int | None = None


def locate(path: str) -> Location:
    """`path` has been through `files.absolute`."""
    if files.is_file(path + ".index"):
        return Location(path)
    directory, name = files.split(path)
    if files.is_file(path):
        if name in (*SAVED_MODEL_FILES, "tfhub_module.pb"):
            return _in_saved_model(directory)
        if _is_state_file(path):
            return in_directory(directory, name)
    elif files.is_dir(path) and files.list_dir(path):
        return in_directory(path)
    companion = _COMPANION.search(path)
    found = at_prefix(path[: companion.start()]) if companion else None
    if not found and not (companion and companion.group(1)):
        found = at_prefix(path)
    if not found:
        raise _nothing_at(path, path[: companion.start()] if companion else path)
    return found


def lone_model_in(directory: str) -> str | None:
    """For a folder with no checkpoint: its frozen graph, or else its one file of weights."""
    names = files.list_dir(directory)
    models = models_among(names)
    models = [name for name in models if name.endswith(".pb")] or models
    if len(models) != 1 or models[0] in SAVED_MODEL_FILES or any(map(_COMPANION.search, names)):
        return None
    return files.join(directory, models[0])


def lone_checkpoint_in(directory: str) -> str:
    """Its prefix, which needs no state file and no warning; else the directory."""
    names = _checkpoint_names(directory)
    return files.join(directory, names[0]) if len(names) == 1 else directory


def holds_a_checkpoint(directory: str) -> bool:
    names = files.list_dir(directory)
    is_a_graph = any(
        n.endswith(".meta") or n in (*SAVED_MODEL_FILES, "tfhub_module.pb") for n in names
    )
    return is_a_graph or bool(_checkpoint_names(directory))


def at_prefix(path: str) -> Location | None:
    if files.is_file(path + ".index"):
        return Location(path)
    shard = _V1_SHARD.search(path)
    if files.is_file(path) and not shard:
        return Location(path, is_v2=False)
    prefix = whole_prefix(path[: shard.start()] if shard else path)
    if not shard and files.is_file(prefix + ".index"):
        return Location(prefix)
    if not shard and files.is_file(prefix):
        return Location(prefix, is_v2=False)
    directory, name = files.split(prefix)
    counts = {
        int(match.group(1))
        for sibling in files.list_dir(directory)
        if sibling.startswith(name)
        for match in [_V1_SHARD.match(sibling, len(name))]
        if match and int(match.group(1))
    }
    if shard:
        counts &= {int(shard.group(1))}
    if len(counts) > 1:
        patterns = [f"{prefix}-?????-of-{count:05d}" for count in sorted(counts)]
        raise CheckpointError(f"Several sets of shards lie here. Name one: {first_few(patterns)}")
    return Location(prefix, False, counts.pop()) if counts else None


def in_directory(directory: str, state_name: str = STATE_FILE) -> Location:
    state_path = files.join(directory, state_name)
    has_state = files.is_file(state_path) and _is_state_file(state_path)
    named: list[str] = []
    trouble = "It has no state file"
    if has_state:
        try:
            named = named_checkpoints(state_path)
            trouble = f"Its state file names {named[0]!r}, which is not there"
        except CheckpointError as error:
            trouble = error.cause if isinstance(error, StateFileError) else str(error).rstrip(".")
    own = _own_copy(directory, named[0]) if named else None
    if own:
        return own
    variables = at_prefix(files.join(directory, "variables", "variables"))
    if variables and variables.is_v2:
        return variables
    present, names = _checkpoint_names(directory), files.list_dir(directory)
    if present:
        location = at_prefix(files.join(directory, _latest(directory, present, named, trouble)))
        if location:
            _log.warning("%s: %s. Taking %s.", directory, trouble, location.prefix)
            return location
    if any(name in names for name in SAVED_MODEL_FILES):
        return _in_saved_model(directory)
    # A directory with stray parts of a checkpoint is a broken copy, not a pointer to elsewhere.
    if named and named[0] and not any(_COMPANION.search(name) for name in names):
        pointed = named[0] if files.is_url(named[0]) else files.join(directory, named[0])
        elsewhere = at_prefix(pointed) if files.is_url(pointed) == files.is_url(directory) else None
        if elsewhere:
            _log.warning("%s holds only a state file. Following it to %s.", directory, pointed)
            return elsewhere
    raise _nothing_in(directory, names, trouble if has_state else "")


def _is_state_file(path: str) -> bool:
    if _COMPANION.search(path):
        return False
    with files.File(path) as file:
        if os.path.basename(path) == STATE_FILE:
            return not is_table(file)
        return file.head().startswith(b"model_checkpoint_path")


def _own_copy(directory: str, stored: str) -> Location | None:
    """The stored path if it leads inside the directory; else a tail of it that does."""
    if stored.startswith(files.join(directory, "")):
        stored = stored[len(directory) :].lstrip("/\\")
    segments = [segment for segment in re.split(r"[\\/]", stored) if segment not in ("", ".")]
    found = {}
    for start in reversed(range(max(len(segments) - 8, 0), len(segments))):
        if segments[start] == "..":
            break
        location = at_prefix(_COMPANION.sub("", files.join(directory, *segments[start:])))
        if location:
            found[start] = location
    if 0 in found and not re.match(r"[\\/]|\w+:", stored):
        return found[0]
    prefixes = [location.prefix for location in found.values()]
    if len(prefixes) > 1:
        _log.warning("The state file could mean %s. Taking the first.", " or ".join(prefixes))
    return next(iter(found.values()), None)


def _in_saved_model(directory: str) -> Location:
    found = at_prefix(files.join(directory, "variables", "variables"))
    if not found:
        raise NoCheckpointError(
            f"The SavedModel {directory} has no variables/variables.index. Its variables folder "
            "was not copied, or its weights are constants in the graph."
        )
    return found


def _checkpoint_names(directory: str) -> list[str]:
    found = set(settle(directory))
    names = files.list_dir(directory)
    known = set(names)
    for name in names:
        path = files.join(directory, name)
        if name.endswith(".index"):
            found.add(name[: -len(".index")])
        elif _COMPANION.search(name) or _NEVER_V1.search(name) or not files.is_file(path):
            continue
        elif _V1_SHARD.sub("", name) + ".meta" in known or holds_table(path):
            found.add(_V1_SHARD.sub("", name))
    # "._model.index" is the resource fork that macOS packs into archives.
    return sorted((name for name in found if not name.startswith("._")), key=natural_key)


def _latest(directory: str, present: list[str], named: list[str], trouble: str) -> str:
    if len(present) == 1:
        return present[0]
    families = {_STEP.sub("-", re.split(r"[\\/]", path)[-1]) for path in named}
    related = [name for name in present if _STEP.sub("-", name) in families] or present
    if len({_STEP.sub("-", name) for name in related}) > 1:
        raise CheckpointError(
            f"{directory} holds several checkpoints: {first_few(present, 20)}. {trouble}, so name "
            f"the one that you mean, such as {files.join(directory, present[-1])}"
        )
    return related[-1]


def series(latest: str) -> list[str]:
    """The prefixes of the run that a directory's latest checkpoint belongs to, up to that one."""
    folder, name = files.split(latest)
    present = _checkpoint_names(folder)
    numbered = [other for other in present if _STEP.search(other)]
    if numbered and not _STEP.search(name):  # an export or an earlier average is no part of the run
        name = _latest(folder, numbered, [], "None of them is the latest in the state file")
    counter = _STEP if numbered else _LAST_NUMBER
    run = {name, *(other for other in present if counter.sub("-", other) == counter.sub("-", name))}
    earlier = [other for other in run if natural_key(other) <= natural_key(name)]
    return [files.join(folder, other) for other in sorted(earlier, key=natural_key)]


def _nothing_at(path: str, prefix: str) -> CheckpointError:
    directory, name = files.split(prefix)
    if files.is_dir(path):
        return NoCheckpointError(f"The directory {path} is empty.")
    if not files.is_dir(directory):
        return NoCheckpointError(f"No checkpoint at {path}: there is no directory {directory}.")
    names = files.list_dir(directory)
    if any(sibling.startswith((f"{name}.data-", f"{name}.meta")) for sibling in names):
        return NoCheckpointError(
            f"{prefix}.index is missing, though other files of that checkpoint are there. "
            "Copy the .index file too."
        )
    present = _checkpoint_names(directory)
    if present:
        return NoCheckpointError(
            f"No checkpoint at {path}. That directory holds: {first_few(present[::-1], 10)}."
        )
    return NoCheckpointError(f"No checkpoint at {path}: no such file or directory.")


def _nothing_in(directory: str, names: list[str], trouble: str) -> CheckpointError:
    for name in names:
        if _COMPANION.search(name):
            path = files.join(directory, name)
            return _nothing_at(path, _COMPANION.sub("", path))
    leads = [
        name
        for name in names[:1000]
        if is_readable(name)
        or any(
            inner == STATE_FILE or inner.endswith(".index") or inner in SAVED_MODEL_FILES
            for inner in _peek(files.join(directory, name))
        )
    ]
    hint = f"Try a path inside it: {first_few(leads)}." if leads else "It has no .index or V1 file."
    return NoCheckpointError(
        f"No checkpoint in {directory}. {trouble + '. ' if trouble else ''}{hint}"
    )


def _peek(directory: str) -> list[str]:
    try:
        return files.list_dir(directory)
    except CheckpointError:
        return []
