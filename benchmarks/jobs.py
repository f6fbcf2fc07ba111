"""One measurement in a process of its own: `python -m benchmarks.jobs JOB WAY MODEL PREFIX`.

A job builds what it needs and returns the work to time, and a check of that work's result.
"""

import functools
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import models
from benchmarks.models import SHAPES, declare, tensorflow
from benchmarks.processes import warm_memory
from tests.support import shapes


def make(way, model, prefix):
    return lambda: models.write(model, prefix), lambda: os.path.exists(prefix + ".index")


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

    def restored():
        work()
        return session

    return restored, lambda: holds_stored_value(session, variables[0], prefix)


def restore_and_train(way, model, prefix):
    """Until the end of the first training step, so that no cost can have been put off."""
    tf, (restore_them, _) = tensorflow(), restore(way, model, prefix)
    graph, losses = tf.get_default_graph(), []
    slots = tf.variables_initializer(tf.global_variables(".*Momentum"))
    feeds = {"Placeholder:0": np.ones([2, 64, 64, 3]), "Placeholder_1:0": [0, 1]}
    step = [tf.losses.get_losses(), graph.get_operation_by_name("Momentum")]

    def work():
        session = restore_them()
        session.run(slots)
        losses.extend(session.run(step, feeds)[0])

    return work, lambda: np.isfinite(losses).all()


def restore_a_file(extension, model, prefix):
    import tf1_restore

    ours, variables, session = tf1_restore.restore, declare(model), tensorflow().Session()
    return (
        lambda: ours(session, prefix + extension),
        lambda: holds_stored_value(session, variables[0], prefix),
    )


def copy(way, model, prefix):
    import tf1_restore

    tf, ours = tensorflow(), tf1_restore.copy_variables
    with tf.Graph().as_default():
        originals, source = declare(model), tf.Session()
        tf.train.Saver(originals).restore(source, prefix)
    variables, target = declare(model), tf.Session()

    def load_loop():
        for variable, value in zip(variables, source.run(originals)):
            variable.load(value, target)

    work = (lambda: ours(source, target)) if way == "ours" else load_loop
    return work, lambda: holds_stored_value(target, variables[0], prefix)


def restore_from_a_url(way, model, prefix):
    import tf1_restore
    from tests.support.fake_urls import SCHEME, fake_urls

    ours, variables, session = tf1_restore.restore, declare(model), tensorflow().Session()

    def work():
        with fake_urls(latency=0.02):
            ours(session, SCHEME + prefix)

    return work, lambda: holds_stored_value(session, variables[0], prefix)


def copy_often(way, model, prefix, tau=None):
    import tf1_restore

    tf = tensorflow()
    online, session = declare(model), tf.Session()
    target = [tf.get_variable(v.op.name.replace("online", "target"), v.shape) for v in online]
    session.run(tf.global_variables_initializer())
    tf.train.Saver(online).restore(session, prefix)
    if way == "ours":
        step = tf1_restore.Copier(session, session, tau, rename="online=target").run
    else:
        pairs = zip(online, target)
        op = tf.group(
            [new.assign((1 - tau) * new + tau * old if tau else old) for old, new in pairs]
        )
        step = functools.partial(session.run, op)
    step()

    def work():
        for _ in range(10_000):
            step()

    return work, lambda: np.allclose(*session.run([online[0], target[0]]), atol=1e-4)


def blend_often(way, model, prefix):
    return copy_often(way, model, prefix, tau=0.01)


def import_for_inference(way, model, prefix):
    return import_graph(way, model, prefix, training_ops=False)


def import_graph(way, model, prefix, **options):
    import tf1_restore

    tf, ours, opened = tensorflow(), tf1_restore.import_meta_graph, []

    def stock():
        opened.append(tf.Session())
        tf.train.import_meta_graph(prefix + ".meta").restore(opened[0], prefix)

    def check():
        return holds_stored_value(opened[0], opened[0].graph.get_collection("variables")[0], prefix)

    return (
        lambda: opened.append(ours(prefix, **options).session)
    ) if way == "ours" else stock, check


def freeze(way, model, prefix):
    from tensorflow.python.tools import freeze_graph

    import tf1_restore

    ours, output = tf1_restore.freeze, prefix + "-out.pb"

    def stock():
        meta = prefix + ".meta"
        freeze_graph.freeze_graph(
            "", "", True, prefix, "output", "", "", output, True, "", "", "", meta
        )

    work = (lambda: ours(prefix, output, outputs="output")) if way == "ours" else stock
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

    changed, count = [], len(SHAPES[model]())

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
    prefixes, buffer, sizes = (
        [prefix, prefix + "-tuned"][: 1 + (way == "both")],
        bytearray(1 << 20),
        [],
    )

    def work():
        for each in prefixes:
            with open(each + ".data-00000-of-00001", "rb", buffering=0) as file:
                sizes.extend(iter(lambda file=file: file.readinto(buffer), 0))

    return work, lambda: sum(sizes) >= len(prefixes) * models.byte_size(model)


def load(way, model, prefix):
    """The least that a restore does: two threads read the data file into fresh memory."""
    path, halves = prefix + ".data-00000-of-00001", []
    half = os.path.getsize(path) // 2 + 1

    def read_half(start):
        with open(path, "rb", buffering=0) as file:
            file.seek(start)
            return np.fromfile(file, np.uint8, half)

    def work():
        with ThreadPoolExecutor(2) as pool:
            halves.extend(pool.map(read_half, (0, half)))

    return work, lambda: sum(map(len, halves)) == os.path.getsize(path)


def suggest(way, model, prefix):
    from tests.support import planning

    source, texts = shapes.many_small(10_000), []
    target = {name.replace("net", "student") + "2": shape for name, shape in source.items()}
    fix = "--restore_rename=net=student --restore_rename=w=w2"
    return lambda: texts.append(str(planning.plan(target, source))), lambda: fix in texts[0]


def pair(way, model, prefix):
    """Both graphs are read from their files, as for `tf1-restore plan`."""
    import tf1_restore

    plans, plan_restore = [], tf1_restore.plan_restore

    def work():
        plans.append(plan_restore(prefix, prefix + ".meta", pair_by="structure", on_missing="skip"))

    def is_right():
        by_name = plan_restore(prefix, prefix + ".meta", on_missing="skip")
        return plans[0].origins == by_name.origins and not plans[0].problems

    return work, is_right


def compare(way, model, prefix):
    """The stock way compares only the outputs. It is the least that any comparison must do."""
    import tf1_restore

    tf, ours, results = tensorflow(), tf1_restore.compare, []
    shape = [2, 8] if model.startswith("wide") else [2, 224, 224, 3]
    images = np.random.RandomState(0).uniform(size=shape)
    if way == "ours":
        return lambda: results.append(ours(prefix, prefix, images)), lambda: results[0].agrees

    def stock():
        for _ in range(2):
            with tf.Graph().as_default(), tf.Session() as session:
                tf.train.import_meta_graph(prefix + ".meta").restore(session, prefix)
                results.append(session.run("output:0", {"Placeholder:0": images}))

    return stock, lambda: np.array_equal(*results)


def slowest_refusal():
    """Each runs in a process of its own under a 1 GB cap, and times itself."""
    from tests.storage.test_damage import HOSTILE, refusal

    seconds = []
    for kind in HOSTILE:
        with tempfile.TemporaryDirectory() as directory:
            seconds.append(float(refusal(directory, kind)[0]))
    return max(seconds)


def peak_megabytes():
    """Unlike ru_maxrss, this is not inherited from the parent process."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6


def main(job, way, model, prefix):
    if job == "refuse":
        print(json.dumps([slowest_refusal(), 0]))
        return
    if job not in ("check", "diff", "read", "load", "suggest", "pair"):
        tensorflow().disable_eager_execution()
    work, is_right = globals()[job](way, model, prefix)
    warm_memory(model)
    start = time.perf_counter()
    work()
    result = [time.perf_counter() - start, peak_megabytes()]
    if not is_right():
        raise SystemExit(f"{job} by {way} gave a wrong result")
    print(json.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
