"""`restore_into` by names: the same plan, fixes and all-or-nothing rule as `restore`."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.stock import floats, tf

VALUES = floats(fc__kernel=(3, 4), fc__bias=(4,), head__kernel=(4, 2), head__bias=(2,))
X = np.float32([[1, 2, 3]])


def two_layers(keras, classes=2):
    return [keras.layers.Dense(4, name="fc"), keras.layers.Dense(classes, name="head")]


def functional(keras, classes=2):
    x = keras.Input([3])
    first, second = two_layers(keras, classes)
    return keras.Model(x, second(first(x)), name="fc")  # a layer has that name too


def sequential(keras):
    return keras.Sequential(two_layers(keras), name="net")


def subclassed(keras):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = two_layers(keras)

        def call(self, x):
            return self.second(self.first(x))

    return Net()


def in_a_module(keras):
    class Net(tf.Module):
        def __init__(self):
            super().__init__()
            self.parts = two_layers(keras)

        def __call__(self, x):
            return self.parts[1](self.parts[0](x))

    return Net()


def expected(values=VALUES):
    hidden = X @ values["fc/kernel"] + values["fc/bias"]
    return hidden @ values["head/kernel"] + values["head/bias"]


@pytest.fixture
def ckpt(tmp_path):
    return stock.save(tmp_path / "m", {"fc/kernel/Adam": VALUES["fc/kernel"], **VALUES})


@pytest.mark.parametrize("build", [functional, sequential, subclassed, in_a_module])
def test_a_name_is_the_layers_path_without_the_models_name(keras, ckpt, build):
    model = build(keras)
    model(tf.constant(X))
    plan = tr.restore_into(model, ckpt)
    assert sorted(plan.restored) == sorted(VALUES) and not plan.warnings
    np.testing.assert_allclose(model(tf.constant(X)), expected(), 1e-5)


def test_layers_that_another_model_built_keep_their_names(keras, ckpt):
    first = subclassed(keras)
    first(tf.constant(X))
    model = keras.Sequential(first.layers, name="second")
    model(tf.constant(X))
    assert sorted(tr.restore_into(model, ckpt).restored) == sorted(VALUES)


class Layer(tf.Module):
    def __init__(self, rows, columns, name=None):
        super().__init__(name)
        self.kernel = tf.Variable(tf.zeros([rows, columns]), name="kernel")
        self.bias = tf.Variable(tf.zeros([columns]))


class Scoped(tf.Module):
    def __init__(self, *sizes, name):
        super().__init__(name)
        with self.name_scope:
            self.w = tf.Variable(tf.zeros(sizes), name="kernel")


def test_a_module_goes_by_its_scopes_or_else_its_attributes(ckpt):
    model = tf.Module(name="net")
    model.fc, model.other = Layer(3, 4), Layer(4, 2, name="head")
    assert sorted(tr.restore_into(model, ckpt).restored) == sorted(VALUES)
    assert np.array_equal(model.other.bias.numpy(), VALUES["head/bias"])
    model = tf.Module(name="net")
    with model.name_scope:
        model.parts = [Scoped(3, 4, name="fc"), Scoped(4, 2, name="head")]
    assert tr.restore_into(model, ckpt, exclude="**/bias").restored == ("fc/kernel", "head/kernel")


def test_inner_models_with_the_same_layer_names_go_by_their_own(keras):
    def tower(name):
        x = keras.Input([1])
        return keras.Model(x, keras.layers.Dense(1, use_bias=False, name="fc")(x), name=name)

    x = keras.Input([1])
    model = keras.Model(x, [tower("left")(x), tower("right")(x)])
    tr.restore_into(
        model, {"left/fc/kernel": np.float32([[2]]), "right/fc/kernel": np.float32([[3]])}
    )
    assert [each.numpy().item() for each in model(tf.ones([1, 1]))] == [2, 3]


def test_a_list_and_a_mapping(ckpt):
    named = tf.Variable(tf.zeros([4]), name="fc/bias")
    assert tr.restore_into([named], ckpt).restored == ("fc/bias",)
    unnamed = [tf.Variable(tf.zeros([size])) for size in (4, 2)]
    with pytest.raises(tr.UsageError, match="Several variables are called Variable.*mapping"):
        tr.restore_into(unnamed, ckpt)
    tr.restore_into(dict(zip(["fc/bias", "head/bias"], unnamed)), ckpt)
    assert np.array_equal(unnamed[1].numpy(), VALUES["head/bias"])


def test_an_error_has_the_fix_and_changes_nothing(tmp_path, keras, ckpt):
    model = functional(keras, classes=5)
    before = model.get_weights()
    with pytest.raises(tr.PlanError, match="exclude=.*head"):
        tr.restore_into(model, ckpt)
    data = tmp_path / "m.data-00000-of-00001"
    whole = data.read_bytes()
    data.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(tr.CheckpointError, match="head/bias"):
        tr.restore_into(model, ckpt, overlap="head")
    assert all(map(np.array_equal, before, model.get_weights()))
    data.write_bytes(whole)
    tr.restore_into(model, ckpt, overlap="head")
    joined = np.concatenate([VALUES["head/kernel"], before[2][:, 2:]], 1)
    assert np.array_equal(model.get_weights()[2], joined)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int64", "bool", "string"])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_every_kind_of_value(tmp_path, dtype, shape):
    old, new = (stock.random_array(np.random.RandomState(n), dtype, shape) for n in (1, 2))
    variable = tf.Variable(old, name="v")
    tr.restore_into([variable], stock.save(tmp_path / "m", {"v": new}))
    assert stock.bits(variable.numpy()) == stock.bits(new)


def test_what_is_not_built_is_refused_if_the_source_holds_it(keras, ckpt):
    model = subclassed(keras)
    with pytest.raises(tr.UsageError, match="is not built.*Call it once"):
        tr.restore_into(model, ckpt)
    model = in_a_module(keras)
    model.parts[0](tf.constant(X))
    with pytest.raises(tr.PlanError, match="not built, so they would get no weights: head"):
        tr.restore_into(model, ckpt)
    assert not tr.restore_into(model, ckpt, exclude="head").warnings
    assert not tr.restore_into(model, {n: VALUES[n] for n in ("fc/kernel", "fc/bias")}).warnings


def test_a_model_of_a_graph_is_sent_to_restore(keras, ckpt):
    with tf.Graph().as_default():
        model = functional(keras)
        with pytest.raises(tr.UsageError, match="lives in a session"):
            tr.restore_into(model, ckpt)


@pytest.mark.skipif(stock.TF1, reason="1.15 has no Normalization")
def test_a_layer_that_computes_with_copies_of_its_variables(keras):
    model = keras.Sequential([keras.Input([3]), keras.layers.Normalization(name="n")])
    values = {"n/mean": X[0] - 2, "n/variance": np.float32([4, 4, 4])}
    tr.restore_into(model, values, exclude="count")
    np.testing.assert_allclose(model(X), [[1, 1, 1]], 1e-5)


def test_a_plain_variable_of_a_compiled_model_counts_and_its_own_workings_do_not(keras):
    model = functional(keras)
    model.compile("adam", "mse", metrics=["mae"])
    model.scale = tf.Variable(1.0, name="scale")
    plan = tr.restore_into(model, {**VALUES, "scale": np.float32(3)}, training_state=True)
    assert sorted(plan.restored) == sorted([*VALUES, "scale"]) and model.scale.numpy() == 3
    assert not plan.warnings
    slots = {"scale": np.float32(3), "fc/kernel/Adam": VALUES["fc/kernel"]}
    with pytest.raises(tr.PlanError, match="optimizer's variables"):
        tr.restore_into(model, {**VALUES, **slots}, training_state=True)


def test_a_module_that_never_called_its_bases_constructor():
    class Bare(tf.Module):
        def __init__(self):
            self.w = tf.Variable(1.0)

    assert tr.restore_into(Bare(), {"w": np.float32(2)}).restored == ("w",)


def test_numbered_layers_pair_by_their_numbers_and_not_by_their_depth(keras):
    x = keras.Input([1])
    outer, inner = (keras.layers.Dense(1, use_bias=False, name=f"dense_{n}") for n in (2, 3))
    source = {"dense/kernel": np.float32([[1]]), "dense_1/kernel": np.float32([[2]])}
    tr.restore_into(keras.Model(x, outer(inner(x))), source, pair_by="order")
    assert [each.get_weights()[0].item() for each in (outer, inner)] == [1, 2]
