"""`record=PATH`, and a record as one side of a diff."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.counting import bytes_read
from tests.support.stock import declare, floats, live, save, save_graph, tf
from tests.test_restore_flags import from_flags

OLD = floats(old__a__w=(2, 3), old__b__w=(4,), old__head__w=(7,))
OPTIONS = {"rename": {"old": "net"}, "exclude": "head", "initialize_rest": True}


@pytest.fixture
def source(tmp_path, session, monkeypatch):
    monkeypatch.chdir(tmp_path)
    declare(floats(net__a__w=(2, 3), net__b__w=(4,), net__head__w=(5,)))
    return save(tmp_path / "pretrained" / "m", OLD)


def recorded(path="run/restore.json"):
    return json.loads(Path(path).read_text())


def train(session, scope):
    session.run([v.assign_add(tf.ones(v.shape)) for v in tf.global_variables(scope)])
    tf.train.Saver().save(session, "run/model.ckpt")


def test_it_holds_the_plan_the_options_and_the_versions(source, session):
    plan = tr.restore(session, source, record="run/restore.json", **OPTIONS)
    assert tr.Plan.from_json(Path("run/restore.json").read_text()) == plan
    assert recorded()["options"] == [{"rename": {"old": "net"}, "exclude": "head"}]
    assert recorded()["versions"]["tensorflow"] == tf.__version__
    assert recorded()["versions"]["tf1_restore"] == tr.__version__


def test_it_is_written_only_once_the_restore_has_succeeded(source, session):
    restorer = tr.Restorer(source, record="run/restore.json", **OPTIONS)
    data = Path(f"{source}.data-00000-of-00001")
    data.write_bytes(bytes(data.stat().st_size))
    with pytest.raises(tr.CheckpointError):
        restorer.restore(session)
    assert not Path("run/restore.json").exists()


def test_a_diff_says_what_moved_since(source, session):
    tr.restore(session, source, record="run/restore.json", **OPTIONS)
    train(session, "net/(b|head)")
    moved = tr.diff("run/restore.json", "run/")
    assert ([c.name for c in moved.changed], moved.same) == (["net/b/w"], ("net/a/w",))
    assert moved.fresh == ("net/head/w",) and moved.changed[0].max_change == pytest.approx(1)
    assert not tr.diff("run/restore.json", "run/", exclude="b")
    assert [c.name for c in tr.diff("run/", "run/restore.json").changed] == ["net/b/w"]
    with pytest.raises(tr.UsageError, match="gave no value to net/head/w"):
        tr.diff("run/restore.json", "run/", include="head")


def test_a_diff_repeats_the_conversions_and_passes_over_what_stayed_fresh(source, session):
    other = {"net/a/w": OLD["old/a/w"].T.astype("float64"), "net/b/w": np.float32([1, 2])}
    options = {"transpose": "a", "cast": True, "overlap": "b", "exclude": "head"}
    tr.restore(session, save("o/m", other), record="r.json", initialize_rest=True, **options)
    train(session, "net/head")
    assert tr.diff("r.json", "run/").same == ("net/a/w", "net/b/w")
    train(session, "net/b")
    assert [(c.name, c.count) for c in tr.diff("r.json", "run/").changed] == [("net/b/w", 2)]


@pytest.mark.parametrize("path", ["other/m", "w.npz", "w.safetensors"])
def test_a_diff_says_that_the_source_has_changed(source, session, path):
    def write(values):
        (save if "." not in path else lambda p, v: tr.export(v, p, overwrite=True))(path, values)

    write(OLD)
    tr.restore(session, path, record="run/restore.json", **OPTIONS)
    train(session, "net/head")
    write(OLD)
    assert not tr.diff("run/restore.json", "run/")
    write({**OLD, "old/b/w": OLD["old/b/w"][::-1].copy()})
    with pytest.raises(tr.CheckpointError, match="has changed since the restore"):
        tr.diff("run/restore.json", "run/")


def test_a_source_that_moved_is_found_as_the_error_says(source, session):
    tr.restore(session, source, record="run/restore.json", **OPTIONS)
    train(session, "net/head")
    shutil.move("pretrained", "elsewhere")
    with pytest.raises(tr.NoCheckpointError, match='under "sources"'):
        tr.diff("run/restore.json", "run/")
    edited = json.dumps({**recorded(), "sources": ["elsewhere/m"]}, indent=1)
    Path("run/restore.json").write_bytes(edited.replace("\n", "\r\n").encode("utf-8-sig"))
    assert tr.diff("run/restore.json", "run/").same == ("net/a/w", "net/b/w")


def test_values_from_memory_are_not_taken_for_unchanged(source, session):
    tr.restore(session, OLD, record="run/restore.json", **OPTIONS)
    train(session, "net/head")
    assert recorded()["fingerprints"] == [None]
    with pytest.raises(tr.CheckpointError, match="which no file holds"):
        tr.diff("run/restore.json", "run/")


def test_the_fingerprint_reads_no_values(source, session):
    path = save("large/m", {**OLD, "unused": np.zeros(4_000_000, "float32")})
    restorer = tr.Restorer(path, record="run/restore.json", **OPTIONS)
    with bytes_read() as count:
        restorer.restore(session)
    assert recorded()["fingerprints"][0].startswith("sha256:") and count() < 4_000_000


def test_a_resumed_run_keeps_the_first_record(source):
    arguments = f"--restore_from={source} --restore_rename=old=net --exclude=head".split()
    tf.train.create_global_step()
    texts = []
    for _ in range(2):
        with tf.Graph().as_default():
            declare(floats(net__a__w=(2, 3), net__head__w=(5,)))
            tf.train.create_global_step()
            restorer = from_flags(*arguments, "--restore_record=run/r.json", train_dir="run")
            tf.train.MonitoredTrainingSession(
                checkpoint_dir="run", scaffold=restorer.scaffold()
            ).close()
        texts.append((restorer.plan.sources[0], Path("run/r.json").read_text()))
    assert texts[0][0] != texts[1][0] and texts[0][1] == texts[1][1]


def test_a_run_that_resumes_by_hand_keeps_it_too(source, session):
    tr.restore(session, source, record="run/restore.json", **OPTIONS)
    train(session, "net/a")
    tr.restore(session, "run/", record="run/restore.json")
    assert recorded()["sources"] == [source] and not Path("run/restore.json.1").exists()


def test_another_restore_sets_the_earlier_record_aside(source, session, caplog):
    for exclude in ("head", "head", "head,b"):
        tr.restore(session, source, record="run/restore.json", **{**OPTIONS, "exclude": exclude})
    assert sorted(path.name for path in Path("run").iterdir()) == ["restore.json", "restore.json.1"]
    assert [len(recorded(f"run/restore.json{n}")["restored"]) for n in (".1", "")] == [2, 1]
    assert "is now" in caplog.text


def test_a_file_that_is_no_record_is_refused_before_the_restore(source, session):
    session.run(tf.global_variables_initializer())
    before = live(session)["net/a/w"]
    Path("config.json").write_text('{"rate": 0.1}')
    for path in ("config.json", f"{source}.index", "pretrained"):
        with pytest.raises(tr.Error):
            tr.restore(session, source, record=path, **OPTIONS)
    assert recorded("config.json") == {"rate": 0.1} and not tr.check(source).findings
    assert (live(session)["net/a/w"] == before).all()


@pytest.mark.parametrize(
    ("jobs", "task", "index", "writes"),
    [
        ("chief worker", "chief", 0, True),
        ("chief worker", "worker", 0, False),
        ("worker ps", "worker", 0, True),
        ("worker ps", "worker", 1, False),
        ("worker", "evaluator", 0, False),
    ],
)
def test_only_the_chief_writes(source, session, monkeypatch, jobs, task, index, writes):
    config = {"cluster": dict.fromkeys(jobs.split(), ()), "task": {"type": task, "index": index}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    tr.restore(session, source, record="r.json", **OPTIONS)
    assert Path("r.json").exists() == writes


def test_a_saver_is_refused_since_it_would_write_none(source):
    with pytest.raises(tr.Error, match="cannot write the record"):
        tr.Restorer(source, record="r.json", **OPTIONS).saver  # noqa: B018


def test_a_plan_alone_is_no_record(source, session):
    Path("plan.json").write_text(tr.Restorer(source, **OPTIONS).plan.to_json())
    save_graph(session, "run/model.ckpt")
    with pytest.raises(tr.CheckpointError, match="--restore_record"):
        tr.diff("plan.json", "run/")


def test_a_diff_says_which_variables_it_compares_only_in_part(source, session, caplog):
    partly = {"include": "b", "overlap": "b", "initialize_rest": True}
    tr.restore(session, save("o/m", floats(net__b__w=(2,))), record="r.json", **partly)
    train(session, "net/head")
    caplog.clear()
    caplog.set_level("INFO", "tf1_restore")
    assert tr.diff("r.json", "run/").same == ("net/b/w",)
    assert "filled only part of net/b/w" in caplog.text


def test_a_diff_goes_by_the_roles_in_the_record(source, session):
    tf.get_variable("net/b/scale", [], trainable=False)
    values = {**OLD, "old/b/scale": np.float32(1)}
    tr.restore(session, save("o/m", values), record="r.json", **OPTIONS)
    train(session, "net/b")
    run = {"net/b/scale": np.float32(2), "net/b/w": live(session)["net/b/w"]}
    for sides in [("r.json", "run/"), ("r.json", run), (run, "r.json")]:
        assert [c.name for c in tr.diff(*sides, roles="statistic").changed] == ["net/b/scale"]


@pytest.mark.parametrize(
    "change",
    [
        {"key": "old/z/w"},
        {"source": 3},
        {"source_dtype": "float99"},
        *(
            {"steps": [{"kind": kind, "shape": [2, 3], "summary": "", "axes": [7], "runs": []}]}
            for kind in ("later", "transpose")
        ),
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_row_that_cannot_be_repeated_is_refused(source, session, change):
    tr.restore(session, source, record="run/restore.json", **OPTIONS)
    train(session, "net/head")
    record = recorded()
    record["restored"][0].update(change)
    Path("run/restore.json").write_text(json.dumps(record))
    with pytest.raises(tr.CheckpointError, match="has been edited"):
        tr.diff("run/restore.json", "run/")
