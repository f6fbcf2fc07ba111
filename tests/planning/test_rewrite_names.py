"""A rewrite gives the names that a stock Saver asks for."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, declare, floats, live, load, save, tf

EMA = "ExponentialMovingAverage"


def test_only_a_checkpoint_keeps_the_output_number(session, tmp_path):
    values = floats(conv__W=(2, 3))
    numbered = {"conv/W:0": values["conv/W"]}
    np.savez(str(tmp_path / "m.npz"), **numbered)
    tr.rewrite(tmp_path / "m.npz", tmp_path / "plain")
    tf.train.Saver(declare(values)).restore(session, str(tmp_path / "plain"))
    assert_same(live(session), values)
    tr.rewrite(save(tmp_path / "m", numbered), tmp_path / "kept")
    assert_same(load(tmp_path / "kept"), numbered)


def test_averages_that_were_saved_alone_become_the_weights(session, tmp_path):
    values = floats(w=(2, 3), scale=())
    declare(values)
    tf.get_variable("bn/moving_mean", [3], trainable=False)
    saver = tf.train.Saver(tf.train.ExponentialMovingAverage(0.9).variables_to_restore())
    session.run(tf.global_variables_initializer())
    saver.save(session, str(tmp_path / "m"))
    assert f"w/{EMA}" in load(tmp_path / "m")
    tr.rewrite(tmp_path / "m", tmp_path / "out", ema=True)
    assert_same(load(tmp_path / "out"), live(session))


def test_averages_of_losses_and_batch_moments_keep_their_names(tmp_path):
    def written(*names, **options):
        source = {name: np.zeros(() if "loss" in name else 2, "float32") for name in names}
        return tr.rewrite(source, tmp_path / "out", ema=True, dry_run=True, **options).restored

    moment = f"bn/moments/Squeeze/{EMA}"
    assert written(f"w/{EMA}", moment, rename="w=k") == ("k", moment)
    assert written("w", f"w/{EMA}", f"loss/{EMA}") == ("w", f"w/{EMA}", f"loss/{EMA}")
    assert written(f"w/{EMA}", "frozen", on_missing="skip") == ("w", "frozen")
    for names, message in [
        (["w", f"loss/{EMA}"], "seems to have none"),
        (["bn/moving_mean"], "no moving averages"),
        ([f"w/{EMA}", f"w/{EMA}_1"], "a name that is taken"),
    ]:
        with pytest.raises(tr.PlanError, match=message):
            written(*names)
