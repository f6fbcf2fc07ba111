"""An output takes over no run, replaces no input, and opens nothing up to other users."""

import datetime
import os
import pickle
import shutil
import stat
from pathlib import Path

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.places import snapshot
from tests.support.stock import floats, load, save, tf

DATA = ".data-00000-of-00001"
CHECKPOINT_WRITERS = [
    "rewrite run/ {}",
    "rename run/ {} --add_prefix=x/",
    "rename run/ {} --add_prefix=x/ --link",
    "merge run/ --output={}",
    "average run/ --last=2 --output={}",
    "rewrite a.npz {}",
]
WRITERS = [
    *(command.format("out/m") for command in CHECKPOINT_WRITERS),
    "export run/ out/w.npz",
    "freeze run/ out/g.pb --outputs=y",
    "saved_model run/ out/served --outputs=y",
    "ls run/ --html=out/page.html",
    "plan run/ run/ --write_mapping=out/pairs.csv",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.multiply(tf.placeholder(tf.float32, [2], name="x"), tf.get_variable("w", [2]), name="y")
        saver = tf.train.Saver()
        for step in (1, 2):
            session.run(tf.global_variables_initializer())
            saver.save(session, str(tmp_path / "run/m"), step)
    for name in ("a", "b"):
        np.savez(name, **floats(w=(2,)))
    np.savez("head", **floats(head=(1,)))
    np.savez("both", **floats(w=(2,), head=(1,)))
    np.savez("sample", x=np.float32([1, 2]))
    Path("map.txt").write_text("w v\n")
    Path("flags.txt").write_text("--include=w\n")
    for name in ("old.txt", "new.txt"):
        Path(name).write_text("a\nb\n")
    yield
    os.umask(umask)


def words(command):
    """A `+` is a space inside one word."""
    return [word.replace("+", " ") for word in command.split()]


def succeed(cli, command):
    result = cli(*words(command))
    assert result.status == 0 and "warning" not in result.err, result
    return result


@pytest.mark.parametrize("command", CHECKPOINT_WRITERS)
def test_an_output_in_a_runs_folder_does_not_become_its_latest(cli, tmp_path, command):
    before = snapshot("run")
    result = succeed(cli, command.format("run/m-9"))
    assert "no state file is written" in result.out + result.err and load("run/m-9")
    assert before.items() <= snapshot("run").items()
    latest = str(tmp_path / "run/m-2")
    assert tf.train.latest_checkpoint("run") == tr.open_checkpoint("run").prefix == latest
    result = succeed(cli, command.format("fresh/m"))
    assert "state file" not in result.out + result.err
    assert tf.train.latest_checkpoint("fresh") == "fresh/m"


@pytest.mark.parametrize("kind", ["copied", "moved", "broken", "pointer", "subfolder", "V1 shards"])
def test_other_kinds_of_run_keep_their_state_file(kind):
    if kind in ("copied", "moved"):
        (shutil.copytree if kind == "copied" else os.rename)("run", "other")
    elif kind == "broken":
        os.mkdir("other")
        os.remove(save("other/m", {"w": 1.0}) + ".index")
        Path("other/checkpoint").write_text('model_checkpoint_path: "m"\n')
    else:
        os.makedirs("other/best" if kind == "subfolder" else "other")
        named = {"pointer": "../run/m-2", "subfolder": "best/m", "V1 shards": "m-?????-of-00001"}
        if kind != "pointer":
            save(f"other/{named[kind]}".replace("?", "0"), {"w": 1.0}, v1=kind == "V1 shards")
        Path("other/checkpoint").write_text(f'model_checkpoint_path: "{named[kind]}"\n')
    before = snapshot("other")
    assert load(tr.write_checkpoint("other/output", {"v": 1})) == {"v": 1}
    assert before.items() <= snapshot("other").items()


def test_a_saved_model_still_means_its_variables_after_an_output_beside_them(cli):
    succeed(cli, "saved_model run/ served --outputs=y")
    succeed(cli, "rename served served/renamed --add_prefix=x/")
    assert list(tr.open_checkpoint("served").index) == ["w"]


@pytest.mark.parametrize(
    ("command", "an_input"),
    [
        ("plan head.npz both.npz --also=b.npz --html={}", "b.npz"),
        ("plan head.npz both.npz --also=run/ --html={}", f"run/m-2{DATA}"),
        ("plan head.npz both.npz --also=b.npz+--flagfile=flags.txt --html={}", "flags.txt"),
        ("plan a.npz b.npz --vocabulary=w=old.txt,new.txt --write_mapping={}", "new.txt"),
        ("plan a.npz run/m-2.meta --html={}", "run/m-2.meta"),
        ("plan a.npz run/m-2.meta --html={}", "run/m-2.index"),
        ("export a.npz {} --rename_file=map.txt", "map.txt"),
        ("export a.npz {} --flagfile=flags.txt", "flags.txt"),
        ("ls run/ --html={}", "run/checkpoint"),
        ("ls run/m-1 --html={}", "run/m-1.meta"),
        ("diff a.npz a.npz --html={}", "./run/../a.npz"),
        ("compare run/ run/ --sample=sample.npz --html={}", "sample.npz"),
        ("freeze run/ {} --outputs=y --sample=sample.npz", "sample.npz"),
        ("freeze run/m-2.meta {} --outputs=y --checkpoint=a.npz", "a.npz"),
        ("merge a.npz --also=run/m-1+--rename_file=map.txt --output={}", "run/m-1"),
        ("average run/ --last=2 --output={}", "run/m-1"),
    ],
)
def test_no_input_is_replaced_but_an_earlier_output_is(cli, command, an_input):
    before = snapshot(".")
    result = cli(*words(command.format(an_input)), "--overwrite")
    assert result.status == 2 and "is an input" in result.err and snapshot(".") == before
    output = "run/output.txt" if "export" in command else "run/output"
    for _ in range(2):
        succeed(cli, f"{command.format(output)} --overwrite")


def test_a_python_call_guards_its_inputs_and_then_forgets_them():
    with pytest.raises(tr.CheckpointError, match="is an input"):
        tr.export("a.npz", "map.txt", rename_file="map.txt", overwrite=True)
    opened = tr.open_checkpoint("a.npz")
    with pytest.raises(tr.CheckpointError, match="is an input"):
        tr.export(opened, "a.npz", overwrite=True)
    assert tr.export("b.npz", "map.txt", overwrite=True) == ["w"]
    assert tr.export("b.npz", "a.npz", overwrite=True) == ["w"]


def test_a_file_that_the_graph_reads_is_an_input(session):
    lines = tf.lookup.TextFileInitializer("old.txt", tf.string, -2, tf.int64, -1)
    tokens = tf.placeholder(tf.string, [None], name="x")
    tf.identity(tf.lookup.StaticHashTable(lines, -1).lookup(tokens), name="y")
    with pytest.raises(tr.CheckpointError, match="is an input"):
        tr.freeze(session, "old.txt", outputs="y", overwrite=True)
    assert Path("old.txt").read_text() == "a\nb\n"


def modes(directory, keep=Path.is_file):
    paths = (path for path in Path(directory).rglob("*") if keep(path))
    return {stat.S_IMODE(path.stat().st_mode) for path in paths}


def set_modes(directory, mode):
    for path in Path(directory).rglob("*"):
        path.chmod(mode | (mode & 0o444) >> 2 if path.is_dir() else mode)


@pytest.mark.parametrize("command", WRITERS)
def test_an_overwrite_keeps_the_mode(cli, command):
    succeed(cli, command)
    assert modes("out") == {0o644}
    for mode in (0o600, 0o640) if "--link" in command else (0o600, 0o664):
        if "--link" in command:  # or the change of mode would reach the source
            shutil.copy(f"out/m{DATA}", "copy")
            os.replace("copy", f"out/m{DATA}")
        set_modes("out", mode)
        folders = modes("out", Path.is_dir)
        succeed(cli, f"{command} --overwrite")
        assert (modes("out"), modes("out", Path.is_dir), modes("run")) == ({mode}, folders, {0o644})


@pytest.mark.parametrize("command", WRITERS)
def test_a_copy_is_no_more_readable_than_its_source(cli, command):
    for mode, flag in ((0o640, ""), (0o600, "--overwrite")):
        for path in ("a.npz", f"run/m-2{DATA}"):
            os.chmod(path, mode)
        succeed(cli, f"{command} {flag}")
        assert modes("out", lambda path: path.is_file() and path.name != "checkpoint") == {mode}


def test_a_private_file_that_only_steers_leaves_the_output_readable(cli):
    for path in ("map.txt", "flags.txt", "run/checkpoint"):
        os.chmod(path, 0o600)
    Path("flags.txt").write_text("--rename_file=map.txt\n")
    succeed(cli, "rewrite run/ out/m --flagfile=flags.txt")
    assert modes("out") == {0o644}


def test_nobody_else_can_read_an_output_while_it_is_written():
    seen = set()
    tr.rewrite("run/", "out/m", progress=lambda *_: seen.update(modes("out", Path.is_dir)))
    assert seen == {0o700}


def test_what_a_file_holds_besides_tensors_is_a_note(cli):
    Path("w.pkl").write_bytes(pickle.dumps({"w": np.ones(1), "day": datetime.date(2020, 1, 1)}))
    assert "note: " in succeed(cli, "ls w.pkl").err


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another group")
def test_a_group_gains_no_access_that_another_group_had(cli):
    os.chown("a.npz", -1, 4321)
    os.chmod("a.npz", 0o640)
    succeed(cli, "export a.npz out/w.npz")
    assert modes("out") == {0o600}
    os.chown("out/w.npz", 1234, 4321)
    os.chmod("out/w.npz", 0o640)
    succeed(cli, "export a.npz out/w.npz --overwrite")
    status = os.stat("out/w.npz")
    assert (modes("out"), status.st_uid, status.st_gid) == ({0o640}, 1234, 4321)
