"""What fine-tuning changes is tolerated. What cannot be told is a problem, never a guess."""

import re

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import models, stock
from tests.support.models import Keras, Raw, Slim, agree, evaluate, given, save_model
from tests.support.stock import tf


@pytest.fixture
def source(tmp_path):
    return tmp_path / "m"


def restore(session, source, **options):
    return tr.restore(session, source, pair_by="structure", initialize_rest=True, **options)


def backbone(kit, x, activation=tf.nn.relu, pool=tf.nn.max_pool):
    with tf.variable_scope("backbone"):
        for _ in range(3):
            x = activation(kit.batch_norm(kit.conv(x, 4)))
        return models.pooled(pool(x, 2, 2, "SAME"))


def classifier(kit, widths=(3,), channels=3, **changes):
    x = features = backbone(kit, given("x", 8, 8, channels), **changes)
    with tf.variable_scope("head"):
        for width in widths:
            x = kit.dense(x, width)
    return [features, x]


@pytest.mark.parametrize("widths", [(5,), (4, 5), (7, 7)])
@pytest.mark.parametrize(
    "options", [{"exclude": "head"}, {"include": "backbone"}, {"on_missing": "skip"}], ids=str
)
def test_a_new_head(source, session, widths, options):
    expected = save_model(source, lambda: classifier(Raw()), optimizer=True)
    outputs = classifier(Slim(), widths)
    plan = restore(session, source, **options)
    assert agree(evaluate(session, outputs[:1]), expected)
    assert not [name for name in plan.restored if name.startswith("head")]


def test_a_head_of_another_size_is_a_mismatch_that_a_rule_can_mend(source, session):
    save_model(source, lambda: classifier(Raw()))
    classifier(Slim(), (5,), channels=1)
    with pytest.raises(tr.PlanError, match=r"\[4, 5\] in the model, \[4, 3\] in the source"):
        restore(session, source)
    plan = restore(session, source, on_mismatch="skip")
    assert {name.rpartition("/")[0] for name in plan.skipped} == {
        "backbone/Conv",
        "head/fully_connected",
    }
    assert not restore(session, source, overlap="head", input_channels="backbone/Conv").skipped


def test_a_square_matrix_that_is_used_the_other_way_round_needs_a_transpose(source, session):
    def build(transposed):
        x = Raw().dense(given("x", 3), 4)
        return [tf.matmul(x, tf.get_variable("w", [4, 4]), transpose_b=transposed)]

    expected, outputs = save_model(source, lambda: build(False)), build(True)
    with pytest.raises(tr.PlanError, match="w: its layer differs"):
        restore(session, source)
    restore(session, source, transpose="w")
    assert agree(evaluate(session, outputs), expected)


def test_other_activations_pooling_and_scaling_change_no_pair(source):
    save_model(source, lambda: classifier(Raw()))
    pairs = []
    for changes in ({}, {"activation": tf.nn.elu, "pool": tf.nn.avg_pool}):
        with tf.Graph().as_default():
            x = given("x", 16, 16, 3)
            backbone(
                Slim(),
                tf.pad(x / 255 - 0.5, [[1, 1]] * 4)[:, :, :, 1:4] if changes else x,
                **changes,
            )
            pairs.append(tr.Restorer(source, pair_by="structure").plan.origins)
    assert pairs[0] == pairs[1] and len(pairs[0]) == 18


@pytest.mark.parametrize("options", [{"include": "backbone"}, {"exclude": "stem,neck"}], ids=str)
def test_a_backbone_inside_a_larger_model(source, session, options):
    """The new layers have the shape of the backbone's own."""
    expected = save_model(source, lambda: [backbone(Raw(), given("x", 8, 8, 4))])
    kit = Slim()
    with tf.variable_scope("stem"):
        stem = kit.conv(given("raw", 8, 8, 4), 4)
    features = backbone(kit, stem)
    with tf.variable_scope("neck"):
        kit.batch_norm(kit.conv(features[:, None, None], 4))
    restore(session, source, **options)
    images = np.random.RandomState(ord("x")).uniform(0, 9, [2, 8, 8, 4]) / 9
    assert agree([session.run(features, {stem: images})], expected)


def twins(kit, scope):
    with tf.variable_scope(scope):
        x = given("x", 4)
        towers = [lambda: kit.dense(tf.tanh(kit.dense(x, 4)), 4)] * 2
        return kit.each(*towers)


def offered_renames(error):
    return re.findall(r"--restore_rename=(\S+)", str(error))


def test_twins_are_a_problem_that_one_rename_settles(source, session):
    expected = save_model(source, lambda: twins(Raw(), "old"))
    outputs = twins(Slim(backwards=True), "new")
    with pytest.raises(tr.PlanError) as caught:
        restore(session, source, on_missing="skip")
    (problem,) = caught.value.plan.problems
    assert problem.kind == "ambiguous" and len(problem.names) == 8
    first, second = offered_renames(caught.value)
    assert (first, second) == (
        "/old/Variable=new/fully_connected/weights",
        "/old/Variable_4=new/fully_connected/weights",
    )
    for rename, order in ((first, -1), (second, 1)):
        restore(session, source, rename=rename)
        assert agree(evaluate(session, outputs)[::order], expected)


def test_the_same_automatic_names_do_not_settle_twins(source, session):
    save_model(source, lambda: twins(Raw(), "net"))
    twins(Raw(), "net")
    with pytest.raises(tr.PlanError, match="cannot tell") as caught:
        restore(session, source)
    assert all(restore(session, source, rename=each) for each in offered_renames(caught.value))


def test_names_that_people_chose_settle_twins(source, session):
    def build(scope, order):
        x = given("x", 4)
        made = {name: tf.get_variable(f"{scope}/{name}", [4, 4]) for name in order}
        return [tf.matmul(x, made[name]) for name in sorted(made)]

    expected = save_model(source, lambda: build("old", ["w_left", "w_right"]))
    outputs = build("new", ["w_right", "w_left"])
    assert "the last segment of its name" in str(restore(session, source))
    assert agree(evaluate(session, outputs), expected)


def stack(depth):
    x = Raw().dense(given("x", 3), 4)
    hidden = []
    for _ in range(depth):
        x = tf.tanh(Raw().dense(x, 4))
        hidden.append(x)
    return [*hidden, Raw().dense(x, 2)]


def test_a_shorter_run_of_equal_layers_is_not_guessed_at(source, session):
    expected, outputs = save_model(source, lambda: stack(4)), stack(2)
    with pytest.raises(tr.PlanError, match="cannot tell") as caught:
        restore(session, source)
    restore(session, source, rename=offered_renames(caught.value)[0])
    assert agree(evaluate(session, outputs[:2]), expected[:2])


def test_a_target_network_is_told_by_the_ops_that_copy_to_it(source, session):
    def build():
        _, online = twins(Raw(), "old")
        variables = tf.trainable_variables()
        tf.group([t.assign(o) for t, o in zip(variables[:4], variables[4:])])
        return [online]

    expected = save_model(source, build)
    outputs = [Keras().dense(tf.tanh(Keras().dense(given("old/x", 4), 4)), 4)]
    restore(session, source)
    assert agree(evaluate(session, outputs), expected)


@pytest.mark.parametrize("ema", [False, True])
def test_slots_and_shadows_follow_their_weight(source, session, ema):
    def build(kit):
        outputs = models.two_heads(kit)
        tf.train.AdamOptimizer().minimize(tf.add_n(list(map(tf.reduce_sum, outputs))))
        tf.train.ExponentialMovingAverage(0.9).apply(tf.trainable_variables())
        return outputs

    save_model(source, lambda: build(Raw()))
    build(Raw(backwards=True))
    plan, stored = restore(session, source, training_state=True, ema=ema), stock.load(source)
    live = stock.live(session)
    for new, old in (("Variable_2", "Variable_6"), ("Variable_6", "Variable_2")):
        assert plan.origins[new] == old + "/ExponentialMovingAverage" * ema
        for suffix in ("/Adam", "/Adam_1", "/ExponentialMovingAverage"):
            assert np.array_equal(live[new + suffix], stored[old + suffix])


def test_without_a_graph_the_problem_offers_the_order(source, session):
    save_model(source, lambda: models.chain(Raw()))
    models.chain(Keras())
    source.with_suffix(".meta").unlink()
    with pytest.raises(tr.PlanError) as caught:
        restore(session, source)
    (problem,) = caught.value.plan.problems
    assert "m.meta" in problem.message and "--restore_pair_by=order" in problem.fix
