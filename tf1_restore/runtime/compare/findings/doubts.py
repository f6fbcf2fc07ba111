"""The reasons for which two tensors may differ although the models do not."""

from __future__ import annotations

from typing import Container, Iterator, Sequence

from tf1_restore.core.wording import first_few
from tf1_restore.runtime.compare.correspondence import Correspondence
from tf1_restore.runtime.compare.layer_pairs import SIDES, TARGET, LayerPair
from tf1_restore.runtime.compare.models.model import Region, tensor_name
from tf1_restore.structure import op_kinds
from tf1_restore.structure.uses import Usage, Use


class Doubts:
    def __init__(
        self, both: Correspondence, with_values: Sequence[Container[str]], left_out: Container[str]
    ) -> None:
        """`left_out` has the target's variables that the user's filters leave out."""
        self._both, self._with_values, self._left_out = both, with_values, left_out

    def about(self, regions: Sequence[Region], layers: Sequence[LayerPair]) -> str:
        doubts = (*map(self._of_layer, layers), *(self._of_region(s, regions[s]) for s in SIDES))
        return next((text for each in doubts for text in each), "")

    def _of_layer(self, layer: LayerPair) -> Iterator[str]:
        stored = [any(map(_applies_a_stored_variance, layer.usages[side])) for side in SIDES]
        if layer.normalizes and len(set(stored)) == 2:
            word = self._both.models[stored.index(False)].word
            yield f"it is in training mode {word}, with no switch: it uses the batch's statistics"
        left_out = [name for name in layer.unpaired(TARGET) if name in self._left_out]
        if left_out:
            yield f"the filters leave out {first_few(left_out)}"

    def _of_region(self, side: int, region: Region) -> Iterator[str]:
        model, inputs = self._both.models[side], self._both.inputs
        for node in region.nodes:
            variable = model.forward.variables.get(node.name)
            if variable and node.op != "Const" and variable.name not in self._with_values[side]:
                yield f"{variable.name} has no value {model.word}"
            if node.op.startswith("Stateless") and op_kinds.RANDOM.match(node.op):
                yield f"{node.name} {model.word} is random"
        for ref in region.inputs:
            each = inputs.at[side].get(ref)
            if each is None or len(each.refs) == 1 or each in inputs.guessed:
                yield (
                    f"the input {tensor_name(ref)} {model.word} has no certain counterpart: give "
                    "both the same name"
                )


def _applies_a_stored_variance(usage: Usage) -> bool:
    """In training, TensorFlow 2's fused op takes the variance only to update it."""
    fused = [site for site in usage.sites if site.op in op_kinds.FUSED_NORMS]
    training = any(site.attribute("is_training") is not False for site in fused)
    return usage.use == Use.VARIANCE and not training
