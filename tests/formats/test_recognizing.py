"""What a path turns out to be: real downloads, shards, folders, and files of no known format."""

import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import tf1_restore as tr
from tests.formats.test_archives import read_all
from tests.formats.test_pytorch import GOLDEN
from tests.support.places import CORPUS, corpus
from tests.support.stock import assert_same, floats

DOWNLOADS = (
    "h5_mini_xception h5_dtln_weights torch_facenet_pnet torch_sci_zip npy_facenet_det1 "
    "npy_mtcnn_pnet"
).split()
VALUES = floats(a=(2,), b=(3,), c=(1, 2))


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_real_file_gives_its_digests(name):
    folder = corpus(name)
    expected = json.loads((CORPUS / "expected_more.json").read_text())[name]
    checkpoint = tr.open_checkpoint(folder / expected["file"])
    weights = [each.name for each in tr.list_tensors(checkpoint) if each.role != "optimizer"]
    digests = [hashlib.sha256(checkpoint.read(each).tobytes()).hexdigest()[:16] for each in weights]
    assert sorted(digests) == expected["digests"]
    assert tr.open_checkpoint(folder).prefix == checkpoint.prefix


def test_no_framework_is_imported(tmp_path):
    import h5py

    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["w"] = [1.0]
    code = (
        "import sys, tf1_restore as tr; [tr.check(path) for path in sys.argv[1:]];"
        "print({'tensorflow', 'torch', 'keras'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, str(tmp_path / "m.h5"), str(GOLDEN / "zip.pth")]
    assert subprocess.check_output(command).strip() == b"set()"


def shard(directory, **homes):
    save_file({"a": VALUES["a"], "c": VALUES["c"]}, str(directory / "model-1.safetensors"))
    save_file({"b": VALUES["b"]}, str(directory / "model-2.safetensors"))
    homes = homes or {name: f"model-{n}.safetensors" for name, n in zip("abc", "121")}
    path = directory / "model.safetensors.index.json"
    path.write_text(json.dumps({"weight_map": homes}))
    return path


def test_an_index_and_its_folder_give_every_shard(tmp_path):
    assert_same(read_all(shard(tmp_path)), VALUES)
    assert_same(read_all(tmp_path), VALUES)


@pytest.mark.parametrize(
    ("home", "message"),
    [
        ("model-3.safetensors", "model-3.safetensors is missing"),
        ("model-2.safetensors", "different models"),
        ("../model-1.safetensors", "does not lie beside it"),
        (1, "no readable weight_map"),
    ],
)
def test_an_index_that_does_not_fit_its_shards(tmp_path, home, message):
    with pytest.raises(tr.CheckpointError, match=message):
        read_all(shard(tmp_path, a=home))


@pytest.mark.parametrize("name", ["m.bin", "m.onnx", "m.pth", "m.h5", "m.pkl", "m.npy", "m"])
def test_a_file_of_no_known_format_is_called_that(tmp_path, name):
    (tmp_path / name).write_bytes(b"\x08\x07\x12" + np.random.RandomState(0).bytes(5000))
    with pytest.raises(tr.CheckpointError, match="no known format") as raised:
        read_all(tmp_path / name)
    assert "truncated" not in str(raised.value)


@pytest.mark.parametrize("name", ["m.pth", "m.h5", "m.pkl", "m.tar.gz", "m.safetensors.index.json"])
def test_a_pointer_in_the_place_of_a_download(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\n")
    with pytest.raises(tr.CheckpointError, match="git lfs pull"):
        read_all(tmp_path / name)
