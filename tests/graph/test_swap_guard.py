"""Names that TensorFlow numbered are checked against the structure, without being asked."""

import random

import pytest

import tf1_restore as tr
from tests.support import models
from tests.support.models import Raw, Slim, agree, evaluate, given, save_model
from tests.support.stock import tf
from tf1_restore.storage.graphs import saved_graph


@pytest.mark.parametrize("kit", [Raw, Slim])
@pytest.mark.parametrize("model", [models.attention, models.gated, models.two_towers])
def test_swapped_layers_are_refused_with_a_fix_that_works(tmp_path, session, model, kit):
    expected = save_model(tmp_path / "m", lambda: model(kit()), optimizer=True)
    outputs = model(kit(backwards=True))
    with pytest.raises(tr.PlanError) as raised:
        tr.restore(session, tmp_path / "m")
    (problem,) = raised.value.plan.problems
    assert problem.kind == "swapped" and 'pair_by="structure"' in problem.fix
    assert not tr.restore(session, tmp_path / "m", pair_by="names").warnings
    assert not agree(evaluate(session, outputs), expected)
    assert not tr.restore(session, tmp_path / "m", pair_by="structure").warnings
    assert agree(evaluate(session, outputs), expected)


def heads(order, scope="net", sizes=(3, 1)):
    with tf.variable_scope(scope):
        trunk = Slim().dense(given("x", 4), 8)
        hidden = {name: Slim().dense(trunk, 8) for name in order}
    with tf.variable_scope("out"):
        return [Slim().dense(hidden[name], size) for name, size in zip("pv", sizes)]


@pytest.mark.parametrize("way", ["names", "scope renamed", "files", "resumed"])
def test_the_problem_names_the_pairs(tmp_path, graph, way):
    save_model(tmp_path / "m", lambda: heads("pv", "old" if way == "scope renamed" else "net"))
    heads("vp")
    if way == "files":
        tf.train.export_meta_graph(str(tmp_path / "new.meta"))
        plan = tr.plan_restore(tmp_path / "m", tmp_path / "new.meta")
    else:
        options = {"scope renamed": {"rename": "old=net"}, "resumed": {"train_dir": tmp_path}}
        with pytest.raises(tr.PlanError) as raised:
            tr.Restorer(tmp_path / "m", **options.get(way, {}))
        plan = raised.value.plan
        assert tr.Restorer(tmp_path / "m", pair_by="names", **options.get(way, {}))
    (problem,) = plan.problems
    assert len(problem.names) == 4
    assert "fully_connected_2/weights in its place" in str(problem)


@pytest.mark.parametrize("order", ["pv", "vp"])
def test_the_order_is_held_to_the_graphs_where_there_are_some(tmp_path, graph, caplog, order):
    save_model(tmp_path / "m", lambda: heads("pv", "old"))
    heads(order)
    if order == "vp":
        with pytest.raises(tr.PlanError, match="The order and the graphs disagree on 4"):
            tr.Restorer(tmp_path / "m", pair_by="order")
        (tmp_path / "m.meta").unlink()
    assert tr.Restorer(tmp_path / "m", pair_by="order").plan.coverage == 1
    assert not [record for record in caplog.records if record.name == "tf1_restore"]


@pytest.mark.parametrize("model", models.MODELS, ids=lambda model: model.__name__)
def test_the_same_model_gets_no_warning(tmp_path, graph, model):
    model(Raw())
    tf.train.export_meta_graph(str(tmp_path / "new.meta"))
    loss = tf.add_n([tf.reduce_sum(tf.square(each)) for each in tf.trainable_variables()])
    tf.train.GradientDescentOptimizer(1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(tmp_path / "m"))
    plan = tr.plan_restore(tmp_path / "m", tmp_path / "new.meta")
    assert not plan.problems and not plan.warnings and not plan.notes and not plan.skipped


def test_a_new_head_and_a_deliberate_swap_get_no_warning(tmp_path, graph):
    save_model(tmp_path / "m", lambda: heads("pv"))
    heads("pv", sizes=(5, 1))
    assert not tr.Restorer(tmp_path / "m", exclude="out").plan.warnings
    swap = "fully_connected_1=t,fully_connected_2=fully_connected_1,t=fully_connected_2"
    assert not tr.Restorer(tmp_path / "m", exclude="out", rename=swap).plan.warnings


def test_no_state_of_the_meta_fails_a_restore(tmp_path, graph):
    save_model(tmp_path / "m", lambda: heads("pv"))
    heads("pv")
    path, draw = tmp_path / "m.meta", random.Random(0)
    sound = tf.MetaGraphDef.FromString(path.read_bytes())
    ops = ["While", "If", "Merge", "Exit", "NextIteration", "Einsum", "FusedBatchNorm", "Transpose"]
    ops += ["PartitionedCall", "IdentityN", "ApplyAdam", "Fill", "Slice", "VariableV2", "Assign"]
    contents = [b"", b"not a graph", path.read_bytes()[:999]]
    for _ in range(60):
        meta = tf.MetaGraphDef.FromString(sound.SerializeToString())
        nodes = list(meta.graph_def.node)
        for node in draw.sample(nodes, 12):
            node.op = draw.choice([node.op, *ops])
            node.input[:] = [draw.choice(nodes).name for _ in range(draw.randrange(4))]
        contents.append(meta.SerializeToString())
    for content in contents:
        path.write_bytes(content)
        assert len(tr.Restorer(tmp_path / "m").plan.restored) == 10
    path.unlink()
    assert "depend on build order" in tr.Restorer(tmp_path / "m").plan.notes[0]


def test_explicit_names_pay_nothing(tmp_path, graph, monkeypatch):
    def build():
        x = given("x", 4)
        for name in ("layer_0/dense", "layer_1/dense", "unit_1/conv1", "unit_2/conv1"):
            x = tf.matmul(x, tf.get_variable(f"{name}/kernel", [4, 4]))
        return [x]

    save_model(tmp_path / "m", build)
    build()
    monkeypatch.setattr(saved_graph, "read_graph", lambda *_: pytest.fail("the graph was read"))
    assert len(tr.Restorer(tmp_path / "m").plan.restored) == 4
