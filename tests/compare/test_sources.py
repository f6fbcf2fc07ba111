"""Each kind of source and target, and the options of a restore."""

import itertools

import pytest

import tf1_restore as tr
from tests.support.models import dense, given, randomize
from tests.support.stock import tf

KINDS = ["checkpoint", "SavedModel", "frozen", "session", "imported"]


def model(activation=tf.tanh):
    x = given("x", 6)
    return x, tf.identity(dense(activation(dense(x, "a")), "b"), "y")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """By activation, and then by kind."""
    made = {}
    for activation in (tf.tanh, tf.nn.relu):
        folder, session = tmp_path_factory.mktemp("kinds"), tf.Session(graph=tf.Graph())
        with session.graph.as_default():
            x, y = model(activation)
            randomize(session)
            prefix = tf.train.Saver().save(session, str(folder / "m"))
            tf.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})
        frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, ["y"])
        (folder / "frozen.pb").write_bytes(frozen.SerializeToString())
        each = [prefix, folder / "saved", folder / "frozen.pb", session]
        made[activation] = dict(zip(KINDS, [*each, tr.import_meta_graph(prefix)]))
    yield made
    for kinds in made.values():
        kinds["session"].close()
        kinds["imported"].session.close()


@pytest.mark.parametrize(("old", "new"), list(itertools.product(KINDS, KINDS)))
def test_any_source_compares_with_any_target(stored, old, new):
    same = tr.compare(stored[tf.tanh][old], stored[tf.tanh][new])
    assert same.agrees is True and same.outputs == {"y:0": 0}, str(same)
    found = tr.compare(stored[tf.tanh][old], stored[tf.nn.relu][new]).first_difference
    assert found.layer == "a" and found.cause.startswith("Tanh there, Relu here")


def test_under_ema_the_source_runs_with_its_averages(tmp_path, session):
    with tf.Graph().as_default(), tf.Session() as training:
        model()
        tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables())
        randomize(training)
        prefix = tf.train.Saver().save(training, str(tmp_path / "m"))
    model()
    tr.restore(session, prefix, ema=True)
    assert tr.compare(prefix, session, ema=True).agrees is True
    assert "the weights themselves differ" in tr.compare(prefix, session).first_difference.cause


def test_only_the_listed_variables_are_in_scope(stored, session):
    model()
    source, variables = stored[tf.tanh]["checkpoint"], tf.global_variables("a/")
    tr.restore(session, source, variables=variables)
    result = tr.compare(source, session, variables=variables)
    assert result.agrees is True and result.out_of_scope == ("b",), str(result)


def test_two_models_in_one_session(session):
    for scope in ("teacher", "student"):
        with tf.variable_scope(scope):
            model()
    randomize(session)
    options = {"rename": "teacher=student", "include": "student"}
    assert tr.compare(session, session, **options).agrees is False
    tr.copy_variables(session, session, **options)
    assert tr.compare(session, session, **options).agrees is True
