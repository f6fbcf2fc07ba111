import shutil

import numpy as np
import pytest

import tf1_restore as tr
from tests.export.small import Converted, X, dense
from tests.support import stock
from tests.support.stock import save_graph, tf


def trained(session, directory):
    scale = tf.get_variable("scale", initializer=2.0, trainable=False)
    y = tf.multiply(dense(), scale, name="head/y")
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(y), tf.train.get_or_create_global_step())
    save_graph(session, directory / "m")
    return directory


@pytest.fixture
def run(tmp_path, session, either_kind):
    return trained(session, tmp_path / "run")


def contents(directory):
    return {
        str(p.relative_to(directory)): p.read_bytes() for p in directory.rglob("*") if p.is_file()
    }


def test_stock_serving_gets_the_model_without_its_training_state(tmp_path, session, run):
    saved = tr.to_saved_model(run, tmp_path / "out", outputs="head/y")
    assert (saved.inputs, saved.outputs, saved.warnings) == ({"x": "x:0"}, {"y": "head/y:0"}, ())
    expected, before = session.run("head/y:0", {"x:0": X}), stock.load(run / "m")
    stock.assert_same(
        stock.load(tmp_path / "out/variables/variables"),
        {n: before[n] for n in ("w", "b", "scale")},
    )
    with tf.Graph().as_default(), tf.Session() as serving:
        meta = tf.saved_model.loader.load(serving, ["serve"], str(tmp_path / "out"))
        signature = meta.signature_def["serving_default"]
        got = serving.run(signature.outputs["y"].name, {signature.inputs["x"].name: X})
    np.testing.assert_allclose(got, expected, 1e-6)
    assert not [
        node.name for node in meta.graph_def.node if "Adam" in node.name or node.op == "VariableV2"
    ]


@pytest.mark.skipif(stock.TF1, reason="needs TensorFlow 2")
@pytest.mark.parametrize("resource", [False, True])
def test_tensorflow_2_goes_on_training(tmp_path, resource):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.get_variable_scope().set_use_resource(resource)
        tr.to_saved_model(trained(session, tmp_path / "run"), tmp_path / "out", outputs="head/y")
    loaded = tf.saved_model.load_v2(str(tmp_path / "out"))
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(loaded.signatures["serving_default"](x=tf.constant(X))["y"])
    weights = {v.name: v for v in loaded.variables if v.trainable}
    gradients = {name: each.numpy() for name, each in tape.gradient(loss, weights).items()}
    assert sorted(gradients) == ["b/part_0:0", "b/part_1:0", "w:0"]
    assert gradients["w:0"].tolist() == [[8, 8], [14, 14]]


def vocabulary(path):
    path.write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(path), tf.string, -2, tf.int64, -1)
    words = tf.placeholder(tf.string, [None], name="x")
    tf.identity(tf.lookup.StaticHashTable(lines, -1).lookup(words), name="y")


def test_assets_are_copied_in_and_tables_are_filled(tmp_path, session):
    vocabulary(tmp_path / "words.txt")
    assert tr.to_saved_model(session, tmp_path / "first", outputs="y").compared
    (tmp_path / "words.txt").unlink()
    assert tr.to_saved_model(tmp_path / "first", tmp_path / "second", outputs="y").compared
    shutil.rmtree(tmp_path / "first")
    (tmp_path / "second").rename(tmp_path / "moved")
    assert Converted(tmp_path / "moved", None).run(feeds={"x:0": ["b", "z"]}).tolist() == [1, -1]


def test_a_vocabulary_that_has_moved_names_the_fix(tmp_path, session, convert):
    vocabulary(tmp_path / "words.txt")
    (tmp_path / "words.txt").rename(tmp_path / "moved.txt")
    (name,) = (each.op.name for each in tf.get_collection("asset_filepaths"))
    with pytest.raises(tr.Error, match=f"words.txt.*--constant=.*{name}"):
        convert(session)
    converted = convert(session, constants={name: str(tmp_path / "moved.txt")})
    assert converted.run(feeds={"x:0": ["b"]}).tolist() == [1]


def test_a_signature_keeps_its_keys(tmp_path, session):
    y = dense()
    session.run(tf.global_variables_initializer())
    x = session.graph.get_tensor_by_name("x:0")
    tf.saved_model.simple_save(session, str(tmp_path / "old"), {"image": x}, {"scores": y})
    saved = tr.to_saved_model(tmp_path / "old", tmp_path / "new", outputs=y)
    assert (saved.inputs, saved.outputs) == ({"image": "x:0"}, {"scores": y.name})


@pytest.mark.parametrize("either_kind", [False], indirect=True)
def test_nothing_is_lost_to_a_write(tmp_path, run):
    def write(directory, source=run, outputs="head/y", **options):
        return tr.to_saved_model(source, directory, outputs=outputs, **options)

    out = tmp_path / "out"
    out.mkdir()
    inode = out.stat().st_ino
    write(out)
    first = contents(out)
    assert out.stat().st_ino == inode and len(first) == len(list(out.rglob("*"))) - 1
    for directory, options, message in [
        (out, {}, "exists. To replace it"),
        (out, {"source": out, "overwrite": True}, "is an input"),
        (run, {"overwrite": True}, "no part of a SavedModel"),
        (run / "m.meta", {"overwrite": True}, "is a file"),
    ]:
        with pytest.raises(tr.CheckpointError, match=message):
            write(directory, **options)
    assert contents(out) == first
    write(out, outputs="MatMul", overwrite=True)
    assert list(stock.load(out / "variables/variables")) == ["w"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "run"]


def test_a_result_that_differs_never_appears(tmp_path, session):
    counter = tf.get_variable("counter", initializer=1.0, use_resource=True)
    with tf.control_dependencies([counter.assign_add(1.0)]):
        tf.identity(counter.read_value(), name="y")
    session.run(counter.initializer)
    with pytest.raises(tr.Error, match="another y:0"):
        tr.to_saved_model(session, tmp_path / "out", outputs="y")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(stock.TF1, reason="1.15 has no ram://")
@pytest.mark.parametrize("either_kind", [False], indirect=True)
def test_a_url(tmp_path, run):
    url = f"ram://{tmp_path.name}/out"
    tr.to_saved_model(run, url, outputs="head/y")
    assert tr.to_saved_model(run, url, outputs="MatMul", overwrite=True).compared
    assert list(stock.load(f"{url}/variables/variables")) == ["w"]
