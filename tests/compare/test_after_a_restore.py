"""`compare=True` and `--restore_compare`."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import dense, given, save_model
from tests.support.stock import live, save, tf
from tests.test_restore_flags import from_flags


def model(activation=tf.tanh):
    return [dense(tf.tanh(dense(activation(dense(given("x", 6), "a")), "b")), "head")]


@pytest.fixture
def source(tmp_path):
    save_model(tmp_path / "old" / "m", model)
    return tmp_path / "old" / "m"


def warnings_in(caplog):
    return [each for each in caplog.records if each.name == "tf1_restore" and each.levelno > 20]


def by_hand(restorer):
    with tf.Session() as session:
        restorer.restore(session)


def through_init_fn(restorer):
    tf.train.MonitoredTrainingSession(scaffold=tf.train.Scaffold(init_fn=restorer.init_fn)).close()


def through_scaffold(restorer):
    tf.train.MonitoredTrainingSession(scaffold=restorer.scaffold()).close()


@pytest.mark.parametrize("start", [by_hand, through_init_fn, through_scaffold])
def test_training_starts_only_if_the_model_is_the_same(source, start, caplog):
    flags = [f"--restore_from={source}", "--exclude=head", "--restore_compare"]
    with tf.Graph().as_default(), caplog.at_level("INFO", "tf1_restore"):
        model()
        start(from_flags(*flags))
    assert "The models agree (2 layers)" in caplog.text
    with tf.Graph().as_default(), pytest.raises(tr.Error) as raised:
        model(tf.nn.elu)
        start(from_flags(*flags))
    assert "a: Tanh there, Elu here" in str(raised.value)
    assert "leave out --restore_compare" in str(raised.value)


@pytest.mark.parametrize("start", [by_hand, through_init_fn, through_scaffold])
def test_what_cannot_be_told_stops_the_run(source, graph, start):
    model(lambda x: tf.tanh(x) + tf.random_normal(tf.shape(x)))
    with pytest.raises(tr.Error, match="(?s)could not be shown.*is random.*out --restore_compare"):
        start(from_flags(f"--restore_from={source}", "--restore_compare"))


def test_a_model_with_dropout_starts_quietly(source, session, caplog):
    model(lambda x: tf.nn.dropout(tf.tanh(x), rate=0.5))
    tr.restore(session, source, compare=True)
    assert not warnings_in(caplog)


def test_the_sample_that_is_offered_settles_it(source, graph, tmp_path, caplog):
    model(lambda x: tf.tanh(x) + given("extra", 6))
    flags = [f"--restore_from={source}", "--restore_compare"]
    with pytest.raises(tr.Error, match="(?s)extra:0 here is an input.*--restore_sample=inputs.npz"):
        by_hand(from_flags(*flags))
    np.savez(tmp_path / "inputs.npz", extra=np.zeros([2, 6]))
    by_hand(from_flags(*flags, f"--restore_sample={tmp_path / 'inputs.npz'}"))
    assert not warnings_in(caplog)


def test_the_sample_is_used(source, graph, tmp_path):
    model(lambda x: tf.where(x > 50, x, tf.tanh(x)))
    np.savez(tmp_path / "inputs.npz", x=np.random.RandomState(0).uniform(-900, 900, [4, 6]))
    flags = [f"--restore_from={source}", "--restore_compare"]
    by_hand(from_flags(*flags))
    with pytest.raises(tr.Error, match="does not compute what"):
        by_hand(from_flags(*flags, f"--restore_sample={tmp_path / 'inputs.npz'}"))


def test_a_sample_alone_is_an_error(source, graph):
    model()
    with pytest.raises(tr.UsageError, match="Add --restore_compare"):
        from_flags(f"--restore_from={source}", "--restore_sample=inputs.npz")


def test_a_source_without_a_graph_is_refused_before_the_restore(tmp_path, graph):
    tf.get_variable("w", [2])
    with pytest.raises(tr.UsageError, match="Comparing needs both graphs"):
        tr.Restorer(save(tmp_path / "m", {"w": np.ones(2, np.float32)}), compare=True)


def test_a_saver_would_skip_the_comparison_so_there_is_none(source, graph):
    model()
    with pytest.raises(tr.Error, match="A Saver cannot compare"):
        _ = tr.Restorer(source, compare=True).saver


def test_a_resumed_run_has_moved_on_and_is_not_compared(source, session, tmp_path):
    model(tf.nn.elu)
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, str(tmp_path / "run" / "m"))
    trained = live(session)["a/w"]
    tr.Restorer(source, train_dir=tmp_path / "run", compare=True).restore(session)
    assert (live(session)["a/w"] == trained).all()


def test_each_of_several_sources_is_compared(source, session, tmp_path):
    save_model(tmp_path / "other", lambda: [2 * model()[0]])
    model()
    parts = [tr.Part(source, exclude="head"), tr.Part(source, include="head")]
    tr.restore(session, parts, compare=True)
    parts[1] = tr.Part(tmp_path / "other", include="head")
    with pytest.raises(tr.Error, match="(?s)other did.*head: multiplied by 2 there"):
        tr.restore(session, parts, compare=True)


def test_one_source_without_a_graph_is_refused_until_it_has_its_own_call(source, session, caplog):
    model()
    head = {"head/w": np.ones([6, 6], np.float32), "head/b": np.ones(6, np.float32)}
    with pytest.raises(tr.UsageError, match="(?s)needs both graphs.*in a call of its own"):
        tr.Restorer([tr.Part(source, exclude="head"), head], compare=True)
    tr.restore(session, head, include="head")
    tr.restore(session, source, exclude="head", compare=True)
    assert not warnings_in(caplog)


def test_a_source_of_training_state_alone_needs_no_graph(source, session, caplog):
    model()
    step = tf.train.create_global_step()
    state = tr.Part({"global_step": np.int64(7)}, include="global_step", training_state=True)
    tr.restore(session, [source, state], compare=True)
    assert session.run(step) == 7 and not warnings_in(caplog)
