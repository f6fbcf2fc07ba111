"""Control flow v1, in which branches and loops are no nodes but regions of the graph.

A `Switch` sends a value into one arm of a condition, and the other arm is then dead. `Enter` and
`Exit` bound a loop's frame. A node with no data from its arm or loop is kept there by a control
input on a *pivot*: a node that runs exactly when that arm or loop does.
"""

from __future__ import annotations

from typing import NamedTuple

from tf1_restore.graph.attributes import TypeName
from tf1_restore.graph.graph import Graph
from tf1_restore.graph.nodes import Node, TensorId, identity, new_node
from tf1_restore.graph.op_kinds import (
    CONTROL_FLOW_V1,
    ENTERS,
    EXITS,
    MERGES,
    NEXT_ITERATIONS,
    SWITCHES,
)
from tf1_restore.graph.walking import walk


class Context(NamedTuple):
    """One arm of a condition, or a loop's frame. A loop's body is an arm inside its frame."""

    condition: TensorId | None = None
    arm: int = 0
    frame: str = ""


class Contexts:
    """Says in which arms and loops each node of a graph lies."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._around: dict[str, tuple[Context, ...]] = {}
        self._first_merges: dict[str, str] = {}  # by frame
        if not any(node.op in SWITCHES for node in graph):
            return
        for node in in_running_order(graph):
            controls = (self._around.get(name, ()) for name in node.controls)
            around = max((*map(self.of, node.inputs), *controls), key=len, default=())
            if node.op in ENTERS:
                around += (Context(frame=str(node.attribute("frame_name"))),)
            elif node.op in EXITS:
                frames = [depth for depth, context in enumerate(around) if context.frame]
                around = around[: max(frames, default=0)]
            elif node.op in MERGES and around and around[-1].frame:
                self._first_merges.setdefault(around[-1].frame, node.name)
            elif node.op in MERGES:
                around = around[:-1]
            self._around[node.name] = around

    def of(self, tensor: TensorId) -> tuple[Context, ...]:
        """Outermost first."""
        around, node = self._around.get(tensor.node, ()), self._graph.nodes.get(tensor.node)
        if node and node.op in SWITCHES and len(node.inputs) == 2:
            return (*around, Context(node.inputs[1], tensor.output))
        return around

    def in_a_loop(self, name: str) -> bool:
        return any(context.frame for context in self._around.get(name, ()))

    def add_pivot(self, context: Context, scope: str) -> str:
        """Gives a pivot of the context, after adding any nodes that it needs under `scope`."""
        graph, condition = self._graph, context.condition
        if condition is None:
            return self._first_merges[context.frame]
        if graph.nodes[condition.node].op == "LoopCond":
            switch = next(node for node in graph.readers(condition) if node.op in SWITCHES)
        else:
            switch = new_node(f"{scope}/switch", "Switch", [condition] * 2, T=TypeName("bool"))
        pivot = identity(f"{scope}/pivot", TensorId(switch.name, context.arm), switch.dtype)
        graph.put(switch, pivot)
        return pivot.name


def is_back_edge(graph: Graph, name: str) -> bool:
    """Whether the node hands a loop's value back to its start."""
    return name in graph.nodes and graph.nodes[name].op in NEXT_ITERATIONS


def in_running_order(graph: Graph) -> list[Node]:
    """The order of a first round of every loop."""
    first_round = {node.name for node in graph if node.op not in NEXT_ITERATIONS}
    return graph.in_order(lambda node: (name for name in node.needs if name in first_round))


def needed_pivots(graph: Graph, node: Node) -> tuple[str, ...]:
    """What must remain of the node's control inputs to keep it in its arm or loop."""
    sources = [graph.nodes.get(name) for name, _ in node.inputs]
    if not all(source and source.op in ENTERS for source in sources):
        return ()

    def earlier(each: Node) -> list[Node]:
        names = () if each.op in CONTROL_FLOW_V1 and each is not node else each.needs
        return [graph.nodes[name] for name in names if name in graph.nodes]

    # TensorFlow leaves the pivot out where another control input already lies behind it.
    for each in walk([node], earlier):
        first = graph.nodes.get(each.inputs[0].node) if each.inputs else None
        if first and each.op.endswith("Identity") and first.op in SWITCHES:
            return (each.name,)
        if first and each.op in MERGES and first.op in ENTERS and each.name in node.controls:
            return (each.name,)
    return ()
