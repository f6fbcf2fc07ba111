import codecs
import logging
import os
import shutil
import tarfile
import uuid

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.stock import save, tf

DATA = ".data-00000-of-00001"


def write(directory, name, value=0, v1=False):
    directory.mkdir(parents=True, exist_ok=True)
    return save(directory / name, {"w": np.float32(value)}, v1)


def name_latest(directory, path):
    (directory / "checkpoint").write_text(f'model_checkpoint_path: "{path}"\n', encoding="utf-8")


def value(path):
    return tr.open_checkpoint(path).read("w")


@pytest.mark.parametrize("folder", ["plain", "run [1] ü*"])
@pytest.mark.parametrize(
    "tail",
    [
        "",
        "/",
        "/checkpoint",
        *(f"/é.ckpt-5{end}" for end in ("", ".index", ".meta", DATA, ".data-*")),
    ],
)
def test_every_spelling(tmp_path, monkeypatch, folder, tail):
    prefix = write(tmp_path / folder, "é.ckpt-5")
    write(tmp_path / folder, "é.ckpt-6")
    (tmp_path / folder / "é.ckpt-5.meta").write_bytes(b"")
    name_latest(tmp_path / folder, "é.ckpt-5")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for start in (f"{tmp_path}/", "~/", "", f"{folder}/../"):
        assert tr.open_checkpoint(start + folder + tail).prefix == prefix


def test_a_saved_model(tmp_path, session):
    w = tf.get_variable("w", initializer=3.0)
    session.run(w.initializer)
    tf.saved_model.simple_save(session, str(tmp_path / "s"), {"x": w * 1}, {"y": w * 2})
    assert [value(tmp_path / "s" / tail) for tail in ("", "saved_model.pb", "variables")] == [3] * 3
    shutil.rmtree(tmp_path / "s" / "variables")
    with pytest.raises(tr.CheckpointError, match="variables folder"):
        value(tmp_path / "s")


@pytest.mark.parametrize("v1", [False, True])
@pytest.mark.parametrize("inner", ["", "best"])
def test_a_copied_directory_reads_its_own_files(tmp_path, v1, inner):
    name_latest(tmp_path / "original", write(tmp_path / "original" / inner, "m", 1, v1))
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    write(tmp_path / "original" / inner, "m", 2, v1)
    assert (value(tmp_path / "copy"), value(tmp_path / "original")) == (1, 2)


def test_a_copy_that_lost_its_index_does_not_read_the_original(tmp_path):
    name_latest(tmp_path / "original", write(tmp_path / "original", "m"))
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    (tmp_path / "copy" / "m.index").unlink()
    with pytest.raises(tr.CheckpointError, match="m.index is missing") as raised:
        value(tmp_path / "copy")
    assert not isinstance(raised.value, tr.NoCheckpointError)


@pytest.mark.parametrize(
    "text",
    [
        codecs.BOM_UTF8 + '\r\n  model_checkpoint_path : "é-1 "  \r\n\r\n'.encode(),
        'model_checkpoint_path: "é-1"\r\n'.encode("utf-16"),
        b'model_checkpoint_path: "\\303\\251-1"',
        "# note\nmodel_checkpoint_path: 'é' \"-1\"".encode(),
        r'model_checkpoint_path: "C:\\runs\\é-1"'.encode(),
        r'model_checkpoint_path: "C:\new\train\é-1"'.encode(),
        'model_checkpoint_path: "./gone/é-1"'.encode(),
    ],
)
def test_the_state_file_as_people_save_it(tmp_path, caplog, text):
    write(tmp_path, "é-1", 1)
    write(tmp_path, "é-2", 2)
    (tmp_path / "checkpoint").write_bytes(text)
    assert value(tmp_path) == 1 and not caplog.records


@pytest.mark.parametrize("state", [None, "", "garbage {", 'model_checkpoint_path: "/gone/m-7"'])
@pytest.mark.parametrize("v1", [False, True])
def test_without_a_usable_state_file_the_highest_step_wins(tmp_path, caplog, state, v1):
    for step in (9, 10, 2):
        write(tmp_path, f"m-{step}", step, v1)
    if state is not None:
        (tmp_path / "checkpoint").write_text(state)
    caplog.set_level(logging.INFO, "tf1_restore")
    assert value(tmp_path) == 10 and "m-10" in caplog.text
    assert {record.levelno for record in caplog.records} == {logging.INFO}


@pytest.mark.parametrize("state", [None, "", "garbage {", "/home/author/run/m-9", "gone.ckpt"])
@pytest.mark.parametrize("v1", [False, True])
def test_a_download_with_one_checkpoint_is_quiet(tmp_path, caplog, state, v1):
    write(tmp_path, "m-2", 2, v1)
    if state in ("", "garbage {"):
        (tmp_path / "checkpoint").write_text(state)
    elif state:
        name_latest(tmp_path, state)
    assert value(tmp_path) == 2 and not caplog.records


@pytest.mark.parametrize(
    ("steps", "lost", "cause"),
    [
        ((2, 3), [".index"], "m-3.index is missing"),
        ((1, 2, 3), [".index"], "m-3.index is missing"),
        ((1, 2, 3), [".index", DATA], "is not there"),
    ],
)
def test_an_earlier_step_never_stands_in_for_the_latest(tmp_path, graph, steps, lost, cause):
    for step in steps:
        name_latest(tmp_path, write(tmp_path, f"m-{step}", step))
    for tail in lost:
        os.remove(f"{tmp_path}/m-3{tail}")
    tf.get_variable("w", [])
    for call in (value, lambda run: tr.Restorer({"w": np.float32(0)}, train_dir=run)):
        with pytest.raises(tr.CheckpointError, match=f"{cause}.*such as .*m-2\n") as raised:
            call(tmp_path)
        assert not isinstance(raised.value, tr.NoCheckpointError)
    assert value(tmp_path / "m-2") == 2
    name_latest(tmp_path, "m-2")
    assert value(tmp_path) == 2


def test_a_state_file_that_points_outside_is_followed_unless_a_rival_lies_inside(tmp_path, caplog):
    (tmp_path / "pointer").mkdir()
    name_latest(tmp_path / "pointer", write(tmp_path / "run", "m-3", 3))
    assert value(tmp_path / "pointer") == 3 and not caplog.records
    write(tmp_path / "pointer", "m-2", 2)
    with pytest.raises(tr.CheckpointError, match="lies outside it"):
        value(tmp_path / "pointer")


def test_unrelated_models_are_listed(tmp_path):
    write(tmp_path, "resnet_v1_50.ckpt")
    write(tmp_path, "resnet_v1_101.ckpt")
    with pytest.raises(tr.CheckpointError, match="resnet_v1_50.ckpt, resnet_v1_101.ckpt"):
        value(tmp_path)


def test_a_wrong_path_says_what_is_there(tmp_path):
    write(tmp_path / "run", "model.ckpt-100")
    (tmp_path / "empty").mkdir()
    for path, message in [
        ("run/model.ckpt", "holds: model.ckpt-100"),
        ("", "Try a path inside it: run"),
        ("empty", "is empty"),
        ("gone/m", "there is no directory"),
    ]:
        with pytest.raises(tr.CheckpointError, match=message):
            value(tmp_path / path)
    for path in ("", None, 5):
        with pytest.raises(tr.Error, match="Expected a path"):
            value(path)


@pytest.mark.parametrize("suffix", [".index", DATA])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 4\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"\0\0", "truncated"),
    ],
)
def test_a_file_that_is_not_what_it_should_be(tmp_path, suffix, content, message):
    write(tmp_path, "m")
    (tmp_path / f"m{suffix}").write_bytes(content)
    with pytest.raises(tr.CheckpointError, match=message):
        value(tmp_path)


def test_a_packed_archive(tmp_path):
    write(tmp_path / "run", "m")
    (tmp_path / "download").mkdir()
    with tarfile.open(tmp_path / "download" / "m.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "run")
    with pytest.raises(tr.CheckpointError, match="inside it: m.tar.gz"):
        value(tmp_path / "download")
    assert value(tmp_path / "download/m.tar.gz") == value(tmp_path / "run")


def test_a_file_url_goes_through_gfile(tmp_path):
    write(tmp_path, "m", 4)
    assert tr.open_checkpoint(f"file://{tmp_path}").prefix == f"file://{tmp_path}/m"
    assert value(f"file://{tmp_path}/m.index") == 4
    with pytest.raises(tr.CheckpointError, match="nosuch"):
        value("nosuch://a/b")


@pytest.mark.skipif(stock.TF1, reason="TensorFlow 1.15 has no ram://")
def test_a_ram_url(session):
    directory = f"ram://{uuid.uuid4().hex}"
    tf.io.gfile.makedirs(directory)
    session.run(tf.get_variable("w", initializer=3.0).initializer)
    prefix = tf.train.Saver().save(session, f"{directory}/m", 7)
    assert [value(path) for path in (directory, prefix, prefix + ".index")] == [3] * 3


def test_a_path_into_a_subdirectory_is_not_mistaken_for_its_namesake(tmp_path, caplog):
    write(tmp_path / "a", "m", 1)
    name_latest(tmp_path / "a", write(tmp_path / "a/best", "m", 2))
    assert value(tmp_path / "a") == 2 and not caplog.records
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    with pytest.raises(tr.CheckpointError, match="could mean .*b/m or .*b/best/m"):
        value(tmp_path / "b")
    name_latest(tmp_path / "b", "best/m")
    assert value(tmp_path / "b") == 2 and not caplog.records


def test_a_configuration_file_is_no_checkpoint(tmp_path):
    (tmp_path / "bert_config.json").write_text('{"hidden_size": 768}')
    with pytest.raises(tr.CheckpointError, match="text file.*directory"):
        tr.check(tmp_path / "bert_config.json")
