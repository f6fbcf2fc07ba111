"""Finds what gives a saved graph its state: the checkpoint, and a SavedModel's init ops."""

from __future__ import annotations

import os.path

from tf1_restore.core.argument_types import Session
from tf1_restore.core.errors import UsageError
from tf1_restore.graph.protos import MetaGraphDef
from tf1_restore.session.compat import internals
from tf1_restore.session.importing.repairing import RepairedGraph
from tf1_restore.session.variables.reading import open_any
from tf1_restore.storage.fs import files
from tf1_restore.storage.graphs.graph_files import GraphFile
from tf1_restore.storage.opening import StoredSource
from tf1_restore.storage.source import Source


def values_for(
    repaired: RepairedGraph, file: GraphFile, checkpoint: StoredSource | Session | Source | None
) -> Source | None:
    """The source of the graph's values; None if it needs none."""
    if checkpoint is not None:
        return open_any(checkpoint)
    collections = repaired.meta.collection_def
    has_variables = "variables" in collections and collections["variables"].bytes_list.value
    if not has_variables and not repaired.keys.loaders:
        return None
    if file.checkpoint is None:
        raise UsageError(
            f"{file.path} has variables. Say which checkpoint holds their values, with "
            "--checkpoint (Python: checkpoint=)."
        )
    return open_any(file.checkpoint)


def saved_model_startup(meta: MetaGraphDef, file: GraphFile) -> tuple[list[str], dict[str, str]]:
    """The ops that fill a SavedModel's tables, and the asset paths to feed them."""
    if not file.is_saved_model:
        return [], {}
    collections = meta.collection_def
    keys = [key for key in ("saved_model_main_op", "legacy_init_op") if key in collections]
    ops = [name for key in keys[:1] for name in collections[key].node_list.value]
    if "__saved_model_init_op" in meta.signature_def:
        ops = [info.name for info in meta.signature_def["__saved_model_init_op"].outputs.values()]
    assets = list(meta.asset_file_def)
    if not assets and "saved_model_assets" in collections:
        for packed in collections["saved_model_assets"].any_list.value:
            assets.append(internals.new_message("AssetFileDef").FromString(packed.value))
    folder = files.join(os.path.dirname(file.path), "assets")
    return ops, {asset.tensor_info.name: files.join(folder, asset.filename) for asset in assets}
