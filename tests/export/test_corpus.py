"""Real models go out by the commands that `graph` prints, and stock TensorFlow runs the results."""

import shlex

import numpy as np
import pytest

import tf1_restore as tr
from tests.export.small import Converted
from tests.support.places import corpus
from tests.support.stock import TF1
from tf1_restore.cli.main import main

# Each with the shapes of its inputs, where the graph leaves more than the batch open.
MODELS = {
    "charrnn_old_names": {},
    "cifar_with_frozen": {},
    "dcscn_multi/dcscn_L2_F4to4_PS_R1F4.ckpt": {"x": (1, 8, 8, 1), "x2": (1, 16, 16, 1)},
    "fsrcnn_tfdata": {"IteratorGetNext": (2, 8, 8, 1)},
    "ga3c_gpu_lstm": {},
    "gail_baselines": {},
    "guesslang_sm": {},
    "hub_module_v1": {"Placeholder": ()},
    "indigo_lstm": {"global/Placeholder": (2, 5, 9)},
    "mnist_ema": {},
    "phasenet_unet": {"X": (1, 3000, 1, 3)},
    "retinex_decom": {"input_low": (2, 32, 32, 3)},
    "session_bundle_v2": {},
    "v1_srcnn": {},
    "v1_stale_abs_path": {},
    "windows_path": {},
}


def value_for(each, shape, batch):
    shape = [batch if size < 0 else size for size in each.shape or ()] if shape is None else shape
    if each.dtype == "string":
        return np.full(shape, b"import os", object)
    return np.random.RandomState(0).uniform(0, 2, shape).astype(each.dtype)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_printed_commands_keep_the_outputs(tmp_path, monkeypatch, capsys, name):
    if TF1 and name == "guesslang_sm":
        pytest.skip("its ops have attributes that 1.15 lacks")
    path = corpus(name)
    monkeypatch.chdir(tmp_path)
    main(["graph", str(path)])
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    for command in (row[1] for row in rows if row[0] == "command"):
        assert main(shlex.split(command)[1:]) == 0
        assert "the outputs agree" in capsys.readouterr().out
    graph = tr.describe_graph(path)
    needed = (each for each in graph.inputs if each.name in graph.needed_inputs)
    batch = 20 if name == "charrnn_old_names" else 2
    feeds = {f"{e.name}:0": value_for(e, MODELS[name].get(e.name), batch) for e in needed}
    with tr.import_meta_graph(path) as model:
        outputs = [model.tensor(n).name for n in graph.freeze_flags[0].split("=")[1].split(",")]
        switches = {f"{switch}:0": value for switch, value in graph.switches.items()}
        expected = model.session.run(outputs, {**feeds, **switches})
    for written in ("frozen.pb", "saved_model"):
        for new, old in zip(Converted(tmp_path / written, None).run(outputs, feeds), expected):
            if old.dtype == object:
                assert np.array_equal(new, old)
            else:
                np.testing.assert_allclose(new, old, 1e-4, 1e-4)
