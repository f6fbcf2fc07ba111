"""One change is planted in a rewritten model, and must be blamed on its layer, with its cause."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import Keras, Raw, Slim, control_flow, dense, given, keras, save_model
from tests.support.stock import tf


def raw_network():
    kit = Raw()
    x = given("image", 8, 8, 3) / 255
    x = tf.nn.relu(kit.conv(x, 4))
    x = tf.nn.relu(kit.batch_norm(kit.conv(x, 4, stride=2)))
    x = tf.nn.relu(kit.conv(tf.nn.max_pool(x, 2, 2, "VALID"), 5))
    return [tf.nn.softmax(kit.dense(tf.tanh(kit.dense(tf.reshape(x, [-1, 20]), 6)), 3))]


def keras_network(change=None):
    def pick(name, usual, changed):
        return changed if change == name else usual

    layers = keras.layers
    x = given("pixels", 8, 8, 3) * pick("scale", 1 / 255, 1.0)
    x = layers.Conv2D(4, 3, padding="same", activation="relu", name="conv1")(x)
    x = layers.ZeroPadding2D(pick("padding", ((0, 1), (0, 1)), 1))(x)
    x = layers.Conv2D(4, 3, 2, name="conv2")(x)
    x = layers.BatchNormalization(epsilon=pick("epsilon", 1e-3, 1e-5), name="bn")(x)
    x = pick("pooling", layers.MaxPool2D, layers.AvgPool2D)()(tf.nn.relu(x))
    x = layers.Conv2D(5, 3, padding="same", name="conv3")(x)
    x = pick("activation", tf.nn.relu, tf.nn.elu)(x)
    x = pick("flatten", x, tf.transpose(x, [0, 3, 1, 2]) if change == "flatten" else x)
    x = layers.Dense(6, name="hidden")(layers.Flatten()(x))
    x = layers.Dense(3, name="logits")(pick("no activation", tf.tanh, tf.identity)(x))
    x = x / 2 if change == "temperature" else x
    return [pick("output", tf.nn.softmax, tf.sigmoid)(x)]


CHANGES = {
    "scale": ("conv1", "its input: divided by 255 there, as it is here"),
    "padding": ("conv2", "padding is SAME in the source and [[1, 1], [1, 1]] here"),
    "epsilon": ("bn", "epsilon is 0.001 in the source and 1e-05 here"),
    "pooling": ("bn", "max pooling there, average pooling here, on the way to conv3"),
    "activation": ("conv3", "Relu there, Elu here, on the way to hidden"),
    "flatten": (
        "hidden",
        "its input is flattened in another order (the transpose is none in the source and "
        "[0, 3, 1, 2] here)",
    ),
    "no activation": ("hidden", "Tanh there, no activation here, on the way to logits"),
    "temperature": ("logits", "as it is there, divided by 2 here"),
    "output": ("logits", "Softmax there, Sigmoid here"),
}


def only_difference(result):
    others = [row for row in result.layers if row is not result.first_difference]
    assert result.agrees is False, str(result)
    assert {row.verdict for row in others} <= {"agrees"}, str(result)
    return result.first_difference


def test_the_rewrite_without_a_change_agrees(compared):
    result = compared(raw_network, keras_network, pair_by="structure")
    assert result.agrees is True, str(result)
    assert [row.layer for row in result.layers] == "conv1 conv2 bn conv3 hidden logits".split()


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_blamed_on_its_layer_alone(compared, change):
    as_stored = {"transpose": "hidden/kernel=0,1"} if change == "flatten" else {}
    result = compared(raw_network, lambda: keras_network(change), pair_by="structure", **as_stored)
    found, (layer, cause) = only_difference(result), CHANGES[change]
    assert (found.layer, found.cause) == (layer, cause) and found.error > 1e-4


def lstm_model(forget_biases, unrolled=False, head=True):
    """The cell of `tf.nn.rnn_cell`, which TensorFlow 2.21 no longer has."""

    def cell(number, x, state):
        kernel = tf.get_variable(f"cell_{number}/kernel", [8, 16], use_resource=True)
        bias = tf.get_variable(f"cell_{number}/bias", [16], use_resource=True)
        i, j, f, o = tf.split(tf.matmul(tf.concat([x, state[1]], 1), kernel) + bias, 4, 1)
        c = state[0] * tf.sigmoid(f + forget_biases[number]) + tf.sigmoid(i) * tf.tanh(j)
        return c, tf.tanh(c) * tf.sigmoid(o)

    def step(states, x):
        after = []
        for number, state in enumerate(states):
            after.append(cell(number, x, state))
            x = after[-1][1]
        return after

    x = tf.transpose(given("x", 5, 4), [1, 0, 2])
    states = [(tf.zeros([tf.shape(x)[1], 4]),) * 2] * len(forget_biases)
    with tf.variable_scope("rnn", reuse=tf.AUTO_REUSE):
        step(states, x[0])  # makes the variables outside the loop
        if unrolled:
            for now in tf.unstack(x):
                states = step(states, now)
        last = states[-1][1] if unrolled else tf.scan(step, x, states)[-1][1][-1]
    return [tf.matmul(last, tf.get_variable("head/w", [4, 2])) if head else last]


@pytest.mark.parametrize("head", [True, False], ids=["head", "no head"])
@pytest.mark.parametrize("form", ["v1", "v2", "unrolled"])
@pytest.mark.parametrize("biases", [(1.0, 1.0), (0.0, 1.0), (1.0, 0.0)], ids=str)
def test_another_forget_bias_is_blamed_on_its_cell(compared, biases, form, head):
    with control_flow(form == "v2"):
        result = compared(
            lambda: lstm_model((1.0, 1.0), head=head),
            lambda: lstm_model(biases, form == "unrolled", head),
            transpose="rnn=0,1",  # as stored, since a restore would make up for it
        )
    if all(biases):
        assert result.agrees is True, str(result)
        return
    found = result.first_difference
    assert found and found.layer == f"rnn/cell_{biases.index(0.0)}", str(result)
    assert "forget_bias is 1 in the source and 0 here" in found.cause


def test_another_forget_bias_in_a_fused_cell(compared):
    def model(forget_bias):
        x, zeros = tf.transpose(given("x", 5, 3), [1, 0, 2]), tf.zeros([2, 4])
        kernel, bias = tf.get_variable("lstm/kernel", [7, 16]), tf.get_variable("lstm/bias", [16])
        peepholes = dict.fromkeys(("wci", "wcf", "wco"), tf.zeros([4]))
        outputs = tf.raw_ops.BlockLSTM(
            seq_len_max=5, x=x, cs_prev=zeros, h_prev=zeros, w=kernel, b=bias, **peepholes,
            forget_bias=forget_bias,
        )  # fmt: skip
        return [tf.identity(outputs[-1])]

    found = only_difference(compared(lambda: model(1.0), lambda: model(0.0), transpose="lstm=0,1"))
    assert (found.layer, found.cause) == ("lstm", "forget_bias is 1 in the source and 0 here")


def test_a_saver_does_not_make_up_for_another_forget_bias(tmp_path, session):
    save_model(tmp_path / "old", lambda: lstm_model((1.0, 1.0)))
    lstm_model((1.0, 0.0))
    tf.train.Saver().restore(session, str(tmp_path / "old"))
    found = tr.compare(tmp_path / "old", session).first_difference
    assert found.layer == "rnn/cell_1" and "it needs forget_bias 1 added" in found.cause


def two_layers(between):
    return lambda: [dense(between(dense(given("x", 6), "a")), "b")]


def fork(join):
    def model():
        x = given("x", 6)
        return [dense(join(x, dense(x, "a"), dense(x, "b")), "c")]

    return model


def convolution(size=3, **arguments):
    def model():
        x = tf.nn.conv2d(
            given("x", 9, 9, 2), tf.get_variable("a/w", [size, size, 2, 3]), **arguments
        )
        return [tf.nn.conv2d(tf.tanh(x), tf.get_variable("b/w", [3, 3, 3, 2]), 1, "SAME")]

    return model


FURTHER = {
    "relu6": (two_layers(tf.nn.relu), two_layers(tf.nn.relu6), "a", "Relu there, Relu6 here"),
    "slope": (
        two_layers(tf.nn.leaky_relu),
        two_layers(lambda x: tf.nn.leaky_relu(x, 0.3)),
        "a",
        "alpha is 0.2 in the source and 0.3 here",
    ),
    "constant": (
        two_layers(lambda x: x * 2),
        two_layers(lambda x: x * 3),
        "a",
        "multiplied by 2 there, multiplied by 3 here",
    ),
    "unknown": (two_layers(tf.sin), two_layers(tf.cos), "a", "the ops are Sin there, and Cos here"),
    "shortcut": (
        fork(lambda x, a, b: x + a + b),
        fork(lambda x, a, b: a + b),
        "c",
        "it also comes from x:0, but only in the source",
    ),
    "concatenation": (
        fork(lambda x, a, b: tf.concat([a, b], 1)),
        fork(lambda x, a, b: tf.concat([b, a], 1)),
        "c",
        "concatenated in another order",
    ),
    "one branch": (
        fork(lambda x, a, b: tf.concat([tf.tanh(a), tf.tanh(b)], 1)),
        fork(lambda x, a, b: tf.concat([tf.sigmoid(a), tf.tanh(b)], 1)),
        "a",
        "Tanh there, Sigmoid here",
    ),
    "stride": (
        convolution(strides=1, padding="SAME"),
        convolution(strides=2, padding="SAME"),
        "a",
        "the stride is 1x1 in the source and 2x2 here; the shape is [2, 9, 9, 3] there, and [2, 5",
    ),
    "valid": (
        convolution(strides=1, padding="SAME"),
        convolution(strides=1, padding="VALID"),
        "a",
        "padding is SAME in the source and VALID here",
    ),
    "lost layer": (
        two_layers(lambda x: Raw().batch_norm(x)),
        two_layers(tf.identity),
        "a",
        "which is missing here",
    ),
}


@pytest.mark.parametrize("change", FURTHER)
def test_further_kinds_of_change(compared, change):
    old, new, layer, cause = FURTHER[change]
    dropped = "Variable*" if change == "lost layer" else None
    found = only_difference(compared(old, new, dropped=dropped))
    assert found.layer == layer and cause in found.cause, str(found)


def test_a_scale_that_the_model_dropped_is_named(compared):
    def model(scale):
        x = keras.layers.BatchNormalization(scale=scale, name="bn")(given("x", 4, 4, 2))
        return [tf.identity(x)]

    found = only_difference(compared(lambda: model(True), lambda: model(False), dropped="gamma"))
    assert str(found).startswith("bn: nothing here takes the source's bn/gamma")


def test_layers_that_swapped_their_names_differ(compared):
    def model(first, second):
        return lambda: [dense(tf.tanh(dense(given("x", 6), first)), second)]

    found = compared(model("a", "b"), model("b", "a")).first_difference
    assert found.layer == "b" and "it comes from a there, and from x:0 here" in found.cause


@pytest.mark.parametrize("kit", [Raw, Slim, Keras])
def test_one_changed_weight_is_found_where_no_input_reaches_it(tmp_path, kit):
    def model():
        return [kit().dense(kit().embed(given("ids", 3, dtype=tf.int32), 1000, 4), 2)]

    save_model(tmp_path / "m", model)
    with tf.Graph().as_default(), tf.Session() as session:
        model()
        tr.restore(session, tmp_path / "m")
        table = tf.global_variables()[0]
        value = session.run(table)
        value[7, 1] += 1e-3
        table.load(value, session)
        found = only_difference(tr.compare(tmp_path / "m", session, np.zeros((2, 3), int)))
    assert found.variables[0] in table.name and "(1 of 4,000 values)" in found.cause
    assert found.cause.startswith("the weights themselves differ")


def test_a_new_bias_does_not_hide_another_stride(tmp_path, session):
    def model(strides, use_bias):
        return [
            keras.layers.Conv2D(3, 3, strides, use_bias=use_bias, name="a")(given("x", 9, 9, 2))
        ]

    save_model(tmp_path / "m", lambda: model(1, use_bias=False))
    model(2, use_bias=True)
    session.run(tf.global_variables_initializer())
    tr.restore(session, tmp_path / "m", on_missing="skip")
    cause = tr.compare(tmp_path / "m", session, on_missing="skip").first_difference.cause
    assert cause.startswith("the stride is 1x1 in the source and 2x2 here") and "a/bias" in cause
