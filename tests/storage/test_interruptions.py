import contextlib
import os
import shutil
import subprocess
import sys

import pytest

import tf1_restore as tr
from tests.support.interruptions import COMMANDS
from tests.support.places import ROOT, unavailable
from tests.support.stock import save_graph, tf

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


@pytest.mark.parametrize("command", COMMANDS)
def test_a_kill_leaves_the_old_the_new_or_nothing_and_a_rerun_works(tmp_path, command):
    errors = interrupt(tmp_path, "kill", command)
    assert "\nerror:" not in f"\n{errors}"


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_leaves_the_old_and_a_read_only_one_serves_as_input(tmp_path, command):
    wrapper = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*wrapper, "true"]):
        unavailable("mount namespaces")
    errors = interrupt(tmp_path, "fill", command, wrapper=wrapper)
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
        with contextlib.suppress(tr.CheckpointError):
            assert len(read()) == 1
    assert [writer.returncode for writer in writers] == [0, 0] and read() in ({118}, {119})
    assert len(os.listdir(tmp_path)) == 3
