"""`tf1-restore run` puts a restore into a trainer that nobody edits."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.launch.loops import FIT, KERAS, LOOPS, each_loop
from tests.launch.model import BODY, HEAD, save_old
from tests.support.places import ROOT, snapshot

RUN = "run --restore_from=old --exclude=logits"
START = """
session = tf.Session()
session.run(tf.global_variables_initializer())
"""
FINISH = """
session.run(train)
tf.train.Saver().save(session, "run/model.ckpt")
"""


def holds(values, old, names=BODY):
    return [name for name in names if not np.array_equal(values[name], old[name])] == []


def is_fresh(values, names=HEAD):
    return all((values[name] >= 1).all() and (values[name] <= 2).all() for name in names)


@each_loop
def test_each_loop_starts_from_the_source_and_then_resumes_without_it(
    launch, tmp_path, old, saved, loop
):
    ended = launch(RUN, loop)
    assert ended.status == 0 and ended.err.count("Restores 5 of") == 1, ended.err
    first = saved("run/model.ckpt-2")
    assert holds(first, old) and is_fresh(first) and first["global_step"] == 2
    if (tmp_path / "run/model.ckpt-0.index").exists():
        assert holds(saved("run/model.ckpt-0"), old)
    assert json.loads((tmp_path / "run/restore.json").read_text())["fingerprints"]

    shutil.rmtree(tmp_path / "old")
    ended = launch(RUN, loop)
    assert ended.status == 0 and "resumes from" in ended.err and "Restores" not in ended.err, (
        ended.err
    )
    assert holds(saved("run/model.ckpt-4"), first, BODY + HEAD)


def test_keras_in_graph_mode(launch, tmp_path, old):
    save = 'np.save("kernel.npy", net.get_weights()[0])'
    flags = " --restore_rename=body/w=body/kernel --restore_scopes=body/kernel"
    ended = launch("run --restore_from=old --exclude=gamma,beta,moving_*" + flags, KERAS, FIT, save)
    assert ended.status == 0, ended.err
    assert np.array_equal(np.load(tmp_path / "kernel.npy"), old["body/w"])


@pytest.mark.parametrize("resources", [False, True])
def test_moving_averages_start_from_the_restored_weights(launch, tmp_path, saved, resources):
    old = save_old(tmp_path / "old", averages=False)
    # In stock TensorFlow, the initializer of a ref variable's average races in a v2 `cond`.
    kind = f"tf.disable_control_flow_v2()\ntf.get_variable_scope().set_use_resource({resources})\n"
    ended = launch(RUN, kind, "_, train = training(averages=True)", START, FINISH)
    assert ended.status == 0, ended.err
    np.testing.assert_allclose(saved("run")["body/w/ExponentialMovingAverage"], old["body/w"], 1e-6)


OWN_LOADS = {
    "saver": START + "tf.train.Saver().restore(session, SOURCE)",
    "saver alone": "session = tf.Session()\ntf.train.Saver().restore(session, SOURCE)",
    "init_from_checkpoint": "tf.train.init_from_checkpoint('old', {n: n for n in HEAD + BODY})"
    + START,
    "a scope": "tf.train.init_from_checkpoint(SOURCE, {'/': '/'})" + START,
    "before its initializer": "session = tf.Session()\ntf.train.Saver().restore(session, SOURCE)\n"
    "session.run(tf.trainable_variables()[0])\nsession.run(tf.global_variables_initializer())",
}


@pytest.mark.parametrize("classes", [3, 10])
@pytest.mark.parametrize("load", OWN_LOADS)
def test_the_plan_takes_the_place_of_the_trainers_load_of_the_source(
    launch, old, saved, load, classes
):
    ended = launch(RUN, f"_, train = training({classes})\n", OWN_LOADS[load], FINISH)
    assert ended.status == 0, ended.err
    values = saved("run")
    assert holds(values, old) and is_fresh(values) and values["global_step"] == 1


TEACHER = """
with tf.variable_scope("teacher"):
    guess = network(10)
teacher = {v.op.name[8:]: v for v in tf.global_variables()}
loss = tf.reduce_mean(network() - tf.stop_gradient(guess[:, :3]))
train = tf.train.GradientDescentOptimizer(0.0).minimize(loss)
"""


@pytest.mark.parametrize("path", ["old", "other"])
@pytest.mark.parametrize("way", ["saver", "init_from_checkpoint"])
def test_a_teachers_load_is_left_alone(launch, tmp_path, old, saved, way, path):
    taught = old if path == "old" else save_old(tmp_path / "other", seed=1)
    if way == "saver":
        load = START + f"tf.train.Saver(teacher).restore(session, '{path}/model.ckpt-500')"
    else:
        load = f"tf.train.init_from_checkpoint('{path}', teacher)" + START
    ended = launch(RUN, TEACHER, load, FINISH)
    assert ended.status == 0, ended.err
    values = saved("run")
    assert holds(values, old) and is_fresh(values)
    assert holds({name: values[f"teacher/{name}"] for name in BODY + HEAD}, taught, BODY + HEAD)


def test_a_teacher_of_the_same_names_in_a_graph_of_its_own_keeps_its_head(
    launch, tmp_path, old, saved
):
    teacher = """
    with tf.Graph().as_default(), tf.Session() as session:
        network(10)
        tf.train.Saver().restore(session, SOURCE)
        np.save("head.npy", session.run(named(["logits/w"])[0]))
    _, train = training()
    """
    assert launch(RUN, teacher, START, FINISH).status == 0
    assert np.array_equal(np.load(tmp_path / "head.npy"), old["logits/w"])
    assert holds(saved("run"), old)


@pytest.mark.parametrize(
    "load",
    [
        "tf.train.Saver(named(BODY)).restore(session, 'other/model.ckpt-500')",
        "session.run(tf.global_variables()); named(BODY)[0].load(np.zeros((4, 6)), session)",
        "session.run(named(BODY)[0].assign(np.zeros((4, 6), 'f')))",
    ],
)
def test_any_other_load_over_the_same_variables_is_refused(launch, tmp_path, load):
    save_old(tmp_path / "other", seed=1)
    ended = launch(RUN, "_, train = training()", START, load, FINISH)
    assert (
        ended.status == 2 and "train.py:9 the trainer loads" in ended.err and "body/w" in ended.err
    )
    assert not (tmp_path / "run").exists()


def test_a_run_that_began_otherwise_resumes_only_if_it_is_named(launch, tmp_path, saved):
    assert launch(RUN, LOOPS["monitored"]).status == 0
    (tmp_path / "run/restore.json").unlink()
    ended = launch(RUN, LOOPS["monitored"])
    assert ended.status == 2 and "--restore_train_dir" in ended.err
    assert launch(RUN + " --restore_train_dir run", LOOPS["monitored"]).status == 0
    assert saved("run")["global_step"] == 4


def test_a_run_that_began_from_another_source_is_not_resumed(launch, tmp_path, saved):
    save_old(tmp_path / "other", seed=1)
    assert launch(RUN, LOOPS["monitored"]).status == 0
    ended = launch("run --restore_from=other --exclude=logits", LOOPS["monitored"])
    assert ended.status == 2 and "began from" in ended.err
    assert saved("run")["global_step"] == 2


def test_the_output_of_one_run_is_the_source_of_the_next(launch, tmp_path, old, saved):
    assert launch(RUN, LOOPS["monitored"]).status == 0
    (tmp_path / "run").rename(tmp_path / "first")
    load = "tf.train.Saver().restore(session, 'first/model.ckpt-2')"
    ended = launch(
        "run --restore_from=first --exclude=logits", "_, train = training()", START, load, FINISH
    )
    assert ended.status == 0, ended.err
    values = saved("run")
    assert holds(values, old) and not holds(values, saved("first/model.ckpt-2"), HEAD)


def test_a_resume_of_the_head_alone_gets_the_rest_from_the_source(launch, old, saved):
    code = """
    saver = tf.train.Saver(named(HEAD))
    if os.path.exists("head"):
        saver.restore(session, "head/model.ckpt")
    saver.save(session, "head/model.ckpt")
    """
    assert launch(RUN, "_, train = training()", START, code, FINISH).status == 0
    first = saved("run")
    assert launch(RUN, "_, train = training()", START, code, FINISH).status == 0
    assert holds(saved("run"), first, BODY + HEAD) and holds(first, old)


@pytest.mark.parametrize(
    "flags, status", [("", 1), ("--exclude=logitz", 1), ("--restore_from=absent", 2)]
)
def test_a_problem_ends_a_trainer_that_catches_everything(launch, tmp_path, flags, status):
    code = """
    try:
        session.run(train)
    except BaseException:
        pass
    finally:
        open("went_on", "w")
    """
    ended = launch(f"run --restore_from=old {flags}", "_, train = training()", START, code)
    assert ended.status == status and "error: " in ended.err and not (tmp_path / "went_on").exists()


@pytest.mark.parametrize(
    "code, cause",
    [
        ("pass", "never used its variables"),
        ("sys.exit(0)", "never used its variables"),
        ("y = network()" + START + "session.run(y)", "logits/w"),
    ],
)
def test_a_run_that_restores_nothing_fails(launch, code, cause):
    ended = launch("run --restore_from=old", code)
    assert (
        ended.status == 2 and "nothing was restored or resumed" in ended.err and cause in ended.err
    )


def test_a_dry_run_prints_the_plan_and_writes_nothing(launch, tmp_path):
    ended = launch(RUN + " --restore_dry_run", LOOPS["monitored"])
    assert ended.status == 0 and "Restores 5 of" in ended.out
    assert not list(tmp_path.glob("run/*ckpt*")) and not (tmp_path / "run/checkpoint").exists()
    ended = launch("run --restore_from=old --restore_dry_run --json", LOOPS["monitored"])
    assert ended.status == 1 and ended.json["problems"]


def test_what_follows_the_script_is_its_own(launch):
    arguments = ["--exclude=body", "--restore_from", "x", "--help", "--", "-m", "--flagfile=absent"]
    code = "print(__name__, sys.argv, sys.path[0] == os.getcwd()); sys.exit(7)"
    ended = launch(RUN + " --", code, arguments=arguments)
    assert (ended.status, ended.out) == (7, f"__main__ {['train.py', *arguments]} True\n")


def test_a_trainer_may_change_its_directory(launch, old, saved):
    code = "os.mkdir('below'); os.chdir('below'); _, train = training()"
    assert launch(RUN, code, START, FINISH).status == 0
    assert holds(saved("below/run/model.ckpt"), old)


def test_the_source_is_never_changed(launch, tmp_path):
    before = snapshot(tmp_path / "old")
    assert launch(RUN, "_, train = training(10)\n", OWN_LOADS["saver"], FINISH).status == 0
    assert snapshot(tmp_path / "old") == before


def test_a_module_runs_in_a_fresh_process_and_its_signal_passes(tmp_path, old, saved):
    (tmp_path / "package").mkdir()
    (tmp_path / "package/train.py").write_text(
        "import os, signal, sys\n"
        "assert 'tensorflow' not in sys.modules\n"
        f"sys.path.append({str(ROOT)!r})\n"
        "from tests.launch.model import *\n"
        "tf.disable_eager_execution()\n"
        "_, train = training()" + START + FINISH + "os.kill(os.getpid(), signal.SIGTERM)"
    )
    command = [sys.executable, "-m", "tf1_restore", *RUN.split(), "-m", "package.train"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == -signal.SIGTERM, ended.stderr
    assert holds(saved("run"), old)


@pytest.mark.parametrize("command", [RUN, "audit"])
def test_an_eager_trainer_is_refused_by_name(launch, tmp_path, command):
    code = """
    tf.enable_eager_execution()
    w = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = w * w
    tape.gradient(loss, w)
    open("went_on", "w")
    """
    ended = launch(command, code)
    assert ended.status == 2 and "trains eagerly" in ended.out + ended.err
    assert not (tmp_path / "went_on").exists()


@pytest.mark.parametrize(
    "words, cause",
    [
        ("run", "--restore_from is needed"),
        ("run --restore_from=old --exclude a b", "no script b"),
        ("run --restore_from=old --restore_roles=wight", "weight"),
        ("run --restore_from=old --exclud=a", "Did you mean --exclude"),
        ("audit -m absent", "no module 'absent'"),
    ],
)
def test_a_wrong_command_line_starts_nothing(launch, words, cause):
    ended = launch(words, "print('started')")
    assert (ended.status, ended.out) == (2, "") and cause in ended.err


def test_each_fold_in_one_session_starts_from_the_source(launch, old, saved):
    again = "session.run(train); session.run(tf.global_variables_initializer())"
    ended = launch(RUN, "_, train = training()", START, again, FINISH)
    assert ended.status == 0 and holds(saved("run/model.ckpt"), old), ended.err


def test_a_head_that_the_trainer_resets_after_its_own_load_stays_fresh(launch, old, saved):
    load = """tf.train.Saver(tf.trainable_variables()).restore(session, SOURCE)
session.run(tf.variables_initializer(named(HEAD)))"""
    ended = launch("run --restore_from=old", "_, train = training(10)", START, load, FINISH)
    values = saved("run/model.ckpt")
    assert ended.status == 0 and holds(values, old) and is_fresh(values), ended.err


BUILD = "_, train = training(10)"
FED = """
for v in tf.global_variables("body|logits"):
    v.load(tf.train.load_variable(SOURCE, v.op.name), session)
"""
USE = "session.run(named(BODY))\n"
ONE_BY_ONE = "for v in tf.global_variables(): session.run(v.initializer)"
LOAD = "tf.train.Saver().restore(session, SOURCE)\n"
RANDOM = "session.run([v.assign(tf.random_normal(v.shape)) for v in named(BODY)])"
STARTS = {
    "arrays of the source": FED,
    "arrays, after a first use": USE + FED,
    "one initializer at a time": USE + ONE_BY_ONE,
    "the same for the next fold": "session.run(train)\n" + ONE_BY_ONE,
    "random numbers are assigned": USE + RANDOM,
    "each fold loads the source": """saver = tf.train.Saver()
for _ in range(3):
    saver.restore(session, SOURCE), session.run(train)""",
}


@pytest.mark.parametrize("kind", STARTS)
def test_the_plan_holds_however_the_trainer_starts(launch, old, saved, kind):
    ended = launch(RUN, BUILD, START, STARTS[kind], FINISH)
    assert ended.status == 0, ended.err
    assert holds(saved("run"), old) and is_fresh(saved("run"))


def test_a_body_that_is_initialized_again_is_no_fresh_head(launch, old, saved):
    again = "session.run(tf.variables_initializer(named(BODY)))"
    assert launch("run --restore_from=old", BUILD, START, LOAD, again, FINISH).status == 0
    assert holds(saved("run"), old, BODY + HEAD)


def test_a_teacher_that_is_fed_by_the_same_line_keeps_its_head(launch, old, saved):
    feed = """
    for v in tf.global_variables():
        v.load(tf.train.load_variable(SOURCE, v.op.name.replace("teacher/", "")), session)
    """
    ended = launch(
        RUN.replace("=logits", "=/logits"),
        TEACHER.replace("network() ", "network(10)[:, :3] "),
        START,
        feed,
        FINISH,
    )
    values = saved("run")
    assert ended.status == 0 and holds(values, old) and is_fresh(values), ended.err
    assert np.array_equal(values["teacher/logits/w"], old["logits/w"])


def test_the_plan_takes_the_place_of_an_object_based_load(launch, tmp_path, saved):
    state = """
    state = tf.train.Checkpoint(**{f"v{n}": v for n, v in enumerate(named(BODY + HEAD))})
    state.save_counter
    """
    save = """
    session.run([v.assign(v + 5) for v in named(HEAD)])
    state.save("objects/m", session)
    """
    assert launch(RUN, BUILD, state, START, save).status == 0
    load = "state.restore('objects/m-1').run_restore_ops(session)"
    ended = launch("run --restore_from=objects --exclude=logits", BUILD, state, START, load, FINISH)
    assert ended.status == 0 and is_fresh(saved("run")), ended.err


def test_a_resume_wins_over_the_trainers_later_load_of_the_source(launch, old, saved):
    code = """
    if os.path.exists("run"):
        tf.train.Saver().restore(session, "run/model.ckpt")
    tf.train.Saver(named(BODY)).restore(session, SOURCE)
    session.run([train, named(["body/w"])[0].assign_add(np.ones((4, 6), "f"))])
    """
    for count in (1, 2):
        assert launch(RUN, "_, train = training()", START, code, FINISH).status == 0
        np.testing.assert_allclose(saved("run")["body/w"], old["body/w"] + count, 1e-6)


def test_a_copy_of_a_weight_starts_from_the_restored_one(launch, old, saved):
    copy = "\ntf.Variable(named(BODY)[0].initialized_value(), trainable=False, name='anchor')"
    flow = "tf.disable_control_flow_v2()\ntf.disable_resource_variables()\n"
    assert launch(RUN + ",anchor", flow, BUILD, copy, START, FINISH).status == 0
    assert np.array_equal(saved("run")["anchor"], old["body/w"])


def test_an_optimizer_in_numpy_trains(launch, old, saved):
    code = """
    w = named(BODY)[0]
    for _ in range(2):
        value, _ = session.run([w, tf.gradients(y, w)])
        w.load(value + 1, session)
    tf.train.Saver().save(session, "run/model.ckpt")
    """
    ended = launch(RUN, "y = network(); tf.gradients(y, named(BODY))", START, code)
    assert ended.status == 0, ended.err
    np.testing.assert_allclose(saved("run")["body/w"], old["body/w"] + 2, 1e-6)


@pytest.mark.parametrize(
    "load",
    [
        "tf.saved_model.loader.load(session, ['serve'], 'export')",
        "training(10); [v.load(x, session) for v, x in zip(tf.global_variables(), best)]",
    ],
    ids=["a file", "arrays"],
)
def test_the_trainer_may_load_its_own_result(launch, tmp_path, old, load):
    code = f"""
    session.run([train, named(BODY)[0].assign_add(np.ones((4, 6), "f"))])
    best = session.run(tf.global_variables())
    tensors = {{"step": tf.train.get_global_step()}}
    tf.saved_model.simple_save(session, "export", tensors, tensors)
    with tf.Graph().as_default(), tf.Session() as session:
        {load}
        np.save("w.npy", session.run(named(BODY)[0]))
    """
    ended = launch(RUN, BUILD, START, code)
    assert ended.status == 0 and "resumes" not in ended.err, ended.err
    np.testing.assert_allclose(np.load(tmp_path / "w.npy"), old["body/w"] + 1, 1e-6)


def test_max_to_keep_does_not_delete_the_source(launch, tmp_path):
    before = {p: data for p, data in snapshot(tmp_path / "old").items() if "500" in p.name}
    code = """
    saver = tf.train.Saver(max_to_keep=1)
    saver.recover_last_checkpoints([SOURCE])
    saver.save(session, "old/model.ckpt", 0), saver.save(session, "old/model.ckpt", 1)
    """
    assert launch(RUN, BUILD, START, code).status == 0
    assert before.items() <= snapshot(tmp_path / "old").items()
    assert not list(tmp_path.glob("old/model.ckpt-0*"))


@pytest.mark.parametrize(
    "command, status, words",
    [
        ("run --restore_from=old --exclude=logitz", 1, "logitz"),
        (RUN + " --restore_dry_run", 0, "Restores 5 of"),
        ("audit", 0, "weights came from"),
    ],
)
def test_a_logger_in_place_of_the_streams_stops_no_ending(launch, tmp_path, command, status, words):
    code = """
    class Logger:
        def write(self, text): pass
    sys.stdout = sys.stderr = Logger()
    try:
        session.run(train)
    except BaseException:
        open("went_on", "w")
    """
    ended = launch(command, BUILD, START, code)
    assert ended.status == status and words in ended.out + ended.err
    assert not (tmp_path / "went_on").exists()


def test_a_thread_still_finds_the_script_as_main(launch, tmp_path):
    code = """
    import pickle, threading
    class State: pass
    def work():
        while not done: pass
        session.run(train)
        open("state.pkl", "wb").write(pickle.dumps(State()))
    done = False
    threading.Thread(target=work).start()
    done = True
    """
    assert launch(RUN, BUILD, START, code).status == 0 and (tmp_path / "state.pkl").read_bytes()
