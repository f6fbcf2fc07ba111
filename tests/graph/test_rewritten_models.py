"""Each model is written twice, and a pairing is judged by the two models' outputs."""

import pytest

import tf1_restore as tr
from tests.support.models import (
    EACH_REWRITE,
    MODELS,
    REWRITES,
    Keras,
    Raw,
    Slim,
    agree,
    control_flow,
    evaluate,
    save_model,
)
from tests.support.stock import tf


@EACH_REWRITE
@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_a_rewritten_model_gives_the_same_outputs(tmp_path, model, rewrite):
    old, new, v2 = REWRITES[rewrite]
    with control_flow(v2):
        expected = save_model(tmp_path / "m", lambda: model(old()), optimizer=old is not Keras)
    with control_flow(not v2), tf.Graph().as_default(), tf.Session() as session:
        outputs = model(new(backwards=True))
        plan = tr.restore(session, tmp_path / "m", pair_by="structure")
        assert agree(evaluate(session, outputs), expected) and not plan.warnings


@pytest.mark.parametrize("kit", [Raw, Slim, Keras])
@pytest.mark.parametrize("model", MODELS[1:4], ids=lambda model: model.__name__)
def test_a_graph_in_training_mode_pairs_with_one_for_inference(tmp_path, model, kit):
    """Through the training graph and back, so that the statistics can be judged too."""
    expected = save_model(tmp_path / "first", lambda: model(Raw()))
    with tf.Graph().as_default(), tf.Session() as session:
        (output,) = model(kit(backwards=True, training=True))
        tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.reduce_mean(output))
        tr.restore(session, tmp_path / "first", pair_by="structure", initialize_rest=True)
        tf.train.Saver().save(session, str(tmp_path / "second"))
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = model(Keras())
        tr.restore(session, tmp_path / "second", pair_by="structure")
        assert agree(evaluate(session, outputs), expected)
