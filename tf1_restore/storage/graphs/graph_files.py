"""Finds and parses a meta graph, a SavedModel or a bare GraphDef, in binary or text form."""

from __future__ import annotations

import codecs
import os.path
import re
from typing import TYPE_CHECKING, Any, Callable, Iterable, NamedTuple

from google.protobuf import message

from tf1_restore.core.argument_types import Path, Tags
from tf1_restore.core.errors import CheckpointError, NoCheckpointError, UsageError
from tf1_restore.core.wording import first_few
from tf1_restore.graph.protos import MetaGraphDef
from tf1_restore.planning.filters.patterns import split_list
from tf1_restore.storage.archives import through_archives
from tf1_restore.storage.checkpoint import locating
from tf1_restore.storage.encoding.schema import merge_text
from tf1_restore.storage.formats.registry import format_in
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.graphs.messages import MESSAGES

if TYPE_CHECKING:
    from tf1_restore.storage.formats.archive import Unpacked

_TEXT = re.compile(
    rb"(?:\s|#[^\n]*\n)*(meta_info_def|graph_def|saver_def|collection_def|node|versions|library"
    rb"|saved_model_schema_version|meta_graphs)\s*[:{<]"
)


class GraphFile(NamedTuple):
    """Where a saved graph is."""

    path: str
    checkpoint: str | None  # where its values belong, whether or not they are there
    unpacked: Unpacked | None = None  # keeps the temporary folder that it lies in

    @property
    def label(self) -> str:
        return self.unpacked.label(self.path) if self.unpacked else self.path

    @property
    def is_saved_model(self) -> bool:
        return os.path.basename(self.path) in locating.SAVED_MODEL_FILES


def is_graph_file(path: str) -> bool:
    return path.endswith((".meta", ".pb", ".pbtxt")) and files.is_file(path)


def find_graph(given: Path) -> GraphFile:
    path, unpacked = through_archives(files.absolute(given))
    return _graph_at(path)._replace(unpacked=unpacked)


def _graph_at(path: str) -> GraphFile:
    if is_graph_file(path) and not path.endswith("tfhub_module.pb"):
        return _graph_file(path)
    if files.is_file(path + ".meta"):
        return GraphFile(path + ".meta", path)
    row = format_in(path) if files.is_file(path) else None
    if row and row.reads and not path.endswith(".pb"):
        raise CheckpointError(f"{path} holds weights, and no graph. Build the model, and restore.")
    try:
        prefix = locating.locate(path).prefix
    except NoCheckpointError:
        names = [name for name in files.list_dir(path) if _is_meta_or_saved_model(name)]
        if len(names) == 1:
            return _graph_file(files.join(path, names[0]))
        frozen = locating.lone_model_in(path)
        if frozen is None or not is_graph_file(frozen):
            raise
        return GraphFile(frozen, None)
    found = graph_beside(prefix)
    if found:
        return found
    if files.is_file(path) and path == prefix and is_text_graph(path):
        return GraphFile(path, None)
    directory = files.split(prefix)[0]
    others = [
        name for name in files.list_dir(directory) if is_graph_file(files.join(directory, name))
    ]
    advice = "A checkpoint alone holds no graph: build the model, and restore into it."
    if others:
        advice = f"Give one of {first_few(others)} as the path, and this as its checkpoint."
    raise CheckpointError(f"There is no {prefix}.meta. {advice}")


def graph_beside(prefix: str) -> GraphFile | None:
    """The graph that was saved with the checkpoint at `prefix`."""
    paths = locating.graph_paths(prefix)
    return next((GraphFile(path, prefix) for path in paths if files.is_file(path)), None)


def _is_meta_or_saved_model(name: str) -> bool:
    return name.endswith(".meta") or name in locating.SAVED_MODEL_FILES


def _graph_file(path: str) -> GraphFile:
    if GraphFile(path, None).is_saved_model:
        return GraphFile(path, files.join(os.path.dirname(path), "variables", "variables"))
    stem = re.sub(r"(\.meta)?(\.pb|\.pbtxt)?$", "", path, count=1)
    found = locating.at_prefix(stem) or locating.latest_served_by(path)
    return GraphFile(path, found.prefix if found else stem if path.endswith(".meta") else None)


def is_text_graph(path: str) -> bool:
    with files.File(path) as file:
        return _is_text(file.read(0, min(file.size, 1 << 16)))


def _is_text(data: bytes) -> bool:
    return bool(_TEXT.match(data, 3 if data.startswith(codecs.BOM_UTF8) else 0))


def read_graph(
    file: GraphFile, tags: Tags = None, new: Callable[[str], Any] = MESSAGES.new
) -> MetaGraphDef:
    """A MetaGraphDef, also for a bare GraphDef. `new` makes empty messages by their names."""
    data = files.read_whole(file.path, limits.MAX_GRAPH_BYTES)
    if file.is_saved_model:
        return _with_tags(_parse(data, new("SavedModel"), file.path).meta_graphs, tags, file.path)
    if tags is not None:
        raise UsageError(f"Only a SavedModel has tags, and {file.path} is none.")
    meta = new("MetaGraphDef")
    if not _is_bare_graph(data, file.path):
        _parse(data, meta, file.path)
    else:
        _parse(data, meta.graph_def, file.path)
    if not _has_nodes(meta):
        raise _not_a_graph(file.path, "it has no nodes")
    return meta


def _has_nodes(meta: MetaGraphDef) -> bool:
    nodes = meta.graph_def.node
    return len(nodes) > 0 and all(
        isinstance(text, str) and text
        for node in nodes
        for text in (node.name, node.op, *node.input)
    )


def _is_bare_graph(data: bytes, path: str) -> bool:
    text = _TEXT.match(data[: 1 << 16].lstrip(codecs.BOM_UTF8))
    if text:
        return text.group(1) in (b"node", b"versions", b"library")
    if path.endswith(".meta"):
        return False
    try:
        return not _has_nodes(MESSAGES.parse("MetaGraphDef", data, path))
    except CheckpointError:
        return True


def _parse(data: bytes, into: Any, path: str) -> Any:
    try:
        if not _is_text(data):
            into.ParseFromString(data)
            return into
    except (message.DecodeError, UnicodeDecodeError):
        raise _not_a_graph(path, "it cannot be parsed") from None
    from google.protobuf import text_format

    try:
        return merge_text(data.decode("utf-8-sig"), into, skip_unknown=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise _not_a_graph(path, str(error)[:200]) from None


def _not_a_graph(path: str, why: str) -> CheckpointError:
    with files.File(path) as file:
        reject_impostor(file)
    return CheckpointError(f"{path} is truncated or damaged, or is not a graph: {why}.")


def _with_tags(meta_graphs: Iterable[MetaGraphDef], tags: Tags, path: str) -> MetaGraphDef:
    by_tags = {frozenset(meta.meta_info_def.tags): meta for meta in meta_graphs}
    if not by_tags or not all(map(_has_nodes, by_tags.values())):
        raise _not_a_graph(path, "it has no nodes")
    if tags is not None:
        choices = [frozenset(split_list(tags) if isinstance(tags, str) else tags)]
    else:
        choices = list(by_tags) if len(by_tags) == 1 else [frozenset({"serve"}), frozenset()]
    for choice in choices:
        if choice in by_tags:
            return by_tags[choice]
    offered = " or ".join(repr(",".join(sorted(map(str, each)))) for each in by_tags)
    raise UsageError(f"Choose the tags of one of the graphs in {path}: {offered}.")
