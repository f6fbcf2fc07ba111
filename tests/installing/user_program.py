"""Runs where only TensorFlow and the installed package are. A stock Saver is the oracle."""

import os
import subprocess
import sys

import numpy as np
import tensorflow.compat.v1 as tf

import tf1_restore as tr
from tf1_restore import restore_flags


def build(resource, classes=3):
    tf.get_variable_scope().set_use_resource(resource)
    halves = tf.fixed_size_partitioner(2)
    x = tf.matmul(tf.ones([2, 40]), tf.get_variable("net/w", [40, 64], partitioner=halves))
    x = tf.matmul(x + tf.get_variable("net/b", [64]), tf.get_variable("logits/w", [64, classes]))
    loss = tf.reduce_sum(tf.square(x), name="loss")
    return tf.train.MomentumOptimizer(0.01, 0.9).minimize(loss, tf.train.create_global_step())


def values(session):
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    return {v.op.name: value.tobytes() for v, value in zip(variables, session.run(variables))}


def backbone(found):
    return {name: found[name] for name in ("net/w/part_0", "net/w/part_1", "net/b")}


def command(*arguments):
    program = os.path.join(os.path.dirname(sys.executable), "tf1-restore")
    return subprocess.check_output([program, *arguments], text=True)


def restore_each_way(resource, version):
    folder = f"run-{resource}-{version}"
    os.mkdir(folder)
    with tf.Graph().as_default(), tf.Session() as session:
        train = build(resource)
        session.run(tf.global_variables_initializer())
        session.run(train)
        prefix = tf.train.Saver(write_version=version).save(session, f"{folder}/model.ckpt")
    with tf.Graph().as_default(), tf.Session() as session:
        build(resource)
        tf.train.Saver().restore(session, prefix)
        expected, loss = values(session), session.run("loss:0")

    with tf.Graph().as_default(), tf.Session() as session:
        build(resource, classes=5)
        tr.restore(session, folder, exclude="logits", initialize_rest=True)
        assert backbone(values(session)) == backbone(expected)

    with tf.Graph().as_default():
        train = build(resource, classes=5)
        tf.flags.FLAGS(["train", f"--restore_from={folder}", "--exclude=logits"])
        scaffold = restore_flags.restorer().scaffold()
        with tf.train.MonitoredTrainingSession(scaffold=scaffold) as session:
            assert backbone(values(session)) == backbone(expected)
            session.run(train)
        tf.flags.FLAGS.unparse_flags()

    with tr.import_meta_graph(folder) as model:
        assert values(model.session) == expected
        assert model.session.run(model.tensor("loss")) == loss

    rows = [line.split("\t") for line in command("ls", folder).splitlines()]
    listed = {name: shape for name, shape, *_ in rows}
    assert listed == {name: str(shape) for name, shape in tf.train.list_variables(prefix)}

    command("rewrite", folder, f"{folder}-copy/")
    with tf.Graph().as_default(), tf.Session() as session:
        build(resource)
        tf.train.Saver().restore(session, tf.train.latest_checkpoint(f"{folder}-copy"))
        assert values(session) == expected

    with open(f"{folder}/checkpoint", "w", encoding="utf-8") as state:
        state.write('model_checkpoint_path: "é"')
    tr.write_checkpoint(f"{folder}-copy/é", {"w": [1.0]})
    tr.write_checkpoint(f"{folder}-copy/later-9", {"w": [3.0]})
    os.replace(f"{folder}/checkpoint", f"{folder}-copy/checkpoint")
    assert tr.open_checkpoint(f"{folder}-copy").prefix.endswith("é")
    assert tr.diff(f"{folder}-copy/é", f"{folder}-copy/later-9").changed
    tr.freeze(prefix, f"{folder}.pb", outputs="loss")


def restore_bfloat16():
    numbers = [1.5, -3.0]
    with tf.Graph().as_default(), tf.Session() as session:
        half = tf.get_variable("half", initializer=tf.cast(numbers, tf.bfloat16))
        session.run(half.initializer)
        prefix = tf.train.Saver().save(session, "half/model.ckpt")
        session.run(half.assign(tf.zeros_like(half)))
        tr.restore(session, prefix)
        assert session.run(tf.cast(half, tf.float32)).tolist() == numbers
    assert tr.open_checkpoint(prefix).read("half").astype(np.float32).tolist() == numbers


if __name__ == "__main__":
    assert tr.__file__.startswith(sys.prefix), tr.__file__
    restore_flags.define()
    for resource in (False, True):
        # The first format compresses its blocks with Snappy.
        for version in (tf.train.SaverDef.V1, tf.train.SaverDef.V2):
            restore_each_way(resource, version)
    restore_bfloat16()
    print("restored on", tf.__version__)
