"""A comparison leaves the user's graph, session, pipeline and files as they were."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import Raw, control_flow, dense, given, save_model
from tests.support.stock import assert_same, live, tf


def two_layers(x):
    return dense(tf.tanh(dense(x, "a")), "b")


@pytest.fixture
def source(tmp_path):
    save_model(tmp_path / "m", lambda: [two_layers(given("x", 6))])
    return tmp_path / "m"


def test_nothing_is_added_to_the_graph_and_it_may_be_finalized(source, graph, session):
    two_layers(given("x", 6))
    tr.restore(session, source)
    before = graph.as_graph_def(), sorted(map(str, graph.get_all_collection_keys()))
    assert tr.compare(source, session).agrees is True
    graph.finalize()
    assert tr.compare(source, session).agrees is True
    assert (graph.as_graph_def(), sorted(map(str, graph.get_all_collection_keys()))) == before


def test_a_monitored_session_runs_no_hook(source, graph):
    class Counting(tf.train.SessionRunHook):
        runs = 0

        def before_run(self, context):
            self.runs += 1

    two_layers(given("x", 6))
    hook, scaffold = Counting(), tr.Restorer(source).scaffold()
    with tf.train.MonitoredTrainingSession(scaffold=scaffold, hooks=[hook]) as session:
        assert tr.compare(source, session).agrees is True
    assert hook.runs == 0


def test_updates_in_the_forward_pass_change_no_variable(tmp_path, either_kind, session):
    def model():
        x = Raw(training=True).batch_norm(dense(given("x", 6), "a"))
        calls = tf.get_variable("calls", initializer=0, trainable=False).assign_add(1)
        with tf.control_dependencies([calls, *tf.get_collection("update_ops")]):
            return [dense(tf.identity(x), "b")]

    save_model(tmp_path / "m", model)
    model()
    tr.restore(session, tmp_path / "m")
    before = live(session)
    assert tr.compare(tmp_path / "m", session).agrees is True
    assert_same(live(session), before)


def in_a_branch(effect):
    return lambda x: tf.cond(tf.size(x) > 0, lambda: effect(x), lambda: x)


def in_a_loop(effect):
    return lambda x: tf.while_loop(lambda n, x: n < 1, lambda n, x: (n + 1, effect(x)), [0, x])[1]


PLACES = {
    "plain": (lambda effect: effect, False),
    "function": (tf.function, False),
    **{f"{p.__name__} v{v2 + 1}": (p, v2) for p in (in_a_branch, in_a_loop) for v2 in (0, 1)},
}


@pytest.mark.parametrize("place", PLACES)
def test_no_file_is_written_and_nothing_is_printed(tmp_path, source, capfd, place):
    written = tmp_path / "written"
    written.mkdir()

    def effects(x):
        text = tf.write_file(str(written / "text"), "a")
        saving = {"tensor_names": ["x"], "shape_and_slices": [""], "tensors": [x]}
        saved = tf.raw_ops.SaveV2(prefix=str(written / "m"), **saving)
        with tf.control_dependencies([text, saved, tf.print("PRINTED")]):
            return tf.raw_ops.Print(input=x, data=[1], message="PRINTED")

    wrap, v2 = PLACES[place]
    with control_flow(v2), tf.Graph().as_default(), tf.Session() as session:
        x = given("x", 6)
        y = dense(tf.reshape(wrap(effects)(tf.tanh(dense(x, "a"))), [-1, 6]), "b")
        tr.restore(session, source)
        assert tr.compare(source, session).agrees is True
        assert not list(written.iterdir()) and "PRINTED" not in capfd.readouterr().err
        session.run(y, {x: np.ones([1, 6])})
    assert list(written.iterdir()) and "PRINTED" in capfd.readouterr().err


@pytest.mark.parametrize("place", PLACES)
def test_a_python_function_is_never_called(source, place):
    calls = []

    def calling(x):
        return tf.py_func(lambda value: calls.append(1) or value, [x], tf.float32, stateful=False)

    wrap, v2 = PLACES[place]
    with control_flow(v2), tf.Graph().as_default(), tf.Session() as session:
        x = tf.tanh(dense(given("x", 6), "a"))
        dense(tf.reshape(wrap(lambda x: tf.ensure_shape(calling(x), x.shape))(x), [-1, 6]), "b")
        tr.restore(session, source)
        result = tr.compare(source, session)
    assert calls == [] and result.agrees is None
    assert "PyFuncStateless, which is never run" in result.layers[1].cause


def test_an_iterator_does_not_advance(source, session):
    rows = np.arange(24, dtype=np.float32).reshape(4, 6)
    batch = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices(rows).batch(2))
    x = batch.get_next()
    two_layers(x)
    tr.restore(session, source)
    assert tr.compare(source, session).agrees is True
    assert session.run(x).tolist() == rows[:2].tolist()


def test_a_queue_keeps_its_elements(source, session):
    queue = tf.FIFOQueue(9, tf.float32, [6])
    two_layers(queue.dequeue_many(2))
    session.run(queue.enqueue_many(tf.ones([4, 6])))
    tr.restore(session, source)
    assert tr.compare(source, session).agrees is True
    assert session.run(queue.size()) == 4
