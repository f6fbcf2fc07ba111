"""A new head must get the features that the old one got, and a new input is never agreement."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import Raw, control_flow, dense, given, keras, randomize
from tests.support.stock import tf


def mean(x):
    return tf.reduce_mean(x, [1, 2])


def largest(x):
    return tf.reduce_max(x, [1, 2])


def conv(x, name, size=1, width=4):
    kernel = tf.get_variable(f"{name}/w", [size, size, x.shape[-1], width])
    return tf.nn.conv2d(x, kernel, 1, "SAME")


def body(size=6):
    return tf.nn.relu(conv(tf.tanh(conv(given("x", size, size, 2), "body/a", 3)), "body/b", 3))


def net(between=mean, name="head", classes=5):
    return lambda: [dense(between(body()), name, classes)]


def flat(x):
    return tf.reshape(x, [-1, int(np.prod(x.shape.as_list()[1:]))])


def unit(x):
    return tf.nn.l2_normalize(mean(x), 1)


CHANGED = {
    "max": (mean, largest, "average pooling there, max pooling here"),
    "sum": (mean, lambda x: tf.reduce_sum(x, [1, 2]), "average pooling there, sum pooling here"),
    "window": (lambda x: flat(tf.nn.avg_pool(x, 2, 2, "SAME")), mean, "the shape is"),
    "flattened": (mean, flat, "average pooling there, no pooling here"),
    "pooled": (flat, mean, "no pooling there, average pooling here"),
    "both": (mean, lambda x: tf.concat([mean(x), largest(x)], 1), "max pooling here"),
    "position": (lambda x: x[:, 0, 0], lambda x: x[:, -1, -1], "[0, 0, 0] there"),
    "factor": (mean, lambda x: 2 * mean(x), "multiplied by 2 here"),
    "new norm": (mean, unit, "Rsqrt"),
    "lost norm": (unit, mean, "Rsqrt"),
    "activation": (lambda x: tf.tanh(mean(x)), mean, "Tanh there, no activation here"),
    "beside an input": (mean, lambda x: tf.concat([largest(x), given("age", 2)], 1), "max pooling"),
}


@pytest.mark.parametrize("name", ["head", "task"])
@pytest.mark.parametrize("change", CHANGED)
def test_a_change_before_a_new_head_differs(compared, change, name):
    old, new, cause = CHANGED[change]
    found = compared(net(old), net(new, name, 3), optimizer=True, include="body").first_difference
    assert found and found.layer == "body/b" and cause in found.cause, str(found)


def kept_as_a_map(x):
    return tf.reduce_mean(x, [1, 2], keepdims=True)


HEADS = {
    "other classes": lambda x: dense(mean(x), "head", 3),
    "other name": lambda x: dense(mean(x), "task", 3),
    "two layers": lambda x: dense(tf.nn.relu(dense(mean(x), "hidden")), "task", 3),
    "two heads": lambda x: [dense(mean(x), name, 3) for name in ("one", "two")],
    "dropout": lambda x: dense(tf.nn.dropout(mean(x), rate=0.5), "head", 3),
    "a norm first": lambda x: dense(Raw().layer_norm(mean(x)), "head", 3),
    "a batch norm first": lambda x: dense(keras.layers.BatchNormalization()(mean(x)), "head", 3),
    "another spelling": lambda x: dense(flat(tf.nn.avg_pool(x, 6, 6, "VALID")), "head", 3),
    "a convolution": lambda x: conv(kept_as_a_map(x), "head"),
    "on each position": lambda x: conv(x, "pixels"),
    "dense on each position": lambda x: Raw().dense(x, 3),
    "a further input": lambda x: dense(tf.concat([mean(x), given("age", 2)], 1), "head", 3),
    "a further tower": lambda x: dense(mean(x) + dense(given("age", 2), "tower", 4), "head", 3),
    "no head": mean,
}


@pytest.mark.parametrize("head", HEADS)
def test_a_new_head_on_the_same_features_agrees(compared, head, caplog):
    result = compared(net(), lambda: HEADS[head](body()), optimizer=True, include="body")
    assert result.agrees is True, str(result)
    assert not [record for record in caplog.records if record.name == "tf1_restore"]


@pytest.mark.parametrize(
    ("old", "new", "agrees"),
    [
        (lambda: [mean(body())], net(largest), False),
        (lambda: [mean(body())], net(mean), True),
        (lambda: [body()], net(largest), True),
        (net(), lambda: largest(body()), False),
        (lambda: [conv(kept_as_a_map(body()), "head")], net(largest), False),
        (lambda: [conv(body(), "next")], net(mean), True),
        (lambda: [conv(tf.nn.max_pool(body(), 2, 2, "SAME"), "next")], net(mean), None),
    ],
    ids="features same_features map extractor convolution cut_short other_ways".split(),
)
def test_a_source_that_ends_in_another_way(compared, old, new, agrees):
    result = compared(old, new, include="body")
    assert result.agrees is agrees, str(result)


@pytest.mark.parametrize(
    ("features", "agrees"),
    [
        (lambda x, pooled: mean(x), False),
        (lambda x, pooled: tf.reshape(x, [-1, 4]), True),
        (lambda x, pooled: x[:, 0, 0], True),
    ],
    ids=["pooled in another way", "each position", "what the pooler takes"],
)
def test_a_new_head_that_passes_the_pooler_by(compared, features, agrees):
    def model(features):
        x = body()
        return [dense(features(x, tf.tanh(dense(x[:, 0, 0], "body/pooler", 4))), "head")]

    result = compared(lambda: model(lambda x, y: y), lambda: model(features), include="body")
    assert result.agrees is agrees, str(result)


def test_a_map_of_one_position_cannot_show_the_pooling(session):
    """Many networks shrink an image 32 times, and that is the first size to be made up."""
    dense(mean(conv(body(None)[:, ::32, ::32], "body/c")), "head")
    randomize(session)
    with tf.Graph().as_default(), tf.Session() as target:
        dense(largest(conv(body(None)[:, ::32, ::32], "body/c")), "head")
        tr.restore(target, session, include="body")
        result = tr.compare(session, target, include="body")
        assert result.agrees is None and "give a sample" in str(result), str(result)
        sample = np.random.RandomState(0).rand(2, 64, 64, 2)
        assert tr.compare(session, target, sample, include="body").agrees is False


@pytest.mark.parametrize("v2", [False, True], ids=["flow_v1", "flow_v2"])
@pytest.mark.parametrize("changed", [False, True], ids=["same", "changed"])
def test_what_a_new_head_takes_from_a_loop(compared, changed, v2):
    def model(pool):
        layer = keras.layers.RNN(keras.layers.GRUCell(4, name="cell"), True, name="rnn")
        return [dense(pool(layer(given("x", 5, 3)), 1), "head")]

    new = tf.reduce_max if changed else tf.reduce_mean
    with control_flow(v2):
        result = compared(lambda: model(tf.reduce_mean), lambda: model(new), exclude="head")
    assert result.agrees is (not changed), str(result)


def test_noise_before_a_new_head_is_not_compared(compared):
    result = compared(net(), net(lambda x: mean(x) + tf.random_normal([4])), include="body")
    assert result.agrees is None and "is random" in str(result)


@pytest.mark.parametrize("head", [True, False], ids=["head", "no head"])
@pytest.mark.parametrize("changed", [False, True], ids=["same", "changed"])
def test_pooling_under_a_mask_that_no_layer_takes(compared, changed, head):
    def model(reduce):
        x = tf.tanh(dense(given("x", 8, 6), "body/a")) * given("mask", 8)[..., None]
        return [dense(reduce(x, 1), "head") if head else reduce(x, 1)]

    new = tf.reduce_max if changed else tf.reduce_sum
    result = compared(lambda: model(tf.reduce_sum), lambda: model(new), include="body")
    assert result.agrees is (not changed), str(result)


def chain(place=None, use=None, loss=False):
    def model():
        def at(here, x):
            return use(x) if here == place else x

        x = at("between", tf.tanh(dense(at("first", given("x", 6)), "a")))
        y = at("last", dense(x, "b"))
        if loss:
            tf.train.GradientDescentOptimizer(1).minimize(
                tf.losses.mean_squared_error(given("label", 6), y)
            )
        return [y]

    return model


FURTHER = {
    "added": lambda x: x + given("extra", 6),
    "a gate": lambda x: x * given("extra", 6),
    "a number": lambda x: x / tf.placeholder(tf.float32, [], "extra"),
    "integers": lambda x: x + tf.cast(given("extra", 6, dtype=tf.int32), tf.float32),
    "only when large": lambda x: tf.where(given("extra", 6) > 5, -x, x),
}


@pytest.mark.parametrize("place", ["first", "between", "last"])
@pytest.mark.parametrize("use", FURTHER)
def test_a_further_input_is_no_agreement(compared, use, place):
    result = compared(chain(), chain(place, FURTHER[use]))
    assert result.agrees is None and "extra:0 here is an input that the other" in str(result)


def test_a_further_input_before_a_loss_is_no_agreement(compared):
    result = compared(chain(loss=True), chain("last", FURTHER["added"], loss=True))
    assert result.agrees is None and "extra:0" in str(result), str(result)


@pytest.mark.parametrize("place", ["first", "between", "last"])
def test_a_lost_input_is_no_agreement(compared, place):
    result = compared(chain(place, FURTHER["added"]), chain())
    assert result.agrees is None and "extra:0 in the source is an input" in str(result), str(result)


@pytest.mark.parametrize("place", ["first", "between", "last"])
def test_a_sample_says_at_which_value_a_further_input_does_nothing(compared, place):
    result = compared(chain(), chain(place, FURTHER["added"]), {"extra": np.zeros([2, 6])})
    assert result.agrees is True, str(result)


JUDGING = {
    "unused": lambda y: given("extra", 6),
    "a loss": lambda y: tf.losses.mean_squared_error(given("label", 6), y),
    "a loss for each example": lambda y: tf.square(y - given("label", 6)),
    "cross entropy": lambda y: -tf.reduce_sum(given("label", 6) * tf.nn.log_softmax(y), 1),
    "a metric": lambda y: tf.to_float(tf.equal(tf.argmax(y, 1), given("label", dtype=tf.int64))),
}


@pytest.mark.parametrize("kind", JUDGING)
def test_a_label_is_no_further_input(compared, kind):
    result = compared(chain(), chain("last", JUDGING[kind]))
    assert result.agrees is True, str(result)


def recurrent(takes_a_state):
    def model():
        state = given("state", 4) if takes_a_state else None
        layer = keras.layers.RNN(keras.layers.GRUCell(4, name="cell"), name="rnn")
        return [dense(layer(given("x", 5, 3), initial_state=state), "b")]

    return model


def test_a_first_state_is_zeros_in_the_source_and_a_further_input_here(compared):
    assert compared(recurrent(True), recurrent(False)).agrees is True
    assert compared(recurrent(False), recurrent(True)).agrees is None
    assert compared(recurrent(False), recurrent(True), {"state": np.zeros([2, 4])}).agrees is True
