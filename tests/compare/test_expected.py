"""`expected` judges a model by outputs that were recorded elsewhere, and a CPU runs NCHW."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import control_flow, dense, given, keras, randomize
from tests.support.stock import TF1, floats, tf
from tf1_restore.cli.main import main

WEIGHTS = floats(body__w=(3, 4), body__b=(4,), logits__w=(4, 2), logits__b=(2,))
X = floats(x=(5, 3))["x"]
HIDDEN = np.tanh(X @ WEIGHTS["body/w"] + WEIGHTS["body/b"])
LOGITS = HIDDEN @ WEIGHTS["logits/w"] + WEIGHTS["logits/b"]


def restored(session, activation=tf.tanh):
    hidden = activation(dense(given("x", 3), "body", 4), name="hidden")
    dropped = tf.nn.dropout(hidden, tf.placeholder_with_default(0.5, []))
    with tf.name_scope("net"):
        logits = tf.identity(dense(dropped, "logits", 2), name="logits")
    tf.train.AdamOptimizer().minimize(tf.reduce_sum((logits - given("labels", 2)) ** 2))
    tr.restore(session, WEIGHTS, initialize_rest=True)


@pytest.mark.parametrize("key", ["net/logits", "logits", "net/logits:0"])
def test_a_right_port_agrees_with_no_graph_of_its_source(session, key):
    restored(session)
    result = tr.compare(WEIGHTS, session, {"x": X}, expected={key: LOGITS})
    assert result.agrees is True and result.outputs["net/logits:0"] < 1e-6


def test_the_first_output_that_differs_is_named(session):
    restored(session, tf.nn.softsign)
    result = tr.compare(None, session, X, expected={"logits": LOGITS, "hidden": HIDDEN})
    assert result.agrees is False and result.first_difference.layer == "hidden"


@pytest.mark.parametrize("wrong", [LOGITS * 1.001, LOGITS[:, :1], LOGITS[::-1]])
def test_a_slightly_wrong_output_differs(session, wrong):
    restored(session)
    assert tr.compare(None, session, X, expected={"logits": wrong}).agrees is False


@pytest.mark.parametrize(
    "sample, expected, message",
    [
        (None, {"logits": LOGITS}, "the sample lacks x"),
        (X, {"logist": LOGITS, "hidden": HIDDEN}, "names no one output"),
        (X, {}, "is empty"),
    ],
)
def test_mistakes(session, sample, expected, message):
    restored(session)
    with pytest.raises(tr.UsageError, match=message):
        tr.compare(None, session, sample, expected=expected)


def test_the_command(session, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    restored(session)
    tf.train.Saver().save(session, "./new")
    np.savez("w.npz", **WEIGHTS), np.savez("in.npz", x=X)
    for status, logits in enumerate([LOGITS, -LOGITS]):
        np.savez("out.npz", logits=logits)
        assert main("compare w.npz new --sample=in.npz --expected=out.npz".split()) == status


@pytest.mark.skipif(TF1, reason="TensorFlow 1 starts in graph mode")
def test_a_keras_model_has_one_output_whatever_it_is_called():
    layers = [keras.layers.Dense(4, "tanh", name="body"), keras.layers.Dense(2, name="logits")]
    net = keras.Sequential([keras.Input([3]), *layers])
    net.set_weights(list(WEIGHTS.values()))
    assert tr.compare(None, net, {"input": X}, expected={"output": LOGITS}).agrees


def images(data_format, in_a_branch=False, stride=2):
    def along(size):
        return [1, 1, size, size] if data_format == "NCHW" else [1, size, size, 1]

    def layers(x):
        x = tf.nn.conv2d(x, kernel, along(stride), "SAME", data_format=data_format)
        x = tf.nn.fused_batch_norm(x, *norm, data_format=data_format, is_training=False)[0]
        x = tf.nn.max_pool(x, along(2), along(1), "SAME", data_format)
        shape = [2, 2, 6, 8] if data_format == "NCHW" else [2, 6, 8, 2]
        return tf.nn.conv2d_transpose(x, up, shape, along(stride), data_format=data_format)

    kernel, up = (tf.get_variable(f"{name}/w", [3, 3, 2, 4]) for name in ("down", "up"))
    norm = [tf.get_variable(f"bn/{name}", [4], trainable=False) for name in "abcd"]
    x = tf.placeholder(tf.float32, [2, 6, 8, 2], "x")
    x = tf.transpose(x, [0, 3, 1, 2]) if data_format == "NCHW" else x
    y = tf.cond(tf.reduce_max(x) > -9, lambda: layers(x), lambda: x) if in_a_branch else layers(x)
    return [tf.identity(y, name="y")]


@pytest.mark.parametrize("in_a_branch, v2", [(False, False), (True, False), (True, True)])
def test_channels_first_is_compared_on_a_cpu(tmp_path, session, in_a_branch, v2):
    sample = floats(x=(2, 6, 8, 2))
    with tf.Graph().as_default(), tf.Session() as first:
        (y,) = images("NHWC")
        randomize(first)
        expected = {"y": first.run(y, {"x:0": sample["x"]})}
        tf.train.Saver().save(first, str(tmp_path / "old"))
    with control_flow(v2):
        images("NCHW", in_a_branch)
    tr.restore(session, tmp_path / "old")
    assert tr.compare(None, session, sample, expected=expected).agrees
    assert tr.freeze(session, outputs="y").compared
    assert in_a_branch or tr.compare(tmp_path / "old", session).agrees
