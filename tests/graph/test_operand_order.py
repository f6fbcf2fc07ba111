"""One formula can be spelt with its operands in either order. That must never swap two layers."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import Raw, Slim, agree, dueling, evaluate, given, randomize, save_model
from tests.support.stock import tf


def dense(x, width=4):
    return Raw().dense(x, width)


def scaled_scores(respelt):
    x = given("x", 4)
    query, key, value = dense(x), dense(x), dense(x)
    left, right = (key, query) if respelt else (query, key)
    scores = tf.matmul(left, right, transpose_b=True) / 3
    return [dense(tf.matmul(tf.nn.softmax(tf.transpose(scores) if respelt else scores), value), 2)]


def negated_difference(respelt):
    x = given("x", 4)
    a, b = dense(x), dense(x)
    return [dense(-(b - a) if respelt else a - b, 2)]


def scaled_difference(respelt):
    x = given("x", 4)
    a, b = dense(x), dense(x)
    return [-0.5 * (b - a) if respelt else 0.5 * (a - b)]


def distance(respelt):
    a, b = dense(given("image", 4)), dense(given("text", 4))
    return [a, b, dense(tf.abs(b - a if respelt else a - b), 1)]


def squared_error(respelt):
    online, target = (dense(dense(given(name, 4), 5), 2) for name in ("state", "next_state"))
    return [online, target, tf.square(target - online if respelt else online - target)]


def divergence(respelt):
    hidden = dense(given("x", 4), 5)
    mean, spread = dense(hidden, 3), dense(hidden, 3)
    if respelt:
        loss = -0.5 * tf.reduce_sum(1 + spread - tf.square(mean) - tf.exp(spread))
    else:
        loss = 0.5 * tf.reduce_sum(tf.square(mean) + tf.exp(spread) - spread - 1)
    return [dense(mean + tf.exp(0.5 * spread) * given("noise", 3), 6), loss]


def dilated(respelt):
    x = given("x", 8, 8, 4)
    rates = (3, 2) if respelt else (2, 3)
    kernels = {rate: tf.Variable(tf.zeros([3, 3, 4, 4])) for rate in rates}
    return [sum(tf.nn.atrous_conv2d(x, kernels[rate], rate, "SAME") for rate in rates)]


def gated_weights(respelt):
    a, b = (tf.Variable(tf.zeros([4, 4])) for _ in range(2))
    sign, size = (b, a) if respelt else (a, b)
    return [tf.matmul(given("x", 4), tf.tanh(sign) * tf.sigmoid(size))]


SAME_NAMES = [
    scaled_scores,
    negated_difference,
    scaled_difference,
    distance,
    squared_error,
    divergence,
]


@pytest.mark.parametrize("model", [*SAME_NAMES, dilated, gated_weights])
def test_a_respelt_formula_pairs_rightly(tmp_path, session, model):
    expected, outputs = save_model(tmp_path / "m", lambda: model(False)), model(True)
    tr.restore(session, tmp_path / "m", pair_by="structure")
    assert agree(evaluate(session, outputs), expected)


@pytest.mark.parametrize("model", SAME_NAMES)
def test_a_respelt_formula_sets_off_no_warning(tmp_path, session, model):
    save_model(tmp_path / "m", lambda: model(False))
    model(True)
    assert not tr.restore(session, tmp_path / "m").warnings


def test_an_order_that_contradicts_the_inputs_is_refused(tmp_path, session):
    def similarity(respelt):
        a, b = dense(given("image", 4)), dense(given("text", 4))
        return [tf.matmul(*((b, a) if respelt else (a, b)), transpose_b=True)]

    save_model(tmp_path / "m", lambda: similarity(False))
    similarity(True)
    with pytest.raises(tr.PlanError, match="could take"):
        tr.restore(session, tmp_path / "m", pair_by="structure")
    assert not tr.restore(session, tmp_path / "m").warnings


@pytest.mark.parametrize(
    "error",
    [lambda y, t: tf.square(y - t), lambda y, t: tf.abs(t - y), tf.squared_difference],
    ids=["square", "abs of the reverse", "squared_difference"],
)
def test_a_loss_does_not_hide_which_layer_is_subtracted(tmp_path, session, error):
    with tf.Graph().as_default(), tf.Session() as source:
        (y,) = dueling(Raw())
        tf.reduce_mean(error(y, given("target", 6)))
        randomize(source)
        tf.train.Saver().save(source, str(tmp_path / "m"))
        expected = source.run(y, {"x:0": np.ones((2, 4))})
    (y,) = dueling(Slim(backwards=True))
    tr.restore(session, tmp_path / "m", pair_by="structure")
    np.testing.assert_allclose(session.run(y, {"x:0": np.ones((2, 4))}), expected, 1e-5)
