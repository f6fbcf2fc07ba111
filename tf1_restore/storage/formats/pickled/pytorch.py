"""Reads a PyTorch file. Opening reads its pickle alone, and a tensor reads only its own bytes."""

from __future__ import annotations

import zipfile
from dataclasses import replace
from typing import Iterator, Mapping, Sequence

import numpy as np

from tf1_restore.core.dtypes import DTYPES, byte_size, item_size, raw_code
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Entry, Hints, element_count
from tf1_restore.core.roles import Role
from tf1_restore.core.wording import printable
from tf1_restore.storage.formats.pickled.contents import PickledTensor, explained, tensors_in
from tf1_restore.storage.formats.pickled.torch_containers import (
    View,
    read_container,
    storage_dtype,
)
from tf1_restore.storage.formats.pickled.unpickling import PERSISTENT, Object, key_of
from tf1_restore.storage.formats.stored_arrays import SequentialSource, StoredArray, cut
from tf1_restore.storage.fs import files, limits, read_ahead, zip_members
from tf1_restore.storage.fs.window import skip
from tf1_restore.storage.tensors.arrays import allocate, owned_copy
from tf1_restore.storage.tensors.slices import Box

_WRAPPERS = (
    "torch._utils._rebuild_parameter",
    "torch._utils._rebuild_parameter_with_state",
    "torch.nn.parameter.Parameter",
)
_TENSORS = tuple(f"torch._utils._rebuild_tensor{version}" for version in ("", "_v2", "_v3"))
_ADVICE = "save a dict of tensors, as with torch.save(model.state_dict(), path)"
_MODEL_KEYS = ("state_dict", "model_state_dict", "model")
# A checksum covers a whole storage. One that is far larger than the tensor is not read for it.
_VERIFIED_BYTES, _VERIFIED_TIMES = 16 << 20, 4
_MAX_REPEATED_BYTES = 256 << 20  # with a stride of 0, one stored value fills any shape


class TorchFile(SequentialSource):
    """Reads the tensors of a PyTorch file, each of which is a strided view of a storage."""

    def __init__(self, path: str) -> None:
        self.prefix, self.paths = path, [path]
        self._verified: set[object] = set()
        with files.File(path) as file, explained(file, "PyTorch file"):
            self._identity, self._container = file.identity, read_container(file)
            found = tensors_in(self._container.root, path, self._view, _ADVICE)
            self._container = self._container._replace(root=None)
            self._tensors = {name or "tensor": each.tensor for name, each in found.items()}
            model = _model_key(found)
            self.index = {
                name or "tensor": Entry(*self._described(name, each.tensor), _hints(each, model))
                for name, each in found.items()
            }

    def runs(self, name: str, counts: Sequence[int]) -> Iterator[np.ndarray]:
        view = self._tensors[name]
        with read_ahead.reopened(self.prefix, self._identity) as file:
            if not isinstance(view, View):
                yield from view.runs_in(file, counts)
            elif not element_count(view.shape):
                yield allocate((0,), view.dtype)
            elif _is_row_major(view):
                yield from self._stored_runs(file, name, counts, self._takes_its_storage(view))
            else:
                (span,) = self._stored_runs(
                    file, name, [_span(view)], self._takes_its_storage(view)
                )
                strides = [s * span.itemsize * (n > 1) for n, s in zip(view.shape, view.strides)]
                array = np.lib.stride_tricks.as_strided(span, view.shape, strides)
                yield from cut(owned_copy(array, view.dtype), counts)

    def chunks(self, name: str, part: Box | None = None) -> Iterator[np.ndarray]:
        yield from super().chunks(name, part)
        view = self._tensors[name]
        if isinstance(view, View) and view.storage not in self._verified:
            with read_ahead.reopened(self.prefix, self._identity) as file:
                yield from self._stored_runs(file, name, [], whole_storage=True)

    def extents(self, name: str) -> list[read_ahead.Extent]:
        view = self._tensors[name]
        if not isinstance(view, View) or not byte_size(self.index[name]):
            return []
        storage, width = self._container.storages[view.storage], item_size(view.dtype)
        if storage.member and self._takes_its_storage(view):
            return [zip_members.extent_of(self.prefix, storage.member)]
        start = storage.place + view.offset * width
        return [read_ahead.Extent(self.prefix, start, _span(view) * width)]

    def held_checksums(self, name: str) -> list[int]:
        view = self._tensors[name]
        member = self._container.storages[view.storage].member if isinstance(view, View) else None
        return [member.CRC, view.offset, *view.strides] if member and member.CRC else []

    def _takes_its_storage(self, view: View) -> bool:
        """Tells whether to read a view's whole storage, as its checksum or compression needs."""
        storage, size = self._container.storages[view.storage], _span(view) * item_size(view.dtype)
        is_packed = storage.member and storage.member.compress_type != zipfile.ZIP_STORED
        return bool(is_packed) or storage.size <= max(_VERIFIED_BYTES, _VERIFIED_TIMES * size)

    def _stored_runs(
        self, file: files.File, name: str, counts: Sequence[int], whole_storage: bool
    ) -> Iterator[np.ndarray]:
        """Reads a storage from a view's first element on. `whole_storage` verifies it too, once."""
        view = self._tensors[name]
        storage, width = self._container.storages[view.storage], item_size(view.dtype)
        dtype = np.dtype(self._container.byte_order + raw_code(view.dtype))
        member, start = storage.member, min(view.offset * width, storage.size)
        array = StoredArray((sum(counts),), dtype)
        is_unverified = member and member.CRC and view.storage not in self._verified
        if member and whole_storage and (is_unverified or member.compress_type):
            with zip_members.reading(file, member, name) as stream:
                skip(stream, start)
                yield from array.runs_from(stream, counts)
                skip(stream, storage.size - start - array.size)
        elif counts:
            yield from replace(array, place=storage.start(file) + start).runs_in(file, counts)
        if whole_storage:
            self._verified.add(view.storage)

    def _view(self, made: Object) -> View | None:
        """Gives the tensor that a pickled object would have made, or None if it is none."""
        if made.maker in _WRAPPERS and made.args and isinstance(made.args[0], Object):
            made = made.args[0]
        if made.maker == PERSISTENT and made.args:
            return self._container.views.get(key_of(made.args[0]))
        if made.maker not in _TENSORS or not made.args:
            return None
        stored, offset, shape, strides, *rest = made.args
        _, kind, key, _location, _count, *part = stored.args[0]
        dtype = rest[2].maker[len("torch.") :] if made.maker.endswith("v3") else storage_dtype(kind)
        offset += part[0][1] if part and part[0] else 0
        is_lazy = any(isinstance(each, dict) and any(each.values()) for each in rest[2:])
        if is_lazy or dtype not in DTYPES or not item_size(dtype):  # conjugated or negated on use
            return None
        return View(key_of(key), dtype, offset, _sizes(shape), _sizes(strides))

    def _described(self, name: str, view: View | StoredArray) -> tuple[tuple[int, ...], str]:
        """Gives a tensor's shape and dtype, once it has proved to lie within its storage."""
        if not isinstance(view, View):
            return view.shape, view.entry.dtype
        entry = Entry(limits.checked_shape(view.shape, name, self.prefix), view.dtype or "torch")
        steps = (view.offset, *view.strides)
        if len(view.strides) != len(view.shape) or not all(
            type(n) is int and n >= 0 for n in steps
        ):
            raise ValueError(f"{name} has impossible strides")
        size = self._container.storages[view.storage].size
        if element_count(view.shape) and (view.offset + _span(view)) * item_size(view.dtype) > size:
            raise ValueError(f"{name} reaches past its storage")
        if byte_size(entry) > max(size, _MAX_REPEATED_BYTES):
            raise CheckpointError(
                f"{self.prefix}: {printable(name)} is far larger than what is stored for it."
            )
        return entry.shape, entry.dtype


open_file = TorchFile


def _sizes(value: tuple[int, ...] | Object) -> tuple[int, ...]:
    """Gives a shape or strides as a tuple. Early versions pickled a `torch.Size`."""
    return tuple((value.args or ())[0] if isinstance(value, Object) else value)


def _span(view: View) -> int:
    """Counts the storage's elements from the view's first to its last."""
    return 1 + sum((size - 1) * stride for size, stride in zip(view.shape, view.strides))


def _is_row_major(view: View) -> bool:
    return all(
        size == 1 or stride == element_count(view.shape[axis + 1 :])
        for axis, (size, stride) in enumerate(zip(view.shape, view.strides))
    )


def _model_key(found: Mapping[str, PickledTensor]) -> str | None:
    """Finds the key under which a training checkpoint has its `state_dict`."""
    paths = [each.path for each in found.values() if not each.in_an_optimizer]
    keys = {path[0] for path in paths if len(path) > 1}
    usual = next((key for key in _MODEL_KEYS if key in keys), None)
    return usual or (keys.pop() if len(keys) == 1 else None)


def _hints(found: PickledTensor, model: str | None) -> Hints:
    if found.in_an_optimizer:
        return Hints(role=Role.OPTIMIZER)
    is_of_the_model = len(found.path) > 1 and found.path[0] == model
    return Hints(alias="/".join(found.path[1:]) if is_of_the_model else None)
