"""Finds the tensors in an unpickled file, by a short list of the globals that make them."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.core.index import element_count
from tf1_restore.core.wording import first_few, printable
from tf1_restore.storage.formats.pickled.unpickling import MALFORMED, Object, key_of
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.impostors import reject_impostor
from tf1_restore.storage.notes import note

_DICTS = re.compile(r"collections\.(OrderedDict|defaultdict)$")
_NUMPY = re.compile(r"numpy\._?core\.(?:multiarray|numeric)\.(_reconstruct|scalar|_frombuffer)$")
_PLAIN_DTYPE = re.compile(r"[biufcSU]\d{1,6}$")
_MAX_DEPTH = 32


class PickledTensor(NamedTuple):
    """A tensor that was found in a pickle, with the keys that lead to it."""

    path: tuple[str, ...]
    tensor: Any
    in_an_optimizer: bool


@contextlib.contextmanager
def explained(file: files.File, kind: str) -> Iterator[None]:
    """Turns whatever a damaged file of this kind raises into a `CheckpointError`."""
    try:
        with files.explained("read", file.path):
            yield
    except Error:
        raise
    except (EOFError, *MALFORMED) as error:
        reject_impostor(file)
        cause = "is truncated. Copy or download it again"
        if not isinstance(error, EOFError):
            cause = f"is of no known format, or is a damaged {kind}: {printable(str(error))[:200]}"
        raise CheckpointError(f"{file.path} {cause}.") from None


def tensors_in(
    root: object, path: str, own: Callable[[Object], object]
) -> dict[str, PickledTensor]:
    """Finds the tensors under `root`, and names each by its keys, joined with `/`.

    `own` gives the format's own kind of tensor for an object, or None if it is no tensor.
    """
    found: dict[str, PickledTensor] = {}
    foreign: list[str] = []
    stack: list[tuple[tuple[str, ...], Any, bool]] = [((), root, False)]
    for _ in range(2 * limits.MAX_ENTRIES):  # one object may be referred to again and again
        if not stack:
            break
        keys, value, in_an_optimizer = stack.pop()
        name, value = "/".join(keys), _plain(value)
        limits.check("the length of a name", len(name), limits.MAX_NAME_BYTES, path)
        tensor = own(value) if isinstance(value, Object) else None
        if tensor is not None or isinstance(value, np.ndarray):
            if name in found:
                raise CheckpointError(f"{path} holds two tensors called {printable(name)}.")
            found[name] = PickledTensor(keys, value if tensor is None else tensor, in_an_optimizer)
        elif isinstance(value, Object):
            foreign.append(f"{name or 'all of it'} ({value.maker})")
        elif isinstance(value, (dict, list, tuple)):
            limits.check("the depth of its nesting", len(keys), _MAX_DEPTH, path)
            limits.check("the number of entries", len(stack), 4 * limits.MAX_ENTRIES, path)
            in_an_optimizer |= isinstance(value, dict) and "param_groups" in value
            for key, item in reversed(list(_members(value))):
                if isinstance(key, Object):
                    foreign.append(f"a part of {name or 'it'} ({key.maker})")
                elif not isinstance(item, (str, bytes, int, float, type(None))):
                    stack.append(((*keys, str(key)), item, in_an_optimizer))
    limits.check("the number of entries", len(found) + len(stack), limits.MAX_ENTRIES, path)
    if stack:
        raise ValueError("it has too many parts")
    _report(path, found, foreign)
    return found


def _report(path: str, found: Mapping[str, PickledTensor], foreign: list[str]) -> None:
    """Raises if no tensor was found, and otherwise notes the objects that were left out."""
    listed = printable(first_few(foreign))
    if not found and foreign:
        raise CheckpointError(
            f"{path} holds its tensors, if any, in objects that only running its code could make: "
            f"{listed}. If you trust it, load it yourself and save a dict of tensors, as with "
            "torch.save(model.state_dict(), path)."
        )
    if not found:
        raise CheckpointError(f"{path} holds no tensors.")
    if foreign:
        note("%s: left out, as only running its code could make them: %s.", path, listed)


def _members(container: dict | list | tuple) -> Iterator[tuple[object, object]]:
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)


def _plain(value: object) -> object:
    """Gives the dict or the array that an object stands for, or else the value as it is."""
    if not isinstance(value, Object) or value.args is None:
        return value
    if _DICTS.match(value.maker):  # Python 2 gave the items as an argument
        listed = value.args[0] if value.args and isinstance(value.args[0], list) else ()
        return {**{key_of(key): item for key, item in listed}, **value.items}
    maker = _NUMPY.match(value.maker)
    if not maker:
        return value
    order = "C"
    if maker.group(1) == "_reconstruct":
        shape, dtype, column_major, data = value.state[-4:]
        order = "F" if column_major else "C"
    elif maker.group(1) == "scalar":
        shape, (dtype, data) = (), value.args
    else:
        data, dtype, shape, order = value.args
    if isinstance(data, list):  # an array of objects, as `np.save` makes of a dict
        return _plain(data[0]) if shape == () and not _is_numpy(data[0]) else data
    array = _array(shape, dtype, _bytes(data), order)
    return value if array is None else array


def _is_numpy(value: object) -> bool:
    return isinstance(value, Object) and bool(_NUMPY.match(value.maker))


def _array(shape: tuple[int, ...], described: Object, data: bytes, order: Any) -> np.ndarray | None:
    """Builds an array from its pickled parts, or gives None unless its dtype is a plain one."""
    code = str(key_of((described.args or ())[0]))
    if described.maker != "numpy.dtype" or not _PLAIN_DTYPE.match(code):
        return None
    dtype = np.dtype(code).newbyteorder(str(key_of(described.state[1])))  # type: ignore[arg-type]
    sizes = limits.checked_shape(shape, "an array", "The pickle")
    if element_count(sizes) * dtype.itemsize != len(data):
        raise ValueError("the size of an array does not match its shape")
    return np.frombuffer(data, dtype).reshape(sizes, order=order)


def _bytes(data: object) -> bytes:
    """Gives an array's bytes, which Python 3 pickles as a call under Python 2's protocols."""
    if isinstance(data, Object) and data.maker.endswith(("_codecs.encode", ".bytes", ".bytearray")):
        data = (data.args or (b"",))[0]
    if not isinstance(data, (str, bytes)):
        raise ValueError("an array has no bytes")
    return data.encode("latin-1") if isinstance(data, str) else data
