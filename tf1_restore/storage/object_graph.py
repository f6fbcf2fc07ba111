"""Hints for the keys of an object-based checkpoint."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from tf1_restore.planning.index import Index
from tf1_restore.planning.roles import OPTIMIZER, STEP
from tf1_restore.planning.text import bare

_SLOT = re.compile(r"/\.OPTIMIZER_SLOT/|(^|/)optimizer/(_variables|_momentums|_velocities)/\d+/")
_OPTIMIZER_SCALAR = re.compile(r"(^|/)optimizer/[^/]+/\.ATTRIBUTES/")
_COUNTER = re.compile(r"(save_counter|step|global_step)/\.ATTRIBUTES/")


def with_object_hints(index: Index, object_graph: Any = None) -> Index:
    """Adds the roles that the keys show and, given the object graph, the variables' names."""
    aliases = {
        _text(attribute.checkpoint_key): bare(_text(attribute.full_name))
        for node in (object_graph.nodes if object_graph else ())
        for attribute in node.attributes
    }
    hinted = {}
    for key, entry in index.items():
        role = None
        if _SLOT.search(key) or (entry.shape == () and _OPTIMIZER_SCALAR.search(key)):
            role = OPTIMIZER
        elif entry.shape == () and _COUNTER.match(key):
            role = OPTIMIZER if key.startswith("save_counter") else STEP
        hints = replace(entry._hints, role=role, alias=aliases.get(key) or None)
        hinted[key] = replace(entry, _hints=hints)
    return hinted


def _text(stored: bytes) -> str:
    return stored.decode("utf-8", "surrogateescape")
