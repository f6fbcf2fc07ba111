"""Ten times the usual size: `python -m benchmarks.scale`. It needs 30 GB of disk, and runs once."""

import glob
import os
import sys
import tempfile
import time

import numpy as np

import tf1_restore as tr
from benchmarks.__main__ import COMMAND, whole
from tests.support import planning, shapes

HUGE = (600_000, 1000)  # 2.4 GB


def report(title, seconds, megabytes=None):
    print(
        f"| {title} | {seconds:.2f} s | {f'{megabytes:,.0f} MB' if megabytes else ''} |", flush=True
    )


def write(prefix, model):
    ones = {name: np.broadcast_to(np.float32(1), shape) for name, shape in model.items()}
    return tr.write_checkpoint(prefix, ones, overwrite=True)


def many_variables(directory):
    for count in (5_000, 50_000):
        prefix = write(f"{directory}/many", shapes.many_small(count))
        report(f"ls, {count:,} variables", *whole(*COMMAND, "ls", prefix)())
        report(f"plan, {count:,} variables", *whole(*COMMAND, "plan", prefix, prefix)())
    source = shapes.many_small(10_000)
    target = {name.replace("net", "student") + "2": shape for name, shape in source.items()}
    start = time.perf_counter()
    text = str(planning.plan(target, source))
    report("Plan with a two-rule suggestion, 10,000 variables", time.perf_counter() - start)
    if "--restore_rename=net=student --restore_rename=w=w2" not in text:
        raise SystemExit(f"No suggestion:\n{text}")


def many_bytes(directory):
    bert = shapes.bert()
    models = {
        "13 GB": {f"tower_{n}/{name}": shape for n in range(10) for name, shape in bert.items()},
        "one tensor of 2.4 GB": {"huge": HUGE},
    }
    for title, model in models.items():
        prefix, out = write(f"{directory}/big", model), f"{directory}/out"
        report(f"check, {title}", *whole(*COMMAND, "check", prefix)())
        rename = [*COMMAND, "rename", prefix, out, "--add_prefix=x/", "--overwrite"]
        report(f"rename, {title}", *whole(*rename)())
        report(f"diff, {title}", *whole(*COMMAND, "diff", prefix, out, "--rename==x")())
        for path in glob.glob(out + ".*"):
            os.remove(path)
        report(f"rename --link, {title}", *whole(*rename, "--link")())


def huge_variable(prefix):
    from tests.support.stock import tf

    sessions = []
    for title in ("restore", "copy"):
        with tf.Graph().as_default():
            variable, session = tf.get_variable("huge", HUGE), tf.Session()
            start = time.perf_counter()
            tr.restore(session, sessions[0] if sessions else prefix)
            report(f"{title}, one tensor of 2.4 GB", time.perf_counter() - start)
            if session.run(tf.reduce_min(variable)) != 1:
                raise SystemExit(f"{title} gave a wrong result")
        sessions.append(session)


def refusals():
    from tests.storage.test_damage import HOSTILE, refusal

    seconds = []
    for kind in HOSTILE:
        with tempfile.TemporaryDirectory() as directory:
            seconds.append(float(refusal(directory, kind)[0]))
    report(f"Slowest of {len(seconds)} refusals past a limit, under a 1 GB cap", max(seconds))


if __name__ == "__main__":
    print("| Job | Time | Peak memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if sys.argv[1:] else None) as scratch:
        many_variables(scratch)
        many_bytes(scratch)
        huge_variable(f"{scratch}/big")
    refusals()
