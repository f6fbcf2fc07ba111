import os
import uuid

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.places import snapshot
from tests.support.stock import assert_same, floats, load, save, save_graph, tf
from tf1_restore.storage.fs import files


def as_stored(path):
    directory, name = os.path.split(path)
    if not name:
        return path
    directory = as_stored(directory)
    names = os.listdir(directory) if os.path.isdir(directory) else []
    return os.path.join(directory, next((n for n in names if n.lower() == name.lower()), name))


class IgnoringCase:
    """The local disk as macOS and Windows have it: a name keeps its case, and any case finds it."""

    def __getattr__(self, method):
        def call(*arguments):
            spelt = (as_stored(a) if str(a).startswith("/") else a for a in arguments)
            return getattr(files.FileSystem(), method)(*spelt)

        return call


def test_a_disk_that_ignores_case_loses_nothing(tmp_path, session, monkeypatch):
    tf.identity(tf.get_variable("w", [2]), name="y")
    source, run = tmp_path / "Run/Model.ckpt", tmp_path / "Run"
    save_graph(session, source)
    tr.export(source, run / "W.npz")
    tr.freeze(source, run / "G.pb", outputs="y")
    before = snapshot(tmp_path)
    monkeypatch.setattr(files, "_LOCAL", IgnoringCase())
    for write in (
        lambda **o: tr.rewrite(source, run / "model.ckpt", **o),
        lambda **o: tr.rewrite(source, tmp_path / "run/Model.ckpt", dry_run=True, **o),
        lambda **o: tr.rename(source, run / "MODEL.ckpt", add_prefix="x", link=True, **o),
        lambda **o: tr.average([source, source], run / "model.ckpt", **o),
        lambda **o: tr.write_checkpoint(run / "model.ckpt", tr.open_checkpoint(source), **o),
        lambda **o: tr.export(run / "W.npz", run / "w.npz", **o),
        lambda **o: tr.freeze(run / "G.pb", run / "g.pb", outputs="y", **o),
        lambda **o: tr.freeze(source, run / "CHECKPOINT", outputs="y", **o),
    ):
        with pytest.raises(tr.CheckpointError, match="is an input"):
            write(overwrite=True)
    with pytest.raises(tr.CheckpointError, match="exists"):
        tr.write_checkpoint(run / "model.ckpt", {"v": 1})
    assert snapshot(tmp_path) == before
    tr.write_checkpoint(run / "model.ckpt", {"v": 1}, overwrite=True)
    assert not list(run.glob("*.meta")) and list(tr.open_checkpoint(source).index) == ["v"]


def test_other_spellings_are_the_input_but_its_links_and_namesakes_are_not(tmp_path):
    source = save(tmp_path / "Model", floats(w=(2,)))
    for given, output in ((source, f"file://{source}"), (f"file://{source}", source)):
        with pytest.raises(tr.CheckpointError, match="is an input"):
            tr.rewrite(given, output, overwrite=True)
    for _ in range(2):
        tr.rename(source, tmp_path / "model", add_prefix="x", link=True, overwrite=True)
    assert (list(load(source)), list(load(tmp_path / "model"))) == (["w"], ["xw"])


@pytest.mark.parametrize("output", ["served/", "served/.", "served.npz/"])
def test_an_output_that_is_spelt_as_a_directory_is_never_a_file(tmp_path, session, output):
    tf.identity(tf.Variable(1.0), name="y")
    save_graph(session, tmp_path / "m")
    path = f"{tmp_path}/{output}"
    with pytest.raises(ValueError, match=r"is a directory.*served[.\w]*/model.pb"):
        tr.freeze(tmp_path / "m", path, outputs="y")
    with pytest.raises(tr.CheckpointError, match=r"is a directory.*served[.\w]*/weights.npz"):
        tr.export(tmp_path / "m", path)
    assert not list(tmp_path.glob("served*"))
    assert tr.write_checkpoint(path, {"w": 1}) == os.path.normpath(f"{path}/model.ckpt")


@pytest.mark.skipif(stock.TF1, reason="TensorFlow 1.15 has no ram://")
def test_a_url_without_a_folder_stays_off_the_local_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prefix = f"ram://{uuid.uuid4().hex}.ckpt"
    for seed in (0, 1):
        assert tr.write_checkpoint(prefix, floats(seed, w=(3,)), overwrite=bool(seed)) == prefix
    with pytest.raises(tr.CheckpointError, match="exists"):
        tr.write_checkpoint(prefix, {"w": 1})
    assert_same(load(prefix), floats(1, w=(3,)))
    tr.export(prefix, prefix + ".npz")
    assert not tr.diff(prefix, prefix + ".npz") and not os.listdir(tmp_path)


def test_a_neighbour_that_cannot_be_read_does_not_stop_a_write(tmp_path, monkeypatch):
    class Shared(files.FileSystem):
        def open(self, path, mode):
            if path.endswith("theirs"):
                raise PermissionError
            return super().open(path, mode)

    (tmp_path / "theirs").write_text("private")
    monkeypatch.setattr(files, "_LOCAL", Shared())
    assert tr.write_checkpoint(tmp_path / "m", {"w": 1}) == tf.train.latest_checkpoint(
        str(tmp_path)
    )


def test_a_file_url_without_a_path_is_refused():
    with pytest.raises(ValueError, match="names a host"):
        tr.rewrite({"w": 1}, "file://m.ckpt", dry_run=True)


def test_bytes_after_the_last_tensor_of_a_safetensors_file_are_damage(tmp_path):
    path = tmp_path / "w.safetensors"
    tr.export({"w": np.ones(2)}, path)
    path.write_bytes(path.read_bytes() + b"\0")
    (finding,) = tr.check(path).findings
    assert "tensors end at byte" in finding.message
