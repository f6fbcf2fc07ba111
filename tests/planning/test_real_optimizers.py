"""Roles of the variables that TensorFlow's own optimizers make, live and saved."""

import os

import pytest

import tf1_restore as tr
from tests.support.places import CORPUS, corpus
from tests.support.stock import TF1, load, save_graph, tf
from tf1_restore.core.roles import TRAINING_STATE
from tf1_restore.planning.catalog import Catalog
from tf1_restore.storage.graphs.saved_graph import with_graph_hints
from tf1_restore.storage.opening import open_source

MODEL = ["b", "w", "w/mask"]


def model():
    w, b = tf.get_variable("w", [3, 2]), tf.get_variable("b", [2])
    mask = tf.get_variable("w/mask", [3, 2], trainable=False)
    return tf.reduce_sum(w * mask * b), [w, b]


def nameless_step():
    return tf.Variable(0, trainable=False)


def named_adam(loss, weights):
    tf.train.AdamOptimizer(name="x").minimize(loss)


def named_momentum(loss, weights):
    tf.train.MomentumOptimizer(0.1, 0.9, name="x").minimize(loss, nameless_step())


def trainable_step(loss, weights):
    tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.Variable(0), weights)


def loss_scaling(loss, weights):
    scaled = (tf.train.experimental if TF1 else tf.mixed_precision).MixedPrecisionLossScaleOptimizer
    scaled(tf.train.MomentumOptimizer(0.1, 0.9, name="x"), "dynamic").minimize(loss)


def loss_scaled_adam(loss, weights):
    scaled = (tf.train.experimental if TF1 else tf.mixed_precision).MixedPrecisionLossScaleOptimizer
    scaled(tf.train.AdamOptimizer(), "dynamic").minimize(loss)


def old_keras(loss, weights):
    if TF1:
        from tensorflow.python.keras.optimizers import Adam
    else:
        module = "keras" if tf.__version__.startswith("2.15") else "tf_keras"
        Adam = pytest.importorskip(f"{module}.src.optimizers.optimizer_v1").Adam
    optimizer = Adam()
    with tf.name_scope("training/Adam"):
        optimizer.get_updates(loss, weights)


@pytest.mark.parametrize(
    ("train", "needs_graph"),
    [
        (named_adam, False),
        (named_momentum, True),
        (trainable_step, True),
        (loss_scaling, True),
        (loss_scaled_adam, False),
        (old_keras, False),
    ],
)
def test_only_the_model_is_restored_listed_and_kept(
    train, needs_graph, session, either_kind, tmp_path
):
    if "loss_scal" in train.__name__ and not (TF1 or either_kind):
        pytest.skip("TensorFlow 2 cannot scale the loss of ref variables")
    train(*model())
    saved = save_graph(session, tmp_path / "m")
    assert len(saved) > len(MODEL)
    assert sorted(tr.restore(session, tmp_path / "m").restored) == MODEL
    if not needs_graph:
        os.remove(str(tmp_path / "m.meta"))
    listed = tr.list_tensors(tmp_path / "m")
    assert sorted(each.name for each in listed if each.role not in TRAINING_STATE) == MODEL
    tr.rewrite(tmp_path / "m", tmp_path / "out", strip_training_state=True)
    assert sorted(load(tmp_path / "out")) == MODEL


def test_the_slots_of_a_partitioned_variable_under_a_scope(session, tmp_path):
    with tf.variable_scope("dnn", partitioner=tf.fixed_size_partitioner(2)):
        loss = tf.reduce_sum(tf.get_variable("kernel", [4, 2]))
    with tf.variable_scope("dnn"):
        tf.train.AdagradOptimizer(0.1).minimize(loss)
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, str(tmp_path / "m"), write_meta_graph=False)
    roles = {each.name: each.role for each in tr.list_tensors(tmp_path / "m")}
    assert roles == {
        "dnn/kernel": "weight",
        **{f"dnn/kernel/t_{n}/Adagrad": "optimizer" for n in (0, 1)},
    }


def test_a_saved_graph_shows_an_average_with_a_custom_name(session, either_kind, tmp_path):
    w = tf.get_variable("w", [2])
    tf.train.ExponentialMovingAverage(0.9, name="avg").apply([w])
    session.run(w.initializer)
    save_graph(session, tmp_path / "m")
    assert tr.rewrite(tmp_path / "m", tmp_path / "out", ema=True).origins["w"] == "w/avg"


def test_a_counter_that_no_optimizer_advances_is_no_step(session, tmp_path):
    tf.train.GradientDescentOptimizer(0.1).minimize(model()[0])
    tf.assign_add(tf.get_variable("epoch", initializer=0, trainable=False), 1)
    save_graph(session, tmp_path / "m")
    assert "epoch" in tr.restore(session, tmp_path / "m").restored


def test_roles_of_real_checkpoints():
    mnist = {each.name: each.role for each in tr.list_tensors(corpus("mnist_ema"))}
    assert mnist["Variable_4"] == "step"
    for each in tr.list_tensors(corpus("retinex_decom")):
        assert each.role == ("weight" if each.name.endswith(("kernel", "bias")) else "optimizer")


def test_no_trainable_tensor_of_the_corpus_is_taken_for_optimizer_state():
    corpus("")
    checked = 0
    for meta in CORPUS.glob("*/*.meta"):
        if meta.with_suffix(".index").exists():
            source = open_source(meta.with_suffix(""))
            bare, marked = Catalog(source.index), Catalog(with_graph_hints(source) or {})
            for name in (name for name, each in marked.entries.items() if each.hints.trainable):
                assert "optimizer" not in (
                    bare.classified[name].role,
                    marked.classified[name].role,
                ), meta
                checked += 1
    assert checked > 200
