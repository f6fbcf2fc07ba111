"""Follows a tensor back through its input pipeline, to the feature that it was parsed from."""

from __future__ import annotations

from typing import Sequence

from tf1_restore.graph import op_kinds
from tf1_restore.graph.graph import Function, Graph
from tf1_restore.graph.nodes import Node, TensorId
from tf1_restore.graph.op_kinds import OpPattern

_MAPS = OpPattern(r"(Experimental)?(Parallel)?Map(AndBatch)?Dataset")
# They hand on the elements of their first input, with the same components.
_KEEPS_COMPONENTS = OpPattern(
    r"(Experimental)?((Padded|Parallel)?Batch|Rebatch|Repeat|Shuffle\w*|Prefetch|Model|Optimize"
    r"|Options|Finalize|Filter|Take|Skip|Cache|(Auto)?Shard|IgnoreErrors|Assert\w+|MaxIntraOp\w+"
    r"|PrivateThreadPool)Dataset"
)
_MAX_STEPS = 200


def feature_name(graph: Graph, tensor: TensorId) -> str | None:
    """None unless the graph records one: as a key that is parsed, or as a placeholder's name."""
    return _of_tensor(graph, tensor, {})


def _of_tensor(graph: Graph, tensor: TensorId, arguments: dict[str, str | None]) -> str | None:
    """`arguments` has the names behind those of the function that the graph is the body of."""
    for _ in range(_MAX_STEPS):
        node = graph.nodes.get(tensor.node)
        if node is None:
            return arguments.get(tensor.node)
        if node.op.startswith("Parse") and "Example" in node.op:
            return _parsed_key(graph, node, tensor.output)
        if node.op == "Placeholder":
            return None if "Placeholder" in node.name else node.name.rpartition("/")[2]
        if node.op.startswith("IteratorGetNext"):
            return _of_iterator(graph, graph.operands(node)[0], tensor.output)
        earlier = _main_input(graph, node, tensor.output)
        if earlier is None:
            return None
        tensor = earlier
    return None


def _main_input(graph: Graph, node: Node, output: int) -> TensorId | None:
    if node.op.startswith("QueueDequeue"):
        writers = graph.users(graph.operands(node)[0])
        enqueue = next((each for each in writers if each.op.startswith("QueueEnqueue")), None)
        return enqueue.inputs[1 + output] if enqueue else None
    chooses = node.op in op_kinds.IFS | op_kinds.CASES | {"Select", "SelectV2", "Split", "Concat"}
    position = output if node.op == "IdentityN" else int(chooses)
    return node.inputs[position] if node.inputs[position:] else None


def _parsed_key(graph: Graph, node: Node, output: int) -> str | None:
    """The dense features follow three outputs for each sparse one."""
    sparse, keys = len(node.listed("sparse_types")), list(map(str, node.listed("dense_keys")))
    if node.op in ("ParseExample", "ParseExampleV2"):
        first = 2 + sparse if node.op == "ParseExample" else 3
        holders = (
            graph.nodes[name].constant for name, _ in node.inputs[first:] if name in graph.nodes
        )
        keys = [key.decode("utf-8", "replace") for each in holders if each for key in each.strings]
    is_dense = "Sequence" not in node.op and 0 <= output - 3 * sparse < len(keys)
    return keys[output - 3 * sparse] if is_dense else None


def _of_iterator(graph: Graph, iterator: Node, component: int) -> str | None:
    factory = graph.functions.get(str(iterator.attribute("dataset_factory")))
    if factory:
        return _of_dataset(graph.with_nodes(factory.nodes), factory.results[0], component)
    making = next((each for each in graph.users(iterator) if each.op == "MakeIterator"), None)
    return _of_dataset(graph, making.inputs[0], component) if making else None


def _of_dataset(graph: Graph, dataset: TensorId, component: int) -> str | None:
    node = graph.nodes.get(dataset.node)
    if node is None:
        return None
    if node.op in _KEEPS_COMPONENTS or node.op == "Identity":
        return _of_dataset(graph, node.inputs[0], component)
    if node.op in ("TensorSliceDataset", "TensorDataset"):
        return _of_tensor(graph, node.inputs[component], {})
    if "ParseExampleDataset" in node.op:
        return _at(
            sorted(map(str, (*node.listed("dense_keys"), *node.listed("sparse_keys")))), component
        )
    function = graph.functions.get(str(node.attribute("f"))) if node.op in _MAPS else None
    return _of_map(graph, node, function, component) if function else None


def _of_map(graph: Graph, node: Node, function: Function, component: int) -> str | None:
    captured = len(node.listed("Targuments"))
    own = list(function.arguments)[: len(function.arguments) - captured]
    arguments = {name: _of_dataset(graph, node.inputs[0], n) for n, name in enumerate(own)}
    return _of_tensor(graph.with_nodes(function.nodes), function.results[component], arguments)


def _at(keys: Sequence[str], position: int) -> str | None:
    return keys[position] if position < len(keys) else None
