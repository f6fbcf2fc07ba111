import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.places import CORPUS, EXPECTED, corpus, corpus_folders
from tests.support.stock import assert_same, bits, floats, live, save, save_graph, tf

X = np.float32([[1, 2]])


def linear(seed=0):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    w = tf.get_variable(
        "net/w",
        initializer=floats(seed, w=(2, 3))["w"],
        collections=["variables", "model_variables"],
    )
    b = tf.get_variable("net/b", [3], trainable=False, partitioner=tf.fixed_size_partitioner(2))
    tf.train.get_or_create_global_step()
    return x, tf.add(tf.matmul(x, w), b, name="y")


@pytest.fixture(params=[False, True], ids=["ref", "resource"])
def saved(request, tmp_path):
    def write(name, seed=0, edit=None):
        with tf.Graph().as_default(), tf.Session() as session:
            tf.get_variable_scope().set_use_resource(request.param)
            x, y = linear(seed)
            save_graph(session, tmp_path / name)
            expected = session.run(y, {x: X})
        if edit:
            path = tmp_path / f"{name}.meta"
            meta = tf.MetaGraphDef.FromString(path.read_bytes())
            edit(meta)
            path.write_bytes(meta.SerializeToString())
        return expected

    return write


def output(model):
    return model.session.run(model.tensor("y"), {model.tensor("x:0").name: X})


def test_a_model_of_its_own(tmp_path, saved):
    saved("m-1", 1, lambda meta: meta.graph_def.Clear())
    expected = saved("m-2", 2)
    with tr.import_meta_graph(
        tmp_path, config=tf.ConfigProto(inter_op_parallelism_threads=1)
    ) as model:
        assert bits(output(model)) == bits(expected) and not tf.get_default_graph().get_operations()
        assert [v.op.name for v in model.trainable_variables + model.model_variables] == [
            "net/w"
        ] * 2
        assert len(model.global_variables) == 4
        assert bits(model.value("net/b")) == bits(stock.load(tmp_path / "m-2")["net/b"])
        with pytest.raises(tr.Error, match="Did you mean net/w"):
            model.value("net/ww")
        with pytest.raises(tr.Error, match="no tensor 'why'"):
            model.tensor("why")
        session = model.session
    with pytest.raises(RuntimeError, match="closed"):
        session.run("global_step:0")


def test_without_restoring_no_data_is_needed(tmp_path, saved):
    saved("m")
    next(tmp_path.glob("m.data*")).unlink()
    with pytest.raises(tr.CheckpointError, match="is missing"):
        tr.import_meta_graph(tmp_path)
    (tmp_path / "m.index").unlink()
    for path in (tmp_path, tmp_path / "m", tmp_path / "m.meta"):
        assert tr.import_meta_graph(path, restore=False).tensor("y").shape[1] == 3


def test_filters_and_input_map(tmp_path, saved):
    expected = saved("m")
    with tr.import_meta_graph(tmp_path, input_map=lambda: {"x:0": tf.constant(X)}) as model:
        assert bits(model.session.run("y:0")) == bits(expected)
    with tr.import_meta_graph(tmp_path, exclude="b") as model:
        assert list(model.plan.skipped) == ["net/b"]
        with pytest.raises(tr.Error, match="not initialized"):
            model.value("net/b")
    with tr.import_meta_graph(tmp_path, exclude="b", initialize_rest=True) as model:
        assert model.value("net/b").shape == (3,)


def test_shapes_are_checked_first(tmp_path, saved):
    saved("m")
    save(tmp_path / "m", {**stock.load(tmp_path / "m"), "net/w": np.zeros((2, 9), "float32")})
    with pytest.raises(tr.PlanError, match=r"\[2, 3\] in the model, \[2, 9\]"):
        tr.import_meta_graph(tmp_path)


def test_text_format_and_another_checkpoint(tmp_path, saved):
    saved("m-1", 1)
    expected = saved("m-2", 2)
    (tmp_path / "m-2.meta").unlink()
    with pytest.raises(tr.CheckpointError, match="no .*m-2.meta.*m-1.meta"):
        tr.import_meta_graph(tmp_path)
    text = str(tf.MetaGraphDef.FromString((tmp_path / "m-1.meta").read_bytes()))
    for name in ("m-2.meta", "graph.pbtxt"):
        (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
        assert bits(output(tr.import_meta_graph(tmp_path / name, checkpoint=tmp_path))) == bits(
            expected
        )


def damage(meta):
    meta.meta_info_def.tensorflow_version = "unknown"
    meta.collection_def["update_ops"].node_list.value.append("gone:0")
    for node in meta.graph_def.node:
        node.device = "/job:ps/device:GPU:3"
        if node.name == "y":
            node.attr["_output_shapes"].list.shape[0].dim.add(size=7)
    for key in ("variables", "trainable_variables", "model_variables"):  # as before TensorFlow 1.9
        values = meta.collection_def[key].bytes_list.value
        values[:] = [value.replace(b"\x38\x01", b"") for value in values]


def test_repairs_are_made_and_listed(tmp_path, saved):
    expected = saved("m", edit=damage)
    with tr.import_meta_graph(tmp_path) as model:
        assert bits(output(model)) == bits(expected)
        assert [variable.trainable for variable in model.global_variables] == [
            True,
            False,
            False,
            False,
        ]
        for word in ("/job:ps", "'unknown'", "'update_ops'", "output shapes"):
            assert word in "\n".join(model.repairs)


def test_the_savers_own_keys_and_its_tables(tmp_path, session, caplog):
    w, _ = stock.declare(floats(w=(2,), unsaved=(1,)))
    from tensorflow.python.ops.lookup_ops import MutableHashTable

    table = MutableHashTable(tf.string, tf.int64, -1, name="ids")
    tf.identity(table.lookup(tf.constant(["b", "z"])), name="found")
    session.run(table.insert(["a", "b"], np.int64([1, 2])))
    var_list = {"other/key": w, "ids": tf.get_collection("saveable_objects")[0]}
    stored = save_graph(session, tmp_path / "m", var_list=var_list)
    with caplog.at_level("INFO", "tf1_restore"), tr.import_meta_graph(tmp_path) as model:
        assert not model.plan.warnings and "WARNING  tf1_restore" not in caplog.text
        assert model.session.run("found:0").tolist() == [2, -1]
        assert bits(model.value("w")) == bits(stored["other/key"])
        assert list(model.plan.skipped) == ["unsaved"] and "unsaved" in caplog.text


def test_a_saved_model_with_tags_and_assets(tmp_path, session):
    (tmp_path / "words.txt").write_text("a\nb\n")
    words = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    found = tf.lookup.StaticHashTable(words, -1).lookup(tf.constant("b"))
    tf.add(found, tf.Variable(np.int64(10)), name="y")
    session.run(tf.global_variables_initializer())
    builder = tf.saved_model.Builder(str(tmp_path / "s"))
    common = {
        "assets_collection": tf.get_collection("asset_filepaths"),
        "main_op": tf.tables_initializer(),
    }
    builder.add_meta_graph_and_variables(session, ["a", "gpu"], **common)
    builder.add_meta_graph(["b"])
    builder.save()
    (tmp_path / "words.txt").unlink()
    with tr.import_meta_graph(tmp_path / "s", tags="gpu,a") as model:
        assert model.session.run("y:0") == 11
    with pytest.raises(tr.Error, match="'a,gpu' or 'b'"):
        tr.import_meta_graph(tmp_path / "s")


def test_two_imports_into_the_callers_graph_share_nothing(tmp_path, saved, session):
    expected = [saved("a", 1), saved("b", 2)]
    x, step = tf.constant(X), tf.train.create_global_step()
    teacher = tr.import_meta_graph(
        tmp_path / "a", graph=session.graph, scope="teacher", input_map={"x": x}
    )
    student = tr.import_meta_graph(tmp_path / "b", scope="student", input_map={"x:0": x})
    for model in (teacher, student):
        model.restore(session)
    assert bits(session.run([teacher.tensor("y"), student.tensor("student/y")])) == bits(expected)
    assert tf.train.get_global_step() is step and len(teacher.global_variables) == 4
    size = len(session.graph.get_operations())
    for arguments in ({"scope": "teacher"}, {}, {"scope": "third", "exclude": "typo"}):
        with pytest.raises(tr.Error, match="in use|under a scope|typo"):
            tr.import_meta_graph(tmp_path / "a", graph=session.graph, **arguments)
    assert len(session.graph.get_operations()) == size


@pytest.mark.skipif(stock.TF1, reason="stock 1.15 has these ops once tf.contrib is loaded")
def test_a_contrib_op_in_the_input_pipeline(tmp_path, on_tf115):
    on_tf115("write_contrib_pipeline", tmp_path)
    for kind in ("graph", "dataset"):
        stored = np.load(tmp_path / f"{kind}.npz")
        with tr.import_meta_graph(tmp_path / kind) as model:
            logits = model.session.run(model.tensor("logits"), {"images:0": stored["x"]})
            np.testing.assert_allclose(logits, stored["y"], 1e-5, 1e-6)
            assert "AdjustHsvInYiq" in "".join(model.repairs)
            assert model.value("seeded_by_contrib").shape == (1, 1, 3)
            with pytest.raises(tf.errors.InvalidArgumentError, match="AdjustHsvInYiq"):
                model.session.run("logits:0")


def test_what_depends_on_an_op_with_no_stand_in_is_cut_and_variables_stay(tmp_path, session):
    w = tf.Variable([1.0], name="w", use_resource=False)
    tf.identity(tf.assign_add(w, [1.0], name="exotic"), name="after")
    stored = save_graph(session, tmp_path / "m")
    path = tmp_path / "m.meta"
    path.write_bytes(path.read_bytes().replace(b"AssignAdd", b"AssignOdd"))
    with tr.import_meta_graph(tmp_path) as model:
        assert_same(live(model.session), stored)
        for name in ("exotic", "after:0"):
            with pytest.raises(tr.Error, match="no op AssignOdd"):
                model.tensor(name)


@pytest.mark.parametrize(("op", "kept"), [("ReadVariableOp", "v w"), ("VarHandleOp", "v")])
def test_a_misspelt_op_of_a_variable_is_cut_away_by_name(tmp_path, session, op, kept):
    tf.Variable([1.0], name="w", use_resource=True)
    tf.Variable([2.0], name="v", use_resource=False)
    stored = save_graph(session, tmp_path / "m")
    path = tmp_path / "m.meta"
    path.write_bytes(path.read_bytes().replace(op.encode(), op[:-1].encode() + b"q"))
    with tr.import_meta_graph(tmp_path) as model:
        assert f"no op {op[:-1]}q" in "".join(model.repairs)
        assert_same({n: model.value(n) for n in kept.split()}, {n: stored[n] for n in kept.split()})


def has_graph(folder, _):
    return folder != "tf2_object_bert" and any(
        [*(CORPUS / folder).glob("*.meta"), *(CORPUS / folder).glob("saved_model.pb")]
    )


@pytest.mark.slow
@pytest.mark.parametrize("folder", corpus_folders(has_graph))
def test_every_graph_of_the_corpus_imports(folder):
    checkpoint, complete = tr.open_checkpoint(corpus(folder)), EXPECTED[folder]["has_values"]
    with tr.import_meta_graph(corpus(folder), restore=complete) as model:
        assert model.trainable_variables and all(v.trainable for v in model.trainable_variables)
        if complete:
            values = {key: model.value(name) for name, key in model.plan.origins.items()}
            assert_same(values, {key: checkpoint.read(key) for key in checkpoint.index})
    for meta in corpus(folder).glob("*.meta"):
        assert tr.import_meta_graph(meta, restore=False).global_variables


def test_a_tf2_saved_model_points_to_open_checkpoint():
    with pytest.raises(tr.Error, match="open_checkpoint"):
        tr.import_meta_graph(corpus("tf2_object_bert"))


def test_phasenet_gives_the_output_of_stock_1_15(phasenet):
    feeds, name, expected = phasenet
    with tr.import_meta_graph(corpus("phasenet_unet")) as model:
        np.testing.assert_allclose(model.session.run(name, feeds), expected, atol=1e-5)


def test_the_session_gets_the_given_config(tmp_path, session):
    linear()
    save_graph(session, tmp_path / "m")
    with tr.import_meta_graph(tmp_path, config=tf.ConfigProto(device_count={"CPU": 3})) as model:
        assert [each.device_type for each in model.session.list_devices()].count("CPU") == 3
