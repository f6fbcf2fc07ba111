"""The reasons for which two tensors may differ although the models do not."""

from __future__ import annotations

from typing import Container, Iterator, Sequence

from tf1_restore.core.index import is_float
from tf1_restore.core.wording import first_few
from tf1_restore.graph import op_kinds
from tf1_restore.graph.dataflow import Ref
from tf1_restore.graph.uses import Usage, Use
from tf1_restore.tools.compare.correspondence import Correspondence
from tf1_restore.tools.compare.layer_pairs import SIDES, TARGET, LayerPair
from tf1_restore.tools.compare.models.model import PreparedModel, Region, tensor_name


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
            each, name = inputs.at[side].get(ref), tensor_name(ref)
            if each is not None and len(each.refs) == 2 and each not in inputs.guessed:
                other = self._both.models[1 - side].nodes[each.refs[1 - side][0]]
                if _may_be_preprocessed(model, ref, region) and "Placeholder" in other.op:
                    yield f"the pipeline before {name} {model.word} may do the same, but is cut off"
            elif (
                any(list(rival.refs) == [1 - side] for rival in inputs.all)
                or each in inputs.guessed
            ):
                yield f"the input {name} {model.word} has no sure counterpart: name both alike"
            elif ref[0] not in self._both.models[1 - side].before.placeholders:
                yield _lacking(model, ref)

    def further_inputs(self) -> Iterator[tuple[LayerPair, str]]:
        """The layers that an input of the target alone acts on. No made-up value can clear it."""
        both, model = self._both, self._both.models[TARGET]
        further = {
            ref
            for ref, each in both.inputs.at[TARGET].items()
            if len(each.refs) == 1 and each.given is None
            if each.shapes[TARGET] != () or is_float(model.dtype(ref))  # else it is a size
        }
        places = [(cut.refs[TARGET], cut.layer) for cut in both.in_scope]
        places += [(each.tensor, each.layer) for each in both.handovers[TARGET].all]
        for tensor, layer in places if further else ():
            inputs = model.region(tensor, both.cuts.at[TARGET]).inputs
            yield from ((layer, _lacking(model, ref)) for ref in inputs if ref in further)


def _lacking(model: PreparedModel, ref: Ref) -> str:
    return (
        f"{tensor_name(ref)} {model.word} is an input that the other model lacks: give a sample "
        "with the value at which it has no effect"
    )


def _may_be_preprocessed(model: PreparedModel, ref: Ref, region: Region) -> bool:
    untouched = all(
        n.op in op_kinds.PLUMBING or not model.is_data((n.name, 0)) for n in region.nodes
    )
    return model.before.preprocesses and "Placeholder" not in model.nodes[ref[0]].op and untouched


def _applies_a_stored_variance(usage: Usage) -> bool:
    """In training, TensorFlow 2's fused op takes the variance only to update it."""
    fused = [site for site in usage.sites if site.op in op_kinds.FUSED_NORMS]
    training = any(site.attribute("is_training") is not False for site in fused)
    return usage.use == Use.VARIANCE and not training
