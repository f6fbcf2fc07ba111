"""Tells the names that TensorFlow numbered in the order of building from chosen ones."""

from __future__ import annotations

import re
from typing import Iterable

_NUMBERED = re.compile(r"(.+)_([0-9]+)")
_DEFAULT_NAME = re.compile(
    r"Variable|Placeholder|Conv|Conv2d_transpose|SeparableConv2d|BatchNorm|LayerNorm|fully_connected"
    r"|dense|conv[123]d(_transpose)?|(separable|depthwise)_conv[12]d|embedding|lstm(_cell)?|gru(_cell)?"
    r"|(batch|layer|group)_normalization|bidirectional|multi_head_attention|p_re_lu|input"
)


class AutomaticNames:
    """Tells which of some names have an automatic segment, and so depend on the order of building.

    A segment is automatic if it is a default name with a number, or stands beside its twin.
    `block` beside `block_1` was numbered by TensorFlow. `layer_1` beside `layer_0` was not.
    """

    def __init__(self, names: Iterable[str]) -> None:
        paths = set()
        for name in names:
            while name and name not in paths:
                paths.add(name)
                name = name.rpartition("/")[0]
        self._stems: dict[str, str] = {}  # a path that ends in an automatic segment
        for found in filter(None, map(_NUMBERED.fullmatch, paths)):
            stem = found.group(1)
            leaf = stem.rpartition("/")[2]
            if f"{stem}_0" not in paths and (stem in paths or _DEFAULT_NAME.fullmatch(leaf)):
                self._stems[found.group()] = self._stems[stem] = leaf

    def __contains__(self, name: str) -> bool:
        return bool(self.segments(name))

    def segments(self, name: str) -> list[str]:
        """Gives the name's automatic segments."""
        path = name.split("/") if self._stems else []
        return [path[n] for n in range(len(path)) if "/".join(path[: n + 1]) in self._stems]

    def ends_automatically(self, name: str) -> bool:
        return name in self._stems

    def unnumbered(self, name: str) -> str:
        """Drops the automatic numbers, so that names that could trade places come out the same."""
        path = name.split("/")
        return "/".join(self._stems.get("/".join(path[: n + 1]), path[n]) for n in range(len(path)))
