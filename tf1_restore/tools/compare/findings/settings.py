"""Where both models have the same ops, finds a constant or an attribute that differs."""

from __future__ import annotations

from typing import Iterator, Sequence

from tf1_restore.graph.dataflow import Node, numbers_in
from tf1_restore.tools.compare.layer_pairs import Models
from tf1_restore.tools.compare.models.model import PreparedModel, Region


def other_setting(models: Models, regions: Sequence[Region]) -> str:
    old, new = (
        [n for n in region.nodes if n.name in model.forward.activations]
        for model, region in zip(models, regions)
    )
    for pair in zip(old, new):
        theirs, ours = (dict(_settings(model, node)) for model, node in zip(models, pair))
        for key in ours if pair[0].op == pair[1].op else ():
            if theirs.get(key, ours[key]) != ours[key]:
                return f"in {pair[1].name}, {key} is {theirs[key]} there, and {ours[key]} here"
    return ""


def _settings(model: PreparedModel, node: Node) -> Iterator[tuple[str, str]]:
    for position, ref in enumerate(node.inputs):
        values = numbers_in(model.nodes.get(model.forward.origin(ref)[0]))
        if values is not None:
            text = ", ".join(f"{value:.6g}" for value in values)
            yield f"input {position + 1}", text if len(values) == 1 else f"[{text}]"
    for key in sorted(model.raw[node.name].attr) if node.name in model.raw else ():
        if not key.startswith(("_", "T")) and isinstance(node.attribute(key), (str, int, float)):
            yield key, str(node.attribute(key))
