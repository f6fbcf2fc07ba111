"""Interrupts a writing command for real, and checks what it leaves. Run by test_interruptions.py.

It forks, so it must be a process in which TensorFlow has started no threads.
"""

import contextlib
import errno
import gc
import importlib
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import tf1_restore as tr
from tests.support.places import snapshot
from tests.support.stock import tf
from tf1_restore.cli.main import main
from tf1_restore.core.errors import NoCheckpointError
from tf1_restore.storage.atomic.staging import Staging

COMMANDS = {
    "rewrite": "rewrite {} out/m --dtype=float64",
    "rename": "rename {} out/m --add_prefix=x/",
    "link": "rename {} out/m --add_prefix=x/ --link",
    "merge": "merge {0} --include=a --output=out/m --also={0}\t--include=b",
    "average": "average {0} {0} --output=out/m",
    "export": "export {} out/m.npz",
    "freeze": "freeze {} out/m.pb --outputs=y",
}
DATA = ".data-00000-of-00001"
_KILL_POINTS = 200
_SYSTEM_CALLS = ("write", "flush", "fsync", "replace", "remove", "rmdir", "mkdir", "link", "open")


def words(command, source):
    return [word.replace("\t", " ") for word in COMMANDS[command].format(source).split(" ")]


def run_here(command, source, overwrite):
    return main(words(command, source) + ["--overwrite"] * overwrite)


def run(command, source, overwrite, watch=None):
    """The exit status, negative for a kill. `watch` sees each built-in call once writing began."""
    child = os.fork()
    if child:
        status = os.waitpid(child, 0)[1]
        return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    enter = Staging.__enter__

    def enter_and_watch(staging):
        for set_profile in (sys.setprofile, threading.setprofile):
            set_profile(lambda _, event, call: event.startswith("c_") and watch(call.__qualname__))
        return enter(staging)

    if watch:
        Staging.__enter__ = enter_and_watch
    status = 99
    try:
        status = run_here(command, source, overwrite)
    finally:
        os._exit(status)


def contents(checkpoint):
    meta = Path(checkpoint.prefix + ".meta")
    values = {name: checkpoint.read(name).tobytes() for name in checkpoint.index}
    return values, meta.exists() and meta.read_bytes()


def state(path="out/m"):
    """All that a reader could get from the output; None if nothing opens."""
    single = [*Path("out").glob("m.npz"), *Path("out").glob("m.pb")]
    try:
        return contents(tr.open_checkpoint(single[0] if single else path))
    except NoCheckpointError:
        return None


def stock_values(directory="out"):
    """What a trainer would resume from. These two calls start no threads."""
    latest = tf.train.latest_checkpoint(os.path.abspath(directory))
    if latest is None:
        return None
    reader = tf.train.NewCheckpointReader(latest)
    return {name: reader.get_tensor(name).tobytes() for name in reader.get_variable_to_shape_map()}


def require_one_of(*states):
    """After a kill. A graph that changes may be absent, but is never that of the other values."""
    before = snapshot("out")
    found, graphs = state(), {each[1] for each in states if each}
    assert found in states or (len(graphs) > 1 and found in [(s[0], False) for s in states if s])
    if None not in states and not [*Path("out").glob("m.npz"), *Path("out").glob("m.pb")]:
        assert stock_values() in [values for values, _ in states]
        assert state("out")[0] == stock_values()
    assert snapshot("out") == before  # readers never write
    return found


def outcomes(command):
    """The states after writing the new input and the old. The old is kept in `start`."""
    states = []
    for source in ("new", "old"):
        shutil.rmtree("out", ignore_errors=True)
        assert run(command, source, False) == 0
        states.append(state())
    shutil.copytree("out", "start")
    assert None not in states and states[0] != states[1]
    return states


def reset(overwrite):
    shutil.rmtree("out", ignore_errors=True)
    if overwrite:
        shutil.copytree("start", "out")


def require_rerun(command, new, overwrite):
    # A fork costs more than the command. Only freeze needs one, to keep TensorFlow's threads away.
    start = run if command == "freeze" else run_here
    assert start(command, "new", overwrite or state() == new) == 0 and state() == new
    assert not list(Path("out").glob(".*"))
    if Path("out/m.index").exists():
        assert tr.open_checkpoint("out").prefix == os.path.abspath("out/m")


def kill(command):
    new, old = outcomes(command)
    with open("calls", "w", buffering=1) as log:
        run(command, "new", True, lambda name: log.write(name + "\n"))
    calls = [name.rpartition(".")[2] for name in Path("calls").read_text().split()]
    points = list(range(len(calls)))
    random.Random(command).shuffle(points)
    # Calls that change the disk come first, both over an old output and into an empty place.
    crucial = [point for point in points if calls[point] in _SYSTEM_CALLS]
    trials = [(point, overwrite) for point in crucial for overwrite in (True, False)]
    trials += [(point, True) for point in points if point not in crucial]
    seen, killed_at = [], set()
    for point, overwrite in trials:
        countdown = itertools.count(point, -1)

        def watch(_, countdown=countdown):
            if next(countdown) <= 0:
                os.kill(os.getpid(), signal.SIGKILL)

        reset(overwrite)
        if run(command, "new", overwrite, watch) == -signal.SIGKILL:
            killed_at.add(point)
        seen.append(require_one_of(new, old if overwrite else None))
        require_rerun(command, new, overwrite)
        if len(killed_at) == _KILL_POINTS:
            break
    assert len(killed_at) == _KILL_POINTS and old in seen and new in seen


def at_call(number, names, action):
    """A `watch` that acts just before or just after one of the named calls."""
    countdown = itertools.count(number, -1)
    return lambda name: name in names and next(countdown) == 0 and action()


def stopped_at_each_move(command, action, names=("replace",)):
    """Runs the command over the old output until no call is left. Gives each status."""
    for point in itertools.count():
        reset(overwrite=True)
        status = run(command, "new", True, at_call(point, names, action))
        if status == 0:
            assert point >= 2
            return
        yield status


def send(number):
    return lambda: os.kill(os.getpid(), number)


def signals(command):
    new, old = outcomes(command)
    listing = sorted(os.listdir("start"))
    for number, expected in ((signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM)):
        for status in stopped_at_each_move(command, send(number), ("replace", "remove")):
            assert status == expected and sorted(os.listdir("out")) == listing
            assert state() == new

    def fail():
        raise OSError(errno.EIO, "Input/output error")

    replace, seen = os.replace, []
    for point in itertools.count():
        watch = at_call(point, [None], fail)
        os.replace = lambda *paths, watch=watch: watch(None) or replace(*paths)
        reset(overwrite=True)
        status = run(command, "new", True)
        os.replace = replace
        if status == 0:
            break
        seen.append(require_one_of(old, new))
        assert status == 2
        if seen[-1][0] == old[0]:  # it failed before the index moved
            assert seen[-1] == old and sorted(os.listdir("out")) == listing
        require_rerun(command, new, True)
    assert old in seen and new in seen


def each_move(command):
    """Kills around every rename and removal. The old output is in `before`, and may be V1."""
    new = outcomes(command)[0]
    shutil.rmtree("start")
    shutil.copytree("before", "start")
    old, seen, sigkill = state("start"), [], send(signal.SIGKILL)
    for turn, status in enumerate(stopped_at_each_move(command, sigkill, ("replace", "remove"))):
        assert status == -signal.SIGKILL
        seen.append(require_one_of(old, new))
        assert run(command, "old", False) == 2
        for _ in range(2):  # the next write is killed too
            run(command, "new", True, at_call(turn % 11, ["replace"], sigkill))
            require_one_of(old, new)
        require_rerun(command, new, True)
        assert sorted(os.listdir("out")) == ["checkpoint", f"m{DATA}", "m.index", "m.meta"]
        assert stock_values() == new[0]
    assert old in seen and new in seen


def same_graph(command):
    """A graph that does not change is never absent."""
    values = tr.open_checkpoint("new")
    tr.write_checkpoint(
        "old", {name: values.read(name) + 1 for name in values.index}, overwrite=True
    )
    shutil.copy("new.meta", "old.meta")
    new, old = outcomes(command)
    assert new[1] and new[1] == old[1]
    for _ in stopped_at_each_move(command, send(signal.SIGKILL)):
        require_one_of(old, new)


def first_write(command):
    """What a killed first write leaves does not make the same command ask for --overwrite."""
    new = outcomes(command)[0]
    for point in itertools.count():
        reset(overwrite=False)
        if run(command, "new", False, at_call(point, ["replace"], send(signal.SIGKILL))) == 0:
            break
        require_one_of(new, None)
        require_rerun(command, new, False)
    assert point > 4


def fill(command):
    """Needs a mount namespace. Leaves one more page free each time, until the command succeeds."""
    inputs, disk = os.getcwd(), os.path.abspath("disk")
    os.mkdir(disk)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    os.chdir(disk)
    for path in Path(inputs).glob("*.*"):
        shutil.copy(path, disk)
    new, old = outcomes(command)
    for pages in range(100):
        reset(overwrite=True)
        free = shutil.disk_usage(disk).free
        Path("filler").write_bytes(bytes(free - pages * 4096))
        status = run(command, "new", True)
        os.remove("filler")
        assert (status, state()) in ((2, old), (0, new)) and not list(Path("out").glob(".*"))
        require_rerun(command, new, True)
        if status == 0:
            break
    assert status == 0 and pages > 0
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    assert not tr.check("new").findings and run(command, "new", True) == 2
    tr.rewrite("new", f"{inputs}/from_read_only")


def preload(command):
    """Imports here, once, all that each child would import. A child finds out what that is."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for module in pool.apply(modules_after, [command]):
            with contextlib.suppress(ImportError):  # some entries are made up by other modules
                importlib.import_module(module)
    gc.freeze()  # or each child's collector would copy every page


def modules_after(command):
    assert main(words(command, "new")) == 0
    state()
    shutil.rmtree("out")
    return list(sys.modules)


if __name__ == "__main__":
    preload(sys.argv[2])
    globals()[sys.argv[1]](sys.argv[2])
