"""What was not compared is never called agreement, and what is out of scope is no difference."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import Keras, Raw, control_flow, dense, given, keras, save_model
from tests.support.stock import save, tf


def chain(between=tf.identity, head=6):
    def model():
        x = between(tf.tanh(dense(given("x", 6), "a")))
        return [dense(tf.tanh(dense(x, "b")), "head", head)]

    return model


def verdicts(result):
    return {row.layer: row.verdict for row in result.layers}


RANDOM = {
    "a mask alone": lambda x: x * tf.floor(0.5 + tf.random_uniform(tf.shape(x))),
    "seeded noise": lambda x: x + tf.random_normal(tf.shape(x), seed=1),
    "noise": lambda x: x + tf.random_normal(tf.shape(x)),
}


@pytest.mark.parametrize("kind", RANDOM)
def test_what_is_random_is_not_compared(compared, kind):
    result = compared(chain(RANDOM[kind]), chain(RANDOM[kind]))
    assert result.agrees is None and not result and result.first_difference is None
    assert verdicts(result) == {"a": "agrees", "b": "not compared", "head": "agrees"}
    assert "is random" in result.layers[1].cause


def test_a_difference_outweighs_what_was_not_compared(compared):
    result = compared(chain(RANDOM["noise"]), lambda: [2 * chain(RANDOM["noise"])()[0]])
    assert result.agrees is False and result.first_difference.layer == "head"


SWITCHED = {
    "keep_prob": lambda x: tf.nn.dropout(x, tf.placeholder(tf.float32)),
    "rate": lambda x: tf.nn.dropout(x, rate=tf.placeholder_with_default(0.5, [])),
    "flag": lambda x: keras.layers.Dropout(0.5)(x, training=tf.placeholder(tf.bool, [])),
    "flag that is on": lambda x: tf.cond(
        tf.placeholder_with_default(True, []), lambda: RANDOM["noise"](x), lambda: x
    ),
    "is_test": lambda x: tf.cond(
        tf.placeholder(tf.bool, [], "is_test"), lambda: x, lambda: RANDOM["noise"](x)
    ),
    "learning phase": lambda x: keras.layers.Dropout(0.5)(x),
}


@pytest.mark.parametrize("kind", SWITCHED)
def test_a_training_switch_is_off(compared, kind):
    result = compared(chain(), chain(SWITCHED[kind]))
    assert result.agrees is True, str(result)


def test_the_arm_that_the_data_does_not_take_is_no_failure(compared):
    def model():
        (y,) = chain()()
        return [tf.cond(tf.reduce_max(y) < 1e6, lambda: tf.tanh(y), lambda: y / 2)]

    with control_flow(v2=False):
        result = compared(model, model)
    assert (result.agrees, result.notes, len(result.outputs)) == (True, (), 1), str(result)


@pytest.mark.parametrize("shape", [[-1, 6], [-1, 1, 1, 6]], ids=["unfused", "fused"])
@pytest.mark.parametrize("kit", [Raw, Keras])
@pytest.mark.parametrize("where", ["in the source", "here"])
def test_a_norm_in_training_mode_on_one_side_is_not_compared(compared, kit, shape, where):
    def model(training):
        norm = kit(training=training).batch_norm
        return chain(lambda x: tf.reshape(norm(tf.reshape(x, shape)), [-1, 6]))

    result = compared(model(where != "here"), model(where == "here"))
    assert result.agrees is None and f"it is in training mode {where}" in str(result), str(result)


@pytest.mark.parametrize("classes", [6, 3])
def test_an_excluded_head_is_out_of_scope(compared, classes):
    result = compared(chain(), chain(head=classes), exclude="head")
    assert result.agrees is True and result.out_of_scope == ("head",), str(result)
    assert list(verdicts(result)) == ["a", "b"]


def test_the_activation_before_an_excluded_head_still_counts(compared):
    def changed():
        return [dense(tf.nn.relu(dense(tf.tanh(dense(given("x", 6), "a")), "b")), "head", 3)]

    found = compared(chain(), changed, exclude="head").first_difference
    assert (found.layer, found.cause) == ("b", "Tanh there, Relu here")


@pytest.mark.parametrize("excluded", ["a", "b"])
def test_the_layers_behind_an_excluded_one_are_still_compared(compared, excluded):
    result = compared(chain(), chain(), exclude=f"/{excluded}")
    assert result.agrees is True and result.out_of_scope == (excluded,), str(result)
    assert len(result.layers) == 2


def test_a_backbone_in_a_larger_model_agrees(compared):
    def larger():
        with tf.variable_scope("backbone"):
            features = tf.tanh(dense(tf.tanh(dense(given("x", 6), "a")), "b"))
        return [dense(tf.concat([features, given("extra", 2)], 1), "boxes", 4)]

    result = compared(chain(), larger, rename="=backbone/", include="backbone")
    assert result.agrees is True and result.out_of_scope == ("boxes",), str(result)


def convolved(how):
    def model():
        x = how(given("x", 8, 8, 2), tf.get_variable("a/w", [3, 3, 2, 3]))
        return [dense(tf.reduce_mean(tf.tanh(x), [1, 2]), "b")]

    return model


def scaled(where):
    def model():
        x = tf.tanh(dense(given("x", 6), "a"))
        kernel = tf.get_variable("b/w", [6, 6])
        x = tf.matmul(x / 8, kernel) if where == "before" else tf.matmul(x, kernel) / 8
        return [dense(tf.tanh(x), "c")]

    return model


def siamese(backwards):
    def model():
        with tf.variable_scope("tower", reuse=tf.AUTO_REUSE):
            towers = [lambda n=n: tf.tanh(dense(given(n, 6), "a")) for n in ("left", "right")]
            left, right = Raw(backwards).each(*towers)
        return [dense(left - right, "b")]

    return model


def normalized(fused):
    def model():
        x = given("x", 4, 4, 2) + 300
        gamma, beta = (tf.get_variable(f"bn/{name}", [2]) for name in ("gamma", "beta"))
        if fused:
            return [tf.nn.fused_batch_norm(x, gamma, beta, epsilon=1e-3)[0] * 1]
        return [tf.nn.batch_normalization(x, *tf.nn.moments(x, [0, 1, 2]), beta, gamma, 1e-3)]

    return model


RESPELT = {
    "a factor that moved": (scaled("before"), scaled("after")),
    "dilation": (
        convolved(lambda x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME")),
        convolved(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME", dilations=2)),
    ),
    "padding by hand": (
        convolved(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME")),
        convolved(
            lambda x, w: tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), w, 1, "VALID")
        ),
    ),
    "an activation by hand": (chain(tf.nn.relu), chain(lambda x: tf.maximum(x, 0))),
    "towers in another order": (siamese(False), siamese(True)),
    "half precision": (chain(), chain(lambda x: tf.cast(tf.cast(x, tf.float16), tf.float32))),
    "a large mean": (normalized(True), normalized(False)),
}


@pytest.mark.parametrize("name", RESPELT)
def test_another_spelling_agrees(compared, name):
    result = compared(*RESPELT[name])
    assert result.agrees is True, str(result)


def test_not_a_number_is_no_agreement(compared):
    result = compared(*[chain(lambda x: tf.sqrt(x - 2))] * 2)
    assert result.agrees is None and "the source gives NaN" in str(result)


def test_a_source_without_a_graph_is_an_error(tmp_path, session):
    prefix = save(tmp_path / "m", {"w": np.ones(2, np.float32)})
    tf.get_variable("w", [2])
    with pytest.raises(tr.UsageError, match="Comparing needs both graphs. There is no .*m.meta"):
        tr.compare(prefix, session)


def test_a_target_that_was_not_restored_is_an_error(tmp_path, session):
    save_model(tmp_path / "m", chain())
    chain()()
    with pytest.raises(tr.Error, match="has no value in the target. Restore first"):
        tr.compare(tmp_path / "m", session)
