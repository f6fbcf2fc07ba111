"""What a `Restorer` does when its session comes. This one has no source, and so does nothing."""

from __future__ import annotations

from typing import Mapping

from tf1_restore.core.argument_types import Graph, Session, Variable
from tf1_restore.core.errors import Error
from tf1_restore.core.plan.plan import Plan
from tf1_restore.core.plan.rows import Action
from tf1_restore.runtime.compat.tensorflow_v1 import tf
from tf1_restore.runtime.restore.transfer import Transfer
from tf1_restore.runtime.variables.model import in_collection


class Job:
    transfer: Transfer | None = None
    resumes_from: str | None = None
    # A path that TensorFlow's training loops would resume from, with the one that they should.
    redirects: Mapping[str, str] = {}

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._known = {variable.name for variable in self.global_variables()}

    @property
    def plan(self) -> Plan:
        return self.transfer.plan if self.transfer else Plan(Action.RESTORE, ())

    def run(self, session: Session, feed_option: str) -> None:
        """`feed_option` is `feed=True` as the user would type it."""

    def require_transfer(self) -> Transfer:
        if not self.transfer:
            raise Error("There is no source to restore from. Test `if restorer:` first.")
        return self.transfer

    def restored(self) -> list[Variable]:
        return self.transfer.variables(self.plan.assignments) if self.transfer else []

    def left_alone(self) -> list[Variable]:
        restored = {variable.name for variable in self.restored()}
        return [variable for variable in self.global_variables() if variable.name not in restored]

    def global_variables(self) -> list[Variable]:
        return in_collection(self.graph, tf.GraphKeys.GLOBAL_VARIABLES)

    def late_variables(self) -> list[Variable]:
        """Those that were created since the job was, or since this was last asked."""
        late = [each for each in self.global_variables() if each.name not in self._known]
        self._known.update(variable.name for variable in late)
        return late
