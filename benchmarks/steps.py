"""Prints what `tf1-restore run` adds to a training step.

Two processes differ by more than that, so one process takes turns with and without the wrapper.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.jobs import declare, tensorflow
from benchmarks.processes import inside

_TURNS, _STEPS = 400, 100


def train():
    tf = tensorflow()
    tf.disable_eager_execution()
    from tensorflow.python.client.session import BaseSession

    loss = tf.add_n([tf.nn.l2_loss(variable) for variable in declare("agent")])
    step, session = tf.train.GradientDescentOptimizer(0.0).minimize(loss), tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(step)
    ways = [BaseSession._call_tf_sessionrun, BaseSession._call_tf_sessionrun.__wrapped__]
    seconds = {way: [] for way in ways}
    for turn in range(_TURNS):
        for way in ways[::-1] if turn % 2 else ways:
            BaseSession._call_tf_sessionrun, start = way, time.perf_counter()
            for _ in range(_STEPS):
                session.run(step)
            seconds[way].append((time.perf_counter() - start) / _STEPS)
    ours, stock = (1e6 * statistics.median(seconds[way]) for way in ways)
    print(f"A step takes {ours:.1f} µs under run and {stock:.1f} µs alone: {ours / stock - 1:+.1%}")


def launch():
    with tempfile.TemporaryDirectory() as directory:
        prefix = os.path.join(directory, "model")
        inside("make", "", "agent", prefix)()
        launcher = [sys.executable, "-m", "tf1_restore", "run", f"--restore_from={prefix}"]
        subprocess.run([*launcher, "-m", "benchmarks.steps", "train"], check=True)


if __name__ == "__main__":
    {"launch": launch, "train": train}[sys.argv[1]]()
