"""Finds a source's tensors that belong to a restored layer, and have no variable in the model.

Such a tensor, often a bias or a scale, is part of what the layer computes. The source's graph
shows where it belongs. Without one, the names do.
"""

from __future__ import annotations

import re
from typing import Container, Iterator, Sequence

from tf1_restore.core.index import OBJECT_VALUE, Shape, is_float, without_ones
from tf1_restore.core.names import words_in
from tf1_restore.core.plan.coverage import PARAMETERS
from tf1_restore.core.plan.rows import Problem, ProblemKind
from tf1_restore.core.wording import counted
from tf1_restore.graph.layers import Layer
from tf1_restore.graph.uses import KERNEL_USES
from tf1_restore.planning.catalog import Catalog
from tf1_restore.planning.filters.patterns import Pattern, exact_pattern
from tf1_restore.planning.leaves import BIAS, OFFSET, SCALE, last_word
from tf1_restore.planning.pairing.matching import Matching
from tf1_restore.planning.roles.optimizer_state import owner_of

_VECTOR_WORDS = "|".join((*BIAS, *SCALE, *OFFSET, "g", "gain", "shift", "alpha"))
# A last word that leaves it to the scope to say which layer is meant.
_PLAIN_LEAF = (
    rf"{_VECTOR_WORDS}|w|(\w+_)?kernel|(depthwise_|pointwise_)?weights?|embeddings"
    r"|(moving|running)_\w+|weight_(ih|hh)\w*"
)
_TRAINING_ONLY = re.compile(r"/(renorm_\w+|moving_stddev)$")  # of batch renormalization
_MAX_PATTERNS = 4


def partly_taken(
    matching: Matching, unused: Sequence[str], fresh: Container[tuple[str, Shape]]
) -> Iterator[Problem]:
    """`unused` has the source's names that the model lacks.

    `fresh` has the scope and the shape of each variable that gets no value. Where a layer has
    one like the unused tensor, the plan already shows that this layer is not whole.
    """
    source, roles = matching.source, matching.options.roles or PARAMETERS
    excluded = matching.renaming.excluded() if unused else ()
    unused = [
        name
        for name in unused
        if source.classified[name].role in roles
        and is_float(source.entries[name].dtype)
        and matching.renaming.new[name].name not in excluded
        and not _TRAINING_ONLY.search(name)
        and not owner_of(name, source.entries)  # the slot of an optimizer that we do not know
    ]
    if not unused:
        return
    takers = {
        source.followers.get(matching.found[name], matching.found[name]): name
        for name in matching.assigned
        if name in matching.found and name not in matching.target.followers
    }
    hosts = _Hosts(source, takers)
    lost = {}
    for name in unused:
        host = hosts.of(name)
        if host and (layer_scope(takers[host]), source.entries[name].shape) not in fresh:
            lost[name] = takers[host]
    if lost:
        patterns = _exclusions(matching, [matching.renaming.new[name].name for name in lost])
        yield Problem(
            ProblemKind.MISSING,
            f"The model has no variable for {counted(len(lost), 'tensor')} of layers that it "
            "restores:",
            "Without them those layers compute something else. Build the layers as the source "
            f"has them.\nIf this is meant, add {matching.options.spell('exclude', *patterns)}",
            tuple(lost),
            tuple(f"{name}, which goes with {variable}" for name, variable in lost.items()),
        )


def layer_scope(name: str) -> str:
    """What stands before the last word, with its slash or dot."""
    path = name.partition(OBJECT_VALUE)[0]
    return path[: len(path) - len(last_word(path))]


class _Hosts:
    """For an unused tensor, finds a taken tensor of the same layer."""

    def __init__(self, source: Catalog, taken: Container[str]) -> None:
        self._source, self._taken = source, taken
        self._in_scope: dict[str, list[str]] = {}
        self._alike: dict[tuple[str, ...], list[str]] = {}
        for name in source.leaders:
            self._in_scope.setdefault(layer_scope(name), []).append(name)
            for _, others in _one_word_out(name):
                self._alike.setdefault(others, []).append(name)
        self._names = {key: name for name, key in source.keys.items()}

    def of(self, name: str) -> str | None:
        by_name = self._in_its_scope(name) or self._spelt_alike(name)
        place = self._source.place(name)
        if not place:  # if the graph uses its neighbour and not it, it serves training alone
            return None if by_name and self._source.place(by_name) else by_name
        layer = place[0]
        mate, before, after = (
            self._first_taken([member.name for each in layers for member in each.members])
            for layers in ([layer], layer.before, layer.after)
        )
        if layer.members[0].use in KERNEL_USES:  # one that feeds nothing restored is a head
            neighbour = self._first_taken(self._in_scope[layer_scope(name)])
            return mate or (after and (by_name or (layer_scope(name) and neighbour))) or None
        is_on_the_way = after and (before or not layer.before)
        if is_on_the_way or self._acts_on_a_taken_output(layer):
            return mate or by_name or before or after
        return mate or by_name

    def _acts_on_a_taken_output(self, layer: Layer) -> bool:
        """With no op between. A policy's spread goes through `exp`, and only shapes its noise."""
        forward = self._source.structure().forward
        operands = {name for site in layer.nodes for name, _ in forward.nodes[site].inputs}
        return not layer.members[0].route.activation and any(
            operands.intersection(each.nodes) and self._first_taken([each.name])
            for each in layer.before
        )

    def _first_taken(self, names: Sequence[str]) -> str | None:
        known = (self._names.get(name, name) for name in names)
        return next((name for name in known if name in self._taken), None)

    def _in_its_scope(self, name: str) -> str | None:
        """As `fc/mask` and `fc/BatchNorm/beta` lie in the scope of `fc/kernel`."""
        scope = layer_scope(name)
        if not scope or re.fullmatch(rf"({_PLAIN_LEAF})_?\d+", _leaf(name), re.IGNORECASE):
            return None  # `w_1` beside `w` is the next layer
        hosts = list(self._in_scope[scope])
        if without_ones(self._source.entries[name].shape)[1:]:  # a bias alone is no layer
            hosts = [each for each in hosts if self._source.entries[each].shape[1:]]
        elif all(len(self._source.entries[each].shape) == 1 for each in hosts):
            outer = (
                self._in_scope.get(layer_scope(scope[:-1]), []) if layer_scope(scope[:-1]) else []
            )
            hosts += [each for each in outer if self._fits(name, each)]
        plain = (each for each in hosts if re.fullmatch(_PLAIN_LEAF, _leaf(each), re.IGNORECASE))
        return self._first_taken(list(plain))

    def _spelt_alike(self, name: str) -> str | None:
        """As `b1` is spelt like `W1`, and `fc_bias` like `fc_weights`."""
        for word, others in _one_word_out(name):
            if re.fullmatch(_VECTOR_WORDS, word):
                hosts = [each for each in self._alike[others] if self._fits(name, each)]
                kernels = [each for each in hosts if self._source.entries[each].shape[1:]]
                if all(each in self._taken for each in kernels):
                    return self._first_taken(hosts)
        return None

    def _fits(self, vector: str, host: str) -> bool:
        sizes = without_ones(self._source.entries[vector].shape) or (1,)
        return len(sizes) == 1 and sizes[0] in self._source.entries[host].shape


def _leaf(name: str) -> str:
    return last_word(name.partition(OBJECT_VALUE)[0])


def _one_word_out(name: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each word of the name, with the name's other words."""
    words = words_in(name)
    for at, word in enumerate(words):
        if not word.isdigit():
            yield word, (*words[:at], "", *words[at + 1 :])


def _exclusions(matching: Matching, names: Sequence[str]) -> list[str]:
    """Patterns that take these tensors and no variable: by their last words, if they are many."""

    def is_safe(text: str) -> bool:
        return not Pattern(text).find(matching.target).names

    if matching.options.settings["match"] == "slim":
        return [f"{re.escape(name)}:" for name in names]
    leaves = [f"**/{leaf}" for leaf in dict.fromkeys(name.rpartition("/")[2] for name in names)]
    if len(names) > _MAX_PATTERNS >= len(leaves) and all(map(is_safe, leaves)):
        return leaves
    renamed = matching.renaming.catalog()
    exact = (exact_pattern(name, renamed) for name in names)
    return [
        text if is_safe(text) else f"re:^{re.escape(name)}$" for text, name in zip(exact, names)
    ]
