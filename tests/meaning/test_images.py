"""Flattens in another order, dense layers written as convolutions, and biases before a norm."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.meaning.cells import LSTMS, both_ways
from tests.support.models import Keras, Raw, dense, given, keras
from tests.support.stock import TF1, floats, live, tf


def convolved(x, name, size, channels, bias=True):
    kernel = tf.get_variable(f"{name}/w", [*size, x.shape[-1], channels])
    y = tf.nn.conv2d(x, kernel, 1, "VALID")
    return y + tf.get_variable(f"{name}/b", [channels]) if bias else y


def features():
    return tf.tanh(convolved(given("x", 4, 5, 2), "conv", (2, 2), 5))  # 3 by 4 by 5


def flattened(order):
    return tf.reshape(tf.transpose(features(), order), [-1, 60])


def classifier(order):
    return lambda: [dense(tf.tanh(dense(flattened(order), "fc6", 7)), "fc7", 3)]


LAST, FIRST, SIDEWAYS = [0, 1, 2, 3], [0, 3, 1, 2], [0, 3, 2, 1]


@pytest.mark.parametrize("pair_by", ["names", "structure"])
@pytest.mark.parametrize("old, new", [(FIRST, LAST), (LAST, SIDEWAYS)])
def test_a_flatten_in_another_order(ported, old, new, pair_by):
    plan = ported(classifier(old), classifier(new), pair_by=pair_by, compared=True)
    assert [row.name for row in plan.assignments if row.steps] == ["fc6/w"]


def test_the_plan_says_what_moves(ported):
    assert "inputs from C,H,W to H,W,C" in str(ported(classifier(FIRST), classifier(LAST)))


def test_what_lies_between_the_flatten_and_the_dense_layer_moves_too(ported):
    def model(order):
        def build():
            x = Raw().batch_norm(flattened(order))
            x += tf.tanh(dense(x, "residual", 60))
            return [dense(tf.concat([given("action", 2), x], 1), "fc", 3)]

        return build

    ported(model(FIRST), model(LAST))


def test_a_dense_layer_that_makes_an_image(ported):
    def generator(channels_first):
        def build():
            x = tf.tanh(Raw().batch_norm(dense(given("z", 3), "fc", 24)))
            if channels_first:
                x = tf.transpose(tf.reshape(x, [-1, 4, 2, 3]), [0, 2, 3, 1])
            return [convolved(tf.reshape(x, [-1, 2, 3, 4]), "conv", (2, 2), 2)]

        return build

    ported(generator(True), generator(False), compared=True)


def test_the_columns_of_an_image_as_the_steps_of_a_cell(ported):
    def reader(order, cell):
        return lambda: [cell(tf.reshape(tf.transpose(features(), order), [-1, 4, 15]))]

    old, new = reader([0, 2, 3, 1], LSTMS["Keras"]), reader([0, 2, 1, 3], LSTMS["LSTMCell"])
    ported(old, new, pair_by="structure")


def given_ids(steps):
    return tf.placeholder(tf.int32, [None, steps], "ids")


SEQUENCES = {
    **{name: LSTMS[name] for name in ("LSTMCell", "Keras", "raw")},
    "both ways": both_ways(LSTMS["LSTMCell"]),
    "dense": lambda x: tf.tanh(Raw().dense(x, 4)),
    "weighted": lambda x: LSTMS["raw"](x) * tf.nn.softmax(Raw().dense(x, 1), 1),
    "table": lambda x: tf.gather(tf.get_variable("table", [9, 4]), given_ids(int(x.shape[1]))),
}


@pytest.mark.parametrize("steps", [3, 4])
@pytest.mark.parametrize("kind", SEQUENCES)
def test_a_sequence_that_is_flattened_in_another_order(ported, kind, steps):
    def reader(*orders):
        def build():
            x = SEQUENCES[kind](given("x", steps, 4))
            for order in orders:
                x = tf.tanh(tf.transpose(x, order))
            return [dense(tf.reshape(x, [-1, int(x.shape[1] * x.shape[2])]), "fc", 3)]

        return build

    by_step, by_feature = reader([1, 0, 2], [1, 0, 2]), reader([1, 0, 2], [1, 2, 0])
    assert "inputs from T,F to F,T" in str(ported(by_step, by_feature))
    assert all(row.verbatim for row in ported(by_feature, by_feature).assignments)


FLATTENS = {
    "concatenated steps": lambda x: tf.concat([tf.tanh(each) for each in tf.unstack(x, axis=1)], 1),
    "concatenated features": lambda x: tf.concat(tf.unstack(x, axis=2), 1),
    "stacked steps": lambda x: tf.reshape(tf.stack(tf.unstack(x, axis=1), 2), [-1, 12]),
    "stacked features": lambda x: tf.reshape(tf.stack(tf.unstack(x, axis=2), 1), [-1, 12]),
    "with a further axis": lambda x: tf.reshape(tf.transpose(x[..., None], [0, 2, 1, 3]), [-1, 12]),
}


@pytest.mark.parametrize("order", [[0, 1, 2], [0, 2, 1]])
@pytest.mark.parametrize("kind", FLATTENS)
def test_other_ways_to_flatten_a_sequence(ported, kind, order):
    def reader(flatten):
        return lambda: [dense(flatten(LSTMS["LSTMCell"](given("x", 3, 4))), "fc", 3)]

    squash = tf.tanh if kind == "concatenated steps" else tf.identity
    ported(
        reader(lambda x: tf.reshape(tf.transpose(squash(x), order), [-1, 12])),
        reader(FLATTENS[kind]),
    )


def test_the_last_image_of_a_convolutional_cell(ported):
    def reader(order):
        def build():
            image = keras.layers.ConvLSTM2D(2, 2, name="cell")(given("x", 2, 3, 4, 2))
            return [dense(tf.reshape(tf.transpose(image, order), [-1, 12]), "fc", 3)]

        return build

    ported(reader(FIRST), reader(LAST))


def correlations(x, by_a_transpose):
    y = Raw().dense(x, 4)
    return tf.transpose(y, [0, 2, 1]) @ x if by_a_transpose else tf.matmul(y, x, transpose_a=True)


def features_first(x, by_a_transpose):
    kernel = tf.get_variable("kernel", [4, 4])
    if by_a_transpose:
        return tf.transpose(tf.tensordot(x, kernel, 1), [0, 2, 1])
    return tf.einsum("btd,du->but", x, kernel)


@pytest.mark.parametrize("layer", [correlations, features_first])
def test_a_transpose_that_another_op_makes_up_for_moves_nothing(ported, layer):
    def reader(by_a_transpose):
        return lambda: [
            dense(tf.reshape(layer(given("x", 4, 4), by_a_transpose), [-1, 16]), "fc", 3)
        ]

    ported(reader(True), reader(False), pair_by="structure")


def test_a_frozen_graph_records_no_shapes(tmp_path, session):
    with tf.Graph().as_default(), tf.Session() as first:
        (y,), sample = classifier(FIRST)(), {"x:0": floats(x=(2, 4, 5, 2))["x"]}
        first.run(tf.global_variables_initializer())
        expected = first.run(y, sample)
        frozen = tf.graph_util.convert_variables_to_constants(
            first, first.graph.as_graph_def(), [y.op.name]
        )
    (tmp_path / "m.pb").write_bytes(frozen.SerializeToString())
    (y,) = classifier(LAST)()
    tr.restore(session, tmp_path / "m.pb")
    np.testing.assert_allclose(session.run(y, sample), expected, atol=1e-5)


def fully_convolutional():
    hidden = tf.tanh(convolved(features(), "fc6", (3, 4), 7))
    return [tf.squeeze(convolved(hidden, "fc7", (1, 1), 3), [1, 2])]


@pytest.mark.parametrize("pair_by", ["names", "structure"])
@pytest.mark.parametrize("order", [LAST, FIRST])
@pytest.mark.parametrize("backwards", [False, True])
def test_dense_layers_written_as_convolutions(ported, order, backwards, pair_by):
    models = [fully_convolutional, classifier(order)]
    ported(*models[:: -1 if backwards else 1], pair_by=pair_by, compared=True)


def normalized(kit, bias, between=tf.identity):
    def build():
        x = convolved(given("x", 4, 5, 2), "conv", (2, 2), 5, bias)
        return [convolved(kit().batch_norm(between(x)), "out", (1, 1), 2)]

    return build


@pytest.mark.parametrize("kit", [Raw, Keras])
@pytest.mark.parametrize("graph", [True, False])
def test_a_bias_before_batch_norm_goes_into_the_mean(ported, kit, graph):
    plan = ported(normalized(kit, True), normalized(kit, False), graph, compared=graph)
    assert not plan.unused and "the bias of the layer before it subtracted" in str(plan)


@pytest.mark.parametrize("between", [tf.tanh, lambda x: x * x, lambda x: 2 * x])
def test_a_bias_with_an_op_before_the_norm_is_still_refused(ported, between):
    with pytest.raises(tr.PlanError, match="conv/b, which goes with"):
        ported(normalized(Raw, True, between), normalized(Raw, False, between))


def theano_file(path):
    h5py = pytest.importorskip("h5py")
    stored = floats(kernel=(2, 3, 2, 2), bias=(2,))
    with h5py.File(path, "w") as file:
        file.attrs.update(layer_names=[b"conv"], backend=np.bytes_("theano"))
        file.attrs["keras_version"] = np.bytes_("2.0.8")
        file.create_group("conv").attrs["weight_names"] = [f"conv/{n}".encode() for n in stored]
        for name, value in stored.items():
            file["conv"][f"conv/{name}"] = value
    return stored


@pytest.mark.parametrize("by_way_of", ["", "w.npz", "rewritten/"])
def test_theanos_kernels_are_flipped(tmp_path, session, by_way_of):
    stored, source = theano_file(tmp_path / "w.h5"), tmp_path / "w.h5"
    if by_way_of:
        source = f"{tmp_path}/{by_way_of}"
        (tr.export if by_way_of == "w.npz" else tr.rewrite)(tmp_path / "w.h5", source)
    x = keras.Input([4, 4, 2])
    net = keras.Model(x, keras.layers.Conv2D(2, (2, 3), name="conv")(x))
    tr.restore(session, source)
    ours = live(session)["conv/kernel"]
    np.testing.assert_array_equal(ours, stored["kernel"][::-1, ::-1])
    if TF1:  # which still flips them itself
        from tensorflow.python.keras.saving.hdf5_format import preprocess_weights_for_loading

        stock = preprocess_weights_for_loading(net.layers[1], list(stored.values()), "2", "theano")
        np.testing.assert_array_equal(ours, stock[0])
