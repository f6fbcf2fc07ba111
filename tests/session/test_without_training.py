"""`import_meta_graph(training_ops=False)` gives the same model, without what only trains it."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import control_flow
from tests.support.places import corpus
from tests.support.stock import assert_same, live, save_graph, tf

X = {"x:0": np.float32([[1, 2]])}


@pytest.mark.parametrize("v2", [False, True], ids=["v1 loop", "v2 loop"])
def test_the_model_its_loss_and_its_own_gradients_stay(tmp_path, either_kind, session, v2):
    with control_flow(v2):
        x, w = tf.placeholder(tf.float32, [None, 2], name="x"), tf.get_variable("w", [2, 2])
        _, y = tf.while_loop(lambda n, _: n < 3, lambda n, h: (n + 1, tf.tanh(h @ w)), (0, x))
        loss = tf.reduce_sum(tf.identity(y, name="y"), name="loss")
        tf.identity(tf.gradients(tf.sin(x @ w), x)[0], name="saliency")
        tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
    tf.train.ExponentialMovingAverage(0.9).apply([w])
    session.run(w.initializer)  # stock TensorFlow 2 may read a ref too early for the average
    stored = save_graph(session, tmp_path / "m")
    names = ["y:0", "loss:0", "saliency:0"]
    with tr.import_meta_graph(tmp_path / "m", training_ops=False) as model:
        for new, old in zip(model.session.run(names, X), session.run(names, X)):
            np.testing.assert_allclose(new, old, rtol=1e-6)
        kept = ["w", "w/ExponentialMovingAverage", "global_step"]
        assert_same(live(model.session), {name: stored[name] for name in kept})
        # A v2 loop that has been differentiated takes its accumulators as inputs.
        left = [op.name for op in model.graph.get_operations() if "/accumulator" not in op.name]
        assert not [name for name in left if "gradients_1" in name or "w/Adam" in name]
        assert "save/SaveV2" not in left and not model.plan.warnings
        with pytest.raises(tr.Error, match="training_ops=True"):
            model.tensor("w/Adam")


def test_a_tables_contents_are_still_restored(tmp_path, session):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, -2)
    keys = tf.constant([5], tf.int64)
    tf.identity(table.lookup(keys) + tf.get_variable("w", initializer=np.int64(1)), name="y")
    session.run(table.insert(keys, keys * 2))
    session.run(tf.global_variables_initializer())
    tf.train.Saver().save(session, str(tmp_path / "m"))
    with tr.import_meta_graph(tmp_path / "m", training_ops=False) as model:
        assert model.session.run("y:0") == 11


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder",
    [
        "charrnn_old_names",
        "fsrcnn_tfdata",
        "ga3c_gpu_lstm",
        "gail_baselines",
        "mnist_ema",
        "phasenet_unet",
        "retinex_decom",
    ],
)
def test_a_real_model_keeps_its_outputs_and_weights(folder):
    path = corpus(folder)
    with tr.import_meta_graph(path, training_ops=False) as model:
        assert all(model.tensor(name) is not None for name in tr.describe_graph(path).outputs[:1])
        weights = tr.list_tensors(path, roles="weight")
        assert {each.name for each in weights} <= set(model.plan.origins.values())


def test_a_variable_that_says_whether_it_trains_stays(tmp_path, session):
    mode = tf.get_variable("is_training", initializer=False, trainable=False)
    weight = tf.get_variable("w", initializer=[1.0, 2.0])
    y = tf.identity(tf.cond(mode.value(), lambda: weight * 0, lambda: weight * 2), name="y")
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(y))
    session.run(tf.global_variables_initializer())
    prefix = tf.train.Saver().save(session, str(tmp_path / "m"))
    with tr.import_meta_graph(prefix, training_ops=False) as model:
        assert model.session.run(model.tensor("y")).tolist() == [2, 4]
