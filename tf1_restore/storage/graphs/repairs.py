"""The repairs of a meta graph that need no TensorFlow, on its classes or on ours.

Each gives a line for what it changed.
"""

from __future__ import annotations

import re
from typing import Any, Iterable, Iterator

from tf1_restore.core.wording import counted, first_few
from tf1_restore.storage.graphs.collections import collections_import, mend_collections
from tf1_restore.storage.graphs.graph_nodes import attribute, every_node, remove_entry
from tf1_restore.storage.graphs.saver_ops import saver_keys

_ORDINARY_VERSION = re.compile(r"(\d+\.\d+\.\d+(-?(rc|dev|a|b|alpha|beta)\d*)?)?")
# The ops of TensorFlow 1.15 and its contrib that models use, and that TensorFlow 2 lacks.
OPS_GONE_FROM_TF2 = frozenset(
    "AdjustHsvInYiq BipartiteMatch CompareAndBitpack GatherTree ImageConnectedComponents "
    "ImageProjectiveTransform Resampler ResamplerGrad SingleImageRandomDotStereograms "
    "SparseFeatureCross SparseFeatureCrossV2 ZeroInitializer ZeroVarInitializer".split()
)


def forget_shapes(nodes: Iterable[Any]) -> int:
    shaped = [node for node in nodes if attribute(node, "_output_shapes") is not None]
    for node in shaped:
        remove_entry(node.attr, "_output_shapes")
    return len(shaped)


def mend_version(meta: Any) -> Iterator[str]:
    version = meta.meta_info_def.tensorflow_version
    if not _ORDINARY_VERSION.fullmatch(version):
        meta.meta_info_def.tensorflow_version = ""
        yield f"Removed the odd version string {version!r}."


def mend_batch_norm_gradients(meta: Any) -> Iterator[str]:
    """TensorFlow 2 infers other shapes for them in inference mode, and refuses the recorded."""
    gradients = [n for n in every_node(meta.graph_def) if n.op.startswith("FusedBatchNormGrad")]
    modes = ((node, attribute(node, "is_training")) for node in gradients)
    stale = forget_shapes(node for node, mode in modes if mode is not None and not mode.b)
    if stale:
        yield f"Removed the stale _output_shapes of {counted(stale, 'batch-norm gradient')}."


def mend_for_stock_import(meta: Any) -> Iterator[str]:
    """For a graph that is written out: changes only what stops `tf.train.import_meta_graph`."""
    yield from mend_version(meta)
    yield from mend_batch_norm_gradients(meta)
    if not collections_import(meta):
        yield from mend_collections(meta, saver_keys(meta).variables)


def beyond_repair(meta: Any) -> Iterator[str]:
    gone = sorted({node.op for node in every_node(meta.graph_def)} & OPS_GONE_FROM_TF2)
    if gone:
        yield (
            f"The .meta uses {first_few(gone)}, which TensorFlow 2 lacks. That cannot be repaired "
            "in the file: import it with tf1_restore.import_meta_graph, or under TensorFlow 1."
        )
