"""TensorFlow 2.22 builds `tf.nn.moments` from other ops. Every version must read both forms."""

import pytest

import tf1_restore as tr
from tests.support.models import Keras, Raw, agree, cnn, dense, evaluate, given, save_model
from tests.support.stock import tf


def before_2_22(x, mean, axes):
    squares = tf.squared_difference(x, tf.stop_gradient(mean))
    return tf.reduce_mean(squares, axes, True, name="variance")


def since_2_22(x, mean, axes):
    centred = tf.subtract(x, tf.stop_gradient(mean))
    squares = tf.reduce_mean(tf.square(centred), axes, True)
    corrected = tf.subtract(squares, tf.square(tf.reduce_mean(centred, axes, True)))
    return tf.maximum(corrected, tf.cast(0, x.dtype), name="variance")


def moments(form, x, axes):
    with tf.name_scope("moments"):
        mean = tf.reduce_mean(x, axes, True, name="mean")
        variance = form(x, mean, axes)
        return tf.squeeze(mean, axes), tf.squeeze(variance, axes)


class ByHand(Raw):
    """Batch norm in training mode. Each switch could choose the stored statistics instead."""

    def __init__(self, form, switches=0, epsilon=1e-3):
        super().__init__()
        self.form, self.switches, self.epsilon = form, switches, epsilon

    def batch_norm(self, x):
        width = int(x.shape[-1])
        beta, gamma = self.variable(width), self.variable(width)
        stored = [self.variable(width, trainable=False) for _ in range(2)]
        used = moments(self.form, x, [0, 1, 2])
        for average, now in zip(stored, used):
            average.assign_sub(0.1 * (average - now))
        for _ in range(self.switches):
            on = tf.placeholder_with_default(True, [])
            used = [tf.where_v2(on, now, average) for now, average in zip(used, stored)]
        return tf.nn.batch_normalization(x, *used, beta, gamma, self.epsilon)


EACH_FORM = pytest.mark.parametrize("form", [before_2_22, since_2_22])


def test_one_form_is_what_this_tensorflow_builds():
    def ops(build):
        with tf.Graph().as_default() as graph:
            build(given("x", 3), [0])
            return [
                (op.type, [each.op.type for each in op.inputs]) for op in graph.get_operations()
            ]

    assert ops(tf.nn.moments) in [
        ops(lambda x, axes, form=form: moments(form, x, axes)) for form in (before_2_22, since_2_22)
    ]


@EACH_FORM
@pytest.mark.parametrize("switches", [0, 2])
def test_the_statistics_pair_by_structure(tmp_path, form, switches):
    expected = save_model(tmp_path / "first", lambda: cnn(Raw()))
    with tf.Graph().as_default(), tf.Session() as session:
        (output,) = cnn(ByHand(form, switches))
        tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(output))
        tr.restore(session, tmp_path / "first", pair_by="structure")
        tf.train.Saver().save(session, str(tmp_path / "second"))
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = cnn(Keras())
        tr.restore(session, tmp_path / "second", pair_by="structure")
        assert agree(evaluate(session, outputs), expected)


@pytest.mark.parametrize("epsilon", [1e-3, 0.1])
def test_compare_sees_no_difference_between_the_forms(tmp_path, session, epsilon):
    save_model(tmp_path / "m", lambda: cnn(ByHand(before_2_22)))
    cnn(ByHand(since_2_22, epsilon=epsilon))
    tr.restore(session, tmp_path / "m")
    result = tr.compare(tmp_path / "m", session)
    assert result.agrees is (epsilon == 1e-3), str(result)
    assert result.agrees or "epsilon" in result.first_difference.cause
    assert "at least" not in str(result)


@EACH_FORM
def test_freezing_refuses_moments_over_the_batch(tmp_path, session, form):
    x = dense(given("x", 3), "a")
    mean, variance = moments(form, x, [0])
    tf.multiply(x - mean, tf.rsqrt(variance + 1e-3), name="y")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="training mode remains, at moments/variance"):
        tr.freeze(session, tmp_path / "m.pb", outputs="y")
