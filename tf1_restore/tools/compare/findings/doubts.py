"""The reasons for which two tensors may differ although the models do not."""

from __future__ import annotations

from typing import Container, Iterator, Sequence

from tf1_restore.core.index import is_float
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.layers.uses import Usage, Use
from tf1_restore.graph.nodes import TensorId
from tf1_restore.tools.compare.matching.correspondence import Correspondence
from tf1_restore.tools.compare.matching.layers import SharedLayer
from tf1_restore.tools.compare.model import SIDES, TARGET, ComparedModel, Region

_PREPROCESSING = op_kinds.OpPattern(r"\w*(Map\w*Dataset|QueueEnqueue)")


class Doubts:
    """Says why a mismatch proves nothing, where that is so. Each reason is a clause.

    Args:
        with_values: For each side, the variables that have a value.
        left_out: The target's variables that the user's filters leave out.
    """

    def __init__(
        self, both: Correspondence, with_values: Sequence[Container[str]], left_out: Container[str]
    ) -> None:
        self._both, self._with_values, self._left_out = both, with_values, left_out

    def about(self, regions: Sequence[Region], layers: Sequence[SharedLayer]) -> str:
        """The first doubt about a mismatch after these regions. It is empty if there is none."""
        doubts = (*map(self._of_layer, layers), *map(self._of_region, SIDES, regions))
        return next((text for each in doubts for text in each), "")

    def further_inputs(self) -> Iterator[tuple[SharedLayer, str]]:
        """The layers that an input of the target alone acts on. No made-up value can clear it."""
        both, model = self._both, self._both.models[TARGET]
        further = {
            tensor
            for tensor, each in both.inputs.at[TARGET].items()
            if not each.is_shared and each.given is None
            if each.shapes[TARGET] != () or is_float(model.dtype(tensor))  # else it is a size
        }
        places = [(pair.tensors[TARGET], pair.layer) for pair in both.in_scope]
        places += [(each.tensor, each.layer) for each in both.results[TARGET].all]
        for tensor, layer in places if further else ():
            inputs = model.region(tensor, both.pairs.at[TARGET]).inputs
            yield from ((layer, _lacking(model, each)) for each in inputs if each in further)

    def _of_layer(self, layer: SharedLayer) -> Iterator[str]:
        stored = [any(map(_applies_a_stored_variance, group.usages)) for group in layer.groups]
        if layer.normalizes and len(set(stored)) == 2:
            where = self._both.models[stored.index(False)].where
            yield f"it is in training mode {where}, with no switch: it uses the batch's statistics"
        left_out = [name for name in layer.unpaired(TARGET) if name in self._left_out]
        if left_out:
            yield f"the filters leave out {first_few(left_out)}"

    def _of_region(self, side: int, region: Region) -> Iterator[str]:
        model = self._both.models[side]
        for node in region.nodes:
            variable = model.forward.variables.get(node.name)
            if variable and node.op != "Const" and variable.name not in self._with_values[side]:
                yield f"{variable.name} has no value {model.where}"
            if node.op.startswith("Stateless") and node.op in op_kinds.RANDOM:
                yield f"{node.name} {model.where} is random"
        for tensor in region.inputs:
            yield from self._of_input(side, tensor, region)

    def _of_input(self, side: int, tensor: TensorId, region: Region) -> Iterator[str]:
        model, other, inputs = (
            self._both.models[side],
            self._both.models[1 - side],
            self._both.inputs,
        )
        fed = inputs.at[side].get(tensor)
        other_has_an_unpaired = any(not each.is_shared for each in inputs.at[1 - side].values())
        if fed and fed.is_shared and not fed.is_guessed:
            is_fed_by_hand = "Placeholder" in other.node(fed.tensors[1 - side]).op
            if is_fed_by_hand and _may_be_preprocessed(model, tensor, region):
                yield f"the pipeline before {tensor} {model.where} may do the same, but is cut off"
        elif other_has_an_unpaired or (fed and fed.is_guessed):
            yield f"the input {tensor} {model.where} has no sure counterpart: name both alike"
        elif tensor.node not in other.placeholders:
            yield _lacking(model, tensor)


def _lacking(model: ComparedModel, tensor: TensorId) -> str:
    return (
        f"{tensor} {model.where} is an input that the other model lacks: give a sample with the "
        "value at which it has no effect"
    )


def _may_be_preprocessed(model: ComparedModel, tensor: TensorId, region: Region) -> bool:
    """Whether the region takes the tensor as it is from a pipeline that transforms its data."""
    computes = any(
        n.op not in op_kinds.PASS_THROUGH and model.is_data(n.tensor) for n in region.nodes
    )
    if computes or "Placeholder" in model.node(tensor).op:
        return False
    return any(node.op in _PREPROCESSING for node in model.side.graph)


def _applies_a_stored_variance(usage: Usage) -> bool:
    """In training, TensorFlow 2's fused op takes the variance only to update it."""
    fused = [site for site in usage.sites if site.op in op_kinds.FUSED_NORMS]
    training = any(site.attribute("is_training") is not False for site in fused)
    return usage.use == Use.VARIANCE and not training
