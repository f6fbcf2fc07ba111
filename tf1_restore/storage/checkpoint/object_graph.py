"""Hints for the keys of an object-based checkpoint."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from tf1_restore.core.index import OBJECT_VALUE, Index
from tf1_restore.core.names import bare
from tf1_restore.core.roles import Role

_SLOT = re.compile(r"/\.OPTIMIZER_SLOT/")
_SLOT_KEEPER = re.compile(r"/\.OPTIMIZER_SLOT/(.+)/[^/]+/\.ATTRIBUTES/")
# What lies under an optimizer. It may also hold the model's weights, so not everything counts.
_OWN_SLOT = re.compile(r"(.*)/(_variables|_momentums|_velocities)/\d+/")
_OWN_SCALAR = re.compile(r"(.*?)/(loss_scale/)?[^/]+/\.ATTRIBUTES/")
_ITERATIONS = re.compile(r"(.*)/(_?)iter(?:ations)?/\.ATTRIBUTES/")
_COUNTER = re.compile(r"(save_counter|step|global_step)/\.ATTRIBUTES/")


def with_object_hints(index: Index, object_graph: Any = None) -> Index:
    """Adds the roles that the keys show and, given the object graph, the variables' names."""
    aliases = {
        _text(attribute.checkpoint_key): bare(_text(attribute.full_name))
        for node in (object_graph.nodes if object_graph else ())
        for attribute in node.attributes
    }
    # Under whatever attribute, an optimizer has its counter beside its learning rate.
    counters = filter(None, map(_ITERATIONS.match, index))
    optimizers = {m[1] for m in counters if f"{m[1]}/{m[2]}learning_rate{OBJECT_VALUE}" in index}
    optimizers.update(m[1] for m in filter(None, map(_SLOT_KEEPER.search, index)))

    def in_optimizer(match: re.Match[str] | None) -> bool:
        return bool(match and (match[1] in optimizers or f"/{match[1]}".endswith("/optimizer")))

    hinted = {}
    for key, entry in index.items():
        role = None
        own = _OWN_SLOT.match(key) or (_OWN_SCALAR.match(key) if entry.shape == () else None)
        if _SLOT.search(key) or in_optimizer(own):
            role = Role.OPTIMIZER
        elif entry.shape == () and _COUNTER.match(key):
            role = Role.OPTIMIZER if key.startswith("save_counter") else Role.STEP
        hints = replace(entry.hints, role=role, alias=aliases.get(key) or None)
        hinted[key] = replace(entry, hints=hints)
    return hinted


def _text(stored: bytes) -> str:
    return stored.decode("utf-8", "surrogateescape")
