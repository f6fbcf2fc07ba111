"""Translates PyTorch's names into a TensorFlow model's, and the other way round."""

from __future__ import annotations

import re
from collections import Counter
from typing import Container, Iterable, Mapping, NamedTuple, Sequence, Tuple

from tf1_restore.core.index import Index, Shape, element_count
from tf1_restore.planning.leaves import BIAS, KERNEL, MEAN, OFFSET, SCALE, VARIANCE, last_word

_Words = Tuple[str, ...]


class _Synonyms(NamedTuple):
    """TensorFlow's words for one of PyTorch's, by the kind of layer."""

    with_a_kernel: Sequence[str]
    normalization: Sequence[str]


_LEAVES = {
    "weight": _Synonyms(
        (*KERNEL, "embeddings", "embedding", "depthwise_kernel", "depthwise_weights"),
        (*SCALE, "g", "alpha"),
    ),
    "bias": _Synonyms(BIAS, OFFSET),
    "running_mean": _Synonyms(MEAN[:1], MEAN[:1]),
    "running_var": _Synonyms(VARIANCE[:1], VARIANCE[:1]),
}
_TORCH_LEAF = {word: leaf for leaf, both in _LEAVES.items() for words in both for word in words}
_TORCH_NAME = re.compile(rf"\.({'|'.join(_LEAVES)})\Z")
_SEPARATOR = re.compile(r"[./]|_(?=[0-9]+(?:[./]|\Z))")
_WRAPPERS = re.compile(r"(?<![^./])((module|_orig_mod)[./])+")  # of DataParallel, torch.compile


def looks_like_torch(names: Iterable[str]) -> bool:
    return any(map(_TORCH_NAME.search, names))


def is_counter(name: str) -> bool:
    """Finds PyTorch's count of a batch norm's updates, for which TensorFlow has no use."""
    return last_word(name) == "num_batches_tracked"


def words_of(name: str) -> _Words:
    """Splits a name, so that `layer.0.fc`, `layer/0/fc` and `layer_0/fc` come out the same."""
    return tuple(_SEPARATOR.split(name))


def unwrapped(name: str) -> str:
    return _WRAPPERS.sub("", name)


class TensorFlowNames:
    """Finds the variable that each of PyTorch's names means."""

    def __init__(self, source: Index, variables: Mapping[str, Shape]) -> None:
        self._source, self._variables = source, variables
        self._by_own_words: dict[_Words, list[str]] = {}
        self._by_torch_words: dict[_Words, list[str]] = {}
        for name in variables:
            words = words_of(name)
            self._by_own_words.setdefault(words, []).append(name)
            self._by_torch_words.setdefault((*words, "weight"), []).append(name)
            if words[-1].lower() in _TORCH_LEAF:
                in_torch = (*words[:-1], _TORCH_LEAF[words[-1].lower()])
                self._by_torch_words.setdefault(in_torch, []).append(name)
        has_bare_numbers = any(word.isdigit() for name in variables for word in name.split("/"))
        self._before_a_number = "/" if has_bare_numbers else "_"
        used = Counter(map(last_word, variables))
        self._usual_leaves = {
            leaf: [max(words, key=used.__getitem__) for words in both]
            for leaf, both in _LEAVES.items()
        }

    def translate(self, current: Mapping[str, str]) -> dict[str, str]:
        """Gives each tensor the name of its variable, or else a name in the model's style.

        `current` has each tensor with its name after the user's renames.
        """
        literal = {
            old: name if name in self._variables else self._find(old, name, self._by_own_words, ())
            for old, name in current.items()
        }
        claimed = set(literal.values())
        return {
            old: literal[old]
            or self._find(old, name, self._by_torch_words, claimed)
            or self._in_the_models_style(old, name)
            for old, name in current.items()
        }

    def _find(
        self, old: str, name: str, table: Mapping[_Words, list[str]], claimed: Container[str]
    ) -> str:
        """Gives the one unclaimed variable that the table has for the name; else an empty text."""
        found = table.get(words_of(name)) or table.get(words_of(unwrapped(name)), [])
        found = [each for each in found if each not in claimed]
        if len(found) > 1:  # a scope that has both a kernel and a gamma
            size = element_count(self._source[old].shape)
            found = [each for each in found if element_count(self._variables[each]) == size]
        return found[0] if len(found) == 1 else ""

    def _in_the_models_style(self, old: str, name: str) -> str:
        """Translates a name that meets no variable, for rename offers and for pairing by order."""
        styled = re.sub(r"\.(?=[0-9]+\.)", self._before_a_number, unwrapped(name))
        styled = styled.replace(".", "/")
        leaf = last_word(name)
        if leaf in self._usual_leaves:
            with_a_kernel, normalization = self._usual_leaves[leaf]
            weight = self._source.get(old[: len(old) - len(last_word(old))] + "weight")
            normalizes = weight is not None and len(weight.shape) == 1
            styled = styled[: -len(leaf)] + (normalization if normalizes else with_a_kernel)
        # `_find` found that variable ambiguous, so a guess must not lead to it.
        return name if styled in self._variables else styled


def ending_in(leaf: str, name: str) -> str:
    """Gives the name with `leaf` in place of a last word such as `w`, or after any other."""
    scope = name[: -len(last_word(name))]
    return scope + leaf if scope and last_word(name).lower() in _TORCH_LEAF else f"{name}/{leaf}"


def torch_names(names: Mapping[str, str], tables: Container[str]) -> dict[str, str]:
    """Translates each tensor's name into PyTorch's. A table becomes the `weight` of a module."""
    # Keras calls its layers dense and dense_1. Only what counts from 0 is a list of modules.
    lists = {
        name[: found.start()] for name in names.values() for found in re.finditer(r"_0/", name)
    }
    translated = {}
    for old, name in names.items():
        numbers = [n.start() for n in re.finditer(r"_[0-9]+/", name) if name[: n.start()] in lists]
        dotted = "".join("." if c == "/" or at in numbers else c for at, c in enumerate(name))
        leaf = last_word(dotted)
        if leaf.lower() in _TORCH_LEAF and leaf != dotted:
            dotted = dotted[: -len(leaf)] + _TORCH_LEAF[leaf.lower()]
        elif old in tables and leaf != "weight":
            dotted += ".weight"
        translated[old] = dotted
    return translated
