"""The inputs that a comparison makes up, and those that the user gives."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import Raw, dense, given
from tests.support.stock import tf


def test_ids_stay_within_their_table(compared):
    def model():
        return [dense(Raw().embed(given("ids", 40, dtype=tf.int64), 9, 4), "head")]

    assert compared(model, model).agrees is True


def test_the_same_inputs_are_made_up_each_time(compared):
    def model(factor):
        return lambda: [tf.sin(factor * dense(given("x", 6), "a"))]

    first, second = (compared(model(1.0), model(1.1)).first_difference for _ in range(2))
    assert first.error == second.error > 0


@pytest.mark.parametrize("shape", [None, [None] * 4, [None, None, None, 3]], ids=str)
def test_a_size_is_found_that_the_graph_accepts(tmp_path, session, shape):
    def model():
        x = tf.placeholder(tf.float32, shape)
        x = tf.nn.conv2d(x, tf.get_variable("a/w", [3, 3, 3, 2]), 1, "VALID")
        x = tf.reshape(tf.tanh(x), [tf.shape(x)[0], -1])
        tf.matmul(x, tf.get_variable("b/w", [11 * 11 * 2, 2]))

    model()
    session.run(tf.global_variables_initializer())
    result = tr.compare(tf.train.Saver().save(session, str(tmp_path / "m")), session)
    assert result.agrees is True and len(result.layers) == 2, str(result)


def clipped(name, limit):
    """Two limits give the same on the inputs that are made up."""

    def model():
        x = given(name, 6)
        return [dense(tf.where(x > limit, tf.zeros_like(x), x), "a")]

    return model


@pytest.mark.parametrize("form", ["array", "source's", "target's", "file", "unnamed file"])
def test_a_sample_is_what_the_models_get(compared, tmp_path, form):
    models, value = (clipped("x", 5), clipped("pixels", 7)), np.full([2, 6], 6.0)
    np.savez(tmp_path / "named.npz", pixels=value)
    np.savez(tmp_path / "unnamed.npz", value)
    sample = {
        "array": value,
        "source's": {"x": value.tolist()},
        "target's": {"pixels:0": value},
        "file": tmp_path / "named.npz",
        "unnamed file": str(tmp_path / "unnamed.npz"),
    }[form]
    assert compared(*models, value / 6).agrees is True
    assert compared(*models, sample).agrees is False


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        ({"pixel": np.ones([2, 6])}, r"'pixel:0' is none.*pixels:0"),
        (np.ones([2, 5]), r"has the shape \[2, 5\], and that input takes \[.*6\]"),
        (np.full([2, 6], "a"), "which is no float32"),
        ("absent.npz", "absent.npz"),
    ],
)
def test_a_wrong_sample_is_an_error(compared, sample, message):
    with pytest.raises(tr.Error, match=message):
        compared(*[clipped("pixels", 5)] * 2, sample)


def test_a_model_that_parses_its_input_asks_for_a_sample(tmp_path, session):
    records = tf.placeholder(tf.string, [None], "records")
    x = tf.parse_example(records, {"x": tf.FixedLenFeature([6], tf.float32)})["x"]
    dense(x, "a")
    session.run(tf.global_variables_initializer())
    prefix = tf.train.Saver().save(session, str(tmp_path / "m"))
    unsure = tr.compare(prefix, session)
    assert unsure.agrees is None and not unsure.outputs
    assert "made up for records:0, give a sample" in str(unsure)
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend([1, 2, 3, 4, 5, 0])
    assert tr.compare(prefix, session, {records: [example.SerializeToString()]}).agrees is True
