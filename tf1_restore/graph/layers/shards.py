"""Finds the tables whose ids are dealt out to their shards in turn."""

from __future__ import annotations

from tf1_restore.graph.forward_pass import ForwardPass
from tf1_restore.graph.layers.structure import Layer


def shards_by_mod(layer: Layer, forward: ForwardPass) -> int:
    """How many shards the layer's look-up chooses among by `id % shards`. Otherwise it is 1."""
    for site in map(forward.nodes.__getitem__, layer.nodes):
        for ids in forward.operands(site):
            if ids.op == "DynamicPartition" and forward.operands(ids)[-1].op in ("FloorMod", "Mod"):
                return int(str(ids.attribute("num_partitions")))
    return 1
