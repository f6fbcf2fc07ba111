"""`pair_by` through each call and command, and from each kind of graph."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import models, stock
from tests.support.models import Keras, Raw, Slim, agree, evaluate, given, randomize, save_model
from tests.support.stock import TF1, tf
from tests.test_restore_flags import from_flags
from tf1_restore.cli.main import main


def as_frozen(session, outputs, path):
    names = [output.op.name for output in outputs]
    frozen = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
    path.with_suffix(".pb").write_bytes(frozen.SerializeToString())
    return path.with_suffix(".pb")


def as_saved_model(session, outputs, path):
    builder = tf.saved_model.Builder(str(path))
    builder.add_meta_graph_and_variables(session, ["serve"])
    builder.save()
    return path


def as_other_keys(session, outputs, path):
    keys = {f"key{n}": each for n, each in enumerate(reversed(tf.global_variables()))}
    return tf.train.Saver(keys).save(session, str(path))


def as_session(session, outputs, path):
    return session


@pytest.mark.parametrize("form", [as_frozen, as_saved_model, as_other_keys, as_session])
def test_each_kind_of_source(tmp_path, either_kind, session, form):
    with tf.Graph().as_default(), tf.Session() as old:
        tf.get_variable_scope().set_use_resource(either_kind)
        outputs = models.residual(Raw())
        randomize(old)
        expected, source = evaluate(old, outputs), form(old, outputs, tmp_path / "m")
        with session.graph.as_default():
            outputs = models.residual(Slim(backwards=True))
        session.graph.finalize()
        tr.restore(session, source, pair_by="structure")
    assert agree(evaluate(session, outputs), expected)


@pytest.mark.skipif(TF1, reason="a TensorFlow 2 SavedModel")
def test_a_tensorflow_2_saved_model_whose_layers_are_functions(tmp_path):
    import tensorflow as tf2

    random, module = np.random.RandomState(0), tf2.Module()
    shapes = {"trunk": (4, 8), "a": (8, 8), "b": (8, 8), "policy": (8, 3), "value": (8, 1)}
    for name, shape in shapes.items():
        setattr(module, name, tf2.Variable(random.randn(*shape).astype("float32"), name=name))
    layer = tf2.function(lambda x, w: tf2.tanh(tf2.matmul(x, w)))

    @tf2.function(input_signature=[tf2.TensorSpec([None, 4])])
    def run(x):
        trunk = layer(x, module.trunk)
        return [
            layer(layer(trunk, module.a), module.policy),
            layer(layer(trunk, module.b), module.value),
        ]

    tf2.saved_model.save(module, str(tmp_path), signatures=run)
    x = random.randn(2, 4).astype("float32")
    expected = [each.numpy() for each in run(x)]
    with tf.Graph().as_default(), tf.Session() as session:

        def dense(x, width):
            return tf.tanh(tf.matmul(x, tf.Variable(tf.zeros([int(x.shape[1]), width]))))

        trunk = dense(tf.constant(x), 8)
        outputs = [dense(dense(trunk, 8), width) for width in (1, 3)][::-1]
        tr.restore(session, tmp_path, pair_by="structure")
        assert agree(session.run(outputs), expected)


def test_one_network_over_another_in_the_same_session(session):
    x, outputs = given("x", 4), {}
    for scope, kit in (("online", Raw()), ("target", Slim())):
        with tf.variable_scope(scope):
            outputs[scope] = kit.dense(tf.tanh(kit.dense(x, 4)), 4)
    randomize(session)
    expected = evaluate(session, [outputs["online"]] * 2)
    tr.copy_variables(session, session, include="target", pair_by="structure")
    assert agree(evaluate(session, list(outputs.values())), expected)


@pytest.fixture
def rewritten(tmp_path, monkeypatch):
    """`old` is raw and `new` is slim's, with the same weights. Gives their outputs."""
    monkeypatch.chdir(tmp_path)
    expected = save_model(tmp_path / "old", lambda: models.two_heads(Raw()))
    with tf.Graph().as_default(), tf.Session() as session:
        outputs = models.two_heads(Slim(backwards=True))
        for name, output in zip(("policy", "value"), outputs):
            tf.identity(output, name)
        from_flags("--restore_from=old", "--restore_pair_by=structure").restore(session)
        assert agree(evaluate(session, outputs), expected)
        tf.train.Saver().save(session, str(tmp_path / "new"))
    return expected


def test_diff_and_import_take_it_too(rewritten):
    assert len(tr.diff("old", "new", pair_by="structure").same) == 10 and tr.diff("old", "new")
    assert main(["diff", "old", "new", "--pair_by=structure"]) == 0
    with tr.import_meta_graph("new.meta", checkpoint="old", pair_by="structure") as model:
        assert agree(evaluate(model.session, ["policy:0", "value:0"]), rewritten)


def test_the_plan_shows_each_pair_and_why(rewritten):
    plan = tr.plan_restore("old", "new.meta", pair_by="structure")
    assert tr.Plan.from_json(plan.to_json()) == plan
    assert all(f"{row.key} -> {row.name} ({row.why})" in str(plan) for row in plan.assignments)
    assert (
        "Variable_2 -> fully_connected_3/weights (matrix; follows fully_connected/weights, told "
        "from its like by its position)"
    ) in str(plan)


def test_a_mapping_file_repeats_the_pairs_without_a_graph(rewritten, tmp_path, capsys):
    plan = tr.plan_restore("old", "new.meta", pair_by="structure")
    command = ["plan", "old", "new.meta", "--pair_by=structure"]
    assert main([*command, "--write_mapping=pairs.csv"]) == 0
    assert (tmp_path / "pairs.csv").read_text() == plan.to_mapping()
    assert main([*command, "--write_mapping=pairs.csv"]) == 2
    assert main([*command, "--write_mapping=old.index", "--overwrite"]) == 2
    assert "--overwrite" in capsys.readouterr().err and not tr.check("old").findings
    assert main(["plan", "old", "new.meta", "--write_mapping=none.csv"]) == 1
    assert not (tmp_path / "none.csv").exists()
    (tmp_path / "old.meta").unlink()
    assert tr.plan_restore("old", "new.meta", rename_file="pairs.csv").origins == plan.origins


def test_a_mapping_holds_odd_names_and_one_source(tmp_path):
    names = {'a,"b': [1.0], "c d": [1.0, 2.0], "=e": [0.0] * 3, "f:0": [0.0] * 4}
    target = {f"v{len(value)}": value for value in names.values()}
    plan = tr.plan_restore(names, target, pair_by="order")
    (tmp_path / "pairs").write_text(plan.to_mapping())
    assert tr.plan_restore(names, target, rename_file=tmp_path / "pairs").origins == plan.origins
    both = tr.plan_restore([{"a": [1.0]}, {"b": [1.0]}], {"a": [1.0], "b": [1.0]})
    assert both.to_mapping(source=1) == "old,new\nb,b\n"
    with pytest.raises(tr.Error, match="source=0"):
        both.to_mapping()


def test_missing_variables_are_offered_the_structure_only_if_it_passes(rewritten, graph):
    models.two_heads(Keras())
    with pytest.raises(tr.PlanError, match="--restore_pair_by=structure"):
        tr.Restorer("old")
    Keras().dense(given("more", 9), 9)
    with pytest.raises(tr.PlanError) as caught:
        tr.Restorer("old")
    assert "pair_by" not in str(caught.value)


def dense_layers(numbers, seed):
    shapes = {f"dense_{n}".replace("_0", "") for n in numbers}
    leaves = {"kernel": (2, 2), "bias": (2,)}
    return stock.floats(seed, **{f"{s}__{k}": v for s in sorted(shapes) for k, v in leaves.items()})


@pytest.mark.parametrize("first", [2, 5, 8])
def test_shifted_numbers_pair_by_order(tmp_path, session, caplog, first):
    values = dense_layers(range(5), seed=1)
    source = stock.save(tmp_path / "m", values)
    for number in range(first, first + 5):
        stock.declare(dense_layers([number], seed=2))
    with pytest.raises(tr.PlanError, match="--restore_pair_by=order") as caught:
        tr.restore(session, source)
    assert "pair_by=structure" not in str(caught.value)
    plan = tr.restore(session, source, pair_by="order")
    assert "in the same order" in plan.notes[0] and not caplog.text
    assert [plan.origins[f"dense_{first + n}/bias"] for n in range(5)] == [
        name for name in values if name.endswith("bias")
    ]


def test_the_order_is_the_sources_own_unless_it_is_sorted(tmp_path):
    values = stock.floats(z=(2,), a10=(2,), a9=(2,))
    target = stock.floats(q=(2,), p=(2,), r=(2,))
    assert tr.plan_restore(values, target, pair_by="order").origins == dict(zip("qpr", values))
    plan = tr.plan_restore(stock.save(tmp_path / "m", values), target, pair_by="order")
    assert plan.origins == {"q": "a9", "p": "a10", "r": "z"}


def test_the_order_keeps_gamma_and_beta_apart_and_never_guesses(tmp_path):
    source = stock.save(tmp_path / "m", stock.floats(bn__beta=(2,), bn__gamma=(2,), z__gamma=(3,)))
    target = stock.floats(norm__offset=(2,), norm__scale=(2,), c=(3,), a=(3,))
    plan = tr.plan_restore(source, target, pair_by="order")
    assert plan.origins == {"norm/offset": "bn/beta", "norm/scale": "bn/gamma"}
    assert [(each.kind, each.names) for each in plan.problems] == [("ambiguous", ("a", "c"))]
    assert tr.plan_restore(source, target, pair_by="order", exclude="c").origins["a"] == "z/gamma"
