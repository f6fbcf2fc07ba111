"""Fine-tunes a small ResNet on a task with another class count.

    python -m tf1_restore.examples.finetune --restore_scopes=resnet --exclude=logits

Without --restore_from, it first pretrains on generated images. The three lines that a training
binary needs are marked with "<--".
"""

from __future__ import annotations

import tempfile
from typing import Any

import numpy as np
from absl import app, flags, logging

from tf1_restore import Error, restore_flags
from tf1_restore.session.compat.tensorflow_v1 import tf  # in your own code: tensorflow.compat.v1

restore_flags.define()  # <--
flags.DEFINE_integer("steps", 30, "Fine-tuning steps.")
flags.DEFINE_integer("pretrain_steps", 600, "Pretraining steps, if there is no --restore_from.")
flags.DEFINE_integer("replicas", 1, "Above 1, train under MirroredStrategy on this many CPUs.")
FLAGS = flags.FLAGS


def stripes(count: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy images of stripes. The class is their direction."""
    random = np.random.RandomState(seed)
    labels = random.randint(classes, size=count)
    angle = (np.pi * labels / classes)[:, None, None]
    y, x = np.mgrid[:16, :16]
    pitch, phase = random.uniform((0.6, 0), (1.4, 2 * np.pi), (count, 1, 1, 2)).transpose(
        3, 0, 1, 2
    )
    waves = np.sin(pitch * (x * np.cos(angle) + y * np.sin(angle)) + phase)
    return waves[..., None] + random.normal(0, 2.5, (count, 16, 16, 3)), labels


def statistic(name: str, width: int, initializer: Any) -> Any:
    """Makes a norm's statistic. Each replica keeps its own, and a checkpoint has their mean."""
    return tf.get_variable(
        name,
        [width],
        initializer=initializer,
        trainable=False,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.MEAN,
    )


def conv(x: Any, name: str, width: int, stride: int, training: bool) -> Any:
    """A convolution with batch norm."""
    with tf.variable_scope(name):
        kernel = tf.get_variable("weights", [3, 3, x.shape[-1], width])
        x = tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "SAME")
        zeros, ones = tf.zeros_initializer(), tf.ones_initializer()
        beta = tf.get_variable("BatchNorm/beta", [width], initializer=zeros)
        mean = statistic("BatchNorm/moving_mean", width, zeros)
        variance = statistic("BatchNorm/moving_variance", width, ones)
        moments = tf.nn.moments(x, [0, 1, 2]) if training else (mean, variance)
        for average, now in zip((mean, variance), moments if training else ()):
            tf.add_to_collection("update_ops", average.assign_sub(0.2 * (average - now)))
        return tf.nn.batch_normalization(x, *moments, beta, None, 1e-3)


def resnet(images: Any, classes: int, training: bool) -> Any:
    """Gives the logits of a small ResNet, whose variables are named as slim's are."""
    with tf.variable_scope("resnet_v1_6", reuse=tf.AUTO_REUSE):
        x = tf.nn.relu(conv(images, "conv1", 16, 2, training))
        for block in ("block1", "block2"):
            inner = tf.nn.relu(conv(x, f"{block}/conv1", 16, 1, training))
            x = tf.nn.relu(x + conv(inner, f"{block}/conv2", 16, 1, training))
        weights = tf.get_variable("logits/weights", [16, classes], None, tf.zeros_initializer())
        biases = tf.get_variable("logits/biases", [classes], None, tf.zeros_initializer())
        return tf.matmul(tf.reduce_mean(x, [1, 2]), weights) + biases


def train(classes: int, steps: int, *, restore: bool = False, save_to: str | None = None) -> float:
    """Trains a new model, and gives its accuracy on images that it has not seen."""
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        images = tf.placeholder(tf.float32, [None, 16, 16, 3])
        labels = tf.placeholder(tf.int64, [None])
        strategy = tf.distribute.get_strategy()
        if FLAGS.replicas > 1:
            strategy = tf.distribute.MirroredStrategy([f"/cpu:{n}" for n in range(FLAGS.replicas)])

        def replica() -> tuple[Any, Any]:
            number = tf.distribute.get_replica_context().replica_id_in_sync_group
            share = slice(number, None, FLAGS.replicas)
            logits = resnet(images[share], classes, True)
            loss = tf.losses.sparse_softmax_cross_entropy(labels[share], logits)
            step = tf.train.AdamOptimizer(0.01).minimize(loss, tf.train.get_global_step())
            return step, tf.argmax(resnet(images, classes, False), 1)

        with strategy.scope():
            tf.train.create_global_step()
            results = strategy.extended.call_for_each_replica(replica)
            updates, predictions = map(strategy.experimental_local_results, results)
        step = tf.group(*updates, *tf.get_collection("update_ops"))

        scaffold = None
        if restore:
            restorer = restore_flags.restorer()  # <--
            scaffold = restorer.scaffold()  # <--
            print(restorer.plan, end="\n\n")
        config = tf.ConfigProto(device_count={"CPU": FLAGS.replicas})
        with tf.train.MonitoredTrainingSession(
            scaffold=scaffold, checkpoint_dir=save_to, config=config
        ) as session:
            for seed in range(steps):
                session.run(step, dict(zip((images, labels), stripes(32, classes, seed))))
            unseen, truth = stripes(2000, classes, seed=10**6)
            return float(np.mean(session.run(predictions[0], {images: unseen}) == truth))


def main(argv: list[str]) -> None:
    if len(argv) > 1:
        raise app.UsageError(f"Unexpected argument {argv[1]!r}. Separate patterns with commas.")
    logging.set_verbosity(logging.WARNING)
    with tempfile.TemporaryDirectory() as directory:
        if not FLAGS.restore_from:
            accuracy = train(8, FLAGS.pretrain_steps, save_to=directory)
            print(f"Pretrained on 8 classes: {accuracy:.1%} accuracy\n")
            FLAGS["restore_from"].parse(directory)
        try:
            tuned = train(5, FLAGS.steps, restore=True)
        except Error as error:
            raise SystemExit(str(error)) from None
    print(f"Accuracy on 5 classes after {FLAGS.steps} steps")
    print(f"  fine-tuned:   {tuned:.1%}")
    print(f"  from scratch: {train(5, FLAGS.steps):.1%}")


if __name__ == "__main__":
    app.run(main)
