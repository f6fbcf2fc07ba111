import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.interruptions import COMMANDS, DATA
from tests.support.places import ROOT, snapshot, unavailable
from tests.support.stock import load, save, save_graph, tf
from tf1_restore.storage.atomic.signals import uninterrupted

ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT)}


def interrupt(directory, *arguments, wrapper=()):
    for name, width in (("old", 3000), ("new", 4000)):
        with tf.Graph().as_default(), tf.Session() as session:
            tf.add(tf.get_variable("a", [width]), tf.get_variable("b", [1]), name="y")
            save_graph(session, directory / name)
    command = [*wrapper, sys.executable, "-m", "tests.support.interruptions", *arguments]
    done = subprocess.run(command, cwd=directory, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_leaves_the_old_or_the_new_and_a_rerun_works(tmp_path, command):
    errors = interrupt(tmp_path, "kill", command)
    assert "\nerror:" not in f"\n{errors}"


def mount_namespace():
    wrapper = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*wrapper, "true"]):
        unavailable("mount namespaces")
    return wrapper


def test_a_signal_lets_the_write_finish_and_a_failed_move_takes_it_back(tmp_path):
    assert "Input/output error" in interrupt(tmp_path, "signals", "rename")


@pytest.mark.parametrize(
    ("version", "shards", "command"),
    [(1, 1, "rename"), (1, 2, "rename"), (2, 1, "link"), (2, 2, "rename")],
)
def test_tensorflow_resumes_from_the_old_or_the_new_after_a_kill(
    tmp_path, version, shards, command
):
    (tmp_path / "before").mkdir()
    config = tf.ConfigProto(device_count={"CPU": 2})
    with tf.Graph().as_default(), tf.Session(config=config) as session:
        for number in range(2):
            with tf.device(f"/cpu:{number}"):
                session.run(tf.Variable(number + 0.5).initializer)
        saver = tf.train.Saver(sharded=shards > 1, write_version=version, save_relative_paths=True)
        saver.save(session, str(tmp_path / "before/m"))
    assert len(list(tmp_path.glob("before/*-of-00002"))) == (2 if shards > 1 else 0)
    interrupt(tmp_path, "each_move", command)


def test_a_graph_that_stays_the_same_is_there_after_any_kill(tmp_path):
    interrupt(tmp_path, "same_graph", "average")


def test_a_first_write_that_was_killed_can_be_repeated(tmp_path):
    interrupt(tmp_path, "first_write", "rename")


def test_stray_files_that_no_write_of_ours_left_need_overwrite(tmp_path):
    os.remove(save(tmp_path / "m", {"w": 1.0}) + ".index")
    with pytest.raises(tr.CheckpointError, match="exists"):
        tr.write_checkpoint(tmp_path / "m", {"w": 2})


KILLED_WRITER = """
import os, sys, numpy as np, tf1_restore as tr
replace, moves = os.replace, iter(range(int(sys.argv[2])))
os.replace = lambda *paths: replace(*paths) if next(moves, -1) >= 0 else os.kill(os.getpid(), 9)
tr.write_checkpoint(sys.argv[1], {"w": np.float32(2)}, overwrite=True)
"""


def kill_an_overwrite(prefix, moves):
    """The old `w` is 1, and the new is 2. The third move is that of the index."""
    tr.write_checkpoint(prefix, {"w": np.float32(1)})
    command = [sys.executable, "-c", KILLED_WRITER, str(prefix), str(moves)]
    assert subprocess.call(command, env=ENVIRONMENT) == -signal.SIGKILL


@pytest.mark.parametrize(
    ("scheme", "moves", "expected"), [("", 2, 1), ("", 3, 2), ("file://", 1, 1), ("file://", 4, 2)]
)
def test_a_run_resumes_after_a_kill(tmp_path, graph, scheme, moves, expected):
    kill_an_overwrite(tmp_path / "m", moves)
    assert load(tf.train.latest_checkpoint(str(tmp_path)))["w"] == expected
    assert not tr.check(tmp_path).findings
    w, train_dir = tf.get_variable("w", []), f"{scheme}{tmp_path}"
    restorer = tr.Restorer({"w": np.float32(0)}, train_dir=train_dir)
    creator = tf.train.ChiefSessionCreator(restorer.scaffold(), checkpoint_dir=train_dir)
    with tf.train.MonitoredSession(creator) as session:
        assert session.run(w) == expected


def test_a_later_save_wins_over_a_write_that_was_cut_off(tmp_path, session):
    kill_an_overwrite(tmp_path / "m", 3)
    tf.Variable(3.0, name="w")
    save_graph(session, tmp_path / "m")
    assert tr.open_checkpoint(tmp_path).read("w") == 3
    with pytest.raises(tr.CheckpointError, match="exists"):
        tr.write_checkpoint(tmp_path / "m", {"w": 4})
    assert tr.open_checkpoint(tmp_path).read("w") == 3


def test_a_folder_that_may_hold_the_only_copy_is_never_swept(tmp_path):
    folder = tmp_path / f".m.tf1-restore-{'0' * 16}"
    folder.mkdir()
    save(folder / "new", {"w": 1.0})
    before = snapshot(folder)
    kill_an_overwrite(tmp_path / "m", 1)
    tr.write_checkpoint(tmp_path / "m", {"w": 3}, overwrite=True)
    assert snapshot(folder) == before and list(tmp_path.glob(".*")) == [folder]


def test_a_disk_without_hard_links_gets_the_usual_names_too(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    for value in (1, 2):
        tr.write_checkpoint(tmp_path / "m", {"w": value}, overwrite=True)
    assert load(tmp_path / "m")["w"] == 2
    assert sorted(os.listdir(tmp_path)) == ["checkpoint", f"m{DATA}", "m.index"]


def test_signals_wait_for_the_end_of_the_block_and_all_arrive():
    events = []
    before = signal.signal(signal.SIGTERM, lambda *_: events.append("terminated"))
    try:
        with pytest.raises(KeyboardInterrupt), uninterrupted():
            with uninterrupted():
                for number in (signal.SIGTERM, signal.SIGINT):
                    os.kill(os.getpid(), number)
            events.append("finished")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert events == ["finished", "terminated"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_leaves_the_old_and_a_read_only_one_serves_as_input(tmp_path, command):
    errors = interrupt(tmp_path, "fill", command, wrapper=mount_namespace())
    assert "No space left on device" in errors and "Read-only file system" in errors


WRITER = """
import sys, numpy as np, tf1_restore as tr
for turn in range(60):
    value = np.full(20000, turn * 2 + int(sys.argv[2]))
    tr.write_checkpoint(sys.argv[1], {"a": value, "b": value}, overwrite=True)
"""


def test_two_writers_and_a_reader_never_meet_a_mixture(tmp_path):
    def read():
        checkpoint = tr.open_checkpoint(tmp_path / "m")
        return {*checkpoint.read("a")[::5000], *checkpoint.read("b")[::5000]}

    command = [sys.executable, "-c", WRITER, str(tmp_path / "m")]
    writers = [subprocess.Popen([*command, number], env=ENVIRONMENT) for number in "01"]
    while any(writer.poll() is None for writer in writers):
        try:
            assert len(read()) == 1
        except tr.CheckpointError as error:
            assert "damaged" not in str(error) and "download" not in str(error)
    assert [writer.returncode for writer in writers] == [0, 0] and read() in ({118}, {119})
    assert len(os.listdir(tmp_path)) == 3
