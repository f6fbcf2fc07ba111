"""A source as planning gets it. Listing needs this much, and none of the steps that follow."""

from __future__ import annotations

from typing import NamedTuple

from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.options import Options


class IndexedSource(NamedTuple):
    """One source of a plan: its name for messages, what it holds, and its options."""

    label: str
    catalog: Catalog
    options: Options
    is_target: bool = False  # the source is the target's own session
