import collections
import logging
import os
import pickle
import sys

import joblib
import numpy as np
import pytest

import tf1_restore as tr
from tests.formats.test_archives import read_all
from tests.formats.test_pytorch import GOLDEN
from tests.support.stock import assert_same

W = np.arange(6, dtype="float32").reshape(2, 3)
NESTED = {
    "conv1": collections.OrderedDict(weights=np.asfortranarray(W), biases=W[0].astype(">f8")),
    "fc": [W[:, ::2], np.int64(4)],
    "note": "trained twice",
}
FLAT = {
    "conv1/weights": W,
    "conv1/biases": W[0].astype("f8"),
    "fc/0": W[:, ::2],
    "fc/1": np.int64(4),
}
# {"caf\xc3\xa9": np.float32([1, -2])}, as Python 2 spells it under its default protocol.
PYTHON_2 = (
    b"(dp0\nS'caf\\xc3\\xa9'\np1\ncnumpy.core.multiarray\n_reconstruct\np2\n(cnumpy\nndarray\np3\n"
    b"(I0\ntp4\nS'b'\np5\ntp6\nRp7\n(I1\n(I2\ntp8\ncnumpy\ndtype\np9\n(S'f4'\np10\nI0\nI1\ntp11\n"
    b"Rp12\n(I3\nS'<'\np13\nNNNI-1\nI-1\nI0\ntp14\nbI00\n"
    b"S'\\x00\\x00\\x80?\\x00\\x00\\x00\\xc0'\np15\ntp16\nbs."
)


class Runs:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol(tmp_path, protocol):
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(NESTED, protocol))
    assert_same(read_all(tmp_path / "w.pkl"), FLAT)


def test_an_npy_with_a_dict_or_with_one_array(tmp_path):
    np.save(tmp_path / "vgg16.npy", NESTED)
    assert_same(read_all(tmp_path / "vgg16.npy"), FLAT)
    np.save(tmp_path / "glove.npy", W.T)
    assert_same(read_all(tmp_path / "glove.npy"), {"glove": W.T})


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_python_2(tmp_path, newline):
    assert pickle.loads(PYTHON_2, encoding="bytes")["café".encode()].tolist() == [1, -2]
    (tmp_path / "w.pkl").write_bytes(PYTHON_2.replace(b"\n", newline))
    assert_same(read_all(tmp_path / "w.pkl"), {"café": np.float32([1, -2])})


def test_a_nested_dict_in_memory():
    assert tr.plan_restore({"a": {"b": {"w": W}}}, {"a/b/w": W}).restored == ("a/b/w",)
    with pytest.raises(tr.Error, match="two are called a/w"):
        tr.list_tensors({"a": {"w": W}, "a/w": W})


@pytest.mark.parametrize("ending", [".pkl", ".npy"])
def test_a_call_is_never_made_and_is_left_out_by_name(tmp_path, caplog, ending):
    caplog.set_level(logging.INFO, "tf1_restore")
    path, contents = (
        tmp_path / f"w{ending}",
        {"w": W, "x": Runs(os.mkdir, (str(tmp_path / "ran"),))},
    )
    np.save(path, contents) if ending == ".npy" else path.write_bytes(pickle.dumps(contents))
    assert list(read_all(path)) == ["w"] and not (tmp_path / "ran").exists()
    assert "left out" in caplog.text and "x (posix.mkdir)" in caplog.text


def test_a_module_is_never_imported(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "tf1_restore")
    (tmp_path / "planted.py").write_text("Thing = dict")
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "w.pkl").write_bytes(b"cplanted\nThing\n)R.")
    with pytest.raises(tr.CheckpointError, match="planted.Thing"):
        read_all(tmp_path / "w.pkl")
    data = (GOLDEN / "old.pth").read_bytes()
    (tmp_path / "w.pth").write_bytes(data.replace(b"torch._utils\n_rebuild_p", b"planted\nThing#"))
    assert "net/parameter" not in read_all(tmp_path / "w.pth") and "planted.Thing" in caplog.text
    assert "planted" not in sys.modules and "torch" not in sys.modules


def looping():
    loop = {"w": W}
    loop["self"] = loop
    return pickle.dumps(loop)


def doubling():
    level = [np.dtype]
    for _ in range(30):
        level = [level, level]
    return pickle.dumps(level)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x80\x04\x8e" + (1 << 60).to_bytes(8, "little"), "truncated"),
        (pickle.dumps({"w": W}, 2).replace(b"K\x02K\x03", b"J\xff\xff\xff\x7fK\x03"), "its shape"),
        (looping(), "nesting"),
        (doubling(), "entries|too many"),
        (b"}" + b")" + b"\x85" * 200_000 + b"Ns.", "no name"),
        (pickle.dumps({"a": 1}), "no tensors"),
    ],
    ids=["length", "shape", "loop", "doubling", "deep key", "nothing"],
)
def test_a_small_file_cannot_claim_much(tmp_path, data, message):
    (tmp_path / "w.pkl").write_bytes(data)
    with pytest.raises(tr.CheckpointError, match=message):
        read_all(tmp_path / "w.pkl")


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("rows", [2, 20_000])
def test_an_array_in_any_order_of_its_axes(tmp_path, protocol, rows):
    cube = np.arange(rows * 60, dtype="float32").reshape(rows, 3, 4, 5)
    orders = [(0, 1, 2, 3), (3, 2, 1, 0), (1, 2, 0, 3), (2, 0, 3, 1)]
    arrays = {f"w{number}": cube.transpose(axes) for number, axes in enumerate(orders)}
    (tmp_path / "w.pkl").write_bytes(pickle.dumps(arrays, protocol))
    assert_same(read_all(tmp_path / "w.pkl"), arrays)
    assert not tr.diff(tmp_path / "w.pkl", arrays).changed


@pytest.mark.parametrize(
    ("name", "dump"), [("w.pkl", pickle.dump), ("w.npy", lambda value, file: np.save(file, value))]
)
def test_each_object_that_was_saved_into_one_file(tmp_path, name, dump):
    for objects, expected in (
        ([{"w": W}, {"w": -W}, W[0]], {"0/w": W, "1/w": -W, "2": W[0]}),
        ([{"step": 3}, {"w": W}], {"w": W}),
    ):
        with open(tmp_path / name, "wb") as file:
            for each in objects:
                dump(each, file)
        assert_same(read_all(tmp_path / name), expected)


def test_a_list_of_arrays_in_an_npz_as_tensorlayer_saves_it(tmp_path):
    params = np.empty(12, object)
    params[:] = [W * number if number % 2 else W[0] for number in range(12)]
    np.savez(tmp_path / "m.npz", params=params)
    assert_same(read_all(tmp_path / "m.npz"), {f"params/{n}": w for n, w in enumerate(params)})


@pytest.mark.parametrize("compress", [0, 3, ("gzip", 3), ("lzma", 3)])
@pytest.mark.parametrize("name", ["m.pkl", "m.joblib"])
def test_a_joblib_file_is_not_called_damaged(tmp_path, name, compress):
    joblib.dump({"w": W}, str(tmp_path / name), compress)
    with pytest.raises(tr.CheckpointError, match="joblib .*does not read|is compressed") as raised:
        read_all(tmp_path / name)
    assert "damaged" not in str(raised.value)


@pytest.mark.parametrize(
    ("maker", "message"), [(b"dnnlib.tflib.network\nNetwork", "StyleGAN"), (b"a\nB", "a.B")]
)
def test_a_pickled_model_of_another_library_is_not_sent_to_pytorch(tmp_path, maker, message):
    (tmp_path / "m.pkl").write_bytes(b"\x80\x03c" + maker + b"\n)\x81}b\x85.")
    with pytest.raises(tr.CheckpointError, match=message) as raised:
        read_all(tmp_path / "m.pkl")
    assert "torch.save" not in str(raised.value) and "damaged" not in str(raised.value)


def test_two_dumps_of_one_pickler_are_not_called_damaged(tmp_path):
    with open(tmp_path / "w.pkl", "wb") as file:
        pickler = pickle.Pickler(file)
        pickler.dump({"w": W})
        pickler.dump({"w": -W})
    with pytest.raises(tr.CheckpointError, match="dumps twice"):
        read_all(tmp_path / "w.pkl")
