import pytest

from tests.support.stock import floats, save, save_graph, tf


@pytest.fixture(scope="package")
def files(tmp_path_factory):
    """A graph with its checkpoint `a`, a checkpoint `b` that differs in every way, and so on."""
    directory = tmp_path_factory.mktemp("surface")
    with tf.Graph().as_default(), tf.Session() as session:
        w, changed, _, _ = (tf.get_variable(name, [2]) for name in ("w", "changed", "gone", "nan"))
        x = tf.placeholder(tf.float32, [2], name="x")
        tf.add(x, w + changed, name="y")
        tf.train.ExponentialMovingAverage(0.5).apply(tf.trainable_variables())
        tf.train.get_or_create_global_step()
        save_graph(session, directory / "a")
        tf.saved_model.simple_save(session, str(directory / "saved"), {"x": x}, {"x": x})
    others = floats(w=(3,), changed=(2,), new=(9,), nan=(2,))
    save(directory / "b", {**others, "nan": others["nan"] * float("nan")})
    save(directory / "c", floats(extra=(1,), RNN__LSTMCell__B=(2, 2)))
    (directory / "same.csv").write_text("extra,extra\n")
    (directory / "tokens.txt").write_text("a\nb\n")
    return directory
