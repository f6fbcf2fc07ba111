"""Reads `.h5`, `.weights.h5`, `.keras`, and the shards that a `.weights.json` lists."""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import TYPE_CHECKING, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from tf1_restore.core.dtypes import byte_size
from tf1_restore.core.errors import CheckpointError
from tf1_restore.core.index import Entry
from tf1_restore.core.names import bare
from tf1_restore.core.wording import printable
from tf1_restore.storage.formats.keras import listed, numbered
from tf1_restore.storage.formats.keras.hdf5_file import Hdf5File, is_a_dataset
from tf1_restore.storage.formats.keras.layers import Weight
from tf1_restore.storage.formats.shard_index import shard_path, weight_map
from tf1_restore.storage.formats.stored_arrays import SequentialSource, StoredArray
from tf1_restore.storage.fs import limits
from tf1_restore.storage.fs.read_ahead import Extent
from tf1_restore.storage.tensors.arrays import dtype_of, from_caller, owned_copy
from tf1_restore.storage.tensors.slices import box_index, chunk_boxes, whole

if TYPE_CHECKING:
    import h5py


class _Dataset(NamedTuple):
    file: Hdf5File
    place: str
    array: StoredArray | None  # None if only h5py can read it


class KerasWeights(SequentialSource):
    """The datasets of one or more HDF5 files, under the names of their layers and weights."""

    def __init__(self, path: str) -> None:
        shards = [Hdf5File(each) for each in _shard_paths(path)]
        self.prefix, self.paths = path, list(dict.fromkeys([path, *(s.path for s in shards)]))
        objects: dict[str, h5py.HLObject] = {}
        homes: dict[str, Hdf5File] = {}
        with contextlib.ExitStack() as stack:
            for shard in shards:
                # A group may go on in a later shard, but only the first has its attributes.
                for place, item in shard.objects(stack.enter_context(shard.root())).items():
                    objects.setdefault(place, item)
                    homes.setdefault(place, shard)
            datasets = {p: each for p, each in objects.items() if is_a_dataset(each)}
            weights = listed.weights(objects) or numbered.weights(
                objects, datasets, shards[0].config
            )
            index, self._datasets = {}, {}
            for name, (_, place, hints) in _by_name(weights, datasets, path).items():
                dataset, home = datasets[place], homes[place]
                shape = limits.checked_shape(dataset.shape or (), name, path)
                index[name] = Entry(shape, _dtype(dataset), hints)
                self._datasets[name] = _Dataset(home, place, home.as_stored(dataset))
        self.index = index

    def runs(self, name: str, counts: Sequence[int]) -> Iterator[np.ndarray]:
        (home, place, array), entry = self._datasets[name], self.index[name]
        limits.check(f"the size of {name}", byte_size(entry), home.max_bytes, home.path)
        if array:
            with home.reopened() as file:
                yield from array.runs_in(file, counts)
            return
        parts = map(box_index, chunk_boxes(whole(entry.shape))) if counts[1:] else [()]
        with home.root() as root:
            dataset = root[place]  # it keeps the block that it unpacked last
            for part in parts:
                run = np.asarray(dataset[part[:-1]]).reshape(-1)
                raw = run.view("u2") if entry.dtype == "bfloat16" else from_caller(run, name)[0]
                yield owned_copy(raw, entry.dtype)

    def extents(self, name: str) -> list[Extent]:
        """Gives a dataset's bytes. For one that h5py reads, an empty extent keeps the file open."""
        home, _, array = self._datasets[name]
        return array.extents(home.path) if array else [Extent(home.path, 0, 0)]


open_file = KerasWeights


def _shard_paths(path: str) -> list[str]:
    if not path.lower().endswith(".json"):
        return [path]
    names = {name for shards in weight_map(path).values() for name in shards}
    return [shard_path(path, name) for name in sorted(names)]


def _by_name(
    weights: Sequence[Weight], datasets: Mapping[str, h5py.Dataset], path: str
) -> dict[str, Weight]:
    """Gives every dataset a name. That is its path if it is no weight, or its name is ambiguous."""
    found = [each for each in weights if each.place in datasets]
    placed = {each.place for each in found}
    found += [Weight(bare(place), place) for place in datasets if place not in placed]
    counts = Counter(each.name for each in found)
    named = {each.name if counts[each.name] == 1 else bare(each.place): each for each in found}
    if len(named) < len(found):
        twice = printable(counts.most_common(1)[0][0])
        raise CheckpointError(f"{path} holds two tensors called {twice}.")
    return named


def _dtype(dataset: h5py.Dataset) -> str:
    if dataset.dtype.kind == "V" and str(dataset.attrs.get("dtype")) == "bfloat16":
        return "bfloat16"
    return "hdf5_empty" if dataset.shape is None else dtype_of(dataset.dtype)
