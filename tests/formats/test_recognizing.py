"""What a path turns out to be: real downloads, shards, folders, and files of no known format."""

import contextlib
import hashlib
import io
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import tf1_restore as tr
from tests.formats.test_archives import pack, read_all
from tests.formats.test_pytorch import GOLDEN
from tests.support.counting import peak_bytes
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


def test_an_index_of_a_variant_and_a_whole_file_beside_an_index(tmp_path):
    shard(tmp_path).rename(tmp_path / "model.safetensors.index.fp16.json")
    assert_same(read_all(tmp_path), VALUES)
    save_file(VALUES, str(tmp_path / "model.safetensors"))
    with pytest.raises(tr.CheckpointError, match="model.safetensors, model.safetensors.index"):
        read_all(tmp_path)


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


def test_a_folder_stands_for_its_model_and_not_for_the_trainers_state(tmp_path):
    for name in ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state_0.pth"):
        shutil.copy(GOLDEN / "zip.pth", tmp_path / name)
    save_file(VALUES, str(tmp_path / "model.safetensors"))
    assert_same(read_all(tmp_path), VALUES)


@pytest.mark.parametrize("name", ["epoch=3-step=40.ckpt", "best.pth.tar"])
def test_a_folder_with_one_file_that_only_its_bytes_give_away(tmp_path, name):
    (tmp_path / "LICENSE").write_text("Free")
    shutil.copy(GOLDEN / "zip.pth", tmp_path / name)
    assert tr.open_checkpoint(tmp_path).prefix == str(tmp_path / name)
    shutil.copy(GOLDEN / "zip.pth", tmp_path / "last.ckpt")
    with pytest.raises(tr.CheckpointError, match=f"{name}, last.ckpt"):
        tr.open_checkpoint(tmp_path)


def test_a_stable_baselines_zip(tmp_path):
    parameters = io.BytesIO()
    np.savez(parameters, **{"model/pi/w:0": VALUES["c"]})
    members = {"data": "{}", "parameters": parameters.getvalue(), "parameter_list": "[]"}
    plan = tr.plan_restore(pack(tmp_path / "ppo.zip", members), {"model/pi/w": VALUES["c"]})
    assert plan.restored == ("model/pi/w",)
    assert_same(read_all(tmp_path / "ppo.zip"), {"model/pi/w:0": VALUES["c"]})


def test_no_flipped_bit_in_the_directory_of_an_npz_goes_unnoticed(tmp_path):
    np.savez(tmp_path / "m.npz", **VALUES)
    data = (tmp_path / "m.npz").read_bytes()
    for bit in range(data.index(b"PK\1\2") * 8, len(data) * 8):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        (tmp_path / "m.npz").write_bytes(flipped)
        with contextlib.suppress(tr.CheckpointError):
            assert_same(read_all(tmp_path / "m.npz"), VALUES)


@pytest.mark.parametrize("name", ["zip.pth", "old.pth"])
def test_two_saves_into_one_file_are_not_taken_for_one(tmp_path, name):
    (tmp_path / name).write_bytes((GOLDEN / name).read_bytes() * 2)
    with pytest.raises(tr.CheckpointError, match="two saves"):
        read_all(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "head", "kind"),
    [("m.bin", b"GGUF", "GGUF"), ("m.tflite", b"\0\0\0\0TFL3", "Lite"), ("m.zip", b"Rar!", "RAR")],
)
def test_a_format_that_has_no_reader_is_named(tmp_path, name, head, kind):
    (tmp_path / name).write_bytes(head + bytes(range(200)))
    with pytest.raises(tr.CheckpointError, match=f"{kind} .*does not read"):
        read_all(tmp_path / name)


def large_files(directory, large):
    import h5py

    np.savez(directory / "m.npz", w=large)
    np.save(directory / "m.npy", large)
    (directory / "m.pkl").write_bytes(pickle.dumps({"w": large}, 4))
    for name, options in (("m.h5", {}), ("packed.h5", {"compression": "lzf"})):
        with h5py.File(directory / name, "w") as file:
            file.create_dataset("w", data=large, **options)
    return sorted(directory.iterdir())


def test_a_tensor_is_read_in_one_copy_and_checked_in_less(tmp_path):
    large = np.arange(1 << 24, dtype="float32").reshape(64, -1)
    for path in large_files(tmp_path, large):
        assert peak_bytes(lambda path=path: tr.check(path)) < large.nbytes / 2, path
        assert not tr.diff(path, {"m" if path.suffix == ".npy" else "w": large}).changed
        if path.name != "packed.h5":
            assert peak_bytes(lambda path=path: read_all(path)) < large.nbytes * 1.5, path
