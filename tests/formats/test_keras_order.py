"""A Keras file gives each value to its own layer, or is refused where it does not record which."""

import gc
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

import tf1_restore as tr
from tests.eager.conftest import eagerly, keras  # noqa: F401
from tests.support.stock import TF1

# ruff: noqa: F811
X = np.random.RandomState(0).rand(2, 4, 16).astype("float32")


def is_keras_3(keras):
    return getattr(keras, "__version__", "") >= "3"


def chain(keras, layers, name=None):
    y = x = keras.Input([4, 16])
    for layer in layers:
        y = layer(y)
    return keras.Model(x, y, name=name)


def saved(keras, model, path):
    if TF1 and path.name in ("m.keras", "m.weights.h5"):
        pytest.skip("Keras had no such format yet")
    if path.name == "weights.h5" and is_keras_3(keras):
        pytest.skip("Keras 3 no longer writes it")
    model.set_weights([np.random.rand(*each.shape) / 8 for each in model.get_weights()])
    (model.save_weights if "weights" in path.name else model.save)(str(path))
    return path


def assert_restores(source, path, model, **options):
    tr.restore_into(model, path, **options)
    np.testing.assert_allclose(model(X), source(X), rtol=1e-6)


def assert_refused(path, model):
    with pytest.raises(tr.PlanError, match="does not record their order"):
        tr.restore_into(model, path, pair_by="order")


def sharing(keras, kind):
    layers = keras.layers
    shared, rest = layers.Dense(16, name="d"), [layers.Dense(16, name=n) for n in ("fc1", "fc2")]
    wrapper = layers.TimeDistributed(shared, name="each")
    first = {
        "wrapped first": lambda: [wrapper, shared],
        "wrapped last": lambda: [shared, wrapper],
        "nested": lambda: [shared, chain(keras, [shared, layers.Dense(16, name="own")], "inner")],
    }[kind]()
    return chain(keras, first + rest)


@pytest.mark.parametrize("kind", ["wrapped first", "wrapped last", "nested"])
def test_a_shared_layer_does_not_shift_the_names(keras, tmp_path, kind):
    source = sharing(keras, kind)
    path = saved(keras, source, tmp_path / "m.keras")
    for name in ("fc1", "fc2"):
        kernel = source.get_layer(name).get_weights()[0]
        np.testing.assert_array_equal(tr.open_checkpoint(path).read(f"{name}/kernel"), kernel)
    assert_restores(source, path, sharing(keras, kind))


def dense_layers(keras, prefix, sizes=(16, 64, 16, 16, 16)):
    return [keras.layers.Dense(n, name=f"{prefix}{c}") for n, c in zip(sizes, "zyxwvutsrqponml")]


@pytest.mark.parametrize("name", ["m.weights.h5", "m.keras", "m.h5", "weights.h5"])
@pytest.mark.parametrize("sizes", [(8, 64, 8, 8), (16,) * 6 + (300, 16) * 3])
def test_the_order_is_the_models_and_not_that_of_the_bytes(keras, tmp_path, name, sizes):
    source, model = (chain(keras, dense_layers(keras, prefix, sizes)) for prefix in "ab")
    assert_restores(source, saved(keras, source, tmp_path / name), model, pair_by="order")


def mixed(keras, prefix, convolves):
    layers = keras.layers
    conv = [layers.Conv1D(16, 3, padding="same", name=f"{prefix}conv")]
    wrapped = [layers.TimeDistributed(layers.Dense(16, name=f"{prefix}in"), name=f"{prefix}each")]
    return chain(keras, dense_layers(keras, prefix, [16]) + (conv if convolves else wrapped))


def test_layers_of_two_classes_are_told_apart_by_shape_or_by_the_config(keras, tmp_path):
    source = mixed(keras, "a", True)
    path = saved(keras, source, tmp_path / "m.weights.h5")
    assert_restores(source, path, mixed(keras, "b", True), pair_by="order")
    source = mixed(keras, "a", False)
    assert_refused(saved(keras, source, path), mixed(keras, "b", False))
    path = saved(keras, source, tmp_path / "m.keras")
    assert_restores(source, path, mixed(keras, "b", False), pair_by="order")


def with_sublayers(keras, names):
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__(name="block")
            self.up = keras.layers.Dense(16, name=names[0])
            self.middle = keras.layers.Dense(16, name=names[1])
            self.down = keras.layers.Dense(16, name=names[2])

        def call(self, x):
            return self.down(self.middle(self.up(x)))

    model = chain(keras, [Block()])
    model(X)
    return model


def test_the_sublayers_of_a_users_layer_have_no_order(keras, tmp_path):
    path = saved(keras, with_sublayers(keras, "abc"), tmp_path / "m.weights.h5")
    assert_refused(path, with_sublayers(keras, "xyz"))
    if is_keras_3(keras):  # it records their names, and automatic ones are numbered in order
        source = with_sublayers(keras, [None] * 3)
        assert_restores(
            source, saved(keras, source, path), with_sublayers(keras, "xyz"), pair_by="order"
        )


@pytest.mark.parametrize("trouble", ["dict", "frozen"])
def test_a_model_that_lists_its_weights_out_of_order_gets_the_right_ones_or_none(keras, trouble):
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            first, second = (keras.layers.Dense(16, use_bias=False, name=n) for n in "qk")
            first.trainable = trouble != "frozen"
            self.parts = {"q": first, "k": second} if trouble == "dict" else [first, second]
            self.run = lambda x: second(first(x))

        def call(self, x):
            return self.run(x)

    model, source = chain(keras, [Block()]), {"z": np.eye(16, k=1), "a": np.diag(np.arange(16))}
    source = {name: value.astype("float32") for name, value in source.items()}
    if is_keras_3(keras):
        tr.restore_into(model, source, pair_by="order")
        np.testing.assert_allclose(model(X), X @ source["z"] @ source["a"], rtol=1e-5)
    else:
        assert_refused(source, model)


def test_a_model_with_a_wrapped_model_is_restored_after_it_has_run(keras):
    inner = keras.Sequential([keras.layers.Dense(16, use_bias=False, input_shape=[16])])
    model = chain(keras, [keras.layers.TimeDistributed(inner)])
    model(X)
    gc.collect()
    tr.restore_into(model, {"w": np.eye(16, dtype="float32")}, pair_by="order")
    np.testing.assert_allclose(model(X), X)


def nested(keras, prefix, frozen):
    layers = dense_layers(keras, prefix, [16, 16, 16, 4])
    layers[0].trainable = not frozen
    return chain(keras, [chain(keras, layers[:3], f"{prefix}inner"), layers[3]])


@pytest.mark.parametrize("name", ["m.weights.h5", "m.keras", "m.h5", "weights.h5"])
@pytest.mark.parametrize("target_is_frozen", [False, True])
def test_a_frozen_layer_in_a_nested_model_keeps_its_place(keras, tmp_path, name, target_is_frozen):
    source, model = nested(keras, "a", True), nested(keras, "b", target_is_frozen)
    path = saved(keras, source, tmp_path / name)
    if name == "weights.h5":
        assert_refused(path, model)
    else:
        assert_restores(source, path, model, pair_by="order")


@pytest.mark.parametrize("name", ["m.weights.h5", "m.keras"])
def test_a_weight_is_not_given_a_name_that_its_layer_may_not_have(keras, tmp_path, name):
    class Scaled(keras.layers.Layer):
        def build(self, shape):
            self.w = self.add_weight(name="w", shape=(16, 16))
            self.scale = self.add_weight(name="scale", shape=(16,))

        def call(self, x):
            return x @ self.w * self.scale

    path = saved(keras, chain(keras, [Scaled(name="scaled")]), tmp_path / name)
    assert list(tr.open_checkpoint(path).index) == ["scaled/0", "scaled/1"]
    if is_keras_3(keras):
        model = chain(keras, [keras.layers.Dense(16, use_bias=False, name="fc")])
        model.quantize("int8")
        (model.save_weights if "weights" in name else model.save)(str(path))
        assert list(tr.open_checkpoint(path).index) == ["fc/0", "fc/1"]


def test_shards_are_read_through_their_index_or_their_folder(keras, tmp_path):
    if not is_keras_3(keras):
        pytest.skip("Only Keras 3 writes shards")
    source = chain(keras, dense_layers(keras, "a"))
    source.save_weights(str(tmp_path / "m.weights.json"), max_shard_size=4100 / 2**30)
    shards = sorted(tmp_path.glob("*.h5"))
    assert len(shards) > 3
    assert_restores(source, tmp_path / "m.weights.json", chain(keras, dense_layers(keras, "a")))
    assert_restores(source, tmp_path, chain(keras, dense_layers(keras, "b")), pair_by="order")
    shards[1].unlink()
    with pytest.raises(tr.CheckpointError, match=f"{shards[1].name} is missing"):
        tr.open_checkpoint(tmp_path)


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
def test_a_zeroed_heap_of_strings_is_refused_and_does_not_hang(tmp_path, name):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["w"], file.attrs["layer_names"] = [1.0], np.array(["a", "b"], h5py.string_dtype())
        file.create_group("layers/dense/vars").attrs["name"] = "fc"
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.write(tmp_path / "m.h5", "model.weights.h5")
    data = bytearray((tmp_path / name).read_bytes())
    start = data.index(b"GCOL") + 39
    data[start : start + 64] = bytes(64)
    (tmp_path / name).write_bytes(data)
    command = [sys.executable, "-m", "tf1_restore", "ls", str(tmp_path / name)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert done.returncode == 2 and "damaged" in done.stderr
