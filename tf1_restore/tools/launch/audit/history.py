"""Records how each variable of a session got its value."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tf1_restore.core.argument_types import Graph, Variable
from tf1_restore.core.index import Shape
from tf1_restore.session.variables.model import full_name
from tf1_restore.tools.launch.audit.report import Origin
from tf1_restore.tools.launch.values import checksum


class Event(NamedTuple):
    """One setting of a variable."""

    origin: Origin
    place: str  # the trainer's file and line
    checkpoint: str | None = None
    key: str | None = None
    stored_shape: Shape | None = None  # of the tensor that it was given, if that is known
    checksum: int | None = None  # of the value afterwards, if it was looked at
    is_zero: bool = False


@dataclass
class History:
    """The events of one session, by the variables' full names, oldest first."""

    graph: Graph
    events: dict[str, list[Event]] = field(default_factory=dict)

    def last(self, name: str) -> Event | None:
        return self.events[name][-1] if name in self.events else None

    def loads(self, name: str) -> list[Event]:
        return [each for each in self.events.get(name, ()) if each.origin is Origin.CHECKPOINT]

    def given(self, name: str) -> list[Event]:
        """Its loads, and its assignments, which may be loads from a file of another format."""
        return [each for each in self.events.get(name, ()) if each.origin is not Origin.INITIALIZER]

    def is_loaded(self, name: str) -> bool:
        return name in self.events and self.events[name][-1].origin is Origin.CHECKPOINT

    def is_fresh(self, name: str) -> bool:
        """Whether it has its initializer's value, or none."""
        return name not in self.events or self.events[name][-1].origin is Origin.INITIALIZER

    def add(self, variable: Variable, event: Event, value: np.ndarray | None) -> None:
        """A variable that gets back a value that it was loaded with counts as loaded again."""
        name = full_name(variable)
        if value is not None:
            event = event._replace(checksum=checksum(value), is_zero=not np.any(value))
        if event.origin is not Origin.CHECKPOINT:
            event = next((e for e in self.loads(name) if e.checksum == event.checksum), event)
        self.events.setdefault(name, []).append(event)
