"""Changes that show only on padded inputs, or only beyond the last layer."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import dense, given, keras, randomize
from tests.support.stock import tf


@pytest.fixture
def compared(tmp_path):
    """The model is built twice: as the source, and with `changed` set."""

    def compare(model, sample=None):
        with tf.Graph().as_default(), tf.Session() as session:
            model(False)
            randomize(session)
            prefix = tf.train.Saver().save(session, str(tmp_path / "m"))
        with tf.Graph().as_default(), tf.Session() as session:
            model(True)
            tr.restore(session, prefix)
            return tr.compare(prefix, session, sample)

    return compare


def attention(masked, dtype=tf.float32, scale=4):
    x, keep = given("x", 8, 6), tf.cast(given("keep", 8, dtype=dtype), tf.float32)[:, None]
    query, key, value = (dense(x, name) for name in ("query", "key", "value"))
    scores = masked(tf.matmul(query, key, transpose_b=True) / scale, keep)
    dense(tf.matmul(tf.nn.softmax(scores), value), "out")


def lowered(by):
    return lambda scores, keep: scores - by * (1 - keep)


def scale_behind_a_float_mask(changed):
    attention(lowered(1e4), scale=1 if changed else 4)


def unused_mask(changed):
    attention((lambda scores, _: scores) if changed else lowered(1e4), tf.int32)


def unused_lengths(changed):
    x, lengths = dense(given("x", 8, 6), "a"), given("lengths", dtype=tf.int32)
    weights = 1.0 if changed else tf.sequence_mask(lengths, 8, tf.float32)[..., None]
    dense(tf.reduce_sum(x * weights, 1), "b")


def padding_id(changed):
    x = keras.layers.Embedding(5000, 4, mask_zero=not changed, name="e")(given("ids", 8))
    dense(keras.layers.RNN(keras.layers.GRUCell(4, name="cell"), name="rnn")(x), "head")


def two_layers():
    return dense(tf.nn.relu(dense(given("x", 6), "a")), "b")


def trained_through(last):
    def model(changed):
        y = two_layers()
        if not changed:
            loss = tf.losses.mean_squared_error(given("label", 6), last(y))
            tf.train.GradientDescentOptimizer(1).minimize(loss)

    return model


def second_output(changed):
    x = tf.nn.relu(dense(given("x", 6), "a"))
    tf.nn.softmax(dense(x, "classes", 3))
    (tf.identity if changed else tf.sigmoid)(dense(x, "box", 4))


def long_dilation(changed):
    rate = 48 if changed else 40
    x = tf.pad(given("x", None, 4), [[0, 0], [rate, 0], [0, 0]])
    tf.nn.convolution(x, tf.get_variable("w", [2, 4, 3]), "VALID", dilation_rate=[rate])


def spread(changed):
    two_layers()
    (tf.nn.softplus if changed else tf.exp)(tf.get_variable("spread", [6]))


def scaling_in_the_pipeline(changed):
    rows = tf.data.Dataset.from_tensors(tf.ones([2, 6])).map(lambda x: x / 255)
    dense(given("x", 6) / 255 if changed else tf.data.make_one_shot_iterator(rows).get_next(), "a")


def other_token(changed):
    dense(dense(given("x", 8, 6), "a")[:, -1 if changed else 0], "b")


def one_of_two_divisors(changed):
    y = two_layers()
    tf.concat([y[:, :3] / 10, tf.exp(y[:, 3:] / (10 if changed else 5))], 1)


def lost_norm(changed):
    (tf.identity if changed else tf.nn.l2_normalize)(two_layers())


CASES = {
    "float mask": (scale_behind_a_float_mask, False, "divided by 4 there, as it is here"),
    "unused mask": (unused_mask, False, "it also comes from keep:0, but only in the source"),
    "unused lengths": (unused_lengths, False, "comes from lengths:0, but only in the source"),
    "padding id": (padding_id, False, "comes from ids:0, but only in the source"),
    "tanh before a loss": (trained_through(tf.tanh), False, "b: Tanh there, no activation here"),
    "second output": (second_output, False, "box: Sigmoid there, no activation here"),
    "other token": (other_token, False, "input 2 is [0, 0] there, and [0, -1] here"),
    "divisor": (one_of_two_divisors, False, "divided by 5 there, divided by 10 here"),
    "lost norm": (lost_norm, False, "Square, Sum, Maximum, Rsqrt, Mul there, and none here"),
    "factor before a loss": (trained_through(lambda y: y * 3), None, "the loss in the source"),
    "long dilation": (long_dilation, None, "40 in the source and 48 here, which these inputs"),
    "spread": (spread, None, "it meets no data, and goes through Exp there, Softplus here"),
    "pipeline": (scaling_in_the_pipeline, None, "may do the same, but is cut off"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_change_is_never_called_agreement(compared, name):
    model, agrees, cause = CASES[name]
    result = compared(model)
    assert result.agrees is agrees and cause in str(result), str(result)


@pytest.mark.parametrize("dtype", [tf.float32, tf.int32], ids=["float", "int"])
@pytest.mark.parametrize(
    "masked",
    [lowered(1e9), lambda scores, keep: tf.where_v2(keep > 0, scores, -1e9)],
    ids=["lower", "where"],
)
def test_another_way_of_masking_agrees(compared, masked, dtype):
    result = compared(lambda changed: attention(masked if changed else lowered(1e4), dtype))
    assert result.agrees is True, str(result)


def test_an_empty_sample_is_an_error(compared):
    with pytest.raises(tr.UsageError, match="The sample for x:0 is empty"):
        compared(lambda _: two_layers(), np.zeros([0, 6]))


@pytest.mark.parametrize("applications", [1, 2, 3])
def test_a_lost_last_activation_shows_however_often_the_layer_is_applied(compared, applications):
    def model(changed):
        y, kernel = given("x", 6), tf.get_variable("f/w", [6, 6])
        for number in range(applications):
            y = (tf.tanh(y) if number else y) @ kernel
        tf.identity(y if changed else tf.nn.relu(y), name="y")

    assert compared(lambda _: model(False)).agrees is True
    assert compared(model).agrees is False
