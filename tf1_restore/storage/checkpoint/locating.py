"""Finds the checkpoint that a path means, whether it is a prefix, a file or a directory."""

from __future__ import annotations

import contextlib
import logging
import os.path
import re
from typing import NamedTuple

from tf1_restore.core.errors import CheckpointError, NoCheckpointError
from tf1_restore.core.names import natural_key
from tf1_restore.core.wording import first_few
from tf1_restore.storage.checkpoint.state_file import STATE_FILE, StateFileError, named_checkpoints
from tf1_restore.storage.encoding.table import is_table
from tf1_restore.storage.formats.registry import is_readable, models_in
from tf1_restore.storage.fs import files, inputs

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

_log = logging.getLogger("tf1_restore")

_COMPANION = re.compile(r"\.(index|meta|data(-[\d?*]+(-of-[\d?*]+)?|\*)?|\*)$|\*$")
_V1_SHARD = re.compile(r"-(?:[0-9]{5}|\?{5}|\*)-of-([0-9]{5})$")
_STEP = re.compile(r"-([0-9]+)$")
_LAST_NUMBER = re.compile(r"[0-9]+(?=[^0-9]*$)")
_NEVER_V1 = re.compile(
    r"\.(jpe?g|png|txt|json|py|md|csv|wav|npy|tfrecords?)$|\.temp|\.tmp|^events\."
)
_MEND = "For a run to resume from it, make it the model_checkpoint_path in the file `checkpoint`."


class Location(NamedTuple):
    """A checkpoint that was found. `v1_shard_count` is set only for a sharded V1 checkpoint."""

    prefix: str
    is_v2: bool = True
    v1_shard_count: int | None = None


def locate(path: str) -> Location:
    """Finds the checkpoint that a path means, or raises. The path is from `files.absolute`."""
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
    found = found or latest_served_by(path)
    if not found and not (companion and companion.group(1)):
        found = at_prefix(path)
    if not found:
        raise _nothing_at(path, path[: companion.start()] if companion else path)
    return found


def lone_model_in(directory: str) -> str | None:
    """Finds the model of a folder without a checkpoint: a frozen graph, or one file of weights."""
    names = files.list_dir(directory)
    models = models_in(directory)
    models = [name for name in models if name.endswith(".pb")] or models
    if len(models) != 1 or models[0] in SAVED_MODEL_FILES or any(map(_COMPANION.search, names)):
        return None
    return files.join(directory, models[0])


def graph_paths(prefix: str) -> list[str]:
    """Lists where the graph that was saved with a checkpoint may lie.

    A trainer may write it only once: `m.meta` or `m.ckpt.meta` then serves every `m.ckpt-N`.
    """
    run = _STEP.sub("", prefix)
    stems = [prefix, run, re.sub(r"\.ckpt$", "", run)] if run != prefix else [prefix]
    paths = [
        f"{stem}.meta" for stem in dict.fromkeys(stems) if stem == prefix or not at_prefix(stem)
    ]
    if prefix.replace(os.sep, "/").endswith("/variables/variables"):
        model = os.path.dirname(os.path.dirname(prefix))
        paths += [files.join(model, name) for name in SAVED_MODEL_FILES]
    return paths


def latest_served_by(path: str) -> Location | None:
    """Finds the latest checkpoint of a run whose one graph lies at this path."""
    directory = files.split(path)[0]
    names = checkpoint_names(directory) if path.endswith(".meta") and files.is_file(path) else []
    prefixes = (files.join(directory, name) for name in names)
    served = [prefix for prefix in prefixes if path in graph_paths(prefix)]
    return at_prefix(max(served, key=natural_key)) if served else None


def holds_table(path: str) -> bool:
    """Tells whether a file is a sorted table, without making it an input of the job."""
    with inputs.job(), files.File(path) as file:
        return is_table(file)


def holds_a_checkpoint(directory: str) -> bool:
    names = files.list_dir(directory)
    is_a_graph = any(
        n.endswith(".meta") or n in (*SAVED_MODEL_FILES, "tfhub_module.pb") for n in names
    )
    return is_a_graph or bool(checkpoint_names(directory))


def at_prefix(path: str) -> Location | None:
    """Finds the V2 or V1 checkpoint with exactly this prefix, if there is one."""
    if files.is_file(path + ".index"):
        return Location(path)
    shard = _V1_SHARD.search(path)
    if files.is_file(path) and not shard:
        return Location(path, is_v2=False)
    prefix = path[: shard.start()] if shard else path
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
    """Finds the checkpoint that a directory stands for, by the rules in docs/formats.md."""
    state_path = files.join(directory, state_name)
    has_state = files.is_file(state_path) and _is_state_file(state_path)
    named, trouble = "", "It has no state file"
    if has_state:
        try:
            named = named_checkpoints(state_path)[0]
            trouble = f"Its state file names {named!r}, which is not there"
        except CheckpointError as error:
            trouble = error.cause if isinstance(error, StateFileError) else str(error).rstrip(".")
    own = _own_copy(directory, named)
    if own:
        return own
    variables = at_prefix(files.join(directory, "variables", "variables"))
    if variables and variables.is_v2:
        return variables
    present, names = checkpoint_names(directory), files.list_dir(directory)
    if named:
        _refuse_a_substitute(directory, named, present, names)
    if present:
        location = at_prefix(files.join(directory, _highest_step(directory, present, trouble)))
        if location:
            _log.info("%s: %s. Taking %s.", directory, trouble, location.prefix)
            return location
    if any(name in names for name in SAVED_MODEL_FILES):
        return _in_saved_model(directory)
    # A directory with leftover parts of a checkpoint is a broken copy, not a pointer to elsewhere.
    elsewhere = None if any(map(_COMPANION.search, names)) else as_named(directory, named)
    if elsewhere:
        _log.info("%s holds only a state file. Following it to %s.", directory, elsewhere.prefix)
        return elsewhere
    raise _nothing_in(directory, names, trouble if has_state else "")


def as_named(directory: str, named: str) -> Location | None:
    """Finds the checkpoint to which an entry of the directory's state file leads TensorFlow."""
    is_absolute = files.is_url(named) or os.path.isabs(named)
    path = named if is_absolute else files.join(directory, named)
    if named and (files.is_url(directory) or not files.is_url(path)):
        with contextlib.suppress(files.UnavailableError):  # such as its author's home
            return at_prefix(path)
    return None


def _refuse_a_substitute(directory: str, named: str, present: list[str], names: list[str]) -> None:
    """Raises if no other checkpoint may stand in for the absent one that the state file names.

    A download often has one checkpoint, and a state file that outlived another. That one may stand
    in, unless there is a trace of the other. So may a later step of the same run.
    """
    name = _V1_SHARD.sub("", re.split(r"[\\/]", named)[-1])
    if any(
        each.startswith(f"{name}.data-") or (present and each == f"{name}.meta") for each in names
    ):
        cause = f"but {name}.index is missing. Copy that file too"
    elif present and as_named(directory, named):
        cause = "which lies outside it. Give that path"
    elif present[1:] and not any(_is_later(other, name) for other in present):
        cause = "which is not there. Bring it back"
    else:
        return
    if present:
        example = files.join(directory, present[-1])
        cause += f", or name the checkpoint that you mean, such as {example}\n{_MEND}"
    raise CheckpointError(
        f"Cannot resume or read from {directory}: its state file names {named!r}, "
        f"{cause.rstrip('.')}."
    )


def _is_later(name: str, than: str) -> bool:
    return _STEP.sub("-", name) == _STEP.sub("-", than) and natural_key(name) > natural_key(than)


def _is_state_file(path: str) -> bool:
    if _COMPANION.search(path):
        return False
    with files.File(path) as file:
        if os.path.basename(path) == STATE_FILE:
            return not is_table(file)
        return file.head().startswith(b"model_checkpoint_path")


def _own_copy(directory: str, stored: str) -> Location | None:
    """Finds a state file's entry inside the directory, dropping leading folders if it must."""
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
        raise CheckpointError(
            f"The state file of {directory} could mean {' or '.join(prefixes)}. Name the one that "
            f"you mean.\n{_MEND}"
        )
    return next(iter(found.values()), None)


def _in_saved_model(directory: str) -> Location:
    found = at_prefix(files.join(directory, "variables", "variables"))
    if not found:
        raise NoCheckpointError(
            f"The SavedModel {directory} has no variables/variables.index. Its variables folder "
            "was not copied, or its weights are constants in the graph."
        )
    return found


def checkpoint_names(directory: str) -> list[str]:
    """Lists the prefixes of the checkpoints in a directory, without their folder."""
    found = set()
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


def _highest_step(directory: str, present: list[str], trouble: str) -> str:
    """Gives the latest of one run's checkpoints, and raises if there are several runs."""
    if len({_STEP.sub("-", name) for name in present}) > 1:
        raise CheckpointError(
            f"{directory} holds several checkpoints: {first_few(present, 20)}. {trouble}, so name "
            f"the one that you mean, such as {files.join(directory, present[-1])}\n{_MEND}"
        )
    return present[-1]


def series(path: str) -> list[str]:
    """Lists a run's prefixes, up to the given one or a directory's latest. Else it is empty."""
    numbered = list(filter(_STEP.search, checkpoint_names(path)))
    if numbered and not files.is_file(files.join(path, STATE_FILE)):
        # What has no step, such as an earlier average, is no part of the run.
        path = files.join(path, _highest_step(path, numbered, "It has no state file"))
    latest = in_directory(path) if files.is_dir(path) else at_prefix(path)
    if not latest:
        return []
    folder, name = files.split(latest.prefix)
    present, counter = checkpoint_names(folder), _STEP if _STEP.search(name) else _LAST_NUMBER
    run = {name, *(other for other in present if counter.sub("-", other) == counter.sub("-", name))}
    earlier = [other for other in run if natural_key(other) <= natural_key(name)]
    return [files.join(folder, other) for other in sorted(earlier, key=natural_key)]


def _nothing_at(path: str, prefix: str) -> CheckpointError:
    """Makes the error for a path that is no checkpoint, with what lies near it."""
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
    present = checkpoint_names(directory)
    if present:
        return NoCheckpointError(
            f"No checkpoint at {path}. That directory holds: {first_few(present[::-1], 10)}."
        )
    return NoCheckpointError(f"No checkpoint at {path}: no such file or directory.")


def _nothing_in(directory: str, names: list[str], trouble: str) -> CheckpointError:
    """Makes the error for a directory without a checkpoint, with the paths to try inside it."""
    for name in names:
        if _COMPANION.search(name):
            path = files.join(directory, name)
            return _nothing_at(path, _COMPANION.sub("", path))
    models = models_in(directory)
    leads = [
        name
        for name in names[:1000]
        if is_readable(name)
        or name in models
        or any(
            inner == STATE_FILE or inner.endswith(".index") or is_readable(inner)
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
