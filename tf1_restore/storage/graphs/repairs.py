"""The repairs of a meta graph that need no TensorFlow, on its classes or on ours.

Each gives a line for what it changed.
"""

from __future__ import annotations

import re
from typing import Iterable, Iterator

from tf1_restore.core.wording import counted, first_few
from tf1_restore.graph.graph_def import every_node_def
from tf1_restore.graph.protos import MetaGraphDef, NodeDef
from tf1_restore.storage.graphs.collections import collections_import, mend_collections
from tf1_restore.storage.graphs.saved_graph import SavedGraph

_ORDINARY_VERSION = re.compile(r"(\d+\.\d+\.\d+(-?(rc|dev|a|b|alpha|beta)\d*)?)?")
# The ops of TensorFlow 1.15 and its contrib that models use, and that TensorFlow 2 lacks.
OPS_GONE_FROM_TF2 = frozenset(
    "AdjustHsvInYiq BipartiteMatch CompareAndBitpack GatherTree ImageConnectedComponents "
    "ImageProjectiveTransform Resampler ResamplerGrad SingleImageRandomDotStereograms "
    "SparseFeatureCross SparseFeatureCrossV2 ZeroInitializer ZeroVarInitializer".split()
)


def forget_shapes(nodes: Iterable[NodeDef]) -> int:
    shaped = [node for node in nodes if "_output_shapes" in node.attr]
    for node in shaped:
        del node.attr["_output_shapes"]
    return len(shaped)


def mend_version(meta: MetaGraphDef) -> Iterator[str]:
    version = meta.meta_info_def.tensorflow_version
    if not _ORDINARY_VERSION.fullmatch(version):
        meta.meta_info_def.tensorflow_version = ""
        yield f"Removed the odd version string {version!r}."


def mend_batch_norm_gradients(meta: MetaGraphDef) -> Iterator[str]:
    """TensorFlow 2 infers other shapes for them in inference mode, and refuses the recorded."""
    gradients = [n for n in every_node_def(meta.graph_def) if n.op.startswith("FusedBatchNormGrad")]
    stale = forget_shapes(
        n for n in gradients if "is_training" in n.attr and not n.attr["is_training"].b
    )
    if stale:
        yield f"Removed the stale _output_shapes of {counted(stale, 'batch-norm gradient')}."


def mend_for_stock_import(meta: MetaGraphDef) -> Iterator[str]:
    """For a graph that is written out: changes only what stops `tf.train.import_meta_graph`."""
    yield from mend_version(meta)
    yield from mend_batch_norm_gradients(meta)
    if not collections_import(meta):
        yield from mend_collections(meta, SavedGraph(meta, "The .meta").saver_keys().variables)


def beyond_repair(meta: MetaGraphDef) -> Iterator[str]:
    gone = sorted({node.op for node in every_node_def(meta.graph_def)} & OPS_GONE_FROM_TF2)
    if gone:
        yield (
            f"The .meta uses {first_few(gone)}, which TensorFlow 2 lacks. That cannot be repaired "
            "in the file: import it with tf1_restore.import_meta_graph, or under TensorFlow 1."
        )
