import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# A shell that starts us in the background leaves SIGINT ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite("tests.support")

from tests.support.places import ROOT, corpus, unavailable  # noqa: E402


@pytest.fixture
def graph():
    from tests.support.stock import tf

    with tf.Graph().as_default() as default:
        yield default


@pytest.fixture
def session(graph):
    from tests.support.stock import tf

    with tf.Session() as opened:
        yield opened


@pytest.fixture(params=[False, True], ids=["ref", "resource"])
def either_kind(request, graph):
    """Makes `get_variable` create ref variables, and in a second run resource variables."""
    from tests.support.stock import tf

    tf.get_variable_scope().set_use_resource(request.param)
    return request.param


@pytest.fixture(scope="session")
def on_tf115():
    """Runs a function of tests/support/legacy_models.py on stock TensorFlow 1.15."""
    python = sys.executable if sys.version_info[:2] == (3, 7) else os.environ.get("TF115_PYTHON")
    if not python or not Path(python).exists():
        unavailable("TensorFlow 1.15; `make test TF=1.15` sets it up")

    def run(function, *arguments):
        command = [python, "-m", "tests.support.legacy_models", function, *map(str, arguments)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    return run


@pytest.fixture(scope="session")
def phasenet(on_tf115, tmp_path_factory):
    """Feeds for inference, the output's name, and its value on stock TensorFlow 1.15."""
    prefix, scratch = corpus("phasenet_unet") / "model_95.ckpt", tmp_path_factory.mktemp("phasenet")
    feeds = {
        "X:0": np.random.RandomState(0).randn(1, 3000, 1, 3).astype("float32"),
        "is_training:0": np.array(False),
        "drop_rate:0": np.float32(0),
    }
    np.savez(scratch / "feeds.npz", **feeds)
    on_tf115("run_meta_graph", prefix, scratch / "feeds.npz", "preds/Softmax:0", scratch / "y.npy")
    return feeds, "preds/Softmax:0", np.load(scratch / "y.npy")
