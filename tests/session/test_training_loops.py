import shutil

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.stock import assert_same, floats, save, tf

PRETRAINED = np.float32([10, 20])


def model():
    """Each step adds 1 to the head. The backbone is frozen."""
    backbone = tf.get_variable("net/body/w", [2])
    head = tf.get_variable("net/logits/w", [1], initializer=tf.zeros_initializer())
    loss = tf.reduce_sum(backbone) - tf.reduce_sum(head)
    optimizer, step = tf.train.MomentumOptimizer(1.0, 0.0), tf.train.get_or_create_global_step()
    train = optimizer.minimize(loss, step, var_list=tr.select_variables(include="logits"))
    with tf.control_dependencies([train]):
        return tf.identity(loss)


def restorer_for(source, train_dir, **options):
    return tr.Restorer(source, exclude="logits", train_dir=train_dir, **options)


def plain_session(source, train_dir, steps):
    train = model()
    restorer, saver = restorer_for(source, train_dir, initialize_rest=True), tf.train.Saver()
    with tf.Session() as session:
        restorer.restore(session)
        saver.save(session, f"{train_dir}/model.ckpt", tf.train.get_global_step())
        while session.run(tf.train.get_global_step()) < steps:
            session.run(train)
        saver.save(session, f"{train_dir}/model.ckpt", steps)


def monitored(source, train_dir, steps):
    train = model()
    scaffold, stop = (
        restorer_for(source, train_dir).scaffold(),
        tf.train.StopAtStepHook(last_step=steps),
    )
    with tf.train.MonitoredTrainingSession(
        checkpoint_dir=train_dir, scaffold=scaffold, hooks=[stop]
    ) as session:
        while not session.should_stop():
            session.run(train)


# The summary threads of these two loops need eager mode off, which other tests need on.
def supervisor(source, train_dir, steps):
    """The form for clusters, with no init_op. The docs' example runs the plain form."""
    train, init_fn = model(), restorer_for(source, train_dir, initialize_rest=True).init_fn
    manager = tf.train.Supervisor(
        logdir=train_dir,
        init_op=tf.no_op(),
        init_fn=init_fn,
        save_model_secs=0,
        save_summaries_secs=0,
    )
    with manager.managed_session() as session:
        manager.saver.save(session, manager.save_path, manager.global_step)
        while session.run(manager.global_step) < steps:
            session.run(train)
        manager.saver.save(session, manager.save_path, steps)


def slim_learning(source, train_dir, steps):
    import tf_slim

    def train_step(session, train, step, _):
        if session.run(step) == 0:
            saver.save(session, f"{train_dir}/model.ckpt", 0)
        return session.run(train), session.run(step) >= steps

    train, saver = model(), tf.train.Saver()
    init_fn = restorer_for(source, train_dir).init_fn
    tf_slim.learning.train(
        train,
        train_dir,
        train_step,
        init_fn=init_fn,
        saver=saver,
        save_interval_secs=0,
        save_summaries_secs=0,
    )


def estimator(source, train_dir, steps):
    if tf.__version__ >= "2.16":
        pytest.skip("Estimator ends at TensorFlow 2.15")

    def model_fn(features, mode):
        train = model()
        scaffold = restorer_for(source, train_dir).scaffold()
        return tf.estimator.EstimatorSpec(mode, loss=train, train_op=train, scaffold=scaffold)

    tf.estimator.Estimator(model_fn, train_dir).train(lambda: tf.zeros([1]), max_steps=steps)


@pytest.mark.parametrize("loop", [plain_session, monitored, supervisor, slim_learning, estimator])
def test_a_loop_starts_from_the_source_and_then_resumes_without_it(tmp_path, caplog, loop):
    (tmp_path / "pretrained").mkdir()
    source = save(tmp_path / "pretrained/m", {"net/body/w": PRETRAINED, "global_step": np.int64(9)})
    caplog.set_level("INFO", "tf1_restore")
    for steps in (2, 5):
        caplog.clear()
        with tf.Graph().as_default():
            loop(source, str(tmp_path / "run"), steps)
        assert caplog.text.count("wins over the source") == (steps == 5)
        shutil.rmtree(tmp_path / "pretrained", ignore_errors=True)
    for step in (0, 2, 5):
        stored = stock.load(tmp_path / f"run/model.ckpt-{step}")
        assert stored["net/body/w"].tolist() == [10, 20] and stored["net/logits/w"] == step


def test_without_train_dir_the_checkpoint_directory_still_wins_and_the_log_says_so(
    tmp_path, caplog
):
    caplog.set_level("INFO", "tf1_restore")
    for value in (1, 2):
        with tf.Graph().as_default():
            model()
            scaffold = tr.Restorer({"net/body/w": PRETRAINED * value}, exclude="logits").scaffold()
            with tf.train.MonitoredTrainingSession(
                checkpoint_dir=str(tmp_path), scaffold=scaffold
            ) as session:
                assert stock.live(session)["net/body/w"].tolist() == [10, 20]
        assert ("wins over the source" in caplog.text) == (value == 2)


def test_a_scaffold_takes_arguments_and_covers_later_variables(graph):
    w = tf.get_variable("w", [2])
    seen = []
    scaffold = tr.Restorer({"w": PRETRAINED}).scaffold(
        init_fn=lambda _, s: seen.append(s.run(copy))
    )
    copy = tf.get_variable("copy", initializer=tf.convert_to_tensor(w) + 1)
    with tf.train.MonitoredTrainingSession(scaffold=scaffold):
        assert seen[0].tolist() == [11, 21]


def test_a_train_dir_of_another_model_says_what_to_do(tmp_path, graph):
    save(tmp_path / "model.ckpt-3", {"w": PRETRAINED})
    tf.get_variable("w", [3])
    with pytest.raises(tr.PlanError, match="empty train_dir"):
        tr.Restorer("unused", train_dir=tmp_path)


@pytest.mark.parametrize("moved", [False, True])
def test_a_copied_train_dir_resumes_from_its_own_files(tmp_path, moved):
    source = {"net/body/w": PRETRAINED}
    for directory, steps in (("a", 1), ("b", 2)):
        with tf.Graph().as_default():
            monitored(source, str(tmp_path / directory), steps)
        if directory == "a":
            shutil.copytree(tmp_path / "a", tmp_path / "b")
            original = tmp_path / "a/model.ckpt-1"
            save(original, {**stock.load(original), "net/body/w": PRETRAINED * 9})
            if moved:
                shutil.rmtree(tmp_path / "a")
    assert stock.load(tmp_path / "b/model.ckpt-2")["net/body/w"].tolist() == [10, 20]


def test_a_damaged_or_misnamed_train_dir_does_not_start_afresh(tmp_path, session):
    tf.get_variable("w", [2])
    stock.save_graph(session, tmp_path / "m")
    with pytest.raises(tr.Error, match="must be a directory"):
        tr.Restorer({"w": PRETRAINED}, train_dir=tmp_path / "m")
    (tmp_path / "m.index").unlink()
    with pytest.raises(tr.CheckpointError, match="Cannot resume.*m.index is missing"):
        tr.Restorer({"w": PRETRAINED}, train_dir=tmp_path)


def test_a_scaffold_refuses_local_variables_which_it_would_wipe(graph):
    local = tf.get_variable("w", [2], collections=["local_variables"])
    with pytest.raises(tr.Error, match="local variables"):
        tr.Restorer({"w": PRETRAINED}, variables=[local]).scaffold()


def local_copy_that_initializes(variable):
    with tf.control_dependencies([variable.initializer]):
        value = tf.identity(variable.read_value())
    return tf.Variable(value, trainable=False, collections=["local_variables"], use_resource=True)


@pytest.mark.parametrize("scaffold_of", ["ours", "stock"])
@pytest.mark.parametrize("cause", ["local variable", "local_init_op"])
@pytest.mark.parametrize("target", ["w", "head"])
def test_a_local_init_op_that_would_undo_the_restore_is_refused(graph, scaffold_of, cause, target):
    variables = {name: tf.get_variable(name, [2], use_resource=True) for name in ("w", "head")}
    arguments = {}
    if cause == "local variable":
        local_copy_that_initializes(variables[target])
    else:
        arguments["local_init_op"] = [tf.no_op(), tf.variables_initializer([variables[target]])]
    restorer = tr.Restorer({"w": PRETRAINED}, exclude="head")
    if scaffold_of == "ours":
        scaffold = restorer.scaffold(**arguments)
    else:
        scaffold = tf.train.Scaffold(init_fn=restorer.init_fn, **arguments)
    if target == "w":
        with pytest.raises(tr.Error, match="local_init_op .* undo it: w\\. .*read_value"):
            tf.train.MonitoredTrainingSession(scaffold=scaffold)
    else:
        with tf.train.MonitoredTrainingSession(scaffold=scaffold) as session:
            restorer.verify(session)


def test_a_local_init_op_that_would_undo_a_resume_is_refused(tmp_path, graph):
    save(tmp_path / "model.ckpt-3", {"w": PRETRAINED})
    local_copy_that_initializes(tf.get_variable("w", [2], use_resource=True))
    scaffold = tr.Restorer("gone", train_dir=tmp_path).scaffold()
    with pytest.raises(tr.Error, match="undo it: w"):
        tf.train.ChiefSessionCreator(scaffold, checkpoint_dir=str(tmp_path)).create_session()


@pytest.mark.parametrize("undone", [False, True])
@pytest.mark.parametrize("own_op", [False, True], ids=["default", "as slim.learning"])
def test_a_supervisor_that_undoes_the_restore_is_stopped(graph, undone, own_op):
    w = tf.get_variable("w", [2], use_resource=True)
    if undone:
        local_copy_that_initializes(w)
    else:
        tf.Variable(w.read_value(), trainable=False, collections=["local_variables"])
    arguments = {"local_init_op": tf.local_variables_initializer()} if own_op else {}
    init_fn = tr.Restorer({"w": PRETRAINED}).init_fn
    supervisor = tf.train.Supervisor(init_fn=init_fn, **arguments)
    if undone:
        with pytest.raises(tr.Error, match="undo the restore: w"):
            supervisor.prepare_or_wait_for_session()
    else:
        with supervisor.managed_session() as session:
            assert session.run(w).tolist() == [10, 20]


@pytest.mark.parametrize("way", ["initialize_rest", "scaffold", "overlap"])
def test_an_initial_value_that_runs_other_initializers_undoes_no_restore(session, either_kind, way):
    shared = tf.zeros([2])
    a, twin, other = (tf.Variable(shared + 0 if n == "c" else shared, name=n) for n in "abc")
    with tf.control_dependencies([a.initializer, twin.initializer, other.initializer]):
        derived = tf.Variable(tf.identity(other.read_value()), name="derived")
    values, fresh = floats(a=(2,), b=(2,), c=(2,)), tf.Variable(shared, name="derived/zeros")
    if way == "scaffold":
        scaffold = tr.Restorer(values, exclude="derived").scaffold()
        session = tf.train.MonitoredTrainingSession(scaffold=scaffold)
    else:
        tr.restore(session, values, exclude="derived", initialize_rest=way != "overlap")
    if way == "overlap":
        tr.restore(session, floats(derived=(1,)), variables=[derived], overlap="derived")
    else:
        assert np.array_equal(session.run(derived), values["c"]) and not session.run(fresh).any()
    assert_same(session.run({"a": a, "b": twin, "c": other}), values)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_state_file_that_tensorflow_fails_on_is_mended(tmp_path, session, encoding):
    stock.declare(floats(w=(2,)))
    save(tmp_path / "m-5", floats(w=(2,)))
    (tmp_path / "checkpoint").write_bytes('model_checkpoint_path: "/José/m-5"'.encode(encoding))
    tr.Restorer("gone", train_dir=tmp_path).restore(session)
    assert tf.train.latest_checkpoint(str(tmp_path)) == str(tmp_path / "m-5")
