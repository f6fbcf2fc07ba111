import numpy as np
import pytest

import tf1_restore as tr
from tests.support.places import corpus
from tests.support.stock import TF1, assert_same, bits, floats, load, save, save_graph, tf
from tf1_restore.storage.graphs.repairs import OPS_GONE_FROM_TF2


def stock_import(prefix, session):
    tf.train.import_meta_graph(f"{prefix}.meta", clear_devices=True).restore(session, str(prefix))


def test_stock_tensorflow_imports_the_pair_computes_the_same_and_saves_the_new_keys(
    tmp_path, session, either_kind
):
    w = tf.get_variable("net/gamma", [2])
    table = tf.get_variable("net/table", [4, 2], partitioner=tf.fixed_size_partitioner(2))
    rows = tf.nn.embedding_lookup(table, [0, 3])
    tf.train.init_from_checkpoint(
        save(tmp_path / "other", floats(net__gamma=(2,))), {"net/gamma": w}
    )
    chosen = tf.cond(tf.placeholder_with_default(True, []), lambda: rows * w, lambda: rows)
    _, y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y + w), (0, chosen))
    tf.identity(y, name="net/gamma/output")
    tf.train.AdamOptimizer().minimize(
        tf.reduce_sum(chosen), tf.train.create_global_step(), name="train"
    )
    stored, expected = save_graph(session, tmp_path / "in"), session.run(y)
    plan = tr.rename(
        tmp_path / "in", tmp_path / "out", "gamma,table", "scale,emb", add_prefix="new/"
    )
    with tf.Graph().as_default(), tf.Session() as other:
        stock_import(tmp_path / "out", other)
        assert bits(other.run("net/gamma/output:0")) == bits(expected)
        names = [variable.op.name for variable in tf.trainable_variables()]
        assert names == ["new/net/scale", "new/net/emb/part_0", "new/net/emb/part_1"]
        assert tf.train.get_global_step().op.name == "new/global_step"
        tf.train.Saver().save(other, str(tmp_path / "again"))
        other.run("train")
        other.run(tf.global_variables_initializer())  # reads the other checkpoint, by its old key
    assert_same(load(tmp_path / "again"), {new: stored[old] for new, old in plan.origins.items()})


def test_two_variables_can_swap_names(tmp_path, session, either_kind):
    tf.subtract(
        tf.get_variable("a", initializer=5.0), tf.get_variable("b", initializer=1.0), name="y"
    )
    save_graph(session, tmp_path / "in")
    tr.rewrite(tmp_path / "in", tmp_path / "out", rename="a=t,b=a,t=b")
    with tr.import_meta_graph(tmp_path / "out") as model:
        assert (model.session.run("y:0"), model.value("a")) == (4, 1)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"exclude": "b"}, "dropped"),
        ({"dtype": "float16"}, "cast"),
        ({"rename": "a=x"}, "another node"),
        ({"rename": "a=é"}, "not a valid name"),
    ],
)
def test_a_graph_that_no_longer_fits_is_not_written_and_the_plan_says_so(
    tmp_path, session, options, reason
):
    tf.add(tf.Variable(1.0, name="a"), tf.Variable(1.0, name="b"), name="x")
    save_graph(session, tmp_path / "in")
    notes = tr.rewrite(tmp_path / "in", tmp_path / "out", **options).notes
    assert "No .meta" in notes[0] and reason in notes[0] and not (tmp_path / "out.meta").exists()


def edit_meta(prefix, edit):
    path = prefix.with_suffix(".meta")
    meta = tf.MetaGraphDef.FromString(path.read_bytes())
    edit(meta)
    path.write_bytes(meta.SerializeToString())


def test_what_stops_a_stock_import_is_repaired_and_said(tmp_path, session, either_kind):
    scale = tf.get_variable("scale", [2])
    ones = tf.ones([2])
    y = tf.nn.fused_batch_norm(tf.ones([1, 1, 1, 2]), scale, ones, ones, ones, is_training=False)[0]
    gradient = tf.identity(tf.gradients(y * y, scale)[0], name="gradient")
    save_graph(session, tmp_path / "in")

    def spoil(meta):
        meta.meta_info_def.tensorflow_version = "unknown"
        meta.collection_def["losses"].node_list.value.extend(["gone:0", "gradient:0"])
        for node in meta.graph_def.node:
            if node.op.startswith("FusedBatchNormGrad"):
                node.attr["_output_shapes"].list.shape[1].dim[0].size = 7
            if node.name == "scale/Assign":
                node.name = "moved"
            node.input[:] = [name.replace("scale/Assign", "moved") for name in node.input]

    edit_meta(tmp_path / "in", spoil)
    notes = " ".join(tr.rename(tmp_path / "in", tmp_path / "out", add_prefix="x/").notes)
    assert all(word in notes for word in ("'unknown'", "batch-norm gradient", "'losses'"))
    with tf.Graph().as_default(), tf.Session() as other:
        stock_import(tmp_path / "out", other)
        assert [variable.op.name for variable in tf.trainable_variables()] == ["x/scale"]
        assert bits(other.run(tf.get_collection("losses")[0])) == bits(session.run(gradient))


@pytest.mark.parametrize(
    ("folder", "repair"), [("v1_sharded_serving", "0.12.head"), ("phasenet_unet", "_output_shapes")]
)
def test_real_graphs_that_need_a_repair(tmp_path, session, folder, repair):
    original = tr.open_checkpoint(corpus(folder))
    assert repair in tr.rename(original, tmp_path / "out", add_prefix="new/").notes[0]
    stock_import(tmp_path / "out", session)
    restored = session.run({name: f"new/{name}:0" for name in original.index})
    assert_same(restored, {name: original.read(name) for name in original.index})


def test_an_op_that_tensorflow_2_lacks_is_named(tmp_path, session):
    tf.Variable(1.0)
    save_graph(session, tmp_path / "in")
    edit_meta(tmp_path / "in", lambda meta: meta.graph_def.node.add(name="g", op="GatherTree"))
    note = tr.rename(tmp_path / "in", tmp_path / "out", add_prefix="x/").notes[0]
    assert "GatherTree" in note and "cannot be repaired" in note
    for op in () if TF1 else OPS_GONE_FROM_TF2:
        with pytest.raises(tf.errors.NotFoundError), tf.Graph().as_default():
            tf.import_graph_def(tf.GraphDef(node=[tf.NodeDef(name="n", op=op)]))


@pytest.mark.parametrize(
    "folder",
    [
        "v1_srcnn",
        "v1_stale_abs_path",
        "mnist_ema",
        "ga3c_gpu_lstm",
        "charrnn_old_names",
    ],
)
def test_real_graphs(tmp_path, session, folder):
    original = tr.open_checkpoint(corpus(folder))
    assert len(tr.rename(original, tmp_path / "out", add_prefix="new/").notes) == 1  # no repair
    stock_import(tmp_path / "out", session)
    variables = tf.global_variables()
    assert len(variables) == len(original.index)
    for variable, value in zip(variables, session.run(variables)):
        assert np.array_equal(value, original.read(variable.op.name[len("new/") :]))
