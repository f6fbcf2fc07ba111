"""One measurement in a process of its own: `python -m benchmarks.jobs JOB WAY MODEL DIRECTORY`.

A job builds what it needs and returns the work to time, and a check of that work's result.
"""

import json
import os
import subprocess
import sys
import time

import numpy as np

from tests.support import shapes

MODELS = {
    "resnet": shapes.resnet_50,
    "bert": shapes.bert,
    "small": lambda: shapes.many_small(5000),
}


def tensorflow():
    import tensorflow.compat.v1 as tf

    return tf


def declare(model):
    """Vectors start as constants and kernels as random numbers, as in the real models."""
    tf = tensorflow()
    return [
        tf.get_variable(name, shape, initializer=tf.ones_initializer() if len(shape) == 1 else None)
        for name, shape in MODELS[model]().items()
    ]


def make(way, model, prefix):
    os.makedirs(os.path.dirname(prefix), exist_ok=True)
    tf = tensorflow()
    with tf.Graph().as_default(), tf.Session() as session:
        variables = declare(model)
        tf.add_n([tf.reduce_sum(variable) for variable in variables], name="total")
        session.run(tf.global_variables_initializer())
        tf.train.Saver(save_relative_paths=True).save(session, prefix)
        # A fine-tuned twin, in which the last quarter of the tensors has moved.
        session.run([v.assign(v * 1.01) for v in variables[len(variables) * 3 // 4 :]])
        tf.train.Saver().save(session, prefix + "-tuned", write_meta_graph=False, write_state=False)
    return (lambda: None), (lambda: os.path.exists(prefix + ".index"))


def read_plainly(*prefixes):
    buffer = bytearray(1 << 20)
    for prefix in prefixes:
        with open(prefix + ".data-00000-of-00001", "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def holds_stored_value(session, variable, prefix):
    stored = tensorflow().train.load_variable(prefix, variable.op.name)
    return np.array_equal(session.run(variable), stored)


def restore(way, model, prefix):
    import tf_slim

    import tf1_restore

    tf, ours = tensorflow(), tf1_restore.restore
    variables, session = declare(model), tf.Session()

    def warm_start():
        tf.train.init_from_checkpoint(prefix, {v.op.name: v for v in variables})
        session.run(tf.global_variables_initializer())

    work = {
        "ours": lambda: ours(session, prefix),
        "Saver": lambda: tf.train.Saver(variables).restore(session, prefix),
        "init_from_checkpoint": warm_start,
        "slim": lambda: tf_slim.assign_from_checkpoint_fn(prefix, variables)(session),
    }[way]
    return work, lambda: holds_stored_value(session, variables[0], prefix)


def copy(way, model, prefix):
    import tf1_restore

    tf, ours = tensorflow(), tf1_restore.copy_variables
    with tf.Graph().as_default():
        originals, source = declare(model), tf.Session()
        tf.train.Saver().restore(source, prefix)
    variables, target = declare(model), tf.Session()

    def load_loop():
        for variable, value in zip(variables, source.run(originals)):
            variable.load(value, target)

    work = (lambda: ours(source, target)) if way == "ours" else load_loop
    return work, lambda: holds_stored_value(target, variables[0], prefix)


def import_graph(way, model, prefix):
    import tf1_restore

    tf, ours, opened = tensorflow(), tf1_restore.import_meta_graph, []

    def stock():
        opened.append(tf.Session())
        tf.train.import_meta_graph(prefix + ".meta").restore(opened[0], prefix)

    def check():
        return holds_stored_value(opened[0], opened[0].graph.get_collection("variables")[0], prefix)

    return (lambda: opened.append(ours(prefix).session)) if way == "ours" else stock, check


def freeze(way, model, prefix):
    from tensorflow.python.tools import freeze_graph

    import tf1_restore

    ours, output = tf1_restore.freeze, prefix + "-out.pb"

    def stock():
        meta = prefix + ".meta"
        freeze_graph.freeze_graph(
            "", "", True, prefix, "total", "", "", output, True, "", "", "", meta
        )

    work = (lambda: ours(prefix, output, outputs="total")) if way == "ours" else stock
    return work, lambda: os.path.getsize(output) > 9e7


def check(way, model, prefix):
    import tf1_restore

    found = []
    if way == "ours":
        ours = tf1_restore.check
        return lambda: found.extend(ours(prefix).findings), lambda: not found
    tf = tensorflow()

    def stock():
        reader = tf.train.load_checkpoint(prefix)
        names = reader.get_variable_to_shape_map()
        found.extend(name for name in names if not np.isfinite(reader.get_tensor(name)).all())

    return stock, lambda: not found


def diff(way, model, prefix):
    import tf1_restore

    changed, count = [], len(MODELS[model]())

    def right():
        return len(changed) == count - count * 3 // 4

    if way == "ours":
        ours = tf1_restore.diff
        return lambda: changed.extend(ours(prefix, prefix + "-tuned").changed), right
    tf = tensorflow()

    def stock():
        old, new = (tf.train.load_checkpoint(path) for path in (prefix, prefix + "-tuned"))
        for name in old.get_variable_to_shape_map():
            a, b = old.get_tensor(name), new.get_tensor(name)
            if not np.array_equal(a, b):
                change = b - a
                changed.append((np.abs(change).max(), np.linalg.norm(change) / np.linalg.norm(a)))

    return stock, right


def save_renamed(way, model, prefix):
    tf = tensorflow()

    def stock():
        reader = tf.train.load_checkpoint(prefix)
        values = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
        feeds = {tf.placeholder(tf.float32): value for value in values.values()}
        names = [f"net/{name}" for name in values]
        op = tf.raw_ops.SaveV2(
            prefix=prefix + "-out",
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            tensors=list(feeds),
        )
        tf.Session().run(op, feeds)
        os.sync()

    return stock, lambda: os.path.exists(prefix + "-out.index")


def read(way, model, prefix):
    prefixes = [prefix, prefix + "-tuned"][: int(way)]
    return lambda: read_plainly(*prefixes), lambda: True


def peak_megabytes():
    """Unlike ru_maxrss, this is not inherited from the parent process."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6


def warm_memory(model):
    """A virtual machine takes free memory back, and touching it again costs more than any job.

    So each way, ours and stock alike, starts just after another process has touched and freed it.
    """
    size = 3 * sum(4 * int(np.prod(shape)) for shape in MODELS[model]().values())
    subprocess.run([sys.executable, "-c", f"b'x' * {size}"], check=True)


def main(job, way, model, directory):
    if job not in ("check", "diff", "read"):
        tensorflow().disable_eager_execution()
    work, is_right = globals()[job](way, model, os.path.join(directory, model, "model"))
    warm_memory(model)
    start = time.perf_counter()
    work()
    result = [time.perf_counter() - start, peak_megabytes()]
    if not is_right():
        raise SystemExit(f"{job} by {way} gave a wrong result")
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
