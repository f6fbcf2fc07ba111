"""Puts the body of a function in the place of the node that calls it."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from tf1_restore.session.compat import internals
from tf1_restore.session.importing.missing_ops import argument_types
from tf1_restore.storage.graphs.graph_nodes import node_name
from tf1_restore.tools.editing.graph_editing import become, control_inputs


def functions_of(graph_def: Any) -> dict[str, Any]:
    return {function.signature.name: function for function in graph_def.library.function}


def copy_body(
    graph_def: Any,
    call: Any,
    function: Any,
    arguments: Sequence[str],
    scope: str,
    functions: Mapping[str, Any],
) -> tuple[list[str], list[str]]:
    """Gives a node for each result, and the control inputs that stand for its side effects."""
    given = dict(zip((arg.name for arg in function.signature.input_arg), arguments))
    body = {inner.name: inner for inner in function.node_def}

    def outside(reference: str) -> str:
        """Inside a function a tensor is `node:output_name:number`, or an argument's name."""
        if reference.startswith("^"):
            return "^" + node_name(given.get(reference[1:], f"{scope}/{reference[1:]}"))
        if reference in given:
            return str(given[reference])
        name, output, number = (*reference.split(":"), "0")[:3]
        op = body[name].op
        definition = functions[op].signature if op in functions else internals.op_definition(op)
        earlier = [arg.name for arg in definition.output_arg].index(output)
        skipped = argument_types(body[name], definition, definition.output_arg[:earlier])
        return f"{scope}/{name}:{sum(map(len, skipped)) + int(number)}"

    for inner in function.node_def:
        copy = graph_def.node.add()
        copy.CopyFrom(inner)
        copy.name = f"{scope}/{inner.name}"
        copy.input[:] = [*map(outside, inner.input), *control_inputs(call)]
        copy.attr.pop("_class", None)
    effects = [f"^{scope}/{name}" for name in function.control_ret.values()]
    results = []
    for number, arg in enumerate(function.signature.output_arg):
        result = graph_def.node.add(name=f"{scope}_output_{number}")
        become(result, "Identity", [outside(function.ret[arg.name]), *effects], T=arg.type)
        results.append(result.name)
    return results, effects
