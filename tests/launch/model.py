"""The model of the trainers under test. It trains at the rate 0, so its weights stay."""

import numpy as np
import tensorflow.compat.v1 as tf

BODY = ["body/w", "body/gamma", "body/beta", "body/moving_mean", "body/moving_variance"]
HEAD = ["logits/w", "logits/b"]
SOURCE = "old/model.ckpt-500"


def network(classes=3):
    def variable(name, *shape, trainable=True):
        initializer = tf.random_uniform_initializer(1, 2)
        return tf.get_variable(name, shape, initializer=initializer, trainable=trainable)

    x = tf.placeholder_with_default(tf.ones([2, 4]), [None, 4]) @ variable("body/w", 4, 6)
    statistics = [
        variable(f"body/moving_{each}", 6, trainable=False) for each in ("mean", "variance")
    ]
    x = tf.nn.batch_normalization(
        x, *statistics, variable("body/beta", 6), variable("body/gamma", 6), 1e-3
    )
    return tf.nn.relu(x) @ variable("logits/w", 6, classes) + variable("logits/b", classes)


def training(classes=3, averages=False):
    """Gives the loss and the op that trains."""
    loss = tf.reduce_mean(tf.square(network(classes)))
    op = tf.train.MomentumOptimizer(0.0, 0.9).minimize(loss, tf.train.get_or_create_global_step())
    if averages:
        op = tf.group(op, tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables()))
    return loss, op


def named(names):
    return [each for each in tf.global_variables() if each.op.name in names]


def save_old(directory, seed=0, averages=True):
    with tf.Graph().as_default(), tf.Session() as session:
        training(classes=10, averages=averages)
        random = np.random.RandomState(seed)
        values = {
            v.op.name: random.uniform(3, 4, v.shape.as_list()).astype("f")
            for v in tf.global_variables()
        }
        values["global_step"] = np.int64(500)
        for variable in tf.global_variables():
            variable.load(values[variable.op.name], session)
        tf.train.Saver(save_relative_paths=True).save(session, str(directory / "model.ckpt"), 500)
    return values
