"""What a trainer under `run` has done to the variables of one session, before it trains."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Iterable

from tf1_restore.core.argument_types import Graph, Variable
from tf1_restore.core.names import bare
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.session.compat.tensorflow_v1 import tf
from tf1_restore.session.variables.model import full_name, in_collection
from tf1_restore.storage.fs import files
from tf1_restore.tools.launch.checkpoints import index_at
from tf1_restore.tools.launch.script import trainers_line
from tf1_restore.tools.launch.steps import Setting, Write


@dataclass(frozen=True, eq=False)
class Load:
    """A value that the trainer gave a variable from outside."""

    variable: Variable
    path: str | None  # None for an array from Python
    key: str
    place: str

    @property
    def name(self) -> str:
        return full_name(self.variable)

    @property
    def renaming(self) -> tuple[str, str]:
        """The scopes in which the key and the name differ, which a load's variables share."""
        entry = index_at(self.path).get(self.key) if self.path else None
        stored_name = (entry and entry.hints.alias) or bare(self.key)
        old, new = stored_name.split("/"), self.name.split("/")
        while old and new and old[-1] == new[-1]:
            old, new = old[:-1], new[:-1]
        return "/".join(old), "/".join(new)


@dataclass
class Start:
    """Its sets hold variables' full names.

    Attributes:
        loads: The loads whose values still stand, by node.
        initialized: The variables that still have what their initializers gave.
        reset: Those that had the source's values, and were initialized again.
        restored: The weights that we set, or that a resume did.
        weights: All that there were then.
        is_due: Whether weights were set, and nothing has been decided since.
        passed_over_at: How many variables the graph had when it seemed not to be the model.
    """

    loads: dict[str, Load] = field(default_factory=dict)
    initialized: set[str] = field(default_factory=set)
    reset: set[str] = field(default_factory=set)
    restored: set[str] = field(default_factory=set)
    weights: set[str] = field(default_factory=set)
    is_due: bool = False
    passed_over_at: int = -1

    def note(
        self, raw: RawStep, writes: Iterable[Write], is_source: Callable[[str | None], bool]
    ) -> None:
        """Notes what a step set, and whether that calls for a decision."""
        place, given = trainers_line(), set()
        for write in writes:
            node, name = write.variable.op.name, full_name(write.variable)
            undone = self.loads.pop(node, None)
            if write.setting is Setting.INITIALIZER:
                self.initialized.add(name)
                if name in self.restored or (undone and is_source(undone.path)):
                    self.reset.add(name)
            else:
                self.initialized.discard(name)
                self.reset.discard(name)
            if write.setting is Setting.RESTORE_OP:
                path, key = write.stored(raw)
                self.loads[node] = Load(write.variable, files.absolute(path), key, place)
            elif write.setting is Setting.ARRAY and write.variable.shape.ndims != 0:
                self.loads[node] = Load(write.variable, None, name, place)
            self.is_due |= node in self.loads and name in self.restored
            if write.setting is not Setting.COMPUTED:
                given.add(name)
        self.is_due |= not given.isdisjoint(weights_in(raw.session.graph) - self.weights)

    def decide(self, graph: Graph, restored: set[str]) -> None:
        self.weights = weights_in(graph)
        self.restored, self.is_due = restored & self.weights or restored, False
        self.reset -= restored


def weights_in(graph: Graph) -> set[str]:
    return set(map(full_name, in_collection(graph, tf.GraphKeys.TRAINABLE_VARIABLES)))
