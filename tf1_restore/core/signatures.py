"""Completes the docstrings of the functions that still use `@takes`. It goes with the last one."""

from __future__ import annotations

import inspect
import re
from typing import Callable, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., object])

_ARGUMENTS = {
    "variables": "A list that stands in for the global variables, or a mapping from the source's "
    "names to variables.",
    "overwrite": "Replace an output that exists.",
    "progress": "A function that is called as `progress(done, total)`, in bytes.",
}


def takes(*names: str) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        lines = "".join(f"    {name}: {_ARGUMENTS[name]}\n" for name in names if name in _ARGUMENTS)
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                lines += f"    **{parameter.name}: Options from docs/options.md.\n"
        doc = inspect.cleandoc(function.__doc__ or "")
        function.__doc__ = re.sub(r"\nArgs:\n(    .*\n)*", lambda found: found[0] + lines, doc)
        return function

    return decorate
