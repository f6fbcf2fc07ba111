"""Real Keras writes, and we restore into a second model, which must then compute the same."""

import logging

import h5py
import numpy as np
import pytest

import tf1_restore as tr
from tests.eager.conftest import eagerly, keras  # noqa: F401
from tests.support.counting import bytes_read
from tests.support.stock import TF1

# ruff: noqa: F811
X = np.random.RandomState(0).rand(2, 4, 4, 3).astype("float32")


def build(keras):
    layers = keras.layers
    x = keras.Input([4, 4, 3])
    y = layers.Conv2D(3, 1, name="zeta")(x)
    y = layers.BatchNormalization(name="norm")(y)
    y = layers.SeparableConv2D(3, 1, use_bias=False, name="split")(y)
    y = layers.LSTM(3, name="memory")(layers.Reshape([16, 3])(y))
    inner = keras.Sequential([layers.Dense(3, name=f"d{n}") for n in (10, 2)], name="inner")
    return keras.Model(x, layers.Dense(2, name="alpha")(inner(y)))


def save(keras, directory, name):
    if TF1 and name in ("m.keras", "m.weights.h5"):
        pytest.skip("Keras had no such format yet")
    if name == "weights.h5" and getattr(keras, "__version__", "") >= "3":
        pytest.skip("Keras 3 no longer writes it")
    model = build(keras)
    model.compile("adam", "mse")
    model.train_on_batch(X, np.ones((2, 2), "float32"))
    (model.save_weights if "weights" in name else model.save)(str(directory / name))
    return model, directory / name


@pytest.mark.parametrize("name", ["m.h5", "weights.h5", "m.keras", "m.weights.h5"])
def test_by_layer_and_weight_name(keras, tmp_path, name):
    saved, path = save(keras, tmp_path, name)
    # Keras 2 records no names in a .weights.h5, so there only the order tells.
    is_nameless = name == "m.weights.h5" and getattr(keras, "__version__", "") < "3"
    model = build(keras)
    tr.restore_into(model, path, pair_by="order" if is_nameless else "names")
    np.testing.assert_array_equal(model(X), saved(X))
    tensors = tr.list_tensors(path)
    assert sum(each.role != "optimizer" for each in tensors) == len(saved.weights)
    assert name == "weights.h5" or len(tensors) > 2 * len(saved.trainable_weights)
    if not is_nameless:
        first = ["zeta/kernel", "zeta/bias", "norm/gamma", "norm/beta", "norm/moving_mean"]
        state = {each.name for each in tensors if each.role == "optimizer"}
        assert [key for key in tr.open_checkpoint(path).index if key not in state][:5] == first


def test_nothing_is_read_from_another_file(tmp_path, caplog):
    (tmp_path / "secret").write_bytes(b"\1" * 4)
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["w"] = [1.0]
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["own"] = [2.0]
        file["linked"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "w")
        file["soft"] = h5py.SoftLink("/linked")
        file.create_dataset("raw", [4], "u1", external=[(str(tmp_path / "secret"), 0, 4)])
        layout = h5py.VirtualLayout((1,), "f8")
        layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "w", (1,))
        file.create_virtual_dataset("virtual", layout)
        file["loop"] = file["/"]
    with caplog.at_level(logging.INFO, "tf1_restore"):
        assert list(tr.open_checkpoint(tmp_path / "m.h5").index) == ["own"]
    assert "never followed: linked, raw, soft, virtual" in caplog.text


def test_a_size_that_the_file_cannot_hold_is_not_allocated(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.create_dataset("w", (1 << 20, 1 << 20), "f4", chunks=(4, 4))
    with pytest.raises(tr.CheckpointError, match="the size of w"):
        tr.open_checkpoint(tmp_path / "m.h5").read("w")


def test_listing_reads_no_tensor_and_a_tensor_reads_no_other(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["large"], file["small"] = np.ones(1 << 22), [3.0]
    tr.list_tensors(tmp_path / "m.h5")  # imports its modules
    with bytes_read() as read:
        checkpoint = tr.open_checkpoint(tmp_path / "m.h5")
        assert len(tr.list_tensors(checkpoint)) == 2 and checkpoint.read("small") == [3]
    assert read() < 1 << 20
    with bytes_read() as read:
        checkpoint.read("large")
    assert read() > 1 << 25


def test_however_a_dataset_is_stored_it_reads_as_h5py_reads_it(tmp_path):
    values = np.arange(-6, 6).reshape(3, 4)
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(4)
    with h5py.File(tmp_path / "m.h5", "w", userblock_size=512) as file:
        file.update(plain=values, big=values.astype(">f4"), flags=values > 0, scalar=np.float16(3))
        file.update(complex=values * 1j, empty=values[:0], text=np.array([b"a", b"bc"]))
        file.create_dataset("packed", data=values, compression="gzip")
        file.create_dataset("unwritten", [2], "f4", fillvalue=7)
        h5py.h5d.create(file.id, b"shifted", twelve_bits, h5py.h5s.create_simple((3, 4)))
        file["shifted"][...] = values
    checkpoint = tr.open_checkpoint(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "r") as file:
        assert len(file) == 10
        for name, dataset in file.items():
            assert checkpoint.read(name).tolist() == dataset[()].tolist(), name


def test_half_a_download(keras, tmp_path):
    _, path = save(keras, tmp_path, "m.h5")
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(tr.CheckpointError, match="truncated"):
        tr.open_checkpoint(path)


def with_parts(keras, named):
    def layer(kind, *arguments, **more):
        return getattr(keras.layers, kind)(*arguments, name=f"my_{kind}" if named else None, **more)

    x = keras.Input([16, 3])
    y = layer("Bidirectional", layer("LSTM", 2, return_sequences=True))(x)
    return keras.Model(x, layer("MultiHeadAttention", 2, 2)(y, y))


@pytest.mark.skipif(TF1, reason="Keras had no such format yet")
@pytest.mark.parametrize(
    ("name", "pair_by"), [("m.keras", "names"), ("m.keras", "order"), ("m.weights.h5", "order")]
)
def test_the_parts_of_a_layer_do_not_trade_places(keras, tmp_path, name, pair_by):
    saved, model = (with_parts(keras, pair_by == "names") for _ in range(2))
    (saved.save_weights if "weights" in name else saved.save)(str(tmp_path / name))
    tr.restore_into(model, tmp_path / name, pair_by=pair_by)
    np.testing.assert_array_equal(model(X.reshape(2, 16, 3)), saved(X.reshape(2, 16, 3)))


@pytest.mark.skipif(TF1, reason="Keras had no such format yet")
def test_a_layers_class_decides_its_axes_in_pytorch(keras, tmp_path):
    layers = [keras.Input([4, 4, 3]), keras.layers.DepthwiseConv2D(2, name="dw")]
    keras.Sequential(layers).save(str(tmp_path / "m.keras"))
    tr.export(tmp_path / "m.keras", tmp_path / "w.npz", layout="torch")
    assert np.load(tmp_path / "w.npz")["dw.weight"].shape == (3, 1, 2, 2)
    with_parts(keras, named=True).save(str(tmp_path / "heads.keras"))
    with pytest.raises(tr.PlanError, match="one for each head"):
        tr.export(tmp_path / "heads.keras", tmp_path / "heads.npz", layout="torch")


def test_names_that_the_file_does_not_record_are_not_trusted(tmp_path):
    with h5py.File(tmp_path / "m.weights.h5", "w") as file:
        file["layers/dense/vars/0"] = file["layers/dense_1/vars/0"] = np.ones((2, 2))
    target = dict.fromkeys(["dense_1/kernel", "dense/kernel"], np.ones((2, 2)))
    (problem,) = tr.plan_restore(tmp_path / "m.weights.h5", target).problems
    assert problem.kind == "swapped" and 'pair_by="order"' in problem.fix
    by_order = tr.plan_restore(tmp_path / "m.weights.h5", target, pair_by="order")
    assert by_order.origins["dense_1/kernel"] == "dense/kernel" and not by_order.problems
    in_order = tr.plan_restore(tmp_path / "m.weights.h5", dict(sorted(target.items())))
    assert not in_order.problems and not in_order.warnings
