"""A resume loses nothing, sets nothing aside that the user asked for, and is quiet."""

import gc
import shutil
import tempfile

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.quiet import warnings_in
from tests.support.stock import floats, live, save, tf

VALUES = floats(body__w=(2,), logits__w=(2,))


def build():
    loss = sum(tf.reduce_sum(tf.get_variable(name, [2]) ** 2) for name in VALUES)
    step = tf.train.get_or_create_global_step()
    update = tf.train.AdamOptimizer(0.1).minimize(loss, step)
    with tf.control_dependencies([update]):
        return tf.train.ExponentialMovingAverage(0.5).apply(tf.trainable_variables())


def train(folder, source, steps=2, weights_only=False, way="scaffold", **options):
    """Saves after each step, and gives the values that the run started from."""
    with tf.Graph().as_default():
        step = build()
        restorer = tr.Restorer(source, **options)
        saver = tf.train.Saver(tf.trainable_variables() if weights_only else None, max_to_keep=2)
        if way == "plain":
            session = tf.Session()
            restorer.restore(session)
        elif way == "supervisor":
            supervisor = tf.train.Supervisor(
                logdir=str(folder), init_fn=restorer.init_fn, saver=saver, summary_op=None
            )
            session = supervisor.prepare_or_wait_for_session(start_standard_services=False)
        else:
            creator = tf.train.ChiefSessionCreator(
                restorer.scaffold(saver=saver), checkpoint_dir=str(folder)
            )
            session = creator.create_session()
        with session:
            start = live(session)
            for _ in range(steps):
                session.run(step)
                saver.save(session, str(folder / "model"), tf.train.get_global_step())
        return start


@pytest.fixture
def source(tmp_path):
    (tmp_path / "pretrained").mkdir()
    return save(tmp_path / "pretrained" / "m", VALUES)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("way", "has_train_dir"), [("scaffold", False), ("scaffold", True), ("supervisor", True)]
)
def test_training_in_a_copy_leaves_the_original(tmp_path, source, caplog, way, has_train_dir):
    run, copy = tmp_path / "run", tmp_path / "copy"
    train(run, source)
    shutil.copytree(run, copy)
    train(run, source, steps=1)
    before = contents(run)
    start = train(copy, source, 3, way=way, **({"train_dir": copy} if has_train_dir else {}))
    assert contents(run) == before and start["global_step"] == 2
    assert sorted(path.name for path in copy.glob("*.index"))[-2:] == [
        "model-4.index",
        "model-5.index",
    ]
    assert not has_train_dir or len(list(copy.glob("*.index"))) == 2
    assert not warnings_in(caplog)


def test_a_train_dir_that_only_points_elsewhere_is_refused(tmp_path, source):
    train(tmp_path / "run", source)
    (tmp_path / "copy").mkdir()
    shutil.copy(tmp_path / "run" / "checkpoint", tmp_path / "copy")
    with pytest.raises(tr.Error, match="lies outside it"):
        train(tmp_path / "copy", source, train_dir=tmp_path / "copy")


@pytest.mark.parametrize("option", [{"exclude": "logits"}, {"ema": True}, {"include": "body"}])
def test_the_source_is_not_resumed_from_under_an_option(tmp_path, source, caplog, option):
    run = tmp_path / "run"
    train(run, source)
    (tmp_path / "link").symlink_to(run)
    for same in (tr.Part(run, **option), tr.Part(tmp_path / "link" / "model-2", **option)):
        with pytest.raises(tr.Error, match="both the source and"):
            train(run, same, train_dir=run)
    for same in (run, run / "model-1"):
        with pytest.raises(tr.Error, match="both the source and"):
            train(run, same, train_dir=run, **option)
    with pytest.raises(tr.Error, match="both the source and"):
        train(run, run, **option)
    assert train(run, run, train_dir=run)["global_step"] == 2
    assert train(run, source, train_dir=run, **option)["global_step"] == 4
    assert not warnings_in(caplog)


@pytest.mark.parametrize("inner", ["", "/m"])
def test_a_restart_does_not_unpack_its_source(tmp_path, source, monkeypatch, inner):
    archive = shutil.make_archive(str(tmp_path / "weights"), "gztar", tmp_path / "pretrained")
    run = tmp_path / "run"
    options = {"train_dir": run, "record": run / "restore.json", "exclude": "logits"}
    train(run, archive + inner, initialize_rest=True, **options)
    gc.collect()  # which removes the unpacked folder, as the end of the process would
    monkeypatch.setattr(tempfile, "mkdtemp", lambda **_: pytest.fail("It unpacks the archive."))
    assert train(run, archive + inner, **options)["global_step"] == 2


@pytest.mark.parametrize("given", [["train_dir", "record"], ["train_dir"], ["record"]], ids=str)
def test_a_restart_from_another_source_than_the_records_is_refused(tmp_path, source, caplog, given):
    run = tmp_path / "run"
    options = {"train_dir": run, "record": run / "restore.json"}
    train(run, source, **options)
    options = {name: options[name] for name in given}
    other = save(tmp_path / "other", floats(1, body__w=(2,), logits__w=(2,)))
    with pytest.raises(tr.Error, match=r"began from .*pretrained"):
        train(run, other, **options)
    if "train_dir" in given:
        with pytest.raises(tr.Error, match="would resume without .*absent"):
            train(run, tmp_path / "absent", **options)
    (run / "predictions.json").write_text("[1]")
    (tmp_path / "pretrained").rename(tmp_path / "moved")
    assert train(run, tmp_path / "moved", **options)["global_step"] == 2
    if "train_dir" in given:
        assert train(run, source, **options)["global_step"] == 4
    assert not warnings_in(caplog)


@pytest.mark.parametrize(
    ("way", "has_train_dir", "weights_only"),
    [
        ("plain", True, True),
        ("scaffold", True, True),
        ("scaffold", True, False),
        ("scaffold", False, True),
    ],
)
def test_what_a_run_never_saved_starts_afresh(
    tmp_path, source, caplog, way, has_train_dir, weights_only
):
    run, record = tmp_path / "run", tmp_path / "run" / "restore.json"
    train(run, source, weights_only=True, record=record)
    saved = tf.train.load_variable(str(run), "body/w")
    assert not tr.diff(record, run).removed
    options = {"train_dir": run} if has_train_dir else {}
    start = train(run, source, weights_only=weights_only, way=way, **options)
    for name in ("body/w", "body/w/ExponentialMovingAverage"):
        np.testing.assert_array_equal(start[name], saved)
    assert start["beta1_power"] == np.float32(0.9) and not start["body/w/Adam"].any()
    assert not warnings_in(caplog)


def test_a_weight_that_the_run_never_saved_is_still_missing(tmp_path, source, graph):
    train(tmp_path / "run", source, weights_only=True)
    build()
    tf.get_variable("extra/w", [2])
    with pytest.raises(tr.PlanError, match="give it as the source") as raised:
        tr.Restorer(source, train_dir=tmp_path / "run")
    assert raised.value.plan.problems[0].names == ("extra/w",)
