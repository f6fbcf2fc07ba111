"""Reads off the ops what a trial must feed, and which of its outputs would be random."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterable, Iterator, Mapping, Sized

import numpy as np

from tf1_restore.core.argument_types import Sample
from tf1_restore.core.errors import UsageError
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.inference.noise import draws
from tf1_restore.operations.arguments.parts import catalog_of
from tf1_restore.storage.graphs import graph_nodes
from tf1_restore.storage.graphs.dataflow import dataflow_of
from tf1_restore.storage.opening import open_source
from tf1_restore.tools.compare.inputs import Inputs
from tf1_restore.tools.compare.layer_pairs import SOURCE
from tf1_restore.tools.compare.models.model import PreparedModel, ref_of, tensor_name
from tf1_restore.tools.compare.models.sides import Side
from tf1_restore.tools.compare.samples import LONE_ARRAY, read_sample
from tf1_restore.tools.compare.sizing import trials
from tf1_restore.tools.editing.graph_editing import copy_of
from tf1_restore.tools.export.inference_graph import InferenceGraph

if TYPE_CHECKING:
    from google.protobuf.message import Message


def with_switches_set(
    graph_def: Message, given: Mapping[str, np.ndarray], kept: Iterable[str]
) -> PreparedModel:
    """A copy of the graph, in which a switch that is not given has its value for inference."""
    copy, nothing = copy_of(graph_def), open_source({})
    side = Side(nothing, catalog_of(nothing), copy, dict(dataflow_of(copy, {}).variables))
    return PreparedModel(side, "", given, kept, keeps_dropout=True)


class TrialInputs:
    def __init__(
        self,
        model: InferenceGraph,
        values: Mapping[str, np.ndarray],
        sample: Sample | None,
    ) -> None:
        given = dict(_checked(model, name, value) for name, value in read_sample(sample).items())
        fed = [node.name for node in model.reference.node if node.op.startswith("Placeholder")]
        # A switch that is a variable stays as it was saved.
        stored = {f"{name}:0": value for name, value in values.items() if np.size(value) == 1}
        self._model = with_switches_set(
            model.reference, {**stored, **given}, [*model.outputs, *fed]
        )
        shapes = {n.name: n.attr["shape"].shape.dim for n in model.reference.node if n.name in fed}
        self._given = {
            f"{name}:0": np.full([max(each.size, 1) for each in shapes[name]], value)
            for name, value in self._model.before.switches.items()
            if name in fed
        }
        self._given.update(given)
        needed = [(n, 0) for n in fed if self._model.is_input((n, 0))]
        self._inputs = Inputs((self._model, self._model), (needed, needed), ())
        for name, value in given.items():
            if ref_of(name) in needed:
                self._inputs.at[SOURCE][ref_of(name)].given = value
        unknown = (e for e in self._inputs.all if e.given is None and e.shapes[SOURCE] is None)
        self.of_unknown_shape = [tensor_name(each.refs[SOURCE]) for each in unknown]

    def feeds(self, complaints: Sized) -> Iterator[dict[str, np.ndarray]]:
        for _, (made_up, _) in trials(self._inputs, complaints):
            yield {**{tensor_name(ref): value for ref, value in made_up.items()}, **self._given}

    def noise_behind(self, output: str) -> str:
        """A node that draws random numbers for the output, under these inputs' switches."""
        model = self._model
        loud = {each.name for each in draws(model.forward)}
        behind = graph_nodes.ancestors(model.raw, [output])
        for name, node in model.nodes.items():
            owner = name.partition("//")[0]  # the loop or the branch that it is in
            is_random = op_kinds.RANDOM.match(node.op) and not node.op.startswith("Stateless")
            if is_random and owner in behind and (name in loud or name not in model.forward.nodes):
                return owner
        return ""


def _checked(model: InferenceGraph, name: str, value: np.ndarray) -> tuple[str, np.ndarray]:
    if name == LONE_ARRAY:
        origins = {placeholder: tensor for tensor, placeholder in model.inputs.items()}
        fed = [f"{node.name}:0" for node in model.graph_def.node if node.op == "Placeholder"]
        if len(fed) != 1:
            raise UsageError(f"The sample must name each array's input: {first_few(fed, 12)}.")
        name = origins.get(fed[0], fed[0])
    tensor = model.original.get_tensor_by_name(model.tensor(name))
    is_input = tensor.name in model.inputs or tensor.op.type.startswith("Placeholder")
    if not (is_input and tensor.shape.is_compatible_with(value.shape)):
        raise UsageError(
            f"The sample for {tensor.name} must be for an input, of shape {tensor.shape}."
        )
    return model.inputs.get(tensor.name, tensor.name), value
