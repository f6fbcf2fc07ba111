"""Dropout is the identity, however it is spelt. So it hides no change, and is none."""

import pytest
import tf_slim

import tf1_restore as tr
from tests.support.models import Raw, control_flow, dense, given, keras
from tests.support.stock import TF1, tf


def uniform(x):
    return tf.random_uniform(tf.shape(x))


def floored(x, keep=0.8):
    return tf.floor(keep + uniform(x))


def dropout(x):
    return tf.nn.dropout(x, rate=0.3)


def scheduled(x):
    keep = 1 - 0.3 * tf.minimum(tf.cast(tf.train.get_or_create_global_step() + 1, tf.float32), 1)
    return x / keep * floored(x, keep)


def one_of_several_rates(x):
    return tf.nn.dropout(x, rate=tf.placeholder(tf.float32, [3], "rates")[1])


SPELLINGS = {
    "rate": dropout,
    "keep_prob": lambda x: tf.nn.dropout(x, 0.9, seed=1),
    "two slashes": lambda x: tf.nn.dropout(x, rate=0.3, name="scope//"),
    "small rate": lambda x: tf.nn.dropout(x, rate=0.001),
    "fed keep_prob": lambda x: tf.nn.dropout(x, tf.placeholder(tf.float32)),
    "fed rate": lambda x: tf.nn.dropout(x, rate=tf.placeholder_with_default(0.5, [])),
    "one of several rates": one_of_several_rates,
    "scheduled": scheduled,
    "noise_shape": lambda x: tf.nn.dropout(x, rate=0.5, noise_shape=[1, 6]),
    "keras": lambda x: keras.layers.Dropout(0.5)(x, training=True),
    "keras, switched": lambda x: keras.layers.Dropout(0.5)(x, training=tf.placeholder(tf.bool, [])),
    "keras, spatial": lambda x: keras.layers.SpatialDropout1D(0.5)(x[:, None], training=True)[:, 0],
    "slim": lambda x: tf_slim.dropout(x, 0.8),
    "floor": lambda x: tf.div(x, 0.8) * floored(x),
    "divided afterwards": lambda x: floored(x) * x / 0.8,
    "divided mask": lambda x: x * (floored(x) / 0.8),
    "where": lambda x: tf.where(uniform(x) < 0.8, x / 0.8, tf.zeros_like(x)),
    "in a branch": lambda x: tf.cond(tf.size(x) > 0, lambda: dropout(x), lambda: x),
    "in a function": lambda x: tf.function(dropout, autograph=False)(x),
    "in a loop": lambda x: tf.map_fn(dropout, x),
}
if not TF1:
    SPELLINGS["stateless"] = lambda x: tf.nn.experimental.stateless_dropout(x, 0.3, [1, 2])


def model(between=tf.identity, activation=tf.tanh):
    def build():
        x = between(activation(dense(given("x", 6), "a")))
        return [dense(x, "b")]

    return build


@pytest.mark.parametrize("name", SPELLINGS)
def test_dropout_hides_no_change(compared, name):
    found = compared(model(), model(SPELLINGS[name], tf.nn.relu)).first_difference
    assert found and found.layer == "a" and found.cause.startswith("Tanh there, Relu here")


@pytest.mark.parametrize("name", SPELLINGS)
def test_dropout_is_no_change(compared, name):
    result = compared(model(), model(SPELLINGS[name]))
    assert result.agrees is True, str(result)


@pytest.mark.parametrize("v2", [False, True], ids=["flow_v1", "flow_v2"])
@pytest.mark.parametrize("name", ["rate", "divided afterwards", "in a branch", "in a loop"])
def test_a_saved_training_graph_agrees_with_inference(compared, name, v2):
    with control_flow(v2):
        result = compared(model(SPELLINGS[name]), model(), optimizer=True)
    assert result.agrees is True, str(result)


def test_a_factor_beside_dropout_still_counts(compared):
    result = compared(model(dropout), model(lambda x: dropout(x / 0.7) / 0.7))
    assert result.agrees is False and "divided by 0.7 here" in str(result)


def test_a_mask_with_the_wrong_factor_is_no_dropout(compared):
    result = compared(model(), model(lambda x: x / 0.2 * floored(x)))
    assert result.agrees is None and "is random" in str(result)


def test_a_division_that_a_shortcut_reads_too_is_kept(compared):
    def shortcut(x):
        x = x / 0.8
        return x + x * floored(x)

    assert compared(model(lambda x: x + x), model(shortcut)).agrees is not True


def test_a_recurrent_layer_in_training_agrees_with_inference(compared):
    def recurrent(training):
        cell = keras.layers.GRUCell(4, dropout=0.3, recurrent_dropout=0.3, name="cell")
        return [dense(keras.layers.RNN(cell, name="rnn")(given("x", 5, 3), training=training), "b")]

    result = compared(lambda: recurrent(True), lambda: recurrent(False))
    assert result.agrees is True, str(result)


def test_every_layer_of_a_transformer_in_training_is_compared(session):
    def transformer(drop):
        kit = Raw()
        x = drop(kit.layer_norm(kit.embed(given("ids", 5, dtype=tf.int32), 10, 8)))
        query, key, value = (kit.dense(x, 8) for _ in range(3))
        weights = drop(tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 99))
        kit.layer_norm(x + drop(kit.dense(tf.matmul(weights, value), 8)))

    transformer(dropout)
    session.run(tf.global_variables_initializer())
    result = tr.compare(session, session)
    assert result.agrees is True and len(result.layers) == 7, str(result)
