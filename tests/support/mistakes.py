"""The mistakes behind each heading of docs/errors.md, as calls that raise.

They run in a directory that has the manual's `pretrained/`, each in an empty graph.
"""

import os
import shutil
from functools import partial
from pathlib import Path

import tf1_restore as tr
from tests.support.manual import build_model
from tests.support.stock import tf

PREFIX = "pretrained/model.ckpt-3"
DATA = ".data-00000-of-00001"


def with_saver(build, path=PREFIX):
    build()
    with tf.Session() as session:
        tf.train.Saver().restore(session, path)


def with_ours(build, path=PREFIX):
    build()
    with tf.Session() as session:
        tr.restore(session, path)


def both(build, path=PREFIX):
    return [partial(with_saver, build, path), partial(with_ours, build, path)]


def under_a_scope():
    with tf.variable_scope("student"):
        build_model()


def five_classes(resource):
    with tf.variable_scope(tf.get_variable_scope(), use_resource=resource):
        return build_model(classes=5)


def half_precision():
    tf.get_variable("resnet_v1_50/conv1/weights", [4, 4], tf.float16)


def finalized():
    build_model()
    tf.get_default_graph().finalize()


def init_from_an_absent_key():
    tf.train.init_from_checkpoint(PREFIX, {"absent": tf.get_variable("absent", [])})


def spoilt(spoil):
    def build():
        shutil.rmtree("spoilt", ignore_errors=True)
        shutil.copytree("pretrained", "spoilt")
        spoil(Path("spoilt/model.ckpt-3" + DATA))
        build_model()

    return both(build, "spoilt/model.ckpt-3")


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[50] ^= 1
    path.write_bytes(data)


def run_uninitialized(resource):
    with tf.Session() as session:
        session.run(five_classes(resource))


def import_edited(**fields):
    with tf.Graph().as_default():
        build_model()
        saved = tf.train.export_meta_graph()
    saved.graph_def.node.add(name="odd", **fields)
    with_saver(lambda: tf.train.import_meta_graph(saved))


MISTAKES = {
    "My error says...": [partial(with_saver, under_a_scope)],
    "Key not found in checkpoint": [*both(under_a_scope), init_from_an_absent_key],
    "Assign requires shapes of both tensors to match": both(partial(five_classes, resource=False)),
    "Expected dtype does not equal original dtype": [partial(with_saver, half_precision)],
    "Not a valid checkpoint, or not an sstable": [
        *both(build_model, "pretrained/model.ckpt"),
        partial(tf.train.load_checkpoint, "pretrained/model.ckpt"),
        *(
            partial(with_saver, build_model, path)
            for path in (PREFIX + DATA, PREFIX + ".index", "pretrained/", None)
        ),
    ],
    "Read less bytes than requested, or checksum does not match": [
        *spoilt(lambda path: os.truncate(path, 100)),
        *spoilt(flip_a_byte),
        *spoilt(os.remove),
    ],
    "Attempting to use uninitialized value": [
        partial(run_uninitialized, resource) for resource in (False, True)
    ],
    "Graph is finalized": [partial(with_saver, finalized)],
    "No variables to save": [tf.train.Saver],
    "Cannot assign a device, or op type not registered": [
        partial(import_edited, op="NoOp", device="/gpu:99"),
        partial(import_edited, op="NoSuchOp"),
    ],
}
