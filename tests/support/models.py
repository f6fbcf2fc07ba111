"""Models that can each be written in several spellings, and with their layers in another order."""

import contextlib

import numpy as np
import pytest
import tf_slim

from tests.support.stock import tf

if tf.__version__ >= "2.16":
    import tf_keras as keras
else:
    keras = tf.keras


class Raw:
    """`tf.Variable`s without names, `+`, and batch norm by hand."""

    def __init__(self, backwards=False, training=False):
        self.backwards, self.training = backwards, training

    def each(self, *branches):
        """The branches' results, built in one order or the other."""
        step = -1 if self.backwards else 1
        return [branch() for branch in branches[::step]][::step]

    def variable(self, *shape, trainable=True):
        return tf.Variable(tf.ones(shape), trainable=trainable)

    def dense(self, x, width):
        kernel = self.variable(int(x.shape[-1]), width)
        product = tf.matmul(x, kernel) if x.shape.ndims == 2 else tf.tensordot(x, kernel, 1)
        return product + self.variable(width)

    def conv(self, x, width, size=3, stride=1):
        kernel = self.variable(size, size, int(x.shape[-1]), width)
        return tf.nn.conv2d(x, kernel, [1, stride, stride, 1], "SAME") + self.variable(width)

    def depthwise(self, x):
        kernel = self.variable(3, 3, int(x.shape[-1]), 1)
        return tf.nn.depthwise_conv2d(x, kernel, [1] * 4, "SAME")

    def batch_norm(self, x):
        width = int(x.shape[-1])
        beta, gamma = self.variable(width), self.variable(width)
        moments = stored = [self.variable(width, trainable=False) for _ in range(2)]
        if self.training:
            moments = tf.nn.moments(x, list(range(x.shape.ndims - 1)))
            for average, now in zip(stored, moments):
                tf.add_to_collection("update_ops", average.assign_sub(0.1 * (average - now)))
        return tf.nn.batch_normalization(x, *moments, beta, gamma, 1e-3)

    def layer_norm(self, x):
        mean, variance = tf.nn.moments(x, [-1], keep_dims=True)
        width = int(x.shape[-1])
        return (x - mean) / tf.sqrt(variance + 1e-3) * self.variable(width) + self.variable(width)

    def embed(self, ids, rows, width):
        return tf.gather(self.variable(rows, width), ids)

    def lstm(self, x, width, backwards=False):
        """The last output. It is a loop, of whichever kind of control flow is on."""
        shapes = [(int(x.shape[-1]), 4 * width), (width, 4 * width), (4 * width,)]
        kernel, recurrent, bias = (self.variable(*shape) for shape in shapes)

        def step(state, now):
            i, f, g, o = tf.split(
                tf.matmul(now, kernel) + tf.matmul(state[0], recurrent) + bias, 4, 1
            )
            cell = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
            return tf.sigmoid(o) * tf.tanh(cell), cell

        steps = tf.transpose(tf.reverse(x, [1]) if backwards else x, [1, 0, 2])
        return tf.scan(step, steps, (tf.zeros([tf.shape(x)[0], width]),) * 2)[0][-1]


class Keras(Raw):
    def dense(self, x, width):
        return keras.layers.Dense(width)(x)

    def conv(self, x, width, size=3, stride=1):
        return keras.layers.Conv2D(width, size, stride, "same")(x)

    def depthwise(self, x):
        return keras.layers.DepthwiseConv2D(3, padding="same", use_bias=False)(x)

    def batch_norm(self, x):
        return keras.layers.BatchNormalization()(x, training=self.training)

    def layer_norm(self, x):
        return keras.layers.LayerNormalization()(x)

    def embed(self, ids, rows, width):
        return keras.layers.Embedding(rows, width)(ids)

    def lstm(self, x, width, backwards=False):
        cell = keras.layers.LSTMCell(width, recurrent_activation="sigmoid")
        return keras.layers.RNN(cell, go_backwards=backwards)(x)


class Slim(Raw):
    """slim's layers, with fused batch norm behind a switch, and a partitioned table."""

    def dense(self, x, width):
        return tf_slim.fully_connected(x, width, activation_fn=None)

    def conv(self, x, width, size=3, stride=1):
        return tf_slim.conv2d(x, width, size, stride, activation_fn=None)

    def batch_norm(self, x):
        with tf.variable_scope(None, "BatchNorm"):
            gamma, beta, mean, variance = (
                tf.get_variable(name, x.shape[-1:], trainable="moving" not in name)
                for name in ("gamma", "beta", "moving_mean", "moving_variance")
            )
        return tf.cond(
            tf.placeholder_with_default(self.training, []),
            lambda: tf.nn.fused_batch_norm(x, gamma, beta, epsilon=1e-3)[0],
            lambda: tf.nn.fused_batch_norm(x, gamma, beta, mean, variance, 1e-3, is_training=False)[
                0
            ],
        )

    def embed(self, ids, rows, width):
        with tf.variable_scope(None, "embedding"):
            table = tf.get_variable(
                "table", [rows, width], partitioner=tf.fixed_size_partitioner(2)
            )
        return tf.nn.embedding_lookup(table, ids, partition_strategy="div")


def dense(x, name, width=6):
    kernel = tf.get_variable(f"{name}/w", [x.shape[-1], width])
    return tf.matmul(x, kernel) + tf.get_variable(f"{name}/b", [width])


def given(name, *shape, dtype=tf.float32):
    return tf.placeholder(dtype, [None, *shape], name)


def pooled(x):
    return tf.reduce_mean(x, [1, 2])


def chain(kit):
    x = given("x", 8)
    for _ in range(5):
        x = tf.tanh(kit.dense(x, 8))
    return [x]


def cnn(kit):
    x = given("x", 8, 8, 4)
    for _ in range(3):
        x = tf.nn.relu(kit.batch_norm(kit.conv(x, 4)))
    return [kit.dense(pooled(tf.nn.max_pool(x, 2, 2, "SAME")), 3)]


def residual(kit, blocks=3):
    x = kit.conv(given("x", 8, 8, 3), 4)
    for block in range(blocks):

        def main(x=x):
            inner = tf.nn.relu(kit.batch_norm(kit.conv(x, 4, 1)))
            return kit.batch_norm(kit.conv(inner, 4, 1))

        def shortcut(x=x, projects=block % 2):
            return kit.batch_norm(kit.conv(x, 4, 1)) if projects else x

        x = tf.nn.relu(tf.add(*kit.each(main, shortcut)))
    return [kit.dense(pooled(x), 3)]


def preactivation(kit):
    x = kit.conv(given("x", 8, 8, 3), 4)
    for _ in range(3):
        x += kit.conv(tf.nn.relu(kit.batch_norm(kit.depthwise(kit.batch_norm(x)))), 4, 1)
    return [pooled(kit.batch_norm(x))]


def inception(kit):
    x = given("x", 8, 8, 4)
    for _ in range(2):
        x = tf.concat(kit.each(*[lambda x=x: tf.nn.relu(kit.conv(x, 2, 1))] * 2), 3)
    return [pooled(x)]


def u_net(kit):
    top = tf.nn.relu(kit.conv(given("x", 8, 8, 4), 4))
    low = kit.conv(tf.nn.relu(kit.conv(top, 4, stride=2)), 4)
    return [kit.conv(tf.concat([tf.image.resize_nearest_neighbor(low, [8, 8]), top], 3), 4)]


def attention(kit, blocks=2):
    x = kit.embed(given("ids", 5, dtype=tf.int32), 10, 8)
    for _ in range(blocks):
        query, key, value = kit.each(*[lambda x=x: kit.dense(x, 8)] * 3)
        if kit.backwards:  # as Keras's own attention layer spells it
            scores = tf.einsum("bkd,bqd->bqk", key, query)
        else:
            scores = tf.matmul(query, key, transpose_b=True)
        x = kit.layer_norm(x + kit.dense(tf.matmul(tf.nn.softmax(scores / 3), value), 8))
        x = kit.layer_norm(x + kit.dense(tf.nn.relu(kit.dense(x, 8)), 8))
    return [x]


def bidirectional_lstm(kit):
    x = given("x", 5, 3)
    states = kit.each(lambda: kit.lstm(x, 4), lambda: kit.lstm(x, 4, backwards=True))
    return [kit.dense(tf.concat(states, 1), 2)]


def summed_lstms(kit):
    x = given("x", 5, 3)
    return [tf.add(*kit.each(lambda: kit.lstm(x, 4), lambda: kit.lstm(x, 4, backwards=True)))]


def two_towers(kit):
    def tower(name):
        return kit.dense(tf.tanh(kit.dense(given(name, 6), 6)), 6)

    return [tf.multiply(*kit.each(lambda: tower("user"), lambda: tower("item")))]


def two_heads(kit):
    trunk = tf.tanh(kit.dense(given("x", 4), 8))
    return kit.each(*[lambda n=n: kit.dense(tf.tanh(kit.dense(trunk, 8)), n) for n in (3, 1)])


def gated(kit):
    x = given("x", 6)
    for _ in range(2):
        gate, value = kit.each(*[lambda x=x: kit.dense(x, 6)] * 2)
        x = tf.sigmoid(gate) * tf.tanh(value)
    return [x]


def dueling(kit):
    trunk = tf.nn.relu(kit.dense(given("x", 4), 6))
    first, second = kit.each(*[lambda: kit.dense(trunk, 6)] * 2)
    return [first - second]


MODELS = [
    *(chain, cnn, residual, preactivation, inception, u_net, attention, bidirectional_lstm),
    *(summed_lstms, two_towers, two_heads, gated, dueling),
]

# The two spellings, and whether the first has control flow v2. The second has the other kind.
REWRITES = {
    "raw, reordered": (Raw, Raw, True),
    "raw to keras": (Raw, Keras, False),
    "slim to keras": (Slim, Keras, False),
    "keras to slim": (Keras, Slim, True),
}
# `make test` takes one rewrite of each model, and `make test-slow` the others.
EACH_REWRITE = pytest.mark.parametrize(
    "rewrite",
    [pytest.param(n, marks=[pytest.mark.slow] * (n != "slim to keras")) for n in REWRITES],
)


@contextlib.contextmanager
def control_flow(v2):
    was_v2 = tf.control_flow_v2_enabled()
    (tf.enable_control_flow_v2 if v2 else tf.disable_control_flow_v2)()
    try:
        yield
    finally:
        (tf.enable_control_flow_v2 if was_v2 else tf.disable_control_flow_v2)()


def randomize(session):
    """Distinct values everywhere. The statistics are positive, as a variance must be."""
    random, trainable = np.random.RandomState(0), {v.name for v in tf.trainable_variables()}
    session.run(tf.global_variables_initializer())
    floats = [v for v in tf.global_variables() if v.dtype.base_dtype.is_floating]
    values = {
        v.initializer.inputs[1]: random.uniform(-0.6 if v.name in trainable else 0.3, 0.6, v.shape)
        for v in floats
    }
    session.run([v.initializer for v in floats], values)


def evaluate(session, outputs):
    """On inputs that depend on their names alone."""
    feeds = {}
    for op in session.graph.get_operations():
        if op.type == "Placeholder" and op.outputs[0].shape.ndims:
            random = np.random.RandomState(sum(op.name.rpartition("/")[2].encode()))
            feeds[op.outputs[0]] = random.uniform(0, 9, [2, *op.outputs[0].shape.as_list()[1:]]) / (
                1 if op.outputs[0].dtype.is_integer else 9
            )
    return session.run(outputs, feeds)


def save_model(prefix, build, optimizer=False):
    """Gives the outputs of the model, with random weights."""
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = build()
        if optimizer:
            penalty = tf.add_n([tf.reduce_sum(tf.square(v)) for v in tf.trainable_variables()])
            loss = tf.add_n([tf.reduce_mean(tf.square(y - 1)) for y in outputs]) + penalty
            tf.summary.scalar("loss", loss)
            tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
        randomize(session)
        tf.train.Saver().save(session, str(prefix))
        return evaluate(session, outputs)


def agree(first, second):
    return all(np.allclose(a, b, rtol=1e-4, atol=1e-5) for a, b in zip(first, second))
