"""Says what one step of a session does, from the ops that it needs."""

from __future__ import annotations

import enum
import os
from typing import Container, Iterable, NamedTuple

import numpy as np

from tf1_restore.core.argument_types import Graph, Operation, Tensor, Variable
from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph_def import from_graph_def
from tf1_restore.graph.labels import gradient_scope
from tf1_restore.graph.nodes import Node
from tf1_restore.graph.walking import walk
from tf1_restore.session.compat.hooks import RawStep
from tf1_restore.session.variables.assigning import initializer_op
from tf1_restore.session.variables.initializing import ancestors
from tf1_restore.session.variables.live_structure import graph_def_of
from tf1_restore.session.variables.model import global_and_local
from tf1_restore.session.variables.probing import PROBE_OPS
from tf1_restore.session.variables.replicas import all_copies

_CALLS = op_kinds.CALLS | op_kinds.IFS | op_kinds.CASES | op_kinds.WHILES


class Setting(enum.Enum):
    """How a step gives a variable a whole new value."""

    INITIALIZER = enum.auto()
    RESTORE_OP = enum.auto()  # a Saver's, or one that `init_from_checkpoint` left
    ARRAY = enum.auto()  # from Python, fed or as a constant
    COMPUTED = enum.auto()


class Write(NamedTuple):
    """An assignment to one variable, or to one part or replica of it."""

    variable: Variable
    setting: Setting
    value: Tensor  # before any ops that only pass it on

    def stored(self, raw: RawStep) -> tuple[str, str]:
        """The checkpoint's path and the key, for a restore op."""
        path, keys = self.value.op.inputs[:2]
        return _string_in(raw, path), _string_in(raw, keys, self.value.value_index)


class Step(NamedTuple):
    """What a step does.

    Attributes:
        writes: Its plain assignments.
        reads: The nodes of the variables whose values it uses.
        saves: Its ops that write a checkpoint.
        has_gradients: Whether it computes any.
        trains: Whether it changes a variable by a gradient, or adds to a weight.
    """

    writes: list[Write]
    reads: set[str]
    saves: list[Operation]
    has_gradients: bool
    trains: bool

    @property
    def feeds_a_weight(self) -> bool:
        return any(w.setting is Setting.ARRAY and _is_a_weight(w.variable) for w in self.writes)


class StepReader:
    """Looks into the steps of one graph, each distinct step once."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._steps: dict[object, Step] = {}
        self._variables: dict[str, Variable] = {}
        self._ops_in_calls: dict[str, set[str]] = {}
        self._ops_seen, self._has_training = 0, False

    def step(self, raw: RawStep) -> Step:
        key = tuple(op.name for op in raw.wanted), tuple(raw.feeds)
        if key not in self._steps:
            self._steps[key] = self._read(raw)
        return self._steps[key]

    def can_train(self) -> bool:
        """Whether the graph has a gradient or an optimizer by now."""
        if not self._has_training and self._graph.version != self._ops_seen:
            added, self._ops_seen = (
                self._graph.get_operations()[self._ops_seen :],
                self._graph.version,
            )
            self._has_training = any(
                _is_a_gradient(op) or op.type in op_kinds.OPTIMIZER_STEPS for op in added
            )
        return self._has_training

    def _read(self, raw: RawStep) -> Step:
        running = ancestors(raw.wanted, raw.feeds)
        assignments = (op for op in running if op.type in op_kinds.PLAIN_ASSIGNMENTS)
        writes = filter(
            None, (self._write(op, raw.feeds) for op in sorted(assignments, key=lambda op: op.name))
        )
        used = {op.name for op in raw.wanted if op.type in op_kinds.VARIABLES}
        for op in running:
            if op.type not in PROBE_OPS:
                inputs = op.inputs[1:] if op.type in op_kinds.PLAIN_ASSIGNMENTS else op.inputs
                used.update(each.op.name for each in inputs if each.op.type in op_kinds.VARIABLES)
        gradients = list(filter(_is_a_gradient, running))
        saves = [op for op in running if op.type in op_kinds.SAVES]
        trains = self._trains(running, gradients) or any(map(self._adds_to_a_weight, running))
        return Step(list(writes), used, saves, bool(gradients), trains)

    def _adds_to_a_weight(self, op: Operation) -> bool:
        """As training does whose gradients are fed, or that has none."""
        if not op.type.startswith(("AssignAdd", "AssignSub")):
            return False
        variable = self._variable(_source_of(op.inputs[0], ()).op)
        return variable is not None and _is_a_weight(variable) and variable.shape.ndims != 0

    def _write(self, op: Operation, fed: Container[str]) -> Write | None:
        variable = self._variable(_source_of(op.inputs[0], ()).op)
        if variable is None:
            return None
        value = _source_of(op.inputs[1], fed)
        if value.op.type in op_kinds.RESTORES and value.name not in fed:
            return Write(variable, Setting.RESTORE_OP, value)
        # A fed initializer loads a value, as `Variable.load` does.
        if (
            op in (initializer_op(variable), own_initializer(variable))
            and op.inputs[1].name not in fed
        ):
            return Write(variable, Setting.INITIALIZER, value)
        return Write(variable, _setting_by(value, fed), value)

    def _variable(self, op: Operation) -> Variable | None:
        if op.name not in self._variables:
            self._variables = {v.op.name: v for v in all_copies(global_and_local(self._graph))}
        return self._variables.get(op.name)

    def _trains(self, running: set[Operation], gradients: list[Operation]) -> bool:
        """An optimizer may be plain assignments, and may lie inside a branch or a loop."""

        def users(op: Operation) -> Iterable[Operation]:
            return (user for tensor in op.outputs for user in tensor.consumers() if user in running)

        after_a_gradient = set(walk(gradients, users))
        for op in running:
            types = self._types_inside(op) if op.type in _CALLS else {op.type}
            has_a_gradient = op in after_a_gradient or any(t in op_kinds.GRADIENTS for t in types)
            if any(
                t in op_kinds.OPTIMIZER_STEPS or (has_a_gradient and t in op_kinds.UPDATES)
                for t in types
            ):
                return True
        return False

    def _types_inside(self, call: Operation) -> set[str]:
        """The types of the ops that a call may run."""
        if not any(tensor.dtype.name == "resource" for tensor in call.inputs):
            return set()  # it can change no variable, so the graph need not be read
        if call.name not in self._ops_in_calls:
            graph = from_graph_def(graph_def_of(self._graph))

            def inside(node: Node) -> list[Node]:
                return [
                    n for name in graph.called_functions(node) for n in graph.functions[name].nodes
                ]

            calls = (node for node in graph if node.op in _CALLS)
            self._ops_in_calls = {node.name: {n.op for n in walk([node], inside)} for node in calls}
        return self._ops_in_calls[call.name]


def _setting_by(value: Tensor, fed: Container[str]) -> Setting:
    """Arrays may be cut or transposed on their way. Random numbers alone are an initializer."""
    setting = Setting.ARRAY if value.op.type == "Const" else Setting.COMPUTED
    for tensor in walk([value], lambda each: () if each.name in fed else each.op.inputs):
        if tensor.name in fed:
            setting = Setting.ARRAY
        elif tensor.op.type in op_kinds.VARIABLES or tensor.op.type in op_kinds.INPUTS:
            return Setting.COMPUTED
        elif tensor.op.type in op_kinds.RANDOM and setting is Setting.COMPUTED:
            setting = Setting.INITIALIZER
    return setting


def _is_a_weight(variable: Variable) -> bool:
    return bool(getattr(variable, "trainable", False))


def own_initializer(variable: Variable) -> Operation:
    """The initializer that a variable was made with, which `init_from_checkpoint` replaces."""
    made_with = (
        op for op in variable.op.outputs[0].consumers() if op.name == f"{variable.op.name}/Assign"
    )
    return next(made_with, initializer_op(variable))


def saved_path(raw: RawStep, step: Step) -> str:
    """The prefix that a step saves to. A sharded save first writes to a name that is made of it."""
    earlier = walk(
        [step.saves[0].inputs[0]], lambda each: () if each.name in raw.feeds else each.op.inputs
    )
    fed = next((tensor for tensor in earlier if tensor.name in raw.feeds), step.saves[0].inputs[0])
    return _string_in(raw, fed)


def _string_in(raw: RawStep, tensor: Tensor, position: int = 0) -> str:
    """One element that a tensor of paths or keys has in this step."""
    source = _source_of(tensor, raw.feeds)
    if source.name in raw.feeds:
        strings = np.ravel(raw.feeds[source.name])
    elif source.op.type == "Const":
        strings = source.op.get_attr("value").string_val
    else:
        strings = np.ravel(raw.session.run(source, raw.feeds))
    return os.fsdecode(strings[position])


def _source_of(tensor: Tensor, fed: Container[str]) -> Tensor:
    while tensor.op.type in op_kinds.PASS_THROUGH and tensor.name not in fed:
        tensor = tensor.op.inputs[0]
    return tensor


def _is_a_gradient(op: Operation) -> bool:
    scope = gradient_scope(op.name)
    return op.type in op_kinds.GRADIENTS or (
        bool(scope) and ("_grad/" in op.name or "tape" in scope)
    )
