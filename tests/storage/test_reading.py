import hashlib
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock, tables
from tests.support.places import EXPECTED, ROOT, corpus, corpus_folders
from tests.support.stock import assert_same, bits, floats, random_array, save, tf
from tf1_restore.storage.encoding import checksum
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.tensors import slices

SHAPES = [(), (0,), (3, 0, 2), (5,), (6, 4, 3)]
FORMATS = pytest.mark.parametrize("v1", [False, True], ids=["v2", "v1"])


def read_all(path):
    checkpoint = tr.open_checkpoint(path)
    return {name: checkpoint.read(name) for name in checkpoint.index}


@pytest.mark.parametrize(
    ("dtype", "v1"), [(d, False) for d in stock.DTYPES] + [(d, True) for d in stock.V1_DTYPES]
)
def test_every_dtype_whole_and_sliced(tmp_path, dtype, v1):
    random = np.random.RandomState(0)
    values = {f"t{n}": random_array(random, dtype, shape) for n, shape in enumerate(SHAPES)}
    values.update(rows=values["t4"], columns=values["t4"])
    prefix = save(tmp_path / "m", values, v1, {"rows": (0, [1, 4]), "columns": (1, [3])})
    index = tr.open_checkpoint(prefix).index
    assert {n: (e.shape, e.dtype) for n, e in index.items()} == {
        n: (v.shape, dtype) for n, v in values.items()
    }
    if dtype == "bfloat16" and stock.TF1:
        values = {name: value.astype(np.float32) for name, value in values.items()}
    assert_same(read_all(prefix), values)


@pytest.mark.parametrize("version", [1, 2])
def test_shards_from_a_real_saver(tmp_path, graph, version):
    for number in range(2):
        with tf.device(f"/cpu:{number}"):
            tf.get_variable(f"w{number}", [9000, 2], partitioner=tf.fixed_size_partitioner(3))
    joined = {n: tf.concat(tf.global_variables(n), 0) for n in ("w0", "w1")}
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        session.run(tf.global_variables_initializer())
        saver = tf.train.Saver(sharded=True, write_version=version)
        returned = saver.save(session, str(tmp_path / "m"))
        expected = session.run(joined)
    second = next(tmp_path.glob("*00001-of-00002"))
    for path in (returned, tmp_path, tmp_path / "m", second, tmp_path / "m.meta"):
        assert tr.open_checkpoint(path).prefix == str(tmp_path / "m")
        assert_same(read_all(path), expected)
    second.unlink()
    with pytest.raises(tr.CheckpointError, match=r"00001-of-00002 is missing \(shard 2 of 2\)"):
        read_all(tmp_path)


@FORMATS
def test_many_blocks_and_snappy(tmp_path, v1):
    values = {f"{n:04d}{'x' * 300}": np.float32(n) for n in range(1200)}
    prefix = save(tmp_path / "m", values, v1)
    some = list(values)[::97]
    for _ in range(2):
        checkpoint = tr.open_checkpoint(prefix)
        assert list(checkpoint.index) == list(values)
        assert [checkpoint.read(name) for name in some] == [values[name] for name in some]
        tables.compress(prefix if v1 else prefix + ".index")
    assert tf.train.NewCheckpointReader(prefix).get_tensor(some[3]) == values[some[3]]


def test_a_big_endian_bundle(tmp_path):
    expected = np.array([1.5 + 2j, -3j], np.complex64)
    prefix = save(tmp_path / "m", {"w": expected.byteswap()})
    tables.edit_row(prefix + ".index", b"", "BundleHeader", lambda h: setattr(h, "endianness", 1))
    assert bits(read_all(prefix)["w"]) == bits(expected) == bits(stock.load(prefix)["w"])


@pytest.mark.parametrize("axis", [None, 0, 1, 2])
def test_chunks_come_in_row_major_order_however_the_tensor_is_cut(tmp_path, monkeypatch, axis):
    values = floats(w=(5, 6, 7))
    source = open_source(
        save(tmp_path / "m", values, slices=axis is not None and {"w": (axis, [2, 3])})
    )
    for size in (4, 20, 100, 1000):
        monkeypatch.setattr(slices, "CHUNK_ELEMENTS", size)
        chunks = [chunk.copy() for chunk in source.chunks("w")]
        assert max(map(len, chunks)) <= size
        assert bits(np.concatenate(chunks)) == bits(values["w"].ravel())


def test_known_vectors():
    assert checksum.masked(checksum.extend(0, b"123456789")) == 0xC78AB0E5
    assert slices.slice_key(b"emb", ((3000, 3000), (0, 2))).hex() == "00656d6200010102cbb8cbb88082"
    assert (
        slices.slice_key(b"\0\xff", ((0, -1), (63, 8192))).hex() == "0000ffff0000010102807fbfe02000"
    )


def test_the_caller_owns_what_it_reads_and_either_side_may_have_colon_zero(tmp_path):
    checkpoint = tr.open_checkpoint(save(tmp_path / "m", {"a:0": np.ones(2), "kernel": np.ones(2)}))
    checkpoint.read("a")[:] = 7
    assert checkpoint.read("a:0").tolist() == checkpoint.read("kernel:0").tolist() == [1, 1]
    with pytest.raises(tr.CheckpointError, match="Did you mean kernel"):
        checkpoint.read("kernal")


def test_partitions_that_were_not_saved_are_not_made_up(tmp_path, session):
    parts = list(tf.get_variable("w", [6], partitioner=tf.fixed_size_partitioner(3)))
    session.run(tf.global_variables_initializer())
    tf.train.Saver(parts[:2]).save(session, str(tmp_path / "m"))
    with pytest.raises(tr.CheckpointError, match="only 4 of the 6 elements"):
        read_all(tmp_path)


def test_reading_does_not_import_tensorflow(tmp_path):
    prefix = save(tmp_path / "m", floats(w=(2,)))
    code = f"import sys, tf1_restore as t; t.open_checkpoint({prefix!r}).read('w')"
    code += "; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "numpy" in modules and "tensorflow" not in modules


@pytest.mark.parametrize("folder", corpus_folders())
def test_the_corpus_opens_by_directory(folder):
    checkpoint, expected = tr.open_checkpoint(corpus(folder)), EXPECTED[folder]
    assert os.path.relpath(checkpoint.prefix, corpus(folder)) == expected["prefix"]
    listing = {name: [entry.dtype, list(entry.shape)] for name, entry in checkpoint.index.items()}
    assert listing == {name: row[:2] for name, row in expected["tensors"].items()}
    absent = 0
    for name, row in expected["tensors"].items():
        try:
            array = checkpoint.read(name)
        except tr.CheckpointError as error:
            assert re.search("is missing|Git LFS pointer", str(error))
            absent += 1
            continue
        data = b"\0".join(array.ravel()) if row[0] == "string" else array.tobytes()
        assert row[2:] in ([hashlib.sha256(data).hexdigest()[:16]], [], [None])
    assert (absent == 0) == expected["has_values"]


def test_the_oracle_tells_dtypes_of_equal_bytes_apart():
    with pytest.raises(AssertionError):
        assert_same({"w": np.zeros(2, "int32")}, {"w": np.zeros(2, "float32")})
