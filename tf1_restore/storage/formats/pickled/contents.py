"""Finds the tensors in an unpickled file, by a short list of the globals that make them."""

from __future__ import annotations

import contextlib
import re
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from tf1_restore.core.errors import CheckpointError, Error
from tf1_restore.core.wording import first_few, printable
from tf1_restore.storage.formats.pickled.unpickling import MALFORMED, LeftInFile, Object, key_of
from tf1_restore.storage.formats.stored_arrays import StoredArray, column_major_axes
from tf1_restore.storage.fs import files, limits
from tf1_restore.storage.fs.impostors import foreign, reject_impostor
from tf1_restore.storage.notes import note

_DICTS = re.compile(r"collections\.(OrderedDict|defaultdict)$")
_NUMPY = re.compile(r"numpy\._?core\.(?:multiarray|numeric)\.(_reconstruct|scalar|_frombuffer)$")
_PLAIN_DTYPE = re.compile(r"[biufcSU][1-9]\d{0,5}$")
_MAX_DEPTH = 32
_STYLEGAN = ("dnnlib.", "tfutil.", "torch_utils.persistence.")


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


def has_more(file: files.File, position: int) -> bool:
    """Tells whether anything follows, other than a little padding."""
    rest = file.size - position
    return rest > 4096 or bool(file.read(position, rest).strip(b"\0\t\r\n "))


def _no_own(made: Object) -> None:
    return None


def tensors_in(
    root: object,
    path: str,
    own: Callable[[Object], object] = _no_own,
    advice: str = "save a dict of its arrays with numpy.savez",
) -> dict[str, PickledTensor]:
    """Finds the tensors under `root`, and raises if there is none. See `contents_of`."""
    found, left_out = contents_of(root, path, own)
    makers = list(dict.fromkeys(each.maker for each in left_out.values()))
    if found:
        note_left_out(path, left_out)
        return found
    if any(maker.startswith(_STYLEGAN) for maker in makers):
        raise foreign(path, f"a StyleGAN pickle ({first_few(makers)})")
    if makers:
        raise CheckpointError(
            f"{path} holds its tensors, if any, in objects that only running its code could make: "
            f"{first_few(makers)}. If you trust it, load it yourself and {advice}."
        )
    raise CheckpointError(f"{path} holds no tensors.")


def contents_of(
    root: object, path: str, own: Callable[[Object], object] = _no_own
) -> tuple[dict[str, PickledTensor], dict[str, Object]]:
    """Gives the tensors under `root` and the other objects, each by its keys, joined with `/`.

    `own` gives the format's own kind of tensor for an object, or None if it is no tensor.
    """
    found: dict[str, PickledTensor] = {}
    left_out: dict[str, Object] = {}
    stack: list[tuple[tuple[str, ...], Any, bool]] = [((), root, False)]
    visits = 0
    while stack:
        visits += 1  # one object may be referred to again and again
        limits.check("the number of entries", visits + len(stack), 2 * limits.MAX_ENTRIES, path)
        keys, value, in_an_optimizer = stack.pop()
        name, value = "/".join(keys), _plain(value, path)
        limits.check("the length of a name", len(name), limits.MAX_NAME_BYTES, path)
        tensor = own(value) if isinstance(value, Object) else None
        if tensor is not None or isinstance(value, StoredArray):
            if name in found:
                raise CheckpointError(f"{path} holds two tensors called {printable(name)}.")
            found[name] = PickledTensor(keys, value if tensor is None else tensor, in_an_optimizer)
        elif isinstance(value, Object):
            left_out[name] = value
        elif isinstance(value, (dict, list, tuple)):
            limits.check("the depth of its nesting", len(keys), _MAX_DEPTH, path)
            in_an_optimizer |= isinstance(value, dict) and "param_groups" in value
            for key, item in reversed(list(_members(value))):
                if isinstance(key, Object):
                    left_out[f"a part of {name or 'it'}"] = key
                elif not isinstance(item, (str, bytes, int, float, type(None))):
                    stack.append(((*keys, str(key)), item, in_an_optimizer))
    limits.check("the number of entries", len(found), limits.MAX_ENTRIES, path)
    return found, left_out


def note_left_out(path: str, left_out: Mapping[str, Object]) -> None:
    listed = first_few([f"{name} ({each.maker})" for name, each in left_out.items()])
    if listed:
        note("%s: left out, as only running its code could make them: %s.", path, listed)


def _members(container: dict | list | tuple) -> Iterator[tuple[object, object]]:
    return iter(container.items()) if isinstance(container, dict) else enumerate(container)


def _plain(value: object, path: str) -> object:
    """Gives the dict or the array that an object stands for, or else the value as it is."""
    if not isinstance(value, Object) or value.args is None:
        return value
    if _DICTS.match(value.maker):  # Python 2 gave the items as an argument
        listed = value.args[0] if value.args and isinstance(value.args[0], list) else ()
        return {**{key_of(key): item for key, item in listed}, **value.items}
    maker = _NUMPY.match(value.maker)
    if not maker:
        return value
    order, transposed = "C", []
    if maker.group(1) == "_reconstruct":
        sizes, described, column_major, data = value.state[-4:]
        order = "F" if column_major else "C"
    elif maker.group(1) == "scalar":
        sizes, (described, data) = (), value.args
    else:
        data, described, sizes, order, *transposed = value.args
    if isinstance(data, list):  # an array of objects, as `np.save` makes of a dict
        return _plain(data[0], path) if sizes == () and not _is_numpy(data[0]) else data
    dtype = _plain_dtype(described)
    if dtype is None:
        return value
    shape = limits.checked_shape(sizes, "an array", path)
    axes = column_major_axes(len(shape)) if order == "F" else ()
    if order == "K":  # since NumPy 2.4, the shape as it is stored comes with an order of its axes
        axes = tuple(transposed[0])
        if sorted(axes) != list(range(len(shape))):
            raise ValueError("the axes of an array do not match its shape")
        shape = tuple(shape[axis] for axis in axes)
    place, size = _bytes(data)
    array = StoredArray(shape, dtype, place, axes)
    if array.size != size:
        raise ValueError("the size of an array does not match its shape")
    return array


def _is_numpy(value: object) -> bool:
    return isinstance(value, Object) and bool(_NUMPY.match(value.maker))


def _plain_dtype(described: Object) -> np.dtype | None:
    """Gives a pickled dtype of numbers or text, and None for any other."""
    code = str(key_of((described.args or ())[0]))
    if described.maker != "numpy.dtype" or not _PLAIN_DTYPE.match(code):
        return None
    return np.dtype(code).newbyteorder(str(key_of(described.state[1])))  # type: ignore[arg-type]


def _bytes(data: object) -> tuple[bytes | int, int]:
    """Gives an array's bytes or their offset, and their number."""
    # Under Python 2's protocols, Python 3 pickles bytes as a call.
    if isinstance(data, Object) and data.maker.endswith(("_codecs.encode", ".bytes", ".bytearray")):
        data = (data.args or (b"",))[0]
    if isinstance(data, LeftInFile):
        return data.offset, data.size
    if not isinstance(data, (str, bytes)):
        raise ValueError("an array has no bytes")
    return data.encode("latin-1") if isinstance(data, str) else data, len(data)
