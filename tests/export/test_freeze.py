import numpy as np
import pytest

import tf1_restore as tr
from tests.export.small import X, dense
from tests.support import stock
from tests.support.places import corpus
from tests.support.stock import save_graph, tf


def run(frozen, output="y:0", feeds=None, first=()):
    """Runs a frozen graph, or the file that holds one, with stock TensorFlow alone."""
    graph_def = (
        tf.GraphDef.FromString(frozen.read_bytes())
        if hasattr(frozen, "read_bytes")
        else frozen.graph_def
    )
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        session.run(first)
        return session.run(output, {"x:0": X} if feeds is None else feeds)


def ops(frozen):
    return {node.op for node in frozen.graph_def.node}


@pytest.mark.parametrize("kind", ["checkpoint", "saved_model", "session"])
def test_each_kind_of_input(tmp_path, session, either_kind, kind):
    y = tf.identity(dense(), name="y")
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(y))
    save_graph(session, tmp_path / "m")
    tf.saved_model.simple_save(session, str(tmp_path / "s"), {"x": y}, {"y": y})
    size = len(session.graph.get_operations())
    source = {"checkpoint": tmp_path, "saved_model": tmp_path / "s", "session": session}[kind]
    frozen = tr.freeze(source, tmp_path / "o.pb", outputs="y:0")
    assert frozen.compared and not frozen.warnings and frozen.inputs == ("x:0",)
    np.testing.assert_allclose(run(tmp_path / "o.pb"), session.run(y, {"x:0": X}), 1e-5)
    assert len(session.graph.get_operations()) == size
    with pytest.raises(tr.CheckpointError, match="exists"):
        tr.freeze(source, tmp_path / "o.pb", outputs="y")


@pytest.mark.parametrize("nested", [False, True])
def test_a_loop_that_reads_a_variable(tmp_path, session, either_kind, either_flow, nested):
    x, w = tf.placeholder(tf.float32, [None, 2], name="x"), tf.get_variable("w", [2, 2])

    def thrice(step, start):
        return tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, step(h)), [0, start])[1]

    def layer(h):
        return tf.tanh(h @ w)

    y = tf.identity(thrice((lambda h: thrice(layer, h)) if nested else layer, x), name="y")
    save_graph(session, tmp_path / "m")
    frozen = tr.freeze(tmp_path, outputs="y")
    np.testing.assert_allclose(run(frozen), session.run(y, {x: X}), 1e-4)


@pytest.mark.parametrize("name", ["g.pb", "g.pbtxt"])
def test_a_bare_graph_with_a_checkpoint(tmp_path, session, either_kind, name):
    with tf.device("/gpu:7"):
        tf.multiply(
            tf.placeholder(tf.float32, [2, 2], name="x"), tf.get_variable("w", [2]), name="y"
        )
    tf.io.write_graph(session.graph, str(tmp_path), name, as_text=name.endswith("txt"))
    checkpoint = stock.save(tmp_path / "m", {"w": np.float32([2, 3])})
    with pytest.raises(tr.Error, match="which checkpoint"):
        tr.freeze(tmp_path / name, outputs="y")
    assert np.array_equal(
        run(tr.freeze(tmp_path / name, outputs="y", checkpoint=checkpoint)), X * [2, 3]
    )
    pinned = tr.freeze(tmp_path / name, outputs="y", checkpoint=checkpoint, clear_devices=False)
    devices = {node.name: node.device for node in pinned.graph_def.node}
    assert devices["w"] == devices["y"] == "/device:GPU:7"


@pytest.mark.parametrize("outputs", [None, "logit"])
def test_missing_or_wrong_outputs_list_the_likely_ones(session, outputs):
    tf.identity(dense(), name="logits")
    with pytest.raises(tr.Error, match="likely outputs are: logits"):
        tr.freeze(session, outputs=outputs)


def test_variables_to_keep_and_initializer_nodes(tmp_path, session, either_kind):
    local = tf.get_variable("scale", initializer=2.0, collections=["local_variables"])
    y = tf.multiply(dense(), local, name="y")
    save_graph(session, tmp_path / "m")
    session.run(local.initializer)
    with pytest.raises(tr.Error, match="not initialized.*scale"):
        tr.freeze(tmp_path, outputs="y")
    options = {"outputs": "y", "initializer_nodes": local.initializer.name}
    np.testing.assert_allclose(
        run(tr.freeze(tmp_path, **options)), session.run(y, {"x:0": X}), 1e-5
    )
    for choice in ({"keep_variables": "w"}, {"convert_variables": "b,scale"}):
        frozen = tr.freeze(tmp_path, **options, **choice)
        assert frozen.compared and [
            n.name for n in frozen.graph_def.node if "Var" in n.op and "Read" not in n.op
        ] == ["w"]


def test_ema(tmp_path, session, either_kind):
    w = tf.get_variable("w", initializer=1.0)
    tf.multiply(w, tf.constant(1.0), name="y")
    save_graph(session, tmp_path / "plain")
    with pytest.raises(tr.Error, match="moving average"):
        tr.freeze(tmp_path, outputs="y", ema=True)
    tf.get_variable("w/ExponentialMovingAverage", initializer=7.0, trainable=False)
    save_graph(session, tmp_path / "m")
    for source in (tmp_path, session):
        assert [
            run(tr.freeze(source, outputs="y", ema=ema), feeds={}) for ema in (False, True)
        ] == [1, 7]


def test_ema_of_some_weights_and_under_a_saver_that_reads_the_averages(tmp_path, session):
    head, body = (tf.get_variable(name, initializer=1.0) for name in ("head", "body"))
    tf.add(head, body, name="y")
    tf.get_variable("head/EMA", initializer=7.0, trainable=False)
    save_graph(session, tmp_path / "m")
    with pytest.raises(tr.Error, match="rewrite --ema --on_missing=skip"):
        tr.freeze(tmp_path, outputs="y", ema=True)
    tr.rewrite(tmp_path, tmp_path / "averaged/m", ema=True, on_missing="skip")
    assert run(tr.freeze(tmp_path / "averaged", outputs="y"), feeds={}) == 8
    tf.train.Saver({"head/EMA": head, "body": body}).export_meta_graph(str(tmp_path / "eval.meta"))
    frozen = tr.freeze(tmp_path / "eval.meta", checkpoint=tmp_path / "m", outputs="y", ema=True)
    assert run(frozen, feeds={}) == 8


@pytest.mark.parametrize("pipeline", ["queue", "iterator"])
def test_inputs_cut_the_pipeline_off(session, pipeline):
    if pipeline == "queue":
        x, _ = tf.FIFOQueue(1, [tf.float32, tf.int32], [[2], []]).dequeue_many(2)
    else:
        x, _ = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors((X, 1))).get_next()
    y = tf.identity(dense(x), name="y")
    session.run(tf.global_variables_initializer())
    uncut = tr.freeze(session, outputs="y")
    assert not uncut.compared and x.op.name in uncut.comparison and not uncut.warnings
    frozen = tr.freeze(session, outputs="y", inputs=x.name)
    assert frozen.compared and frozen.inputs == (x.name,) and not frozen.graph_def.library.function
    np.testing.assert_allclose(run(frozen, feeds={x.name: X}), session.run(y, {x.name: X}), 1e-5)


def batch_norm_with_dropout():
    """Updates its statistics in place, as slim does with updates_collections=None."""
    training, x = (
        tf.placeholder(tf.bool, [], name="is_training"),
        tf.reshape(dense(), [-1, 1, 1, 2]),
    )
    mean = tf.get_variable("moving_mean", [2], trainable=False)
    ones = tf.ones([2])

    def train():
        y, batch_mean, _ = tf.nn.fused_batch_norm(x, ones, ones)
        with tf.control_dependencies([tf.assign_sub(mean, 0.1 * (mean - batch_mean))]):
            return tf.identity(y)

    y = tf.cond(training, train, lambda: tf.cond(training, lambda: x, lambda: x - mean))
    y = tf.tile(y, [1, 16, 1, 1])  # enough elements that two dropout masks never agree
    y = tf.cond(tf.logical_not(training), lambda: y, lambda: tf.nn.dropout(y, rate=0.5))
    return tf.identity(y, name="y")


@pytest.mark.parametrize("training", [False, True])
def test_a_constant_removes_the_dead_branch(tmp_path, session, either_flow, training):
    tf.get_variable_scope().set_use_resource(either_flow)
    y = batch_norm_with_dropout()
    tf.train.GradientDescentOptimizer(1).minimize(tf.reduce_sum(y))
    save_graph(session, tmp_path / "m")
    frozen = tr.freeze(tmp_path, outputs="y", constants={"is_training": training})
    assert frozen.inputs == ("x:0",) and not ops(frozen) & {"Switch", "Merge", "If", "StatelessIf"}
    assert ("RandomUniform" in ops(frozen)) == training != frozen.compared
    if training:
        assert [w.split()[0] for w in frozen.warnings] == ["Dropout", "Batch"]
        assert frozen.notes[0].startswith("Updates")
        assert run(frozen).shape == (2, 16, 1, 2)
    else:
        assert not frozen.warnings
        np.testing.assert_allclose(
            run(frozen), session.run(y, {"x:0": X, "is_training:0": False}), 1e-5, 1e-6
        )
    with pytest.raises(tr.Error, match="is bool of shape"):
        tr.freeze(tmp_path, outputs="y", constants={"is_training": "maybe"})


@pytest.mark.parametrize("either_flow", [False], indirect=True)
def test_in_place_updates_give_a_graph_that_loads(session, either_flow, either_kind):
    y = batch_norm_with_dropout()
    session.run(tf.global_variables_initializer())
    frozen, feeds = tr.freeze(session, outputs="y"), {"x:0": X, "is_training:0": False}
    assert frozen.compared and "Dropout remains" in frozen.notes[0] and not frozen.warnings
    np.testing.assert_allclose(run(frozen, feeds=feeds), session.run(y, feeds), 1e-5, 1e-6)


def test_a_result_that_differs_is_not_written(tmp_path, session):
    counter = tf.get_variable("counter", initializer=1.0, use_resource=True)
    with tf.control_dependencies([counter.assign_add(1.0)]):
        tf.identity(counter.read_value(), name="y")
    session.run(counter.initializer)
    with pytest.raises(tr.Error, match="another y:0"):
        tr.freeze(session, tmp_path / "o.pb", outputs="y")
    assert not list(tmp_path.iterdir()) and session.run(counter) == 1


def test_table_initializers_are_kept(session):
    table = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["a", "b"], [1.0, 2.0]), 0.0
    )
    tf.multiply(
        table.lookup(tf.placeholder(tf.string, [None], name="x")), tf.Variable(10.0), name="y"
    )
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    frozen = tr.freeze(session, outputs="y")
    assert frozen.compared and run(frozen, feeds={"x:0": ["b"]}, first="init_all_tables") == 20


def test_it_says_when_it_cannot_compare_and_takes_a_sample(session):
    x = tf.placeholder(tf.float32, [None, 2], name="x")
    with tf.control_dependencies([tf.assert_greater(x, 0.99)]):
        tf.identity(dense(x), name="y")
    session.run(tf.global_variables_initializer())
    assert "does not run on made-up inputs" in tr.freeze(session, outputs="y").comparison
    assert tr.freeze(session, outputs="y", sample={"x": X}).compared


def test_an_oversized_graph_is_refused_before_any_value_is_read(tmp_path, graph):
    tf.gather(tf.get_variable("huge", [1 << 20, 600]), 0, name="y")
    tf.train.export_meta_graph(str(tmp_path / "m.meta"))
    with pytest.raises(tr.Error, match="2.5 GB.*huge"):
        tr.freeze(tmp_path / "m.meta", outputs="y")


def test_cifar_gives_the_outputs_of_its_authors_frozen_graph():
    folder, feeds = (
        corpus("cifar_with_frozen"),
        {"Input:0": np.random.RandomState(0).rand(3, 32, 32, 3)},
    )
    ours = run(tr.freeze(folder, outputs="Output"), "Output:0", feeds)
    assert np.array_equal(ours, run(folder / "frozen_model.pb", "Output:0", feeds))


def test_phasenet_freezes_for_inference_and_matches_stock_1_15(phasenet):
    feeds, name, expected = phasenet
    frozen = tr.freeze(corpus("phasenet_unet"), outputs=name, constants={"is_training": False})
    assert (frozen.inputs, frozen.compared, frozen.warnings) == (("X:0",), True, ())
    np.testing.assert_allclose(run(frozen, name, {"X:0": feeds["X:0"]}), expected, atol=1e-5)


def test_the_variable_op_of_tensorflow_0_12_is_frozen_too():
    frozen = tr.freeze(corpus("v1_stale_abs_path"), outputs="Add")
    assert frozen.compared and "Variable" not in ops(frozen)
    assert run(frozen, "Add:0", {frozen.inputs[0]: 4.0}) == 4


def test_mistakes_are_refused(tmp_path, session):
    tf.multiply(
        tf.placeholder(tf.float32, [2], name="x"),
        tf.get_variable("w", [], use_resource=True),
        name="y",
    )
    save_graph(session, tmp_path / "m")
    for options, message in [
        ({"constants": {"x": [None, None]}}, "cannot be"),
        ({"sample": {"x": X}}, "sample for x:0"),
        ({"sample": {"y": X[0]}}, "sample for y:0"),
        ({"inputs": "w"}, "is a handle"),
        ({"checkpoint": {"v": 1.0}}, "belongs to this graph"),
        ({"output": tmp_path / "checkpoint", "overwrite": True}, "is an input"),
    ]:
        with pytest.raises(tr.Error, match=message):
            tr.freeze(tmp_path, outputs="y", **options)


def test_an_op_with_no_kernel_here_matters_only_if_the_outputs_need_it(tmp_path, graph):
    tf.multiply(tf.get_variable("w", []), tf.constant(2.0), name="y")
    tf.raw_ops.CudnnRNNParamsSize(num_layers=1, num_units=1, input_size=1, T=tf.float32, S=tf.int32)
    tf.train.export_meta_graph(str(tmp_path / "m.meta"))
    assert run(tr.freeze(tmp_path, outputs="y", checkpoint={"w": np.float32(3)}), feeds={}) == 6


@pytest.mark.parametrize("option", ["keep_variables", "convert_variables"])
def test_a_name_that_chooses_no_variable_is_explained(session, option):
    tf.train.AdamOptimizer().minimize(tf.identity(tf.get_variable("kernel", [1]), name="y"))
    tf.get_variable("spare", [1])
    session.run(tf.global_variables_initializer())
    for name, cause in [
        ("kernal", "matches no variable of the graph.*Did you mean kernel"),
        ("spare", "matches only variables that the outputs do not need"),
        ("beta1_power", "matches only variables that the outputs do not need"),
    ]:
        with pytest.raises(tr.PlanError, match=f"(?s){option} '{name}' {cause}"):
            tr.freeze(session, outputs="y", **{option: name})


@pytest.mark.parametrize(
    ("dtype", "drift", "agrees"),
    [
        ("float32", 1e-5, True),
        ("float32", 1e-3, False),
        ("float16", 4e-3, True),
        ("float16", 0.1, False),
    ],
)
def test_rounding_may_differ_and_no_more(session, dtype, drift, agrees):
    """The original adds `drift` as it runs, and the frozen graph cannot."""
    w = tf.get_variable("w", initializer=np.ones((), dtype), use_resource=True)
    with tf.control_dependencies([w.assign_add(drift)]):
        tf.identity(w.read_value(), name="y")
    session.run(w.initializer)
    if agrees:
        assert tr.freeze(session, outputs="y").compared
    else:
        with pytest.raises(tr.Error, match="another y:0"):
            tr.freeze(session, outputs="y")


def test_large_weights_reach_the_file_the_check_and_a_table(tmp_path, session, either_kind):
    w, scores = tf.get_variable("w", [3, 30_000]), tf.get_variable("scores", [20_000])
    keys = tf.range(20_000, dtype=tf.int64)
    filling = tf.lookup.KeyValueTensorInitializer(keys, scores)
    score = tf.lookup.StaticHashTable(filling, -1.0).lookup(keys[7:8])
    tf.add(tf.constant([[1.0, 2, 3]]) @ w, score, name="y")
    stored = save_graph(session, tmp_path / "m")
    frozen = tr.freeze(tmp_path / "m", tmp_path / "o.pb", outputs="y")
    assert frozen.compared
    assert tf.GraphDef.FromString((tmp_path / "o.pb").read_bytes()) == frozen.graph_def
    expected = np.float32([[1, 2, 3]]) @ stored["w"] + stored["scores"][7]
    result = run(tmp_path / "o.pb", feeds={}, first="init_all_tables")
    np.testing.assert_allclose(result, expected, atol=1e-6)


def test_a_training_op_can_be_an_output(tmp_path, session, either_kind):
    loss = tf.reduce_sum(tf.square(dense()))
    optimizer = tf.train.AdamOptimizer()
    gradients = optimizer.compute_gradients(loss)
    optimizer.apply_gradients(gradients)
    gradient = tf.identity(gradients[0][0], name="y")
    save_graph(session, tmp_path / "m")
    frozen = tr.freeze(tmp_path / "m", outputs="y")
    np.testing.assert_allclose(run(frozen), session.run(gradient, {"x:0": X}), 1e-5)
