"""Spells PyTorch's names as a TensorFlow model does, and the other way round."""

from __future__ import annotations

import re
from collections import Counter
from typing import Container, Iterable, Mapping

from tf1_restore.core.index import Index, Shape, element_count
from tf1_restore.planning.leaves import BIAS, KERNEL, MEAN, OFFSET, SCALE, VARIANCE, last_word

# PyTorch's last word, with TensorFlow's for a layer that has a kernel and for one that has none.
_LEAVES = {
    "weight": (
        (*KERNEL, "embeddings", "embedding", "depthwise_kernel", "depthwise_weights"),
        (*SCALE, "g", "alpha"),
    ),
    "bias": (BIAS, OFFSET),
    "running_mean": (MEAN[:1], MEAN[:1]),
    "running_var": (VARIANCE[:1], VARIANCE[:1]),
}
_TORCH_LEAF = {word: leaf for leaf, both in _LEAVES.items() for words in both for word in words}
_TORCH_NAME = re.compile(rf"\.({'|'.join(_LEAVES)})\Z")
_SEPARATOR = re.compile(r"[./]|_(?=[0-9]+(?:[./]|\Z))")
_WRAPPERS = re.compile(r"(?<![^./])((module|_orig_mod)[./])+")  # of DataParallel, torch.compile


def looks_like_torch(names: Iterable[str]) -> bool:
    return any(map(_TORCH_NAME.search, names))


def is_counter(name: str) -> bool:
    """PyTorch counts a batch norm's updates, and TensorFlow has no use for that."""
    return last_word(name) == "num_batches_tracked"


def words_of(name: str) -> tuple[str, ...]:
    """Alike for `layer.0.fc`, `layer/0/fc` and `layer_0/fc`."""
    return tuple(_SEPARATOR.split(name))


class TensorFlowNames:
    """Finds the variable that each of a source's names means."""

    def __init__(self, source: Index, variables: Mapping[str, Shape]) -> None:
        self._source, self._variables = source, variables
        self._literally: dict[tuple[str, ...], list[str]] = {}
        self._in_torch: dict[tuple[str, ...], list[str]] = {}
        for name in variables:
            words = words_of(name)
            self._literally.setdefault(words, []).append(name)
            self._in_torch.setdefault((*words, "weight"), []).append(name)
            if words[-1].lower() in _TORCH_LEAF:
                spelt = (*words[:-1], _TORCH_LEAF[words[-1].lower()])
                self._in_torch.setdefault(spelt, []).append(name)
        has_bare_numbers = any(word.isdigit() for name in variables for word in name.split("/"))
        self._before_a_number = "/" if has_bare_numbers else "_"
        used = Counter(map(last_word, variables))
        self._usual = {
            leaf: [max(each, key=used.__getitem__) for each in both]
            for leaf, both in _LEAVES.items()
        }

    def __call__(self, current: Mapping[str, str]) -> dict[str, str]:
        """From each tensor's name after the renames, its variable's, or else a likely spelling."""
        met = {
            old: name if name in self._variables else self._only(old, name, self._literally, ())
            for old, name in current.items()
        }
        claimed = set(met.values())
        return {
            old: met[old]
            or self._only(old, name, self._in_torch, claimed)
            or self._guess(old, name)
            for old, name in current.items()
        }

    def _only(
        self,
        old: str,
        name: str,
        table: Mapping[tuple[str, ...], list[str]],
        claimed: Container[str],
    ) -> str:
        found = table.get(words_of(name)) or table.get(words_of(_WRAPPERS.sub("", name)), [])
        found = [each for each in found if each not in claimed]
        if found[1:]:  # a scope that has both a kernel and a gamma
            size = element_count(self._source[old].shape)
            found = [each for each in found if element_count(self._variables[each]) == size]
        return found[0] if len(found) == 1 else ""

    def _guess(self, old: str, name: str) -> str:
        """So that an error can offer the renames that remain, and an order can tell the kinds."""
        spelt = re.sub(r"\.(?=[0-9]+\.)", self._before_a_number, _WRAPPERS.sub("", name))
        spelt = spelt.replace(".", "/")
        leaf = last_word(name)
        if leaf in self._usual:
            weight = self._source.get(old[: len(old) - len(last_word(old))] + "weight")
            normalizes = weight is not None and len(weight.shape) == 1
            spelt = spelt[: -len(leaf)] + self._usual[leaf][normalizes]
        return name if spelt in self._variables else spelt  # which was ambiguous, so no guess


def ending_in(leaf: str, name: str) -> str:
    scope = name[: -len(last_word(name))]
    return scope + leaf if scope and last_word(name).lower() in _TORCH_LEAF else f"{name}/{leaf}"


def torch_names(names: Mapping[str, str], tables: Container[str]) -> dict[str, str]:
    """For each tensor, PyTorch's spelling of its name. A table is the `weight` of its module."""
    # Keras calls its layers dense and dense_1. Only what counts from 0 is a list of modules.
    lists = {
        name[: found.start()] for name in names.values() for found in re.finditer(r"_0/", name)
    }
    spelt = {}
    for old, name in names.items():
        numbers = [n.start() for n in re.finditer(r"_[0-9]+/", name) if name[: n.start()] in lists]
        dotted = "".join("." if c == "/" or at in numbers else c for at, c in enumerate(name))
        leaf = last_word(dotted)
        if leaf.lower() in _TORCH_LEAF and leaf != dotted:
            dotted = dotted[: -len(leaf)] + _TORCH_LEAF[leaf.lower()]
        elif old in tables and leaf != "weight":
            dotted += ".weight"
        spelt[old] = dotted
    return spelt
