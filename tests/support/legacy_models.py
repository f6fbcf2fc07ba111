"""Programs for stock TensorFlow 1.15, run by the `on_tf115` fixture. None imports tf1_restore."""

import sys

import numpy as np

from tests.support.stock import load, tf


def slim_resnet_50(classes):
    from tensorflow.contrib import slim
    from tensorflow.contrib.slim.nets import resnet_v1

    images = tf.placeholder(tf.float32, [None, 32, 32, 3], name="images")
    with slim.arg_scope(resnet_v1.resnet_arg_scope()):
        logits, _ = resnet_v1.resnet_v1_50(images, classes)
    return tf.reshape(logits, [-1, classes], name="logits")


def write_resnet_50(directory):
    """A pretrained model with 1001 classes, and the graph of one with 5 and a new optimizer."""
    with tf.Graph().as_default(), tf.Session() as session:
        slim_resnet_50(1001)
        step = tf.train.get_or_create_global_step()
        session.run(tf.global_variables_initializer())
        constant = [v for v in tf.model_variables() if "BatchNorm" in v.name]
        session.run([v.assign_add(tf.random_uniform(v.shape, 0, 0.1)) for v in constant])
        step.load(90000)
        tf.train.Saver().save(session, f"{directory}/pretrained/model.ckpt", 90000)
    with tf.Graph().as_default():
        labels = tf.placeholder(tf.int32, [None], name="labels")
        loss = tf.losses.sparse_softmax_cross_entropy(labels, slim_resnet_50(5))
        tf.identity(loss, name="loss")
        tf.train.AdamOptimizer(1e-5).minimize(loss, tf.train.create_global_step(), name="train")
        tf.train.export_meta_graph(f"{directory}/finetune.meta")


def write_contrib_pipeline(directory):
    """Two models behind a contrib op: one in the graph, one inside a dataset's function."""
    from tensorflow.contrib.image.python.ops import distort_image_ops

    pixels = np.arange(48, dtype=np.float32).reshape(1, 4, 4, 3) / 48
    for kind in ("graph", "dataset"):
        with tf.Graph().as_default(), tf.Session() as session:

            def augment(images):
                return distort_image_ops.adjust_hsv_in_yiq(images, 0.1, name="augment")

            if kind == "graph":
                images = augment(tf.constant(pixels))
            else:
                dataset = tf.data.Dataset.from_tensors(pixels).map(augment)
                images = dataset.make_one_shot_iterator().get_next()
            images = tf.reshape(images, [1, 4, 4, 3], name="images")
            tf.Variable(augment(tf.ones([1, 1, 3])), name="seeded_by_contrib")
            logits = tf.identity(tf.layers.dense(tf.layers.flatten(images), 2), name="logits")
            session.run(tf.global_variables_initializer())
            tf.train.Saver().save(session, f"{directory}/{kind}/model")
            np.savez(f"{directory}/{kind}.npz", x=pixels, y=session.run(logits, {images: pixels}))


def run_meta_graph(prefix, feeds_path, output, result_path):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(prefix + ".meta", clear_devices=True).restore(session, prefix)
        np.save(result_path, session.run(output, dict(np.load(feeds_path))))


def read_checkpoint(prefix, result_path):
    np.savez(result_path, **load(prefix))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
