"""Says in which branches and loops of control flow v1 each tensor lies."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

from tf1_restore.graph.dataflow import Node, Ref
from tf1_restore.graph.flattening import in_order


class Guard(NamedTuple):
    """One arm of a condition, or a loop. A loop's body is an arm inside that loop."""

    condition: Ref | None = None
    arm: int = 0
    frame: str = ""


class Guards:
    def __init__(self, nodes: Sequence[Node], controls: Mapping[str, Sequence[str]]) -> None:
        """`controls` has the nodes' control inputs, which alone keep a constant in its branch."""
        self._nodes = {node.name: node for node in nodes}
        self._around: dict[str, tuple[Guard, ...]] = {}
        self.first_merges: dict[str, str] = {}  # by frame
        if not any(node.op.endswith("Switch") for node in nodes):
            return
        returning = {node.name for node in nodes if node.op.endswith("NextIteration")}
        opened = {}
        for node in nodes:
            refs = (*node.inputs, *((name, -1) for name in controls.get(node.name, ())))
            entering = tuple(ref for ref in refs if ref[0] not in returning)
            opened[node.name] = node._replace(inputs=entering)
        for node in in_order(opened):
            around = max(map(self.of, node.inputs), key=len, default=())
            if node.op.endswith("Enter"):
                around += (Guard(frame=str(node.attribute("frame_name"))),)
            elif node.op in ("Exit", "RefExit"):
                around = around[: max((n for n, g in enumerate(around) if g.frame), default=0)]
            elif node.op in ("Merge", "RefMerge") and around and around[-1].frame:
                self.first_merges.setdefault(around[-1].frame, node.name)
            elif node.op in ("Merge", "RefMerge"):
                around = around[:-1]
            self._around[node.name] = around

    def of(self, ref: Ref) -> tuple[Guard, ...]:
        """Outermost first. The output -1 stands for the node, as a control input does."""
        around, node = self._around.get(ref[0], ()), self._nodes.get(ref[0])
        if node and node.op in ("Switch", "RefSwitch") and ref[1] >= 0 and node.inputs[1:]:
            return (*around, Guard(node.inputs[1], ref[1]))
        return around
