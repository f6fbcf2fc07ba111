"""Real PyTorch writes and we restore; we export and it loads. `make test-torch` runs this."""

import json
import os
import subprocess

import numpy as np
import pytest

import tf1_restore as tr
from tests.formats.test_archives import read_all
from tests.formats.test_pytorch import assert_holds_the_golden_tensors
from tests.meaning import cells
from tests.pytorch import twins
from tests.support import stock
from tests.support.counting import bytes_read, peak_bytes
from tests.support.models import keras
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


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    directory = tmp_path_factory.mktemp("forms")
    in_torch("save_forms", directory)
    return directory


def convolved(x, bias=True):
    y = tf.nn.conv2d(tf.transpose(x, [0, 2, 3, 1]), twins.weight("conv/w", 2, 2, 3, 8), 1, "VALID")
    return y + twins.weight("conv/b", 8) if bias else y


def flattened(x):
    return twins.dense(tf.reshape(tf.tanh(convolved(x)), [-1, 96]), "fc", 2)


def unshuffled(x):
    deep = tf.space_to_depth(convolved(x)[:, :2], 2)
    return tf.nn.conv2d(deep, twins.weight("mix/w", 1, 1, 32, 2), 1, "VALID") + twins.weight(
        "mix/b", 2
    )


def attention(x):
    parts = (twins.dense(x, f"attn/{name}", 8) for name in ("q_proj", "k_proj", "v_proj"))
    return twins.dense(twins.attend(*parts, 2), "attn/out_proj", 8)


def twice(layer):
    return lambda x: layer(layer(x))


TWINS = {
    **{f"lstm, {name}": layer for name, layer in cells.LSTMS.items()},
    **{f"gru, {name}": twice(layer) for name, layer in cells.GRUS_THAT_RESET_AFTER.items()},
    "deep_lstm, LSTMCell": twice(cells.both_ways(cells.LSTMS["LSTMCell"])),
    "deep_lstm, Keras": twice(
        lambda x: keras.layers.Bidirectional(keras.layers.LSTM(4, return_sequences=True))(x)
    ),
    "rnn, BasicRNNCell": cells.looped(lambda: cells.tf1_cells.BasicRNNCell(4)),
    "rnn, Keras": lambda x: keras.layers.SimpleRNN(4, return_sequences=True)(x),
    "flatten": flattened,
    "whole": flattened,
    "shuffle": lambda x: tf.depth_to_space(convolved(x), 2),
    "unshuffle": unshuffled,
    "norm": lambda x: keras.layers.BatchNormalization(epsilon=1e-5, name="bn")(
        convolved(x, bias=False), training=False
    ),
    "attention, raw": attention,
    "attention, Keras": lambda x: keras.layers.MultiHeadAttention(2, 4, name="attn")(x, x),
}


@pytest.mark.parametrize("twin", TWINS)
def test_a_layer_in_another_form_computes_what_pytorch_did(forms, session, twin):
    name = twin.partition(",")[0]
    recorded = np.load(forms / f"{name}.npz")
    x = tf.placeholder(tf.float32, recorded["x"].shape)
    y = TWINS[twin](x)
    plan = tr.restore(session, forms / f"{name}.pth", layout="torch")
    assert not plan.warnings and not [key for key in plan.unused if "num_batches" not in key]
    np.testing.assert_allclose(session.run(y, {x: recorded["x"]}), recorded["y"], atol=1e-5)


def test_pytorchs_gru_is_no_grucell(forms, session):
    twice(cells.GRUS["GRUCell"])(tf.placeholder(tf.float32, [2, 3, 4]))
    with pytest.raises(tr.PlanError, match="reset_after=True"):
        tr.restore(session, forms / "gru.pth", layout="torch")


def test_gpt2_with_renames_alone(session, tmp_path):
    """`GPT2=distilbert/distilgpt2` downloads that model in place of a tiny random one."""
    in_torch("save_gpt2", tmp_path, os.environ.get("GPT2", "tiny"))
    twins.gpt2(**json.loads((tmp_path / "gpt2/config.json").read_text()))
    source, rename = tmp_path / "gpt2", ["transformer=model", r"re:\bh\.(\d+)=h\1"]
    assert tr.restore(session, source, layout="torch", rename=rename).coverage == 1
    result = tr.compare(source, session, tmp_path / "in.npz", expected=tmp_path / "out.npz")
    assert result.agrees and result.outputs["logits:0"] < 1e-5, str(result)


def test_the_other_ways_in_which_pytorch_and_safetensors_save(tmp_path):
    in_torch("save_other_ways", tmp_path)
    for name in ("tied.safetensors", "shards", "no-crc.pth"):
        stock.assert_same(read_all(tmp_path / name), dict(np.load(tmp_path / "expected.npz")))
    small = read_all(tmp_path / "float8.safetensors")
    assert {name: (each.dtype.name, each.tolist()) for name, each in small.items()} == {
        kind: (kind, [0.5, -3]) for kind in ("float8_e4m3fnuz", "float8_e5m2fnuz")
    }
    with pytest.raises(tr.CheckpointError, match=r"torch\.export"):
        read_all(tmp_path / "m.pt2")


@pytest.mark.parametrize("name", ["large.pth", "large-old.pth"])
def test_a_check_holds_no_whole_tensor(tmp_path, name):
    in_torch("save_large", tmp_path)
    assert peak_bytes(lambda: tr.check(tmp_path / name)) < 1 << 25
