"""What the check of an export feeds, and which of its outputs are random under that."""

from __future__ import annotations

from typing import Mapping

import numpy as np

from tf1_restore.core.argument_types import Sample
from tf1_restore.core.errors import UsageError
from tf1_restore.core.index import ANY_SHAPE, shape_accepts
from tf1_restore.core.wording import first_few, shape_text
from tf1_restore.graph import op_kinds
from tf1_restore.graph.inference.randomness import noisy_draws
from tf1_restore.graph.nodes import TensorId
from tf1_restore.graph.variables import weights_of
from tf1_restore.operations.arguments.samples import LONE_ARRAY, read_sample
from tf1_restore.tools.export.export_graph import ExportGraph
from tf1_restore.tools.sandbox.inference_model import InferenceModel
from tf1_restore.tools.sandbox.made_up import id_limit, make_up, shape_for
from tf1_restore.tools.sandbox.sizes import Sizes


class CheckInputs:
    """The sample, the open switches set for inference, and made-up values for the rest."""

    def __init__(
        self, export: ExportGraph, values: Mapping[str, np.ndarray], sample: Sample | None
    ) -> None:
        graph = export.reference
        given = {
            _input_for(export, name, value): value for name, value in read_sample(sample).items()
        }
        placeholders = [node for node in graph if node.op.startswith("Placeholder")]
        # A switch that is a variable stays as it was saved.
        stored = {TensorId(name): value for name, value in values.items() if np.size(value) == 1}
        kept = [*export.roots(graph), *(node.name for node in placeholders)]
        self._model = model = InferenceModel(
            graph, weights_of(graph), {**stored, **given}, kept, True
        )
        switches = {
            node.tensor: np.full(
                () if node.shape == ANY_SHAPE else np.maximum(node.shape, 1).astype(int),
                model.switches[node.name],
            )
            for node in placeholders
            if node.name in model.switches
        }
        self.switches = {tensor.node for tensor in switches}
        self._given = {**switches, **given}
        self._shapes = {
            tensor: given[tensor].shape if tensor in given else shape_for(model, tensor)
            for tensor in (node.tensor for node in placeholders)
            if model.is_input(tensor)
        }
        self.of_unknown_shape = [str(each) for each, shape in self._shapes.items() if shape is None]

    def feeds(self, sizes: Sizes) -> dict[TensorId, np.ndarray]:
        model, sizes = self._model, sizes.beside(list(self._shapes.values()))
        made_up = {
            tensor: make_up(model, tensor, shape, sizes, seed, id_limit(model, tensor))
            for seed, (tensor, shape) in enumerate(self._shapes.items())
            if shape is not None and tensor not in self._given
        }
        return {**made_up, **self._given}

    def noise_behind(self, output: TensorId) -> str:
        """A node that draws random numbers for the output. It is empty if there is none."""
        model = self._model
        noisy, behind = (
            {draw.name for draw in noisy_draws(model.forward)},
            model.graph.ancestors([output.node]),
        )
        for node in model.flat:
            is_unseeded = node.op in op_kinds.RANDOM and not node.op.startswith("Stateless")
            may_matter = node.name in noisy or node.name not in model.forward.nodes
            if is_unseeded and may_matter and node.outer_name in behind:
                return node.outer_name
        return ""


def _input_for(export: ExportGraph, named: TensorId, value: np.ndarray) -> TensorId:
    """The placeholder that an array of the sample is for."""
    if named == LONE_ARRAY:
        origins = {placeholder: tensor for tensor, placeholder in export.inputs.items()}
        fed = [origins.get(n.name, n.tensor) for n in export.graph if n.op == "Placeholder"]
        if len(fed) != 1:
            names = first_few(list(map(str, fed)), 12)
            raise UsageError(f"The sample must name each array's input: {names}.")
        named = fed[0]
    tensor = export.tensor(str(named))
    is_input = tensor in export.inputs or export.whole.nodes[tensor.node].op.startswith(
        "Placeholder"
    )
    if not (is_input and shape_accepts(export.shape(tensor), value.shape)):
        shape = shape_text(export.shape(tensor))
        raise UsageError(f"The sample for {tensor} must be for an input, of shape {shape}.")
    return TensorId(export.inputs[tensor]) if tensor in export.inputs else tensor
