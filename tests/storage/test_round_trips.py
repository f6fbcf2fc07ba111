"""On a URL, the calls follow the number of files and the bytes, not the number of tensors."""

import zipfile

import h5py
import numpy as np
import pytest

import tf1_restore as tr
from tests.formats.test_pytorch import GOLDEN
from tests.support import stock
from tests.support.fake_urls import SCHEME, fake_urls
from tests.support.shapes import resnet_50
from tests.support.stock import assert_same, declare, live, save

VALUES = stock.floats(**{f"net__layer_{n}__w": (40 + n, 30) for n in range(120)})
# HDF5 puts 1 KB of its own between tensors, and only 5% of the bytes may be spent on gaps.
WIDE = {name: np.tile(value, 4) for name, value in VALUES.items()}


def size(values):
    return sum(value.nbytes for value in values.values())


def test_resnet_50_among_its_slots(tmp_path, session):
    random = np.random.RandomState(0)
    weights = {n: random.rand(*shape).astype("float32") for n, shape in resnet_50().items()}
    slots = {f"{n}/Momentum": value for n, value in weights.items() if "moving" not in n}
    prefix = save(tmp_path / "m", {**weights, **slots})
    declare(weights, initializer=stock.tf.zeros_initializer())
    with fake_urls(latency=0.001) as system:
        tr.restore(session, SCHEME + prefix)
    assert_same(live(session), weights)
    assert system.counts["open"] <= 12 and system.counts["stat"] <= 20
    assert system.counts["bytes"] <= 1.1 * size(weights) and system.counts["read"] < 50
    offsets = system.offsets[f"{prefix}.data-00000-of-00001"]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize("kind", ["v2", "v1", "safetensors"])
@pytest.mark.parametrize("job", ["check", "diff", "rewrite", "average", "export", "summarize"])
def test_every_job_reads_each_byte_once_in_few_calls(tmp_path, kind, job):
    path = save(tmp_path / "m", VALUES, v1=kind == "v1")
    if kind == "safetensors":
        tr.export(path, f"{path}.safetensors")
        path += ".safetensors"
    url, out = SCHEME + path, tmp_path / "out.npz"
    with fake_urls() as system:
        if job == "check":
            assert tr.check(url).findings == ()
        elif job == "diff":
            assert len(tr.diff(url, VALUES).same) == len(VALUES)
        elif job == "summarize":
            assert_same({each.name: each.values for each in tr.summarize(url)}, VALUES)
        elif job == "export":
            tr.export(url, out)
            assert_same(dict(np.load(out)), VALUES)
        else:
            getattr(tr, job)([url, VALUES] if job == "average" else url, tmp_path / "out")
            assert_same(stock.load(tmp_path / "out"), VALUES)
    assert system.counts["open"] <= 12 and system.counts["read"] <= 30
    assert system.counts["stat"] <= 40 and system.counts["bytes"] <= 1.5 * size(VALUES)


def write(path):
    if path.suffix == ".npz":
        (np.savez_compressed if path.stem == "packed" else np.savez)(path, **WIDE)
        return
    with h5py.File(path.with_suffix(".h5"), "w", userblock_size=512 * (path.stem == "late")) as h5:
        h5.update(WIDE)
    if path.suffix == ".keras":
        method = zipfile.ZIP_DEFLATED if path.stem == "packed" else zipfile.ZIP_STORED
        with zipfile.ZipFile(path, "w", method) as archive:
            archive.writestr("config.json", "{}")
            archive.write(path.with_suffix(".h5"), "model.weights.h5")


@pytest.mark.parametrize(
    "name", ["m.npz", "packed.npz", "m.h5", "late.h5", "m.keras", "packed.keras"]
)
def test_other_formats_are_restored_in_few_calls_too(tmp_path, session, name):
    write(tmp_path / name)
    declare(WIDE, initializer=stock.tf.zeros_initializer())
    with fake_urls() as system:
        checkpoint = tr.open_checkpoint(f"{SCHEME}{tmp_path / name}")
        system.counts.clear()
        tr.restore(session, checkpoint)
    assert_same(live(session), WIDE)
    assert system.counts["open"] <= 1 and system.counts["read"] + system.counts["stat"] <= 20
    passes = 2 if name == "m.keras" else 1  # one checksum covers all of its weights
    assert system.counts["bytes"] <= 1.1 * passes * size(WIDE)


@pytest.mark.parametrize("name", ["zip.pth", "old.pth"])
def test_the_tensors_of_a_pytorch_file_come_in_few_calls(name):
    with fake_urls() as system:
        checkpoint = tr.open_checkpoint(f"{SCHEME}{GOLDEN / name}")
        assert system.counts["read"] < len(checkpoint.index)
        system.counts.clear()
        assert len(tr.diff(checkpoint, GOLDEN / name).same) == len(checkpoint.index)
    assert system.counts["open"] == 1 and system.counts["read"] < len(checkpoint.index)


def test_damage_is_pinned_on_its_tensor_among_neighbours_that_are_read_together(tmp_path):
    prefix = save(tmp_path / "m", VALUES)
    with open(f"{prefix}.data-00000-of-00001", "r+b") as data:
        data.write(b"damage")
    with fake_urls():
        assert [each.name for each in tr.check(SCHEME + prefix).findings] == ["net/layer_0/w"]


def test_no_handle_outlives_its_job(tmp_path):
    prefix = save(tmp_path / "m", VALUES, v1=True)
    with fake_urls():
        checkpoint = tr.open_checkpoint(SCHEME + prefix)
        assert tr.check(checkpoint).findings == ()
        save(prefix, {name: value + 1 for name, value in VALUES.items()}, v1=True)
        with pytest.raises(tr.CheckpointError, match="replaced"):
            tr.check(checkpoint)


def test_a_file_that_is_replaced_between_two_reads_gives_no_mixture(tmp_path):
    values = {name: np.zeros(5 << 20, "float32") for name in "ab"}
    tr.export(values, tmp_path / "m.safetensors")
    with fake_urls():
        summaries = tr.summarize(f"{SCHEME}{tmp_path}/m.safetensors")
        assert next(summaries).statistics.max == 0
        with open(tmp_path / "m.safetensors", "r+b") as file:
            file.seek(-4, 2)
            file.write(b"1234")
        with pytest.raises(tr.CheckpointError, match="replaced"):
            next(summaries)
