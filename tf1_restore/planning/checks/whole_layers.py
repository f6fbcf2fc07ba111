"""Finds a source's tensors that belong to a restored layer, and have no variable in the model.

Such a tensor, often a bias or a scale, is part of what the layer computes. The source's graph
shows where it belongs. Without one, the names do.
"""

from __future__ import annotations

import re
from typing import Container, Iterator, Sequence

from tf1_restore.core.index import OBJECT_VALUE, is_float, without_ones
from tf1_restore.core.names import words_in
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.rows import PlanRows, Problem, ProblemKind, Reason
from tf1_restore.core.wording import counted
from tf1_restore.graph.layers.structure import Layer
from tf1_restore.graph.layers.uses import KERNEL_USES
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Pattern, exact_pattern
from tf1_restore.planning.graph_queries import directly_before
from tf1_restore.planning.leaves import BIAS, OFFSET, SCALE, last_word, layer_scope
from tf1_restore.planning.matching import Matching
from tf1_restore.planning.roles.optimizer_state import owner_of

_VECTOR_WORDS = "|".join((*BIAS, *SCALE, *OFFSET, "g", "gain", "shift", "alpha"))
# A last word that leaves it to the scope to say which layer is meant.
_PLAIN_LEAF = (
    rf"{_VECTOR_WORDS}|w|(\w+_)?kernel|(depthwise_|pointwise_)?weights?|embeddings"
    r"|(moving|running)_\w+|weight_(ih|hh)\w*"
)
_TRAINING_ONLY = re.compile(r"/(renorm_\w+|moving_stddev)$")  # of batch renormalization
_MAX_PATTERNS = 4


def incomplete_layers(
    plan: PlanRows, matchings: Sequence[Matching], model: Catalog
) -> Iterator[Problem]:
    """Refuses a plan that takes part of a layer, because the model has no variable for the rest."""
    not_in_model = {
        (plan.sources[row.source], row.key)
        for row in plan.leftovers
        if row.reason == Reason.NOT_IN_MODEL
    }
    # If a layer has a fresh variable like the unused tensor, the plan shows already that this layer
    # is not whole.
    fresh = {
        (layer_scope(name), model.shape(name))
        for name in model.entries.keys() - set(plan.restored)
        if model.role(name) in PARAMETERS
    }
    for matching in matchings:
        source, label, taken = matching.source, matching.indexed.label, set(matching.found.values())
        unused = [
            n for n, key in source.keys.items() if (label, key) in not_in_model and n not in taken
        ]
        lost = {
            name: variable
            for name, variable in _in_restored_layers(matching, unused).items()
            if (layer_scope(variable), source.shape(name)) not in fresh
        }
        if not lost:
            continue
        patterns = _exclusions(matching, [matching.renamed.name_of(name) for name in lost])
        yield Problem(
            ProblemKind.MISSING,
            f"The model has no variable for {counted(len(lost), 'tensor')} of layers that it "
            "restores:",
            "Without them those layers compute something else. Build the layers as the source "
            f"has them.\nIf this is meant, add {matching.options.spell('exclude', *patterns)}",
            tuple(lost),
            tuple(f"{name}, which goes with {variable}" for name, variable in lost.items()),
        )


def _in_restored_layers(matching: Matching, unused: Sequence[str]) -> dict[str, str]:
    """Gives each unused parameter of a restored layer, with a variable of that layer."""
    source, roles = matching.source, matching.options.roles or PARAMETERS
    excluded = matching.renamed.matched_by(matching.options.exclude) if unused else ()
    parameters = [
        name
        for name in unused
        if source.role(name) in roles
        and is_float(source.entries[name].dtype)
        and matching.renamed.name_of(name) not in excluded
        and not _TRAINING_ONLY.search(name)
        and not owner_of(name, source.entries)  # the slot of an optimizer that we do not know
    ]
    if not parameters:
        return {}
    takers = {
        source.weight_behind(matching.found[name]): name
        for name in matching.assigned
        if name in matching.found and name not in matching.target.followers
    }
    layers = _TakenLayers(source, takers)
    partners = {name: layers.partner_of(name) for name in parameters}
    return {name: takers[partner] for name, partner in partners.items() if partner}


class _TakenLayers:
    """The source's layers of which some tensor is taken, by its graph or else by its names."""

    def __init__(self, source: Catalog, taken: Container[str]) -> None:
        self._source, self._taken = source, taken
        self._in_scope: dict[str, list[str]] = {}
        self._alike: dict[tuple[str, ...], list[str]] = {}
        for name in source.leaders:
            self._in_scope.setdefault(layer_scope(name), []).append(name)
            for _, others in _one_word_out(name):
                self._alike.setdefault(others, []).append(name)

    def partner_of(self, name: str) -> str | None:
        """Finds a taken tensor of the layer to which an unused one belongs."""
        by_name = self._in_its_scope(name) or self._named_alike(name)
        place = self._source.place(name)
        if not place:  # if the graph uses its neighbour and not it, it serves training alone
            return None if by_name and self._source.place(by_name) else by_name
        layer = place.layer
        within, before, after = (
            self._first_taken([member.name for each in layers for member in each.members])
            for layers in ([layer], layer.before, layer.after)
        )
        if within:
            return within
        if layer.members[0].use in KERNEL_USES:
            if not after:
                return None  # a kernel that feeds nothing restored is a head
            scope = layer_scope(name)
            return by_name or (self._first_taken(self._in_scope[scope]) if scope else None)
        is_on_the_way = after and (before or not layer.before)
        if is_on_the_way or self._acts_on_a_taken_output(layer):
            return by_name or before or after
        return by_name

    def _acts_on_a_taken_output(self, layer: Layer) -> bool:
        """Tells whether the layer's variable is applied as it is, right after a taken layer.

        A policy's spread is not: it goes through `exp`, and only shapes the noise.
        """
        earlier = [each.name for each in directly_before(self._source, layer)]
        return not layer.members[0].route.activation and bool(self._first_taken(earlier))

    def _first_taken(self, names: Sequence[str]) -> str | None:
        known = (self._source.names.get(name, name) for name in names)
        return next((name for name in known if name in self._taken), None)

    def _in_its_scope(self, name: str) -> str | None:
        """Finds a partner by its scope, as `fc/kernel` is for `fc/mask` and `fc/BatchNorm/beta`."""
        scope = layer_scope(name)
        if not scope or re.fullmatch(rf"({_PLAIN_LEAF})_?\d+", _leaf(name), re.IGNORECASE):
            return None  # `w_1` beside `w` is the next layer
        source, others = self._source, list(self._in_scope[scope])
        if len(without_ones(source.shape(name))) > 1:  # a bias alone is no layer
            others = [each for each in others if len(source.shape(each)) > 1]
        elif all(len(source.shape(each)) == 1 for each in others):
            outer = layer_scope(scope[:-1])
            if outer:
                others += [each for each in self._in_scope.get(outer, ()) if self._fits(name, each)]
        plain = [each for each in others if re.fullmatch(_PLAIN_LEAF, _leaf(each), re.IGNORECASE)]
        return self._first_taken(plain)

    def _named_alike(self, name: str) -> str | None:
        """Finds a partner whose name differs in one word, as `W1` is for `b1`."""
        for word, rest in _one_word_out(name):
            if re.fullmatch(_VECTOR_WORDS, word):
                others = [each for each in self._alike[rest] if self._fits(name, each)]
                kernels = [each for each in others if len(self._source.shape(each)) > 1]
                if all(each in self._taken for each in kernels):
                    return self._first_taken(others)
        return None

    def _fits(self, vector: str, other: str) -> bool:
        """Tells whether the vector is as long as some axis of the other tensor."""
        sizes = without_ones(self._source.shape(vector)) or (1,)
        return len(sizes) == 1 and sizes[0] in self._source.shape(other)


def _leaf(name: str) -> str:
    return last_word(name.partition(OBJECT_VALUE)[0])


def _one_word_out(name: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yields each word of the name, with the name's other words."""
    words = words_in(name)
    for at, word in enumerate(words):
        if not word.isdigit():
            yield word, (*words[:at], "", *words[at + 1 :])


def _exclusions(matching: Matching, names: Sequence[str]) -> list[str]:
    """Gives patterns that take these tensors and no variable: by their last words, if many."""

    def is_safe(text: str) -> bool:
        return not Pattern(text).find(matching.target).names

    if matching.options.settings["match"] == "slim":
        return [f"{re.escape(name)}:" for name in names]
    leaves = [f"**/{leaf}" for leaf in dict.fromkeys(name.rpartition("/")[2] for name in names)]
    if len(names) > _MAX_PATTERNS >= len(leaves) and all(map(is_safe, leaves)):
        return leaves
    renamed = matching.renamed.catalog()
    exact = (exact_pattern(name, renamed) for name in names)
    return [
        text if is_safe(text) else f"re:^{re.escape(name)}$" for text, name in zip(exact, names)
    ]
