"""Training graphs of the usual kinds. Each gives the tensors that its users would fetch."""

from tests.support.models import Raw, given
from tests.support.stock import tf


def layers(x, scope, *widths):
    with tf.variable_scope(scope, reuse=tf.AUTO_REUSE):
        for number, width in enumerate(widths):
            x = tf.nn.relu(x) if number else x
            x = tf.matmul(x, tf.get_variable(f"w{number}", [x.shape[-1], width]))
            x += tf.get_variable(f"b{number}", [width])
    return x


def train(loss, scope=None):
    tf.summary.scalar("loss", loss)
    tf.train.AdamOptimizer().minimize(loss, var_list=tf.trainable_variables(scope))


def entropy(logits, labels):
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=labels, logits=logits))


def classifier():
    hidden = tf.nn.relu(layers(given("a", 6), "body", 8))
    hidden = tf.nn.dropout(hidden, tf.placeholder(tf.float32, name="keep"))
    y, labels = tf.nn.softmax(layers(hidden, "top", 3)), given("b", 3)
    train(-tf.reduce_sum(labels * tf.log(tf.clip_by_value(y, 1e-9, 1))))
    tf.reduce_mean(tf.cast(tf.equal(tf.argmax(y, 1), tf.argmax(labels, 1)), tf.float32))
    return [y]


def regression():
    y = layers(given("a", 6), "net", 8, 1)
    decay = tf.add_n([tf.nn.l2_loss(each) for each in tf.trainable_variables()])
    train(tf.reduce_mean(tf.abs(y - given("b", 1))) + decay)
    return [y]


def multiple_labels():
    logits = layers(given("a", 6), "net", 8, 4)
    train(entropy(logits, given("b", 4)))
    return [logits]


def autoencoder():
    x = given("a", 6)
    y = tf.sigmoid(layers(tf.tanh(layers(x, "encoder", 2)), "decoder", 6))
    train(tf.reduce_mean(tf.pow(x - y, 2)))
    return [y]


def q_network():
    q = layers(given("a", 6), "first", 8, 3)
    layers(given("b", 6), "second", 8, 3)
    pairs = zip(tf.trainable_variables("first"), tf.trainable_variables("second"))
    tf.group([new.assign(old) for old, new in pairs])
    taken = tf.reduce_sum(q * tf.one_hot(tf.placeholder(tf.int32, [None]), 3), 1)
    train(tf.reduce_mean(tf.square(taken - tf.placeholder(tf.float32, [None]))), "first")
    return [q]


def adversarial():
    made = tf.tanh(layers(given("a", 2), "g", 8, 6))
    real, fake = (layers(x, "d", 8, 8, 8, 1) for x in (given("b", 6), made))
    tf.sigmoid(real), tf.sigmoid(fake)
    train(entropy(real, tf.ones_like(real)) + entropy(fake, tf.zeros_like(fake)), "d")
    train(entropy(fake, tf.ones_like(fake)), "g")
    return [made]


def actor_and_critic():
    state = given("a", 6)
    action = tf.tanh(layers(state, "actor", 8, 2)) * 2
    taken, own = (layers(tf.concat([state, a], 1), "critic", 8, 1) for a in (given("b", 2), action))
    train(tf.losses.mean_squared_error(given("c", 1), taken), "critic")
    train(-tf.reduce_mean(own), "actor")
    return [action]


def loop():
    x = given("a", 6)
    layers(x, "cell", 6)

    def step(count, state):
        return count + 1, tf.tanh(layers(state, "cell", 6))

    y = tf.while_loop(lambda count, _: count < 3, step, [0, x])[1]
    train(tf.losses.mean_squared_error(given("b", 6), y))
    return [y]


def recurrent():
    logits = layers(Raw().lstm(Raw().embed(given("a", 5, dtype=tf.int32), 9, 4), 4), "top", 3)
    train(tf.losses.sparse_softmax_cross_entropy(tf.placeholder(tf.int32, [None]), logits))
    return [logits]


def pipeline_with_a_switch():
    rows = {"a": tf.zeros([2, 6]), "b": tf.zeros([2, 2]), "c": tf.zeros([2], tf.int32)}
    batch = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(rows)).get_next()
    x = layers(tf.concat([batch["a"], batch["b"]], 1), "body", 8)
    on = tf.placeholder_with_default(True, [], "phase")
    logits = layers(tf.cond(on, lambda: tf.nn.dropout(x, rate=0.5), lambda: x), "top", 3)
    train(tf.losses.sparse_softmax_cross_entropy(batch["c"], logits))
    tf.metrics.accuracy(batch["c"], tf.argmax(logits, 1))
    return [logits]


def critic_of_the_actor_alone():
    state = given("a", 6)
    action = tf.tanh(layers(state, "first", 8, 2)) * 2
    q = layers(
        tf.nn.relu(layers(state, "second/s", 8) + layers(action, "second/a", 8)), "second", 1
    )
    train(tf.losses.mean_squared_error(given("c", 1), q), "second")
    train(-tf.reduce_mean(q), "first")
    return [action]


def perceptual_loss():
    def features(image):
        for _ in range(2):
            image = tf.nn.relu(tf.nn.conv2d(image, tf.ones([3, 3, 3, 3]), [1] * 4, "SAME"))
        return image

    x = given("a", 8, 8, 3)
    y = tf.tanh(tf.nn.conv2d(x, tf.get_variable("w", [3, 3, 3, 3]), [1] * 4, "SAME")) * 150
    train(tf.nn.l2_loss(features(y - 120) - features(x - 120)))
    return [y]


def head_in_a_scope_called_loss():
    x = tf.nn.relu(layers(given("a", 6), "body", 8))
    with tf.name_scope("loss"):
        logits = layers(x, "top", 3)
        y = tf.nn.softmax(logits)
    train(tf.losses.softmax_cross_entropy(given("b", 3), logits))
    return [y]


GRAPHS = [
    critic_of_the_actor_alone,
    perceptual_loss,
    head_in_a_scope_called_loss,
    classifier,
    regression,
    multiple_labels,
    autoencoder,
    q_network,
    adversarial,
    actor_and_critic,
    loop,
    recurrent,
    pipeline_with_a_switch,
]
