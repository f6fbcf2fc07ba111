"""A graph in text form gives what its binary form gives."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, live, save_graph, tf

EDITS = {
    "as written": lambda text: text,
    "comments": lambda text: f"# größe\n\n  # two\n{text}",
    "BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "a later version's field": lambda text: text.replace("node {", "node { later { a: 1 }"),
}


def write(message, path, edit):
    path.write_bytes(EDITS[edit](str(message)).encode())
    return path


@pytest.fixture
def stored(tmp_path, session):
    tf.add(tf.placeholder(tf.float32, [None, 2], name="x"), tf.get_variable("w", [2]), name="y")
    return save_graph(session, tmp_path / "m")


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("name", ["m.pbtxt", "m.meta.pbtxt"])
def test_a_meta_graph_finds_the_checkpoint_of_its_own_name(tmp_path, stored, name, edit):
    (tmp_path / "m.meta").unlink()
    with tr.import_meta_graph(write(tf.train.export_meta_graph(), tmp_path / name, edit)) as model:
        assert_same(live(model.session), stored)


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("first", ["", "versions { producer: 1 }", "library {}"])
def test_a_bare_graph_may_begin_with_any_of_its_fields(tmp_path, graph, first, edit):
    tf.constant([1.5], name="w")
    path = write(f"{first}\n{graph.as_graph_def()}", tmp_path / "g.pbtxt", edit)
    assert_same({"w": tr.open_checkpoint(path).read("w")}, {"w": np.float32([1.5])})


def test_a_saved_model(tmp_path, session, stored):
    builder = tf.saved_model.Builder(str(tmp_path / "s"))
    builder.add_meta_graph_and_variables(session, ["serve"])
    builder.save(as_text=True)
    for path in (tmp_path / "s", tmp_path / "s/saved_model.pbtxt"):
        assert tr.describe_graph(path).tags == ("serve",)
        with tr.import_meta_graph(path) as model:
            assert_same(live(model.session), stored)


def test_freezing_to_text_writes_text(tmp_path, session, stored):
    frozen = tr.freeze(session, tmp_path / "o.pbtxt", outputs="y")
    assert (tmp_path / "o.pbtxt").read_text().split() == str(frozen.graph_def).split()


def test_text_that_breaks_off_is_called_damaged(tmp_path, graph, stored):
    (tmp_path / "g.pbtxt").write_text(str(graph.as_graph_def()).partition("op:")[0])
    with pytest.raises(tr.CheckpointError, match="truncated or damaged"):
        tr.describe_graph(tmp_path / "g.pbtxt")
