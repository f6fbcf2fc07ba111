"""`tf1-restore audit` says what a trainer really loaded."""

import pytest

from tests.launch.loops import FIT, KERAS, LOOPS, each_loop, needs_estimator
from tests.launch.model import BODY, HEAD
from tests.support.places import snapshot

BUILD = "_, train = training()\n"
START = "session = tf.Session(); session.run(tf.global_variables_initializer())\n"
AGAIN = "session.run(tf.global_variables_initializer())\n"
TRAIN = "session.run(train)\n"
BY_A_SAVER = "tf.train.Saver(named(BODY)).restore(session, SOURCE)\n"
BY_INITIALIZERS = "tf.train.init_from_checkpoint('old', {name: name for name in BODY})\n"
SLIM = "import tf_slim as slim; load = slim.assign_from_checkpoint_fn(SOURCE, named(BODY))\n"
BY_A_READER = """reader = tf.train.load_checkpoint('old')
for v in named(BODY): v.load(reader.get_tensor(v.op.name), session)
"""
OURS = "import tf1_restore as tr; restorer = tr.Restorer('old', exclude='logits')\n"


def origins(ended):
    return {each["name"]: each for each in ended.json["variables"]}


def kinds(ended):
    return {each["kind"]: each["names"] for each in ended.json["findings"]}


@each_loop
def test_each_loop_stops_at_its_first_update_and_leaves_no_checkpoint(launch, tmp_path, loop):
    ended = launch("audit --json", loop, "open('went_on', 'w')")
    assert ended.status == 0 and "train.py:" in ended.json["first_update"], ended.err
    assert {origins(ended)[name]["origin"] for name in BODY + HEAD} == {"initializer"}
    assert not (tmp_path / "went_on").exists()
    assert not [
        path for path in tmp_path.glob("run/*") if "ckpt" in path.name or "checkpoint" in path.name
    ]


@each_loop
def test_a_resume_is_seen_and_its_files_stay(launch, tmp_path, loop):
    assert launch("run --restore_from=old --exclude=logits", loop).status == 0
    before = snapshot(tmp_path / "run")
    ended = launch("audit --json", loop)
    assert ended.status == 0, ended.out
    assert {origins(ended)[n]["checkpoint"] for n in BODY + HEAD} == {
        f"{tmp_path}/run/model.ckpt-2"
    }
    after = snapshot(tmp_path / "run")
    assert all(
        after[path] == before[path]
        for path in before
        if "ckpt" in path.name or path.name == "checkpoint"
    )


@pytest.mark.parametrize(
    "code, line",
    [
        (START + BY_A_SAVER, 8),
        (BY_INITIALIZERS + START, 7),
        ("tf.train.warm_start('old', named(BODY))\n" + START, 7),
        (SLIM + START + "load(session)\n", 9),
        (START + BY_A_READER, 9),
        (
            START
            + "import tf_slim; session.run(*tf_slim.assign_from_checkpoint(SOURCE, named(BODY)))\n",
            8,
        ),
        (OURS + START + "restorer.restore(session)\n", 9),
    ],
    ids=["saver", "init_from_checkpoint", "warm_start", "slim", "reader", "slim's op", "ours"],
)
def test_each_way_to_load_is_seen_and_a_fresh_head_is_fine(launch, tmp_path, code, line):
    ended = launch("audit --json", BUILD, code, "print('its own output')\n", TRAIN)
    assert ended.status == 0, ended.out + ended.err
    for name in BODY:
        row = origins(ended)[name]
        expected = ("checkpoint", f"{tmp_path}/old/model.ckpt-500", name, f"train.py:{line}")
        assert (row["origin"], row["checkpoint"], row["key"], row["place"]) == expected
    assert {origins(ended)[name]["origin"] for name in HEAD} == {"initializer"}
    assert "its own output" in ended.err


@needs_estimator
def test_an_estimators_warm_start_leaves_the_statistics_behind(launch):
    settings = "'run', warm_start_from=tf.estimator.WarmStartSettings('old', 'body/[wgb].*'))"
    ended = launch(
        "audit --json",
        LOOPS["estimator"].replace('"run")', settings.replace("[wgb].*", "(w|gamma|beta):0")),
    )
    assert ended.status == 1 and sorted(kinds(ended)["left_behind"]) == BODY[3:]


def test_the_report_is_folded_and_names_an_assignment(launch):
    code = "session.run(named(HEAD)[0].assign(np.ones((6, 3), 'f')))\n"
    ended = launch("audit", BUILD, START, BY_A_SAVER, code, TRAIN)
    assert ended.status == 0 and "3 of 5 weights came from a checkpoint" in ended.out
    assert "model.ckpt-500, at train.py:8: 5\n" in ended.out
    assert "Assigned, at train.py:9: 1\n  logits/w\n" in ended.out


WEIGHTS = ["body/beta", "body/gamma", "body/w"]
FAULTS = {
    "initialized again": (START + BY_A_SAVER + AGAIN, "initialized_again", WEIGHTS),
    "fed, and initialized again": (START + BY_A_READER + AGAIN, "initialized_again", WEIGHTS),
    "an earlier init op": (
        "init = tf.global_variables_initializer()\n"
        + BY_INITIALIZERS
        + "session = tf.Session(); session.run(init)\n",
        "never_ran",
        WEIGHTS,
    ),
    "slim's function is not called": (SLIM + START, "never_ran", WEIGHTS),
    "an assign op is not run": (
        START + "for v in named(BODY): v.assign(tf.train.load_variable('old', v.op.name))\n",
        "never_ran",
        WEIGHTS,
    ),
    "a restorer is not run": (OURS + START, "never_ran", WEIGHTS),
    "a scope that matches nothing": (
        "tf.train.init_from_checkpoint('old', {'body/': 'net/'})\n" + START,
        "never_ran",
        WEIGHTS,
    ),
    "random numbers are assigned": (
        START
        + BY_A_SAVER
        + "session.run([v.assign(tf.random_normal(v.shape)) for v in named(BODY)])\n",
        "initialized_again",
        WEIGHTS,
    ),
    "statistics": (START + BY_A_SAVER.replace("BODY", "BODY[:3]"), "left_behind", BODY[3:]),
    "a weight beside its average": (
        "ema = tf.train.ExponentialMovingAverage(0.9); ema.apply(named(BODY[:1]))\n"
        + START
        + "tf.train.Saver([ema.average(named(BODY)[0])]).restore(session, SOURCE)\n",
        "left_behind",
        ["body/w"],
    ),
    "a reshape": (
        "w = tf.get_variable('extra', [6, 4])\n"
        + START
        + "tf.train.Saver({'body/w': w}, reshape=True).restore(session, SOURCE)\n",
        "wrong_shape",
        ["extra"],
    ),
    "a resource variable takes any shape": (
        "w = tf.get_variable('extra', [3], use_resource=True)\n"
        + START
        + "tf.train.Saver({'logits/b': w}).restore(session, SOURCE)\n",
        "wrong_shape",
        ["extra"],
    ),
    "the old step": (
        START + BY_A_SAVER.replace("BODY", "BODY + ['global_step']"),
        "old_step",
        ["global_step"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_a_finding(launch, fault):
    code, kind, names = FAULTS[fault]
    ended = launch("audit --json", BUILD, code, TRAIN)
    assert ended.status == 1 and sorted(kinds(ended)[kind]) == names, ended.out + ended.err
    assert all(each["message"] and each["fix"] for each in ended.json["findings"])
    assert (
        fault == "a weight beside its average"
        or kind == "wrong_shape"
        or list(kinds(ended)) == [kind]
    )


def test_a_flag_that_the_trainer_ignores_is_a_load_that_never_ran(launch):
    ended = launch("audit --json", BUILD, START, TRAIN, arguments=["--init_checkpoint", "old"])
    assert ended.status == 1 and "--init_checkpoint" in ended.json["findings"][0]["message"]
    assert launch("audit", BUILD, START, TRAIN, arguments=["--output_dir=old"]).status == 0


@pytest.mark.parametrize(
    "flag, status",
    [
        ("--init_checkpoint=old/typo.ckpt", 1),
        ("--pretrained_dir=./odl", 1),
        ("--load_dir=./run", 0),
        ("--pretrained=false", 0),
    ],
)
def test_a_source_that_does_not_exist_is_a_load_that_never_ran(launch, flag, status):
    assert launch("audit", BUILD, START, TRAIN, arguments=[flag]).status == status


@pytest.mark.parametrize(
    "update",
    [
        "session.run(w.assign(tf.reshape(fed[:24], w.shape)), {fed: np.ones(30)})",
        "session.run(w.assign_sub(tf.reshape(fed[:24], w.shape)), {fed: np.ones(30)})",
    ],
)
def test_an_update_from_a_flat_vector_stops_it(launch, update):
    build = "y, w, fed = network(), named(BODY)[0], tf.placeholder(tf.float32, [30])\n"
    assert launch("audit", build, START, "session.run(tf.gradients(y, w))\n", update).status == 0


@pytest.mark.parametrize("name, status", [("body", 0), ("other", 1)])
def test_kerass_own_file(launch, tmp_path, name, status):
    first = f"""
    from tests.support.models import keras
    with tf.Graph().as_default(), tf.Session():
        layer = keras.layers.Dense(6, use_bias=False, name={name!r}, input_shape=[4])
        keras.Sequential([layer]).save("w.h5")
    """
    ended = launch("audit --json", first, KERAS, "net.load_weights('w.h5', by_name=True)", FIT)
    assert ended.status == status, ended.out + ended.err
    assert origins(ended)["body/kernel"]["checkpoint"] == (None if status else f"{tmp_path}/w.h5")


def test_a_head_that_is_initialized_again_on_purpose_is_fine(launch):
    load = "tf.train.Saver(named(BODY + HEAD)).restore(session, SOURCE)\n"
    reset = "session.run(tf.variables_initializer(named(HEAD)))\n"
    assert launch("audit", "_, train = training(10)\n", START, load, reset, TRAIN).status == 0


OPTIMIZERS = {
    "plain assignments": "train = [v.assign(v - 0.1 * g) for v, g in zip(weights, gradients)]",
    "inside a v2 branch": """
tf.enable_control_flow_v2()
update = lambda: tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(gradients, weights))
train = tf.cond(tf.placeholder_with_default(True, []), lambda: tf.group(update()), tf.no_op)""",
    "in NumPy": "train = gradients",
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_any_optimizer_stops_it_and_an_evaluation_does_not(launch, optimizer):
    build = """
    tf.enable_resource_variables()
    y, weights = network(), tf.trainable_variables()
    gradients = tf.gradients(y, weights)
    """
    steps = "session.run([y, named(BODY[3:])[0].assign_sub(tf.ones([6]))])\n" + BY_A_SAVER + TRAIN
    ended = launch(
        "audit --json",
        build,
        OPTIMIZERS[optimizer] + "\n",
        START,
        steps,
        "weights[0].load(np.ones((4, 6)), session)",
    )
    assert ended.status == 0 and origins(ended)["body/w"]["origin"] == "checkpoint", (
        ended.out + ended.err
    )


def test_keras_in_graph_mode(launch):
    load = "net.layers[1].set_weights([tf.train.load_variable('old', 'body/w')])\n"
    save = "net.save_weights('run/weights')\n"
    ended = launch("audit --json", KERAS, load, save, FIT, "assert False")
    assert ended.status == 0 and origins(ended)["body/kernel"]["key"] == "body/w", ended.err


@pytest.mark.parametrize(
    "end, cause",
    [("pass", "ended"), ("1 / 0", "ZeroDivisionError"), ("sys.exit(3)", "exited with 3")],
)
def test_a_trainer_that_never_trains_shows_what_was_seen(launch, end, cause):
    ended = launch("audit --json", BUILD, START, BY_A_SAVER, "session.close()\n", end)
    assert ended.status == 2 and cause in ended.json["why_incomplete"]
    assert origins(ended)["body/w"]["origin"] == "checkpoint"


@pytest.mark.parametrize(
    "code",
    [
        "tf.gfile.DeleteRecursively('old')",
        "import shutil; shutil.rmtree('old', ignore_errors=True)",
        "os.remove('old/checkpoint')",
        "os.rename('old', 'backup')",
        "tf.train.remove_checkpoint(SOURCE)",
        "open('new', 'w'); os.replace('new', SOURCE + '.index')",
        "open('new', 'w'); tf.gfile.Rename('new', SOURCE + '.meta', True)",
    ],
)
def test_a_deletion_of_a_checkpoint_stops_it(launch, tmp_path, code):
    before = snapshot(tmp_path / "old")
    ended = launch("audit", "os.makedirs('logs'); os.rename('logs', 'old_logs')\n", code)
    assert ended.status == 2 and "At train.py:7 the trainer would delete" in ended.out
    assert snapshot(tmp_path / "old") == before


def test_no_kind_of_save_writes(launch, tmp_path):
    saves = """
    state = tf.train.Checkpoint(w=tf.trainable_variables()[0])
    manager = tf.train.CheckpointManager(state, "run", max_to_keep=1)
    with session.as_default():
        manager.save(), manager.save(), state.save("run/other")
    tf.train.Saver(sharded=True).save(session, "run/model.ckpt")
    """
    ended = launch("audit", BUILD, START, saves, TRAIN)
    assert ended.status == 0 and not list(tmp_path.glob("run/*")), ended.out + ended.err


@pytest.mark.parametrize(
    "load",
    [
        "tf.train.Saver().restore(session, SOURCE + '0')",
        "tf.train.Saver().restore(session, SOURCE)",
    ],
)
def test_a_load_that_failed_behind_an_except(launch, load):
    caught = f"try: {load}\nexcept Exception: print('from scratch')\n"
    ended = launch("audit --json", BUILD, START, caught, TRAIN)
    assert ended.status == 1 and kinds(ended).keys() & {"never_ran", "wrong_shape"}, ended.out


def test_a_failed_resume_before_a_load_is_fine(launch):
    caught = "try: tf.train.Saver().restore(session, 'run/model.ckpt')\nexcept Exception: pass\n"
    assert launch("audit", BUILD, START, caught, BY_A_SAVER, TRAIN).status == 0


def test_a_load_into_a_session_that_is_thrown_away(launch):
    ended = launch("audit --json", BUILD, START, BY_A_SAVER, "session.close()\n", START, TRAIN)
    assert ended.status == 1 and "body/w" in kinds(ended)["never_ran"], ended.out


def test_arrays_that_are_initialized_again(launch):
    assign = "for v in named(BODY): v.load(np.full(v.shape, 7), session)\n"
    assert launch("audit", BUILD, START, assign, TRAIN).status == 0
    assert (
        "body/w"
        in kinds(launch("audit --json", BUILD, START, assign, AGAIN, TRAIN))["initialized_again"]
    )


def test_a_trainer_that_needs_its_own_save_is_not_blamed(launch):
    again = "saver = tf.train.Saver(); saver.restore(session, saver.save(session, './first'))\n"
    ended = launch("audit --json", BUILD, START, again, TRAIN)
    assert ended.status == 2 and "an audit writes no checkpoint" in ended.json["why_incomplete"]
