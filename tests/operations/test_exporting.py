import ast
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tf1_restore as tr
from tests.storage.test_reading import read_all
from tests.support.places import corpus
from tests.support.stock import assert_same, bits, declare, floats, live, random_array, save, tf
from tf1_restore.storage.formats import text_export

PLAIN = ["float16", "float32", "float64", "int8", "int64", "uint64", "bool"]


def samples(dtypes):
    random = np.random.RandomState(0)
    return {
        f"a/{d}_{n}": random_array(random, d, s)
        for d in dtypes
        for n, s in enumerate([(), (0, 2), (3, 2, 5)])
    }


def test_npz_both_ways(tmp_path):
    values = samples([*PLAIN, "complex64"])
    tr.export(save(tmp_path / "m", values), tmp_path / "ours.npz")
    assert_same(dict(np.load(tmp_path / "ours.npz")), values)
    odd = {
        "f": np.asfortranarray(values["a/float32_2"]),
        "big": np.array([1, 2], ">i4"),
        "text": np.array(["é"]),
    }
    np.savez_compressed(tmp_path / "theirs.npz", **values, **odd)
    expected = {**values, **odd, "big": np.int32([1, 2]), "text": np.array(["é".encode()], object)}
    assert_same(read_all(tmp_path / "theirs.npz"), expected)
    assert not tr.diff(tmp_path / "theirs.npz", expected)


def test_a_pickle_is_never_loaded(tmp_path, monkeypatch):
    np.savez(tmp_path / "p.npz", w=np.ones(1), evil=np.array([{}], object))
    monkeypatch.setattr(pickle, "load", pytest.fail)
    checkpoint = tr.open_checkpoint(tmp_path / "p.npz")
    assert checkpoint.read("w") == 1
    with pytest.raises(tr.CheckpointError, match="evil.*pickle"):
        checkpoint.read("evil")


def test_safetensors_both_ways(tmp_path, session):
    values = samples(PLAIN)
    tr.export(save(tmp_path / "m", values), tmp_path / "ours.safetensors")
    assert_same(safetensors.numpy.load_file(str(tmp_path / "ours.safetensors")), values)
    safetensors.numpy.save_file(values, str(tmp_path / "theirs.safetensors"), {"note": "x"})
    assert_same(read_all(tmp_path / "theirs.safetensors"), values)
    half = samples(["bfloat16"])
    tr.export(half, tmp_path / "half.safetensors")
    for name, value in half.items():
        tf.get_variable(name, initializer=tf.zeros(value.shape, tf.bfloat16))
    tr.restore(session, tmp_path / "half.safetensors")
    assert_same(live(session), half)


@pytest.mark.parametrize("chunk", [4, 12, 1000])
def test_json_and_text_read_back_exactly(tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(text_export, "CHUNK_ELEMENTS", chunk)
    values = samples([*PLAIN, "complex64", "string"])
    for name in ("o.json", "o.txt"):
        tr.export(values, tmp_path / name)
    lines = (tmp_path / "o.txt").read_text().splitlines()
    text = {
        head.split(" ")[0]: ast.literal_eval(body) for head, body in zip(lines[::2], lines[1::2])
    }
    assert (
        text == {name: value.tolist() for name, value in values.items()}
        and "a/bool_2 [3, 2, 5]" in lines
    )
    for name, row in json.loads((tmp_path / "o.json").read_text()).items():
        if row["dtype"] == "string":
            strings = np.array(row["values"], object).ravel()
            assert [s.encode("utf-8", "surrogateescape") for s in strings] == list(
                values[name].ravel()
            )
        else:
            flat = np.array(row["values"], row["dtype"].replace("complex64", "float32")).ravel()
            assert bits(flat.view(row["dtype"]).reshape(row["shape"])) == bits(values[name])


@pytest.mark.parametrize(
    ("name", "value", "output"),
    [
        ("text", np.array([b"a"], object), "o.safetensors"),
        ("text", np.array([b"a\0"], object), "o.npz"),
        ("half", samples(["bfloat16"])["a/bfloat16_2"], "o.npz"),
        ("a/../../escape", np.ones(1), "o.npz"),
        ("/root", np.ones(1), "o.npz"),
        ("__metadata__", np.ones(1), "o.safetensors"),
    ],
)
def test_what_a_format_cannot_hold_is_named_and_leaves_no_file(tmp_path, name, value, output):
    with pytest.raises(tr.Error, match=name):
        tr.export({"fine": np.ones(1), name: value}, tmp_path / output)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", [".npz", ".safetensors", ".json", ".txt"])
def test_a_failed_export_leaves_the_old_file(tmp_path, extension):
    prefix, output = (
        save(tmp_path / "m", floats(a=(9,), b=(9,))),
        tmp_path / "out" / f"o{extension}",
    )
    tr.export(prefix, output)
    before, data = output.read_bytes(), Path(prefix + ".data-00000-of-00001")
    data.write_bytes(data.read_bytes()[:-1] + b"\0")
    with pytest.raises(tr.CheckpointError, match="b is damaged"):
        tr.export(prefix, output, overwrite=True)
    assert list(output.parent.iterdir()) == [output] and output.read_bytes() == before


def test_an_export_never_replaces_its_input(tmp_path):
    np.savez(tmp_path / "a.npz", w=1, v=2)
    with pytest.raises(tr.CheckpointError, match="is an input"):
        tr.export(tmp_path / "a.npz", tmp_path / "a.npz", include="w", overwrite=True)


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_a_frozen_graphs_constants(tmp_path, graph, name):
    values = samples([*PLAIN, "complex128", "string"])
    for key, value in values.items():
        tf.constant(value, tf.string if "string" in key else None, name=key)
    tf.constant(7.0, shape=[2, 2], name="splat")
    tf.io.write_graph(graph, str(tmp_path), name, as_text=name.endswith("txt"))
    assert_same(read_all(tmp_path / name), {**values, "splat": np.full((2, 2), 7, "float32")})
    declare(floats(w=(1,)))
    tf.io.write_graph(graph, str(tmp_path), name, as_text=name.endswith("txt"))
    with pytest.raises(tr.CheckpointError, match="not frozen"):
        read_all(tmp_path / name)


def test_a_real_frozen_graph_holds_its_checkpoints_weights():
    folder = corpus("cifar_with_frozen")
    assert tr.diff(folder, folder / "frozen_model.pb").same == ("W1", "Wconv1", "bconv1")


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"include": "a"}, "a/b a/w"),
        ({"exclude": "a"}, "z/w"),
        ({"include": "a", "exclude": "b"}, "a/w"),
    ],
)
def test_only_what_the_filters_take_is_exported(tmp_path, filters, expected):
    values = floats(a__w=(2,), a__b=(1,), z__w=(2,))
    assert (
        tr.export(save(tmp_path / "m", values), tmp_path / "o.npz", **filters) == expected.split()
    )
    with np.load(tmp_path / "o.npz") as written:
        assert_same(written, {name: values[name] for name in expected.split()})
