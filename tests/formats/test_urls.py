"""Every format through `tf.io.gfile`, whose files can do less than Python's own."""

import json
import pickle
import shutil

import numpy as np
import pytest

import tf1_restore as tr
from tests.formats.test_archives import checkpoint_files, pack, read_all
from tests.formats.test_pytorch import GOLDEN
from tests.formats.test_recognizing import VALUES, shard
from tests.storage.test_round_trips import write
from tests.support.stock import assert_same, tf
from tf1_restore.storage.formats.registry import FORMATS, format_of

ARCHIVES = ["m.tar.gz", "m.tar", "m.zip", "m.tar.bz2", "m.tar.xz"]
NAMES = [
    *("m.npz", "m.safetensors", "model.safetensors.index.json", "m.h5", "m.keras", "packed.keras"),
    *("zip.pth", "old.pth", "tar.pth", "m.npy", "m.pkl", "m.pb", "m.weights.json", *ARCHIVES),
]


@pytest.fixture(params=NAMES)
def path(request, tmp_path, session):
    path = tmp_path / request.param
    if path.suffix == ".pth":
        shutil.copy(GOLDEN / path.name, path)
    elif path.name in ARCHIVES:
        pack(path, checkpoint_files(tmp_path))
    elif path.name == "m.weights.json":
        write(tmp_path / "m.h5")
        path.write_text(json.dumps({"weight_map": {"/vars": "m.h5"}}))
    elif path.suffix == ".json":
        shard(tmp_path)
    elif path.suffix == ".safetensors":
        tr.export(VALUES, path)
    elif path.suffix == ".npy":
        np.save(path, VALUES)
    elif path.suffix == ".pkl":
        path.write_bytes(pickle.dumps(VALUES))
    elif path.suffix == ".pb":
        tf.identity(tf.placeholder(tf.float32, [2]) * tf.constant(VALUES["a"], name="a"), "y")
        path.write_bytes(session.graph.as_graph_def().SerializeToString())
    else:
        write(path)
    return path


def test_each_reader_has_a_sample():
    assert set(map(format_of, NAMES)) == {row for row in FORMATS.values() if row.reads}


def test_a_url_gives_what_the_disk_gives(path):
    expected = read_all(path)
    assert expected
    assert_same(read_all(f"file://{path}"), expected)


def test_a_cut_file_gets_the_message_that_it_gets_on_the_disk(path):
    data = path.read_bytes()
    for size in (10, len(data) // 20, len(data) // 7):  # most of a small tar is padding
        path.write_bytes(data[:size])
        with pytest.raises(tr.CheckpointError) as local:
            read_all(path)
        with pytest.raises(tr.CheckpointError) as remote:
            read_all(f"file://{path}")
        assert str(remote.value).replace("file://", "") == str(local.value)
