"""The main job, from end to end."""

import re
import subprocess
import sys

import numpy as np
import pytest

from tests.support import stock
from tests.support.places import ROOT
from tests.support.shapes import resnet_50
from tests.support.stock import assert_same, live, tf
from tests.test_restore_flags import from_flags


@pytest.mark.slow
def test_slims_resnet_50_from_tensorflow_1_15_trains_on_with_a_new_head(tmp_path, on_tf115, graph):
    on_tf115("write_resnet_50", tmp_path)
    stored = stock.load(tmp_path / "pretrained/model.ckpt-90000")
    assert {n: v.shape for n, v in stored.items()} == {**resnet_50(1001), "global_step": ()}
    tf.train.import_meta_graph(str(tmp_path / "finetune.meta"))
    restorer = from_flags(
        f"--restore_from={tmp_path}/pretrained", "--restore_scopes=resnet", "--exclude=logits"
    )
    backbone = restorer.plan.restored
    assert len(backbone) == 265
    feeds = {"images:0": np.random.RandomState(0).rand(4, 32, 32, 3), "labels:0": [0, 1, 2, 4]}
    with tf.train.MonitoredTrainingSession(scaffold=restorer.scaffold()) as session:
        values = live(session)
        assert_same({n: values[n] for n in backbone}, {n: stored[n] for n in backbone})
        assert values["global_step"] == 0 and values["resnet_v1_50/logits/biases"].shape == (5,)
        losses = [session.run(["loss:0", "train"], feeds)[0] for _ in range(4)]
        trained = live(session)
    assert np.isfinite(losses).all() and trained["global_step"] == 4
    # Adam moves a weight by about its learning rate, 1e-5, in each step.
    first = "resnet_v1_50/conv1/weights"
    assert 0 < np.abs(trained[first] - stored[first]).max() < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_the_example_beats_training_from_scratch(replicas):
    command = [
        sys.executable,
        "-m",
        "tf1_restore.examples.finetune",
        "--restore_scopes=resnet",
        "--exclude=logits",
        f"--replicas={replicas}",
    ]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    tuned, scratch = (float(n) for n in re.findall(r"(?:tuned|scratch): +([\d.]+)%", output))
    assert "excluded by logits" in output and tuned > scratch + 10
