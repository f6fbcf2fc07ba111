"""The check certifies only what it could compare, and what cannot serve is refused."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.export.small import X, dense
from tests.support.models import keras
from tests.support.stock import save_graph, tf

NOISE = {
    "small": lambda x: tf.argmax(x + 1e-9 * tf.random.normal(tf.shape(x)), 1),
    "integer": lambda x: x + tf.cast(tf.random.uniform([], 0, 9, tf.int32), tf.float32),
    "gamma": lambda x: tf.argmax(x + 1e-9 * tf.random.gamma([], 1.0), 1),
    "pooling": lambda x: tf.nn.fractional_max_pool(
        tf.tile(x[:, :, None, None], [1, 9, 9, 1]), [1, 1.4, 1.4, 1]
    )[0],
    "exploring": lambda x: tf.where(tf.random.uniform(tf.shape(x)) < 0.1, -x, x),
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
    assert "y:0 is random" in converted.result.comparison and not converted.result.warnings
    assert "The other outputs agree" in converted.result.comparison


def test_the_dropout_note_names_the_switch_and_goes_once_it_is_pinned(session, convert, caplog):
    keep = tf.placeholder(tf.float32, name="keep")
    tf.identity(tf.nn.dropout(dense(), keep, name="thinned"), name="y")
    session.run(tf.global_variables_initializer())
    left = convert(session).result
    (note,) = left.notes
    assert note.startswith("Dropout remains") and "--constant=keep=1.0" in note
    assert not left.warnings and "tf1_restore" not in {each.name for each in caplog.records}
    pinned = convert(session, constants={"keep": 1}).result
    assert pinned.compared and not pinned.warnings and not pinned.notes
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
        result = convert(source).result
        (note,) = result.notes
        assert "moving averages of 1 weight" in note and "--ema" in note and not result.warnings


def test_cudnn_on_a_cpu_does_not_ask_for_a_sample(session, convert):
    if tf.config.experimental.list_physical_devices("GPU"):
        pytest.skip("there is a GPU")
    x, state = tf.placeholder(tf.float32, [4, 2, 3], name="x"), tf.zeros([1, 2, 3])
    weights = tf.get_variable("opaque", [96])
    tf.identity(tf.raw_ops.CudnnRNN(input=x, input_h=state, input_c=state, params=weights)[0], "y")
    meta = tf.train.export_meta_graph()
    result = convert(meta.graph_def, checkpoint={"opaque": np.ones(96, "float32")}).result
    assert "It needs a GPU" in result.comparison and "sample" not in result.comparison


def normalized(x, axes):
    mean, variance = tf.nn.moments(x, axes, keep_dims=True)
    return (x - mean) * tf.rsqrt(variance + 1e-3)


TRAINING = {
    "dropout": lambda x: tf.nn.dropout(x, rate=0.5),
    "dropout by hand": lambda x: x / 0.8 * tf.floor(0.8 + tf.random.uniform(tf.shape(x))),
    "moments": lambda x: normalized(x, [0]),
    "fused": lambda x: tf.nn.fused_batch_norm(x[:, None, None], [1.0, 1.0], [0.0, 0.0])[0],
}


@pytest.mark.parametrize("kind", TRAINING)
def test_training_mode_stays_only_if_it_is_asked_for(tmp_path, session, convert, kind):
    x = dense()
    tf.identity(TRAINING[kind](x), name="y")
    session.run(tf.global_variables_initializer())
    if kind.startswith("dropout"):
        np.testing.assert_allclose(convert(session).run(), session.run(x, {"x:0": X}), 1e-5)
    else:  # nothing stores their statistics
        with pytest.raises(tr.Error, match="remains, at .*No switch.*--training_mode"):
            convert(session)
        assert not list(tmp_path.iterdir())
    (warning,) = convert(session, training_mode=True).result.warnings
    assert "remains, at" in warning


def in_a_loop(x):
    on = tf.placeholder_with_default(False, [], "training")
    return tf.map_fn(lambda row: tf.cond(on, lambda: TRAINING["dropout"](row), lambda: row), x)


SERVING = {
    "layer norm": lambda x: normalized(x, [1]),
    "Keras's layer norm": lambda x: keras.layers.LayerNormalization()(x),
    "a switch that is off": lambda x: keras.layers.Dropout(0.5)(x),
    "a switch in a loop": in_a_loop,
    "another flag that is on": lambda x: keras.layers.Dropout(0.5)(
        tf.cond(tf.placeholder_with_default(True, [], "doubles"), lambda: 2 * x, lambda: x)
    ),
}


@pytest.mark.parametrize("kind", SERVING)
def test_what_only_looks_like_training_mode_is_written(session, convert, either_flow, kind):
    y = tf.identity(SERVING[kind](dense()), name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session)
    assert not converted.result.warnings
    np.testing.assert_allclose(converted.run(), session.run(y, {"x:0": X}), 1e-4, 1e-5)


def remembering(change):
    x, state = dense(), tf.get_variable("state", initializer=[1.0, 2.0], use_resource=True)
    y = x + state
    with tf.control_dependencies([y]), tf.control_dependencies([state.assign(change(y, state))]):
        return tf.identity(y, name="y")


def test_a_state_that_would_be_lost_is_refused(session, convert):
    remembering(lambda y, state: y[0] + 1)
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="second run on.*--keep_variables=state "):
        convert(session)
    assert tr.freeze(session, outputs="y", keep_variables="state").compared
    assert convert(session, inputs="add_1/ReadVariableOp").result.compared


def test_an_update_that_holds_no_data_is_removed(session, convert):
    remembering(lambda y, state: tf.nn.l2_normalize(state))
    session.run(tf.global_variables_initializer())
    result = convert(session).result
    assert result.compared and not result.warnings and "Updates of 1 variable" in result.notes[0]


def test_one_outputs_updates_do_not_reach_another(session, convert):
    x, mean = dense(), tf.get_variable("mean", initializer=0.0, use_resource=True)
    with tf.control_dependencies([mean.assign_add(5.0)]):
        tf.identity(x, name="trained")
    slowly = tf.reduce_sum(tf.ones([300, 300]) @ tf.ones([300, 300]))
    with tf.control_dependencies([slowly]):
        tf.add(x, mean.read_value(), name="y")
    session.run(tf.global_variables_initializer())
    assert convert(session, outputs="trained,y").result.compared
