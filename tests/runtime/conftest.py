import numpy as np
import pytest

from tests.support.places import corpus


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
