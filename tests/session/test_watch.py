"""An initializer after the restore is stopped before it runs."""

import gc
import weakref

import pytest

import tf1_restore as tr
from tests.support.quiet import warnings_in
from tests.support.stock import assert_same, declare, floats, live, save, save_graph, tf

VALUES = floats(body__w=(2,), body__b=(2,), head__w=(2,))


@pytest.fixture
def source(tmp_path, either_kind):
    declare(VALUES)
    return save(tmp_path / "m", VALUES)


def by_saver(session, source):
    restorer = tr.Restorer(source)
    restorer.saver.restore(session, restorer.save_path)


def by_resuming(session, source):
    tr.Restorer("gone", train_dir=source.rpartition("/")[0]).restore(session)


def by_slim(session, source):
    from tf1_restore import slim

    slim.assign_from_checkpoint_fn(source, tf.global_variables())(session)


@pytest.mark.parametrize("restore", [tr.restore, by_saver, by_resuming, by_slim])
@pytest.mark.parametrize(
    "initialize",
    [
        lambda session: session.run(tf.global_variables_initializer()),
        lambda session: tf.variables_initializer(tf.trainable_variables()).run(session=session),
        lambda session: session.make_callable(tf.global_variables_initializer())(),
        lambda session: session.run({"all": [v.initializer for v in tf.global_variables()]}),
    ],
    ids=["run", "op.run", "callable", "listed"],
)
def test_it_is_refused_and_the_values_stay(session, source, restore, initialize):
    restore(session, source)
    session.run([tf.local_variables_initializer(), tf.report_uninitialized_variables()])
    with pytest.raises(tr.Error, match="undo the restore"):
        initialize(session)
    assert_same(live(session), VALUES)


def test_one_variable_after_another(session, source):
    tr.restore(session, source)
    with pytest.raises(tr.Error, match="undo the restore"):
        for variable in tf.global_variables():
            session.run(variable.initializer)


def test_as_the_local_init_op_of_a_supervisor(source):
    restorer, again = tr.Restorer(source), tf.global_variables_initializer()
    supervisor = tf.train.Supervisor(init_fn=restorer.init_fn, local_init_op=again)
    with pytest.raises(tr.Error, match="undo the restore"):
        supervisor.prepare_or_wait_for_session()


def test_after_two_restores_of_which_the_second_initializes_the_rest(session, source):
    tr.restore(session, source, include="body")
    tr.restore(session, source, include="head", initialize_rest=True)
    session.run(tf.global_variables("head"))
    with pytest.raises(tr.Error, match="body/b, body/w"):
        session.run(tf.global_variables_initializer())


def test_in_the_session_of_an_imported_graph(tmp_path, session, source):
    save_graph(session, tmp_path / "whole")
    with tr.import_meta_graph(tmp_path / "whole") as model, model.graph.as_default():
        again = tf.global_variables_initializer()
        with pytest.raises(tr.Error, match="undo the restore"):
            model.session.run(again)


def test_the_head_may_be_reset_and_all_may_start_again_after_use(session, source, caplog):
    before = dict(vars(session))
    tr.restore(session, source)
    session.run(tf.variables_initializer(tf.global_variables("head")))
    total = session.run(tf.reduce_sum(tf.global_variables("body/w")[0]))
    assert total == pytest.approx(VALUES["body/w"].sum())
    assert not [name for name in vars(session).keys() - before if callable(vars(session)[name])]
    session.run(tf.global_variables_initializer())
    assert (live(session)["body/w"] != VALUES["body/w"]).all() and not warnings_in(caplog)


def test_other_values_may_be_loaded_and_other_sessions_are_free(session, source):
    tr.restore(session, source)
    with tf.Session() as other:
        other.run(tf.global_variables_initializer())
    tr.restore(session, source)
    for variable in tf.global_variables():
        session.run(variable.initializer, {variable.initializer.inputs[1]: [1, 1]})
    assert live(session)["body/w"].tolist() == [1, 1]


def test_the_watch_does_not_keep_a_session_alive(source):
    session = tf.Session()
    tr.restore(session, source)
    found = weakref.ref(session)
    gc.disable()
    try:
        del session
        assert found() is None
    finally:
        gc.enable()


def test_the_save_of_step_0_is_no_use(tmp_path, source):
    tf.train.get_or_create_global_step()
    again, scaffold = tf.global_variables_initializer(), tr.Restorer(source).scaffold()
    run = str(tmp_path / "run")
    with tf.train.MonitoredTrainingSession(checkpoint_dir=run, scaffold=scaffold) as session:
        assert tf.train.latest_checkpoint(run)
        with pytest.raises(tr.Error, match="undo the restore"):
            session.run(again)
