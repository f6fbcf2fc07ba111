import gc
import gzip
import io
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.counting import bytes_read
from tests.support.stock import floats, tf
from tf1_restore.cli.main import main

VALUES = floats(net__w=(3, 2), net__b=(2,))


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Where archives are unpacked."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def pack(path, members):
    """A member is bytes, or for a tar a type and the target of a link."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
        return path
    mode = {".tar": "w", ".bz2": "w:bz2", ".xz": "w:xz"}.get(path.suffix, "w:gz")
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (member.type, member.linkname), data = data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def checkpoint_files(tmp_path, folder="", values=VALUES, v1=False):
    place = tmp_path / f"made{len(os.listdir(tmp_path))}"
    place.mkdir()
    stock.save(place / "model.ckpt", values, v1)
    return {folder + each.name: each.read_bytes() for each in place.iterdir()}


def read_all(path):
    checkpoint = tr.open_checkpoint(path)
    return {name: checkpoint.read(name) for name in checkpoint.index}


@pytest.mark.parametrize("ending", [".tar.gz", ".tgz", ".tar", ".zip"])
@pytest.mark.parametrize(
    ("folder", "v1"), [("", True), ("uncased_L-12/", False), ("./a/b/", False)], ids=str
)
def test_as_the_zoos_ship_them(tmp_path, session, scratch, caplog, ending, folder, v1):
    others = {f"{folder}vocab.txt": b"a\n", "__MACOSX/._model.ckpt.index": b"\0"}
    path = pack(tmp_path / f"m{ending}", {**checkpoint_files(tmp_path, folder, v1=v1), **others})
    stock.declare(VALUES)
    plan = tr.restore(session, path)
    stock.assert_same(stock.live(session), VALUES)
    assert plan.sources[0].startswith(str(path)) and str(scratch) not in str(plan) + caplog.text
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_detection_model_gives_its_checkpoint_and_its_graph(tmp_path, session, capsys):
    x = tf.placeholder(tf.float32, [None, 3], name="x")
    tf.identity(x @ tf.get_variable("w", [3, 2]), name="y")
    values = stock.save_graph(session, tmp_path / "zoo" / "model.ckpt")
    tr.freeze(tmp_path / "zoo", tmp_path / "zoo" / "frozen_inference_graph.pb", outputs="y")
    tr.to_saved_model(tmp_path / "zoo", tmp_path / "zoo" / "saved_model", outputs="y")
    path = tmp_path / "ssd.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        archive.add(tmp_path / "zoo", "ssd")
    (tmp_path / "zoo").rename(tmp_path / "unpacked")
    assert tr.open_checkpoint(path).prefix == f"{path}/ssd/model.ckpt"
    stock.assert_same(read_all(f"{path}/ssd/saved_model"), values)
    assert tr.compare(path, session).agrees
    for command in (
        ["ls", path],
        ["show", path, "w"],
        ["check", path],
        ["graph", path],
        ["diff", path, tmp_path / "unpacked"],
        ["plan", path, path],
        ["export", path, tmp_path / "out.npz"],
        ["rename", path, tmp_path / "renamed/m", "--add_prefix=a"],
        ["rewrite", path, tmp_path / "rewritten/m"],
        ["freeze", path, tmp_path / "out.pb", "--outputs=y"],
    ):
        assert main(list(map(str, command))) == 0, command
        assert "tf1-restore-" not in "".join(capsys.readouterr()), command
    gc.collect()
    stock.assert_same(stock.load(tmp_path / "rewritten/m"), values)


def test_several_models_are_listed_and_each_can_be_named(tmp_path):
    other = floats(1, w=(1,))
    members = {**checkpoint_files(tmp_path, "a/"), **checkpoint_files(tmp_path, "b/", other)}
    path = pack(tmp_path / "m.zip", members)
    with pytest.raises(tr.CheckpointError, match=r"several models.*m.zip/a, .*m.zip/b"):
        read_all(path)
    stock.assert_same(read_all(f"{path}/b"), other)
    with pytest.raises(tr.CheckpointError) as raised:
        read_all(f"{path}/b/modle")
    assert f"{path}/b/" in str(raised.value) and "tf1-restore-" not in str(raised.value)


def test_one_file_of_another_format_and_no_model_at_all(tmp_path):
    np.savez(tmp_path / "w.npz", **VALUES)
    path = pack(tmp_path / "m.tgz", {"x/w.npz": (tmp_path / "w.npz").read_bytes()})
    stock.assert_same(read_all(path), VALUES)
    with pytest.raises(tr.CheckpointError, match="holds no checkpoint"):
        read_all(pack(tmp_path / "n.tgz", {"README": b"hello"}))


@pytest.mark.parametrize("ending", [".tar", ".zip"])
@pytest.mark.parametrize("name", ["../../escaped", "a/../../../escaped", "..\\..\\escaped", None])
def test_no_member_lands_outside(tmp_path, scratch, ending, name):
    members = {**checkpoint_files(tmp_path), name or str(tmp_path / "escaped"): b"x"}
    with pytest.raises(tr.CheckpointError, match="would land outside"):
        read_all(pack(tmp_path / f"m{ending}", members))
    assert not list(tmp_path.rglob("*escaped")) and not list(scratch.iterdir())


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
def test_no_member_passes_through_a_link(tmp_path, kind):
    (tmp_path / "home").mkdir()
    members = {"door": (kind, str(tmp_path / "home")), "door/escaped": b"x"}
    path = pack(tmp_path / "m.tar", {**members, **checkpoint_files(tmp_path)})
    stock.assert_same(read_all(path), VALUES)
    assert not list((tmp_path / "home").iterdir())


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE])
@pytest.mark.parametrize("linked", ["model.ckpt.index", "model.ckpt.data-00000-of-00001"])
@pytest.mark.parametrize("inner", ["", "model.ckpt"])
def test_a_link_that_the_model_needs_is_named(tmp_path, kind, linked, inner):
    members = checkpoint_files(tmp_path)
    members = {"blob": members.pop(linked), **members, linked: (kind, "blob")}
    with pytest.raises(tr.CheckpointError) as raised:
        read_all(pack(tmp_path / "m.tar", members) / inner)
    assert str(raised.value).count(f"links are not followed: {linked}") == 1


def test_a_state_file_does_not_lead_out(tmp_path):
    outside = stock.save(tmp_path / "private", VALUES)
    path = pack(tmp_path / "m.tar", {"checkpoint": f'model_checkpoint_path: "{outside}"'.encode()})
    with pytest.raises(tr.CheckpointError, match="no checkpoint"):
        read_all(path)


def test_the_unpacked_size_is_checked_before_anything_that_large_is_written(tmp_path, scratch):
    member = tarfile.TarInfo("model.ckpt")
    member.size = 1 << 30
    (tmp_path / "m.tar").write_bytes(member.tobuf() + bytes(1024))
    with pytest.raises(tr.CheckpointError, match="unpacked size"):
        read_all(tmp_path / "m.tar")
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("ending", [".tar.gz", ".tar", ".zip"])
def test_half_a_download(tmp_path, scratch, ending):
    path = pack(tmp_path / f"m{ending}", checkpoint_files(tmp_path, values=floats(w=(9000,))))
    path.write_bytes(path.read_bytes()[:20000])
    with pytest.raises(tr.CheckpointError, match="truncated"):
        read_all(path)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("fault", ["cut before", "cut within", "flipped"])
def test_a_tar_does_not_end_early_at_a_bad_header(tmp_path, fault):
    members = {**checkpoint_files(tmp_path, "old/"), **checkpoint_files(tmp_path)}
    data = bytearray(pack(tmp_path / "m.tar", members).read_bytes())
    with tarfile.open(tmp_path / "m.tar") as whole:
        header = whole.getmembers()[2].offset
    data[header] ^= 1
    end = {"cut before": header, "cut within": header + 100}.get(fault)
    (tmp_path / "m.tar").write_bytes(data[:end])
    with pytest.raises(tr.CheckpointError, match="truncated or damaged"):
        tr.open_checkpoint(tmp_path / "m.tar")


def test_one_compressed_file_is_not_called_damaged(tmp_path):
    with gzip.open(tmp_path / "w.npy.gz", "wb") as stream:
        np.save(stream, np.ones(500))
    with pytest.raises(tr.CheckpointError, match="holds no tar archive. Unpack it"):
        tr.open_checkpoint(tmp_path / "w.npy.gz")


@pytest.mark.parametrize("inner", ["a.ckpt", "a.ckpt.index", "a.ckpt.data-00000-of-00001"])
def test_only_the_model_that_is_named_counts_against_the_limit(tmp_path, scratch, inner):
    values = {"w": np.ones(1 << 20, "float32")}
    tr.write_checkpoint(tmp_path / "made" / "a.ckpt", values)
    with zipfile.ZipFile(tmp_path / "m.zip", "w", zipfile.ZIP_BZIP2) as archive:
        for path in (tmp_path / "made").iterdir():
            archive.write(path, f"run/{path.name}")
        archive.writestr("run/b.ckpt.data-00000-of-00001", b"")
        archive.filelist[-1].file_size = 1 << 30
    stock.assert_same(read_all(tmp_path / "m.zip" / "run" / inner), values)
    with pytest.raises(tr.CheckpointError, match="limit .* Unpack it yourself") as raised:
        read_all(tmp_path / "m.zip")
    assert "damaged" not in str(raised.value)


def test_too_many_members_are_refused_before_one_is_written(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        for number in range(100_001):
            archive.writestr(str(number), b"")
    with bytes_read() as read, pytest.raises(tr.CheckpointError, match="members is 100,001"):
        read_all(tmp_path / "m.zip")
    assert read() < 1 << 20


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_ends_the_process_leaves_nothing_unpacked(tmp_path, scratch, number):
    code = (
        f"import signal, sys, time, tf1_restore as tr; signal.signal({number:d}, signal.SIG_DFL);"
        "held = tr.open_checkpoint(sys.argv[1]); print(flush=True);"
        "[time.sleep(0.1) for _ in range(200)]"
    )
    path, env = pack(tmp_path / "m.zip", checkpoint_files(tmp_path)), {"TMPDIR": str(scratch)}
    command = [sys.executable, "-c", code, str(path)]
    with subprocess.Popen(command, env={**os.environ, **env}, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        assert list(scratch.iterdir())
        process.send_signal(number)
        assert process.wait() == -number
    assert not list(scratch.iterdir())
