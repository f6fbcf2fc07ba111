"""One recurrent layer in many forms. Each takes a sequence, and gives a sequence."""

from tests.support.models import dense, given, keras
from tests.support.stock import TF1, tf

if tf.__version__ >= "2.16":
    from tf_keras.src.layers.rnn import legacy_cells as tf1_cells
else:
    tf1_cells = tf.nn.rnn_cell

UNITS = 4


def looped(make):
    return lambda x: tf.nn.dynamic_rnn(make(), x, dtype=tf.float32, scope=_new_scope())[0]


def unrolled(make):
    def layer(x):
        steps = tf.nn.static_rnn(
            make(), tf.unstack(x, axis=1), dtype=tf.float32, scope=_new_scope()
        )
        return tf.stack(steps[0], 1)

    return layer


def _new_scope():
    return f"rnn{len(tf.global_variables())}"


def in_keras(kind, **settings):
    settings.setdefault("recurrent_activation", "sigmoid")
    return lambda x: getattr(keras.layers, kind)(UNITS, return_sequences=True, **settings)(x)


def by_hand(step, states):
    def layer(x):
        with tf.variable_scope(_new_scope(), reuse=tf.AUTO_REUSE):
            state, outputs = [tf.zeros([tf.shape(x)[0], UNITS])] * states, []
            for now in tf.unstack(x, axis=1):
                state = step(now, *state)
                outputs.append(state[0])
        return tf.stack(outputs, 1)

    return layer


def lstm_step(order, forget_bias):
    """The state comes first in its one kernel, which is stored transposed."""

    def step(x, h, c):
        kernel = tf.get_variable("w", [4 * UNITS, UNITS + int(x.shape[1])])
        total = tf.matmul(tf.concat([h, x], 1), kernel, transpose_b=True)
        gates = dict(zip(order, tf.split(total + tf.get_variable("b", [4 * UNITS]), 4, 1)))
        c = tf.sigmoid(gates["i"]) * tf.tanh(gates["g"]) + c * tf.sigmoid(forget_bias + gates["f"])
        return tf.tanh(c) * tf.sigmoid(gates["o"]), c

    return step


def normalized_lstm(order, forget_bias, norm):
    """Each gate is normalized on its own, and so is the state."""

    def layer(x):
        kernel = tf.get_variable("w", [int(x.shape[2]) + UNITS, 4 * UNITS])
        norms = {name: norm(name) for name in "ifgoc"}

        def step(state, now):
            parts = tf.split(tf.concat([now, state[0]], 1) @ kernel, 4, 1)
            gates = {name: norms[name](part) for name, part in zip(order, parts)}
            new = tf.sigmoid(gates["i"]) * tf.tanh(gates["g"])
            c = norms["c"](state[1] * tf.sigmoid(gates["f"] + forget_bias) + new)
            return [tf.tanh(c) * tf.sigmoid(gates["o"]), c]

        zeros = tf.zeros([tf.shape(x)[0], UNITS])
        return tf.transpose(tf.scan(step, tf.transpose(x, [1, 0, 2]), [zeros] * 2)[0], [1, 0, 2])

    return layer


def lstm_with_a_norm_of_each_product(order, forget_bias):
    def step(x, h, c):
        products = (
            norm_from_moments(name, 4 * UNITS)(
                each @ tf.get_variable(f"{name}/w", [UNITS, 4 * UNITS])
            )
            for name, each in (("input", x), ("state", h))
        )
        total = sum(products) + tf.get_variable("b", [4 * UNITS])
        gates = dict(zip(order, tf.split(total, 4, 1)))
        c = tf.sigmoid(gates["i"]) * tf.tanh(gates["g"]) + c * tf.sigmoid(forget_bias + gates["f"])
        return tf.tanh(c) * tf.sigmoid(gates["o"]), c

    return by_hand(step, 2)


def lstm_with_coupled_gates(order, forget_bias, bias=True):
    def step(x, h, c):
        total = tf.concat([x, h], 1) @ tf.get_variable("w", [2 * UNITS, 3 * UNITS])
        total += tf.get_variable("b", [3 * UNITS]) if bias else 0
        gates = dict(zip(order.replace("i", ""), tf.split(total, 3, 1)))
        f = tf.sigmoid(gates["f"] + forget_bias)
        c = f * c + (1 - f) * tf.tanh(gates["g"])
        return tf.tanh(c) * tf.sigmoid(gates["o"]), c

    return by_hand(step, 2)


def norm_from_moments(name, width=UNITS):
    beta, gamma = (tf.get_variable(f"{name}/{leaf}", [width]) for leaf in ("beta", "gamma"))
    return lambda x: tf.nn.batch_normalization(
        x, *tf.nn.moments(x, [1], keepdims=True), beta, gamma, 1e-3
    )


def norm_of_keras(name):
    layer = keras.layers.LayerNormalization(name=name)
    with tf.name_scope(name):
        layer.build(tf.TensorShape([None, UNITS]))
    return layer


def convolutional_lstm(order, forget_bias):
    def step(x, h, c):
        image = tf.reshape(tf.concat([x, h], 1), [-1, 2, 2, 2])
        total = tf.nn.conv2d(image, tf.get_variable("w", [2, 2, 2, 4 * UNITS]), 1, "VALID")
        gates = dict(zip(order, tf.split(total + tf.get_variable("b", [4 * UNITS]), 4, 3)))
        kept = c[:, None, None] * tf.sigmoid(gates["f"] + forget_bias)
        c = kept + tf.sigmoid(gates["i"]) * tf.tanh(gates["g"])
        return (tf.tanh(c) * tf.sigmoid(gates["o"]))[:, 0, 0], c[:, 0, 0]

    return by_hand(step, 2)


def linear(name, *operands):
    kernels = [tf.get_variable(f"{name}{n}", [x.shape[1], UNITS]) for n, x in enumerate(operands)]
    return tf.add_n([x @ w for x, w in zip(operands, kernels)]) + tf.get_variable(name, [UNITS])


def lstm_with_a_matrix_for_each_gate(x, h, c):
    i, f, o = (tf.sigmoid(linear(name, x, h)) for name in "abc")
    c = f * c + i * tf.tanh(linear("d", x, h))
    return o * tf.tanh(c), c


def fused_lstm(x, h, c):
    kernel, bias = tf.get_variable("w", [x.shape[1] + UNITS, 16]), tf.get_variable("b", [16])
    peepholes = dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([UNITS]))
    results = tf.raw_ops.LSTMBlockCell(
        x=x, cs_prev=c, h_prev=h, w=kernel, b=bias, cell_clip=-1, **peepholes
    )
    return results[6], results[1]


def gru_of_the_paper(x, h):
    """Its z is the share of the new state."""
    z, r = (tf.sigmoid(linear(name, x, h)) for name in "ab")
    return [(1 - z) * h + z * tf.tanh(linear("c", x, r * h))]


def gru_with_constants(x, h):
    z, r = (tf.sigmoid(linear(name, x, h) + constant) for name, constant in (("a", -1), ("b", 2)))
    return [(1 - z) * h + z * tf.tanh(linear("c", x, r * h))]


def gru_that_resets_after(x, h):
    z, r = (tf.sigmoid(linear(name, x, h)) for name in "ab")
    n = tf.tanh(linear("c", x) + r * linear("d", h))
    return [n + z * (h - n)]


LSTMS = {
    "LSTMCell": looped(lambda: tf1_cells.LSTMCell(UNITS)),
    "BasicLSTMCell": unrolled(lambda: tf1_cells.BasicLSTMCell(UNITS, forget_bias=0.25)),
    "Keras": in_keras("LSTM", implementation=2),
    "Keras in slices": in_keras("LSTM", implementation=1),
    "raw": by_hand(lstm_step("ofgi", 2.0), 2),
    "a matrix for each gate": by_hand(lstm_with_a_matrix_for_each_gate, 2),
    "fused": by_hand(fused_lstm, 2),
}
GRUS = {
    "GRUCell": looped(lambda: tf1_cells.GRUCell(UNITS)),
    "Keras": in_keras("GRU", reset_after=False, implementation=2),
    "Keras in slices": in_keras("GRU", reset_after=False, implementation=1),
    "with constants": by_hand(gru_with_constants, 1),
    "raw": by_hand(gru_of_the_paper, 1),
}
GRUS_THAT_RESET_AFTER = {
    "Keras": in_keras("GRU", reset_after=True, implementation=2),
    "Keras in slices": in_keras("GRU", reset_after=True, implementation=1),
    "raw": by_hand(gru_that_resets_after, 1),
}
# Each takes a forget_bias. Their kernels are in no form that can be converted.
OTHER_LSTMS = {
    "normalized": lambda bias: normalized_lstm("igfo", bias, norm_from_moments),
    "normalized by Keras": lambda bias: normalized_lstm("igfo", bias, norm_of_keras),
    "normalized before the split": lambda bias: lstm_with_a_norm_of_each_product("igfo", bias),
    "coupled": lambda bias: lstm_with_coupled_gates("igfo", bias),
    "convolutional": lambda bias: convolutional_lstm("igfo", bias),
}
if TF1:
    import tensorflow.contrib as contrib

    OTHER_LSTMS["UGRNN"] = lambda bias: looped(
        lambda: contrib.rnn.UGRNNCell(UNITS, forget_bias=bias)
    )
    OTHER_LSTMS["contrib's"] = lambda bias: unrolled(
        lambda: contrib.rnn.LayerNormBasicLSTMCell(UNITS, bias)
    )

    LSTMS["for cuDNN"] = looped(lambda: contrib.cudnn_rnn.CudnnCompatibleLSTMCell(UNITS))
    GRUS["fused"] = looped(lambda: contrib.rnn.GRUBlockCellV2(UNITS))
    GRUS_THAT_RESET_AFTER["for cuDNN"] = looped(
        lambda: contrib.cudnn_rnn.CudnnCompatibleGRUCell(UNITS)
    )


def both_ways(layer):
    return lambda x: tf.concat([layer(x), tf.reverse(layer(tf.reverse(x, [1])), [1])], 2)


def model(*layers, inputs=UNITS):
    """By default the input is as wide as the state, so that no shape tells the two apart."""

    def build():
        x = given("x", 3, inputs)
        for layer in layers:
            x = layer(x)
        return [dense(x[:, 1] + x[:, 2], "head", 2)]

    return build
