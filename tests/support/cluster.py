"""Two parameter servers, a chief and a worker, as real processes.

`tf.train.Server` listens on every interface, so this refuses to start unless its network
namespace has loopback alone.
"""

import importlib
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

WIDTH = 128
REFUSALS = 200
CLUSTER = {
    "ps": ["127.0.0.1:7001", "127.0.0.1:7002"],
    "chief": ["127.0.0.1:7003"],
    "worker": ["127.0.0.1:7004"],
}


def rows_for(way):
    return 10 if way == "refused" else 600_000  # 307 MB, which shows in the chief's memory


def peak_megabytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) // 1024


def task(job, index, directory, way):
    import tf1_restore as tr
    from tests.support.stock import tf

    server = tf.train.Server(CLUSTER, job, index)
    if way == "refused":  # one path, which leads the servers to another directory
        os.chdir(Path(directory, "servers" if job == "ps" else ""))
        directory = "/proc/self/cwd"
    if job == "ps":
        server.join()
    here, polling = f"/job:{job}/task:0", Path(directory, "polling")
    setter = tf.train.replica_device_setter(cluster=CLUSTER, worker_device=here)
    config = tf.ConfigProto(device_filters=["/job:ps", here])
    with tf.Graph().as_default(), tf.device(setter):
        embedding = tf.get_variable(
            "embedding", [rows_for(way), WIDTH], partitioner=tf.fixed_size_partitioner(2)
        )
        tf.get_variable("logits/w", [3])
        probe = []
        for part in embedding:
            with tf.device(part.device):  # else the whole part would travel to be sliced
                probe.append(part[0, 0])
        restorer = tr.Restorer(f"{directory}/m", exclude="logits", feed=way == "feed")
        scaffold = restorer.scaffold()
        if way == "refused":
            if job == "chief":
                report_refusals(restorer, tf.Session(server.target, config=config))
            return
        if way == "init_fn":

            def late_init_fn(scaffold, session):
                wait_for(Path(directory, "worker.json"))
                restorer.init_fn(scaffold, session)

            scaffold = tf.train.Scaffold(init_fn=late_init_fn)
        scaffold.finalize()
        before = peak_megabytes()
        if job == "chief":
            wait_for(polling)
            session = tf.train.ChiefSessionCreator(scaffold, server.target, config).create_session()
        else:
            polling.touch()
            manager = tf.train.SessionManager(ready_op=scaffold.ready_op, recovery_wait_secs=0.01)
            session = manager.wait_for_session(server.target, config, max_wait_secs=120)
        seen = [float(value) for value in session.run(probe)]
        report = json.dumps({"seen": seen, "growth": peak_megabytes() - before})
        Path(directory, f"{job}.json").write_text(report)
        if way == "servers" and job == "chief":
            restorer.verify(session)


def report_refusals(restorer, session):
    import tf1_restore as tr
    from tests.support.stock import tf

    errors = []
    # The servers race to fail, and TensorFlow words each outcome in its own way.
    for _ in range(REFUSALS):
        try:
            restorer.restore(session)
        except tr.CheckpointError as error:
            errors.append(str(error))
    blank = len(session.run(tf.report_uninitialized_variables()))
    Path("chief.json").write_text(json.dumps({"errors": errors, "uninitialized": blank}))


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.02)


def run_tasks(task, awaited, servers):
    """Runs `task` in a process for each tuple of arguments. Exits when the awaited ones have."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # A proxy setting would send gRPC's loopback traffic elsewhere.
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    importlib.import_module("tests.support.stock")  # once, since it takes longer than most tasks
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=task, args=arguments) for arguments in (*servers, *awaited)]
    try:
        for process in processes:
            process.start()
        for process in processes[len(servers) :]:
            process.join(timeout=200)
            if process.exitcode != 0:
                sys.exit(f"A task has the exit status {process.exitcode}.")
    finally:
        for process in multiprocessing.active_children():
            process.kill()


def launch(directory, way):
    places = [("chief", 0), ("worker", 0), ("ps", 0), ("ps", 1)]
    arguments = [(job, index, directory, way) for job, index in places]
    run_tasks(task, awaited=arguments[:2], servers=arguments[2:])


def require_loopback_alone():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Run this in a network namespace that has loopback alone.")


if __name__ == "__main__":
    require_loopback_alone()
    launch(*sys.argv[1:])
