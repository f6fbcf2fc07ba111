"""A stock Saver that writes over a prefix replaces the data file first, and then the index."""

import os
import threading

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import floats, load, save, tf
from tf1_restore.storage.checkpoint import live_saver
from tf1_restore.storage.fs import files

DATA = ".data-00000-of-00001"
READERS = {
    "link": lambda prefix: tr.rewrite(prefix, prefix + "-linked", link=True),
    "copy": lambda prefix: tr.rewrite(prefix, prefix + "-copied"),
    "read": lambda prefix: tr.open_checkpoint(prefix).read("w"),
    "check": tr.check,
}


@pytest.mark.parametrize("size", [2, 4], ids=["shorter", "same size"])
@pytest.mark.parametrize("reader", READERS)
def test_between_the_two_renames(tmp_path, monkeypatch, reader, size):
    prefix = save(tmp_path / "m", floats(0, w=(4,)))
    later = save(tmp_path / "later", floats(1, w=(size,)))
    os.replace(later + DATA, prefix + DATA)
    os.replace(later + ".index", prefix + ".index.tempstate1")
    finish = lambda _: os.replace(prefix + ".index.tempstate1", prefix + ".index")  # noqa: E731
    monkeypatch.setattr(live_saver.time, "sleep", finish)
    with pytest.raises(tr.CheckpointError, match="was replaced"):
        READERS[reader](prefix)
    assert sorted(os.listdir(tmp_path)) == ["m" + DATA, "m.index"]


def test_an_index_that_a_sharded_saver_has_only_begun(tmp_path, monkeypatch):
    prefix, index = save(tmp_path / "m", floats(w=(4,))), tmp_path / "m.index"
    whole = index.read_bytes()
    index.write_bytes(b"")
    assert "truncated" in tr.check(prefix).findings[0].message
    (tmp_path / "m_temp").mkdir()
    monkeypatch.setattr(live_saver.time, "sleep", lambda _: index.write_bytes(whole))
    with pytest.raises(tr.CheckpointError, match="was replaced"):
        tr.check(prefix)


def test_a_link_reads_no_data_that_is_older_than_its_index(tmp_path):
    prefix = save(tmp_path / "m", floats(w=(4,)))
    (tmp_path / f"m{DATA}").write_bytes(bytes(16))
    os.utime(prefix + DATA, (0, 0))
    READERS["link"](prefix)
    assert "is damaged" in tr.check(prefix + "-linked").findings[0].message


@pytest.mark.parametrize("sharded", [False, True])
def test_beside_a_real_saver(tmp_path, session, sharded):
    w = tf.Variable(np.zeros(5000, np.float32), name="w")
    step, saver, prefix = w.assign(w + 1), tf.train.Saver(sharded=sharded), str(tmp_path / "m")
    session.run(w.initializer)

    def train(steps):
        for _ in range(steps):
            session.run(step)
            with session.graph.as_default():
                saver.save(session, prefix, write_meta_graph=False, write_state=False)

    train(1)
    trainer = threading.Thread(target=train, args=(150,))
    trainer.start()
    try:
        while trainer.is_alive():
            try:
                tr.rewrite(prefix, tmp_path / "out/m", link=True, overwrite=True)
                assert not tr.check(tmp_path / "out/m").findings + tr.check(prefix).findings
            except tr.CheckpointError as error:
                assert "was replaced" in str(error)
    finally:
        trainer.join()
    tr.rewrite(prefix, tmp_path / "out/m", link=True, overwrite=True)
    assert set(load(tmp_path / "out/m")["w"]) == {151}


def test_a_file_that_grows_while_it_is_read_is_not_called_truncated(tmp_path):
    path = tmp_path / "w.npz"
    path.write_bytes(b"PK")
    with pytest.raises(tr.CheckpointError, match="was replaced"), files.File(str(path)) as file:
        path.write_bytes(bytes(100))
        file.read(0, 100)
