"""Real PyTorch writes and we restore; we export and it loads. `make test-torch` runs this."""

import os
import subprocess

import numpy as np
import pytest

import tf1_restore as tr
from tests.formats.test_pytorch import assert_holds_the_golden_tensors
from tests.pytorch import twins
from tests.support import stock
from tests.support.counting import bytes_read
from tests.support.places import ROOT
from tests.support.stock import tf

FILES = ["{}.pth", "{}-old.pt", "{}.safetensors", "{}-run.pth.tar"]


def in_torch(*arguments):
    command = [os.environ["TORCH_PYTHON"], "-m", "tests.pytorch.torch_side", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("torch")
    in_torch("save_models", directory)
    return directory


def assert_computes(session, model, record):
    (x, y), recorded = model, np.load(record)
    assert np.ptp(recorded["y"], axis=0).max() > 1e-3  # the output depends on the input
    np.testing.assert_allclose(session.run(y, {x: recorded["x"]}), recorded["y"], atol=2e-5)


@pytest.mark.parametrize("file", FILES)
@pytest.mark.parametrize("name", ["cnn", "block"])
def test_a_restored_model_computes_what_pytorch_did(saved, session, name, file):
    model = getattr(twins, name)()
    plan = tr.restore(session, saved / file.format(name), layout="torch")
    assert not plan.skipped and not plan.warnings
    assert_computes(session, model, saved / f"{name}.npz")


@pytest.mark.parametrize("name", ["cnn", "block"])
def test_pytorch_computes_what_an_exported_model_did(session, tmp_path, name):
    model = getattr(twins, name)()
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(model[1]), tf.train.create_global_step())
    stock.save_graph(session, tmp_path / "model.ckpt")
    tr.export(tmp_path, tmp_path / "exported.safetensors", layout="torch")
    in_torch("load_model", tmp_path, name)
    assert_computes(session, model, tmp_path / "ran.npz")


def test_a_sharded_hugging_face_encoder_goes_into_bert_with_one_rename(session, tmp_path):
    in_torch("save_bert", tmp_path)
    model = twins.bert()
    plan = tr.restore(session, tmp_path / "bert", layout="torch", rename="=bert")
    assert plan.sources[0].endswith("index.json") and not plan.warnings and not plan.unused
    assert_computes(session, model, tmp_path / "bert.npz")


def test_views_and_dtypes_as_this_pytorch_writes_them(tmp_path):
    in_torch("save_tensors", tmp_path)
    for name in ("zip.pth", "old.pth"):
        assert_holds_the_golden_tensors(tmp_path / name)


def test_listing_reads_no_tensor_and_a_tensor_reads_no_other(tmp_path):
    in_torch("save_large", tmp_path)
    for name in ("large.pth", "large-old.pth"):
        tr.open_checkpoint(tmp_path / name)  # imports its modules
        with bytes_read() as read:
            checkpoint = tr.open_checkpoint(tmp_path / name)
            assert len(tr.list_tensors(checkpoint)) == 3
            assert checkpoint.read("small").tolist() == [0, 1, 2, 3]
            assert checkpoint.read("view").tolist() == [1] * 4
        assert read() < 1 << 20 < (tmp_path / name).stat().st_size / 30
