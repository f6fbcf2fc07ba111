"""The check certifies only what it could compare, and the warnings say what is left."""

import numpy as np
import pytest

from tests.convert.small import dense
from tests.support.stock import save_graph, tf

NOISE = {
    "small": lambda x: tf.argmax(x + 1e-9 * tf.random.normal(tf.shape(x)), 1),
    "integer": lambda x: x + tf.cast(tf.random.uniform([], 0, 9, tf.int32), tf.float32),
    "gamma": lambda x: tf.argmax(x + 1e-9 * tf.random.gamma([], 1.0), 1),
    "pooling": lambda x: tf.nn.fractional_max_pool(
        tf.tile(x[:, :, None, None], [1, 9, 9, 1]), [1, 1.4, 1.4, 1]
    )[0],
    "seeded": lambda x: x + tf.random.uniform([], seed=1),
    "in a loop": lambda x: tf.map_fn(lambda row: tf.random.categorical([row], 1), x, tf.int64),
}


@pytest.mark.parametrize("kind", NOISE)
def test_random_outputs_are_written_and_never_certified(session, convert, kind):
    x = dense()
    tf.identity(x, name="logits"), tf.identity(NOISE[kind](x), name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session, outputs="y,logits")
    assert not converted.result.compared and len(converted.run()) == 2
    assert "y:0 is random" in converted.result.comparison
    assert "The other outputs agree" in converted.result.comparison


def test_the_dropout_warning_names_the_switch_and_goes_once_it_is_pinned(session, convert):
    keep = tf.placeholder(tf.float32, name="keep")
    tf.identity(tf.nn.dropout(dense(), keep, name="thinned"), name="y")
    session.run(tf.global_variables_initializer())
    (warning,) = convert(session).result.warnings
    assert warning.startswith("Dropout remains") and "--constant=keep=1.0" in warning
    pinned = convert(session, constants={"keep": 1}).result
    assert pinned.compared and not pinned.warnings
    wrong = convert(session, constants={"keep": 0.99}).result
    assert not wrong.compared and "Dropout remains" in wrong.warnings[0]


def convolved(x):
    tf.nn.conv2d(x, tf.get_variable("w", [3, 3, 5, 2]), [1] * 4, "SAME", name="y")


def test_an_unknown_rank_is_worked_out_from_the_convolution(session, convert):
    convolved(tf.placeholder(tf.float32, name="x") / 255)
    session.run(tf.global_variables_initializer())
    assert convert(session).result.compared


def test_where_it_cannot_be_worked_out_nothing_runs(tmp_path, session, convert):
    convolved(tf.reverse(tf.placeholder(tf.float32, name="x"), [-1]))
    session.run(tf.global_variables_initializer())
    assert "the shape of x:0 is unknown" in convert(session).result.comparison
    np.savez(tmp_path / "sample.npz", np.ones([1, 4, 4, 5], "float32"))
    assert convert(session, sample=tmp_path / "sample.npz").result.compared


def test_unused_moving_averages_are_pointed_out(tmp_path, session, convert):
    tf.identity(dense(), name="y")
    tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables("w"))
    save_graph(session, tmp_path / "run/m")
    for source in (tmp_path / "run", session):
        (warning,) = convert(source).result.warnings
        assert "moving averages of 1 weight" in warning and "--ema" in warning


def test_cudnn_on_a_cpu_does_not_ask_for_a_sample(session, convert):
    if tf.config.experimental.list_physical_devices("GPU"):
        pytest.skip("there is a GPU")
    x, state = tf.placeholder(tf.float32, [4, 2, 3], name="x"), tf.zeros([1, 2, 3])
    weights = tf.get_variable("opaque", [96])
    tf.identity(tf.raw_ops.CudnnRNN(input=x, input_h=state, input_c=state, params=weights)[0], "y")
    meta = tf.train.export_meta_graph()
    result = convert(meta.graph_def, checkpoint={"opaque": np.ones(96, "float32")}).result
    assert "It needs a GPU" in result.comparison and "sample" not in result.comparison


@pytest.mark.parametrize(("axes", "warns"), [([0], True), ([1], False)])
def test_moments_count_as_training_only_over_the_batch(session, convert, axes, warns):
    with tf.name_scope("norm" if warns else "layer_bn"):
        x = dense()
        mean, variance = tf.nn.moments(x, axes, keep_dims=True)
    tf.multiply(x - mean, tf.rsqrt(variance + 1e-3), name="y")
    session.run(tf.global_variables_initializer())
    assert any("training mode" in each for each in convert(session).result.warnings) == warns


def test_one_outputs_updates_do_not_reach_another(session, convert):
    x, mean = dense(), tf.get_variable("mean", initializer=0.0, use_resource=True)
    with tf.control_dependencies([mean.assign_add(5.0)]):
        tf.identity(x, name="trained")
    slowly = tf.reduce_sum(tf.ones([300, 300]) @ tf.ones([300, 300]))
    with tf.control_dependencies([slowly]):
        tf.add(x, mean.read_value(), name="y")
    session.run(tf.global_variables_initializer())
    assert convert(session, outputs="trained,y").result.compared
