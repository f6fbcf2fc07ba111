"""The graph type: nodes that know their users, and the functions that they call."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Callable, Container, Iterable, Iterator, Mapping, Sequence

from tf1_restore.core.dtypes import dtype_name
from tf1_restore.graph import op_kinds
from tf1_restore.graph.attributes import decode
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.protos import FunctionDef, GraphDef, OpDef
from tf1_restore.graph.walking import walk

# Gives the definition of a type of op, or None. Only TensorFlow knows them.
OpRegistry = Callable[[str], OpDef]


def no_ops_known(op: str) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Function:
    """A function of a graph's library. Its nodes read an argument as a node of that name."""

    name: str
    arguments: Mapping[str, str]  # each name, with its dtype
    nodes: Sequence[Node]
    results: Sequence[TensorId]
    result_types: Sequence[str]
    side_effects: Sequence[str]  # the nodes that a call runs although no result needs them
    stored: FunctionDef
    is_edited: bool = False

    def edited(self, **changes: object) -> Function:
        return replace(self, is_edited=True, **changes)  # type: ignore[arg-type]


class Graph:
    """Nodes by name, in the order in which they were added. Change it only through its methods."""

    def __init__(
        self,
        nodes: Iterable[Node] = (),
        functions: Iterable[Function] = (),
        registry: OpRegistry = no_ops_known,
        stored: GraphDef | None = None,
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.functions = {function.name: function for function in functions}
        self.registry, self.stored = registry, stored
        self._users: dict[str, dict[str, Node]] | None = None  # built on first use

    def with_nodes(self, nodes: Iterable[Node]) -> Graph:
        """Another graph that calls the same functions."""
        return Graph(nodes, self.functions.values(), self.registry, self.stored)

    def copy(self) -> Graph:
        return self.with_nodes(self)

    def __iter__(self) -> Iterator[Node]:
        """The nodes as they are now, so a loop may change the graph."""
        return iter(list(self.nodes.values()))

    def every_node(self) -> list[Node]:
        """With those inside functions."""
        return [*self, *(node for each in self.functions.values() for node in each.nodes)]

    # Neighbours

    def operands(self, node: Node) -> list[Node]:
        return [self.nodes[name] for name, _ in node.inputs]

    def users(self, node: Node) -> list[Node]:
        """The nodes that take one of its outputs as data."""
        if self._users is None:
            self._users = {}
            for each in self.nodes.values():
                for name, _ in each.inputs:
                    self._users.setdefault(name, {})[each.name] = each
        return list(self._users.get(node.name, {}).values())

    def readers(self, tensor: TensorId) -> list[Node]:
        return [user for user in self.users(self.nodes[tensor.node]) if tensor in user.inputs]

    def operands_through(self, ops: Container[str]) -> Callable[[Node], list[Node]]:
        """For a `walk` towards the inputs that passes only these ops."""
        return lambda node: self.operands(node) if node.op in ops else []

    def users_through(self, ops: Container[str]) -> Callable[[Node], list[Node]]:
        """For a `walk` towards the outputs that passes only these ops."""
        return lambda node: self.users(node) if node.op in ops else []

    def ancestors(self, names: Iterable[str]) -> set[str]:
        """The nodes that must run for the named ones, themselves included."""
        nodes = self.nodes
        return nodes.keys() & walk(names, lambda name: nodes[name].needs if name in nodes else ())

    def descendants(self, names: Iterable[str]) -> set[str]:
        """The nodes that cannot run without the named ones, themselves included."""
        dependents = self.dependents()
        return set(walk(names, lambda name: dependents.get(name, ())))

    def dependents(self) -> dict[str, list[str]]:
        """For each node, those that read it or wait for it."""
        found: dict[str, list[str]] = {}
        for node in self.nodes.values():
            for name in node.needs:
                found.setdefault(name, []).append(node.name)
        return found

    def in_order(self, needs: Callable[[Node], Iterable[str]]) -> list[Node]:
        """Each node after those that it needs. What lies in a circle is left out.

        The graph's own order is kept wherever it already works.
        """
        done: dict[str, Node] = {}
        waiting: dict[str, list[Node]] = {}
        for start in self.nodes.values():
            stack = [start]
            while stack:
                node = stack.pop()
                for name in needs(node):
                    if name not in done:
                        waiting.setdefault(name, []).append(node)
                        break
                else:
                    done[node.name] = node
                    stack += waiting.pop(node.name, ())
        return list(done.values())

    def variable_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.op in op_kinds.VARIABLES]

    def called_functions(self, node: Node) -> list[str]:
        names = [node.op]
        for value in node.function_attributes().values() if self.functions else ():
            names += [value] if isinstance(value, str) else value
        return [name for name in names if name in self.functions]

    # Types, which need the definitions of the ops

    def definition(self, op: str) -> OpDef | None:
        function = self.functions.get(op)
        return function.stored.signature if function else self.registry(op)

    def input_types(self, node: Node) -> list[str]:
        definition = self.definition(node.op)
        arguments = definition.input_arg if definition else ()
        return [dtype for each in arguments for dtype in argument_types(node, definition, each)]

    def output_types(self, node: Node) -> list[str]:
        definition = self.definition(node.op)
        arguments = definition.output_arg if definition else ()
        return [dtype for each in arguments for dtype in argument_types(node, definition, each)]

    def dtype(self, tensor: TensorId) -> str:
        """That of the value, also for a ref. It is empty if the op is unknown."""
        types = self.output_types(self.nodes[tensor.node])
        return without_ref(types[tensor.output]) if tensor.output < len(types) else ""

    # Changes

    def put(self, *nodes: Node) -> None:
        """Adds the nodes, each in the place of any that has its name."""
        for node in nodes:
            old, self.nodes[node.name] = self.nodes.get(node.name), node
            if self._users is not None:
                sources = {name for name, _ in node.inputs}
                for name in {name for name, _ in old.inputs} - sources if old else ():
                    del self._users[name][node.name]
                for name in sources:
                    self._users.setdefault(name, {})[node.name] = node

    def redirect(
        self, replacements: Mapping[TensorId, TensorId], among: Iterable[Node] | None = None
    ) -> None:
        """Makes the nodes read other tensors. By default that is all nodes."""
        for node in self if among is None else among:
            if not replacements.keys().isdisjoint(node.inputs):
                self.put(node.with_inputs(replacements.get(each, each) for each in node.inputs))

    def rename(self, names: Mapping[str, str]) -> None:
        """Gives nodes new names. They must have one output, and nothing may wait for them."""
        nodes = (replace(n, name=names[n.name]) if n.name in names else n for n in self)
        self.nodes, self._users = {node.name: node for node in nodes}, None
        self.redirect({TensorId(old): TensorId(new) for old, new in names.items()})

    def keep(self, names: Container[str]) -> None:
        """Removes all other nodes."""
        self.nodes = {name: node for name, node in self.nodes.items() if name in names}
        self._users = None

    def prune(self, wanted: Iterable[str]) -> None:
        """Removes the nodes and the functions that the wanted nodes do not need."""
        self.keep(self.ancestors(wanted))

        def called_by(nodes: Iterable[Node]) -> list[str]:
            return [name for node in nodes for name in self.called_functions(node)]

        called = set(walk(called_by(self), lambda name: called_by(self.functions[name].nodes)))
        self.functions = {name: each for name, each in self.functions.items() if name in called}

    def unused_name(self, name: str) -> str:
        while name in self.nodes:
            name += "_"
        return name


def argument_types(node: Node, definition: OpDef, argument: OpDef) -> list[str]:
    """The dtype of each tensor in one of an op's arguments, which may be a list of tensors."""

    def setting(key: str) -> object:
        value = node.attribute(key)
        defaults = (decode(each.default_value) for each in definition.attr if each.name == key)
        return next(defaults, None) if value is None else value

    if argument.type_list_attr:
        listed = setting(argument.type_list_attr)
        types = list(map(str, listed)) if isinstance(listed, tuple) else []
    else:
        count = setting(argument.number_attr) if argument.number_attr else 1
        dtype = dtype_name(argument.type) if argument.type else str(setting(argument.type_attr))
        types = [dtype] * (count if isinstance(count, int) else 1)
    return [f"{dtype}_ref" for dtype in types] if argument.is_ref else types


def is_ref(dtype: str) -> bool:
    """Whether the tensor is a variable of TensorFlow 1's kind itself, and not its value."""
    return dtype.endswith("_ref")


def without_ref(dtype: str) -> str:
    return dtype[: -len("_ref")] if is_ref(dtype) else dtype
