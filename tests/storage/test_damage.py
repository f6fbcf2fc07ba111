import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import tables
from tests.support.places import ROOT
from tests.support.stock import bits, floats, load, save, tf
from tf1_restore.storage.encoding import varint
from tf1_restore.storage.encoding.table_writer import build_table
from tf1_restore.storage.fs import limits
from tf1_restore.storage.opening import open_source
from tf1_restore.storage.tensors.slices import CHUNK_ELEMENTS

DATA = ".data-00000-of-00001"
VALUES = {**floats(w=(2,), cut=(2, 2)), "text": np.array([b"ab", b""], object), "n": np.int64(3)}


@pytest.mark.parametrize("suffix", [".index", DATA, "", ".npz"], ids=["index", "data", "v1", "npz"])
def test_no_flipped_byte_and_no_truncation_gives_a_wrong_value(tmp_path, suffix):
    prefix = save(tmp_path / "m", VALUES, v1=not suffix, slices={"cut": (1, [1])})
    if suffix == ".npz":
        tr.export(prefix, prefix + suffix)
    path = Path(prefix + suffix)
    good, refused = path.read_bytes(), 0
    flips = (
        good[:at] + bytes([good[at] ^ mask]) + good[at + 1 :]
        for at in range(len(good))
        for mask in (1, 0x80, 0xFF)
    )
    for damaged in (*flips, *(good[:length] for length in range(len(good)))):
        path.write_bytes(damaged)
        for name, value in VALUES.items():
            try:
                assert bits(tr.open_checkpoint(path).read(name)) == bits(value)
            except tr.CheckpointError:
                refused += 1
    assert refused >= 3 * len(good)


def edited(edit):
    return lambda prefix: tables.edit_row(prefix + ".index", b"w", "BundleEntry", edit)


def claim(count):
    def edit(entry):
        entry.shape.dim[0].size, entry.size = count, 4 * count

    return edited(edit)


def with_block(block, kind=0):
    return lambda prefix: Path(prefix + ".index").write_bytes(
        tables.table_around(block(), kind=kind)
    )


def many_entries(prefix):
    rows = {b"%07d" % number: b"" for number in range(limits.MAX_ENTRIES + 1)}
    Path(prefix + ".index").write_bytes(build_table(rows))


def huge(name):
    def make(prefix):
        with open(os.path.join(os.path.dirname(prefix), name), "ab") as file:
            file.truncate(8 << 30)

    return make


HOSTILE = {
    "truncated": claim(1 << 40),
    "element count": claim(1 << 60),
    "rank": edited(lambda entry: [entry.shape.dim.add(size=1) for _ in range(40)]),
    "length of a name": with_block(lambda: tables.plain_block([(b"x" * 20_000, b"")])),
    "block's size": with_block(lambda: varint.encode(4 << 30) + b"\0x", kind=1),
    "number of entries": many_entries,
    "size in bytes": huge("m.index"),
    "over the limit": huge("names.txt"),
}
REFUSE = """
import resource, sys, time
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
import tf1_restore as tr
start = time.perf_counter()
try:
    tr.open_checkpoint(sys.argv[1] + "/m").read("w")
    tr.plan_restore({}, {}, rename_file=sys.argv[1] + "/names.txt")
except tr.CheckpointError as error:
    print(time.perf_counter() - start, error)
"""


def refusal(directory, kind):
    """The seconds that it took, and the message. The benchmarks report the seconds."""
    HOSTILE[kind](tr.write_checkpoint(f"{directory}/m", floats(w=(2,))))
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", REFUSE, str(directory)]
    return subprocess.check_output(command, cwd=ROOT, env=environment, text=True).split(" ", 1)


@pytest.mark.parametrize("kind", HOSTILE)
def test_declared_sizes_are_refused_under_a_1_gb_cap(tmp_path, kind):
    assert kind in refusal(tmp_path, kind)[1]


@pytest.mark.parametrize("v1", [False, True])
def test_a_checkpoint_replaced_or_deleted_after_opening(tmp_path, v1):
    checkpoint = tr.open_checkpoint(save(tmp_path / "m", floats(0, w=(2,)), v1))
    save(tmp_path / "m", floats(1, w=(2,)), v1)
    with pytest.raises(tr.CheckpointError, match="replaced"):
        checkpoint.read("w")
    for path in list(tmp_path.iterdir()):
        path.unlink()
    with pytest.raises(tr.CheckpointError, match="deleted|No such file"):
        checkpoint.read("w")


def test_a_file_without_checksums_written_over_in_place_during_a_read(tmp_path):
    old, new = tmp_path / "old.safetensors", tmp_path / "new.safetensors"
    for seed, path in enumerate((old, new)):
        tr.export(floats(seed, w=(3 * CHUNK_ELEMENTS,)), path)
    os.utime(old, (0, 0))  # the clock of a file system is coarse
    with pytest.raises(tr.CheckpointError, match="replaced"):
        for _ in open_source(old).chunks("w"):
            old.write_bytes(new.read_bytes())


def test_a_v1_file_lists_from_its_first_block_alone(tmp_path):
    path = Path(save(tmp_path / "m", floats(a=(70_000,), b=(70_000,)), v1=True))
    data = path.read_bytes()
    path.write_bytes(data[:300_000] + bytes(200_000) + data[500_000:])
    checkpoint = tr.open_checkpoint(path)
    assert list(checkpoint.index) == ["a", "b"]
    with pytest.raises(tr.CheckpointError, match="checksum"):
        checkpoint.read("b")


@pytest.mark.parametrize("v1", [False, True])
@pytest.mark.parametrize(
    ("version", "readable"),
    [
        ({"min_consumer": 2}, False),
        ({"bad_consumers": [1]}, False),
        ({"producer": 9, "min_consumer": 1, "bad_consumers": [2]}, True),
    ],
)
def test_a_newer_format_is_refused_where_tensorflow_refuses_it(tmp_path, v1, version, readable):
    def edit(message):
        stated = message.meta.version if v1 else message.version
        stated.MergeFrom(type(stated)(**version))

    prefix = save(tmp_path / "m", VALUES, v1=v1)
    tables.edit_row(
        prefix + ("" if v1 else ".index"), b"", "V1Record" if v1 else "BundleHeader", edit
    )
    if readable:
        assert bits(tr.open_checkpoint(prefix).read("w")) == bits(load(prefix)["w"])
        return
    with pytest.raises(tr.CheckpointError, match="newer format"):
        tr.open_checkpoint(prefix)
    with pytest.raises((tf.errors.OpError, ValueError), match="Please upgrade TensorFlow"):
        load(prefix)
