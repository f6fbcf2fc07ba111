"""Pairing by structure and comparing, for a model that has a graph only once it is traced."""

import numpy as np
import pytest
import tf_slim as slim

import tf1_restore as tr
from tests.support.models import randomize
from tests.support.stock import tf

IMAGES = np.random.RandomState(0).rand(2, 8, 8, 3).astype("float32")


@pytest.fixture
def saved(tmp_path):
    """A slim model's checkpoint, and its logits."""
    with tf.Graph().as_default(), tf.Session() as session:
        x = slim.conv2d(tf.placeholder(tf.float32, [None, 8, 8, 3], "images"), 4, 3)
        statistics = (
            tf.get_variable(n, [4], trainable=n < "m") for n in ("gamma", "beta", "mean", "var")
        )
        x = tf.nn.fused_batch_norm(x, *statistics, epsilon=1e-3, is_training=False)[0]
        x = x + slim.conv2d(slim.conv2d(x, 4, 3), 4, 3, activation_fn=None)
        y = slim.fully_connected(tf.reduce_mean(x, [1, 2]), 5, None)
        randomize(session)
        prefix = tf.train.Saver().save(session, str(tmp_path / "m"))
        return prefix, session.run(y, {"images:0": IMAGES})


def rewrite(keras, style, epsilon=1e-3):
    layers = keras.layers
    parts = [
        layers.Conv2D(4, 3, padding="same", activation="relu", name="stem"),
        layers.BatchNormalization(epsilon=epsilon, name="norm"),
        layers.Conv2D(4, 3, padding="same", activation="relu", name="inner"),
        layers.Conv2D(4, 3, padding="same", name="outer"),
        layers.GlobalAveragePooling2D(),
        layers.Dropout(0.5),
        layers.Dense(5, name="head"),
    ]

    def call(x):
        x = parts[1](parts[0](x))
        return parts[6](parts[5](parts[4](x + parts[3](parts[2](x)))))

    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.parts = parts

        def call(self, x):
            return call(x)

    if style == "functional":
        x = keras.Input([8, 8, 3])
        return keras.Model(x, call(x)), None
    model = Net()
    model(tf.constant(IMAGES))
    return model, IMAGES


@pytest.mark.parametrize("style", ["functional", "subclassed"])
def test_a_slim_checkpoint_needs_no_mapping(keras, saved, style):
    prefix, logits = saved
    model, sample = rewrite(keras, style)
    tr.restore_into(model, prefix, pair_by="structure", compare=True, sample=sample)
    np.testing.assert_allclose(model(tf.constant(IMAGES), training=False), logits, 1e-4, 1e-4)
    result = tr.compare(prefix, model, sample, pair_by="structure")
    assert result.agrees is True and len(result.layers) == 5, str(result)


def test_a_wrong_epsilon_is_named(keras, saved):
    model, _ = rewrite(keras, "functional", epsilon=0.1)
    with pytest.raises(tr.Error, match="norm: epsilon is 0.001 in the source and 0.1 here"):
        tr.restore_into(model, saved[0], pair_by="structure", compare=True)


def test_a_model_that_does_not_say_what_it_takes_asks_for_a_sample(keras, saved):
    model, _ = rewrite(keras, "subclassed")
    before = model.get_weights()
    with pytest.raises(tr.Error, match="sample="):
        tr.restore_into(model, saved[0], pair_by="structure")
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_session_is_compared_with_an_eager_model_from_inside_its_graph(keras, saved):
    model, _ = rewrite(keras, "functional")
    with tr.import_meta_graph(saved[0]) as old, old.graph.as_default():
        nodes = len(old.graph.get_operations())
        tr.restore_into(model, old.session, pair_by="structure")
        assert tr.compare(old, model, pair_by="structure").agrees is True
        assert len(old.graph.get_operations()) == nodes


def test_a_module_with_two_inputs_and_a_captured_tensor(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        a, b = (tf.placeholder(tf.float32, [None, 3], name) for name in "ab")
        tf.matmul((a - 2 * b) * [1.0, 2.0, 3.0], tf.get_variable("w", [3, 2]))
        randomize(session)
        prefix = tf.train.Saver().save(session, str(tmp_path / "m"))

    class Net(tf.Module):
        def __init__(self):
            super().__init__()
            self.w, self.scale = tf.Variable(tf.zeros([3, 2])), tf.constant([1.0, 2.0, 3.0])

        def __call__(self, a, b, is_training=True):
            y = tf.matmul((a - 2 * b) * self.scale, self.w)
            return tf.nn.dropout(y, rate=0.5) if is_training else y

    model, sample = Net(), {"b": IMAGES[0, 0], "a": IMAGES[0, 1]}
    assert tr.compare(prefix, model, sample).agrees is False
    tr.restore_into(model, prefix)
    assert tr.compare(prefix, model, sample).agrees is True
