"""A recurrent cell goes from any form into any other, and then computes the same."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.meaning.cells import (
    GRUS,
    GRUS_THAT_RESET_AFTER,
    LSTMS,
    OTHER_LSTMS,
    UNITS,
    both_ways,
    by_hand,
    convolutional_lstm,
    in_keras,
    looped,
    lstm_step,
    lstm_with_a_norm_of_each_product,
    lstm_with_coupled_gates,
    model,
    norm_from_moments,
    normalized_lstm,
    tf1_cells,
)
from tests.support.models import evaluate, given, keras, randomize, save_model
from tests.support.stock import floats, live, tf


def in_a_ring(forms):
    """Each form is a source once and a target once."""
    names = list(forms)
    pairs = zip(names, [*names[1:], names[0]])
    return [pytest.param(forms[old], forms[new], id=f"{old} to {new}") for old, new in pairs]


@pytest.mark.parametrize(
    "old, new", [*in_a_ring(LSTMS), *in_a_ring(GRUS), *in_a_ring(GRUS_THAT_RESET_AFTER)]
)
def test_each_form_into_another(ported, old, new):
    assert not ported(model(old), model(new), pair_by="structure").unused


@pytest.mark.parametrize("forms", [LSTMS, GRUS], ids=["LSTM", "GRU"])
@pytest.mark.parametrize("backwards", [False, True])
def test_stacked_and_bidirectional(ported, forms, backwards):
    old, new = (forms[name] for name in (next(iter(forms)), "Keras")[:: -1 if backwards else 1])
    models = (model(both_ways(each), both_ways(each), each, each) for each in (old, new))
    ported(*models, pair_by="structure", compared=True)


def test_the_libraries_own_bidirectional_layers(ported):
    def in_tf1(x):
        cells = [tf1_cells.LSTMCell(UNITS) for _ in range(2)]
        return tf.concat(tf.nn.bidirectional_dynamic_rnn(*cells, x, dtype=tf.float32)[0], 2)

    def in_keras(x):
        lstm = keras.layers.LSTM(UNITS, return_sequences=True, recurrent_activation="sigmoid")
        return keras.layers.Bidirectional(lstm)(x)

    plan = ported(model(in_tf1), model(in_keras), pair_by="structure", compared=True)
    assert "gates i,g,f,o to i,f,g,o; forget_bias 1 added" in str(plan)
    assert ported(model(in_tf1), model(in_keras), graph=False, pair_by="order").notes


@pytest.mark.parametrize("order, forget_bias", [("ifgo", 1.0), ("igfo", 0.0)])
def test_equal_names_do_not_hide_other_gates(ported, order, forget_bias):
    old, new = by_hand(lstm_step("igfo", 1.0), 2), by_hand(lstm_step(order, forget_bias), 2)
    ported(model(old), model(new), compared=True)


@pytest.mark.parametrize("form", [LSTMS["LSTMCell"], LSTMS["raw"], GRUS["GRUCell"], GRUS["raw"]])
@pytest.mark.parametrize("graph", [True, False])
def test_the_same_form_is_copied_as_it_is(ported, form, graph):
    plan = ported(model(form), model(form), graph=graph)
    assert all(row.verbatim for row in plan.assignments) and '"format_version": 1' in plan.to_json()


@pytest.mark.parametrize("pair_by", ["names", "structure"])
@pytest.mark.parametrize("kind", OTHER_LSTMS)
def test_any_lstm_takes_up_another_forget_bias(ported, kind, pair_by):
    old, new = (model(OTHER_LSTMS[kind](bias)) for bias in (1.0, 0.25))
    plan = ported(old, new, pair_by=pair_by)
    assert " 0.75 added" in str(plan)
    assert len([row for row in plan.assignments if not row.verbatim]) == 1
    assert all(row.verbatim for row in ported(old, old, pair_by=pair_by).assignments)


@pytest.mark.parametrize(
    "form",
    [
        convolutional_lstm,
        lstm_with_a_norm_of_each_product,
        lambda *settings: normalized_lstm(*settings, norm_from_moments),
    ],
    ids=["convolutional", "normalized before the split", "normalized after it"],
)
def test_other_gates_that_cannot_be_converted_are_refused(ported, form):
    with pytest.raises(tr.PlanError, match="gates i,f,g,o, and the source's i,g,f,o"):
        ported(model(form("igfo", 1.0)), model(form("ifgo", 1.0)))


def test_another_forget_bias_with_no_bias_to_take_it_up_is_refused(ported):
    old, new = (model(lstm_with_coupled_gates("igfo", each, bias=False)) for each in (1.0, 0.0))
    with pytest.raises(tr.PlanError, match="forget_bias"):
        ported(old, new)


@pytest.mark.parametrize(
    "written", [lambda: tf.ones([UNITS]), lambda: tf.placeholder_with_default(1.0, [])]
)
def test_the_same_forget_bias_in_another_form_is_no_difference(ported, written):
    ported(
        model(convolutional_lstm("igfo", 1.0)),
        lambda: model(convolutional_lstm("igfo", written()))(),
    )


def test_cudnns_keys_say_that_there_is_no_forget_bias(ported):
    def cell(**settings):
        return model(looped(lambda: tf1_cells.LSTMCell(UNITS, **settings)))

    old = cell(forget_bias=0.0, name="cudnn_compatible_lstm_cell")
    plan = ported(old, cell(), graph=False, rename="cudnn_compatible_lstm_cell=lstm_cell")
    assert "forget_bias 1 subtracted" in str(plan)


@pytest.mark.parametrize("after", [False, True])
def test_a_gru_that_resets_elsewhere_is_refused(ported, after):
    forms = [GRUS["GRUCell"], GRUS_THAT_RESET_AFTER["Keras"]]
    with pytest.raises(tr.PlanError, match=f"GRU.units, reset_after={after}") as raised:
        ported(model(forms[after]), model(forms[not after]), pair_by="structure")
    assert len(raised.value.plan.problems) == 1


@pytest.mark.parametrize("kind, gates", [("LSTM", 4), ("GRU", 3)])
def test_what_keras_saved_from_cudnn(tmp_path, session, kind, gates):
    """Keras's own loader is the oracle."""
    h5py = pytest.importorskip("h5py")
    width = gates * UNITS
    stored = floats(kernel=(3, width), recurrent_kernel=(UNITS, width), bias=(2 * width,))
    with h5py.File(tmp_path / "w.h5", "w") as file:
        file.attrs.update(layer_names=[b"cudnn"], backend=np.bytes_("tensorflow"))
        file.attrs["keras_version"] = np.bytes_("2.2.4")
        file.create_group("cudnn").attrs["weight_names"] = [f"cudnn/{n}:0".encode() for n in stored]
        for name, value in stored.items():
            file["cudnn"][f"cudnn/{name}:0"] = value
    x = keras.Input([2, 3])
    net = keras.Model(x, in_keras(kind, **({"reset_after": True} if kind == "GRU" else {}))(x))
    tr.restore(session, tmp_path / "w.h5", pair_by="order")
    ours = live(session)
    try:
        from tf_keras.src.saving.legacy.hdf5_format import preprocess_weights_for_loading
    except ImportError:
        from tensorflow.python.keras.saving.hdf5_format import preprocess_weights_for_loading
    expected = preprocess_weights_for_loading(net.layers[1], list(stored.values()), "2.2.4")
    for variable, value in zip(net.weights, expected):
        np.testing.assert_allclose(ours[variable.op.name], value, rtol=1e-6)


def test_averages_and_slots_go_the_way_of_their_weights(tmp_path):
    def trained(order, forget_bias):
        (y,) = model(by_hand(lstm_step(order, forget_bias), 2))()
        weights, average = tf.trainable_variables(), tf.train.ExponentialMovingAverage(0.5)
        step = tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_sum(y**2))
        average.apply(weights)
        return y, step, [each.assign(average.average(each)) for each in weights]

    def after_a_step(session, y, step, to_the_averages):
        evaluate(session, step)
        trained_further = evaluate(session, y)
        session.run(to_the_averages)
        return trained_further, evaluate(session, y)

    with tf.Graph().as_default(), tf.Session() as session:
        old = trained("igfo", 1.0)
        randomize(session)
        tf.train.Saver().save(session, str(tmp_path / "old"))
        expected = after_a_step(session, *old)
    with tf.Graph().as_default(), tf.Session() as session:
        new = trained("ofgi", 0.0)
        tr.restore(session, tmp_path / "old", training_state=True)
        np.testing.assert_allclose(after_a_step(session, *new), expected, atol=1e-5)
        tr.restore(session, tmp_path / "old", ema=True)
        np.testing.assert_allclose(evaluate(session, new[0]), expected[1], atol=1e-5)


def test_a_state_that_is_fed_step_by_step(ported):
    def agent(order):
        return lambda: lstm_step(order, 1.0)(given("x", 3), given("h", 4), given("c", 4))[:1]

    ported(agent("igfo"), agent("fiog"))


def test_a_mapping_file_repeats_the_conversion(ported, tmp_path):
    old, new = model(LSTMS["LSTMCell"]), model(LSTMS["Keras"])
    (tmp_path / "pairs.csv").write_text(ported(old, new, pair_by="structure").to_mapping())
    ported(old, new, rename_file=tmp_path / "pairs.csv")


def test_a_transpose_rule_takes_a_cell_as_it_is_stored(tmp_path, session):
    save_model(tmp_path / "old", model(by_hand(lstm_step("igfo", 1.0), 2)))
    model(by_hand(lstm_step("ifgo", 0.0), 2))()
    tr.restore(session, tmp_path / "old", transpose="rnn0/w=0,1")
    assert not tr.diff(tmp_path / "old", live(session))


@pytest.mark.skipif(tf.__version__ < "2.16", reason="Keras 3 came with 2.16")
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_into_keras_3(tmp_path, kind):
    import keras

    old = LSTMS["LSTMCell"] if kind == "LSTM" else GRUS_THAT_RESET_AFTER["raw"]
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 3, UNITS])
        y, sample = old(old(x)), floats(x=(2, 3, UNITS))["x"]
        randomize(session)
        expected = session.run(y, {x: sample})
        tf.train.Saver().save(session, str(tmp_path / "old"))
    layers = [getattr(keras.layers, kind)(UNITS, return_sequences=True) for _ in range(2)]
    net = keras.Sequential([keras.Input([3, UNITS]), *layers])
    tr.restore_into(net, tmp_path / "old", pair_by="structure")
    np.testing.assert_allclose(net(sample), expected, atol=1e-5)
