"""All of a model's state is restored or refused, and what only steers training is not."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.quiet import warnings_in
from tests.support.stock import TF1, assert_same, declare, floats, live, save, save_graph, tf

VALUES = floats(body__w=(2,), neck__w=(2,), head__w=(2, 3), head__b=(3,), out__b=(3,))


@pytest.mark.parametrize("way", ["restore", "saver", "scaffold"])
def test_variables_that_are_made_after_the_restorer(tmp_path, graph, caplog, way):
    source = save(tmp_path / "m", VALUES)
    tf.get_variable("body/w", [2])
    restorer = tr.Restorer(source)
    scaffold = restorer.scaffold()
    tf.get_variable("neck/w", [2])
    for name, shape in {"head/w": [5, 3], "head/b": [3], "new/w": [2]}.items():
        tf.get_variable(name, shape, initializer=tf.zeros_initializer())
    if way == "scaffold":
        session = tf.train.ChiefSessionCreator(scaffold).create_session()
    else:
        session = tf.Session()
        session.run(tf.global_variables_initializer())
        restorer.restore(session) if way == "restore" else restorer.saver.restore(session, source)
    fresh = {"head/w": (5, 3), "head/b": 3, "new/w": 2}
    expected = {name: np.zeros(shape, "float32") for name, shape in fresh.items()}
    assert_same(live(session), {**expected, **{n: VALUES[n] for n in ("body/w", "neck/w")}})
    assert not warnings_in(caplog)


def table(scope):
    from tensorflow.python.ops.lookup_ops import DenseHashTable

    made = DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, 8, f"{scope}/ids")
    tf.get_variable("w", [2])
    return made, made.lookup(tf.constant([7], tf.int64))


@pytest.mark.parametrize("feeds_a_layer", [False, True])
def test_a_model_with_a_table_is_compared_and_recorded(tmp_path, feeds_a_layer):
    def build():
        made, lookup = table("old")
        x = tf.placeholder(tf.float32, [None, 3], name="x")
        tf.tanh((x + lookup if feeds_a_layer else x) @ tf.get_variable("kernel", [3, 2]))
        return made, lookup

    source, record = tmp_path / "m", tmp_path / "restore.json"
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(build()[0].insert(tf.constant([7], tf.int64), [0.5]))
        save_graph(session, source)
    with tf.Graph().as_default(), tf.Session() as session:
        lookup = build()[1]
        if feeds_a_layer:  # a comparison never runs a table
            with pytest.raises(tr.Error, match="could not be shown"):
                tr.restore(session, source, compare=True)
        tr.restore(session, source, compare=not feeds_a_layer, record=record)
        assert session.run(lookup) == [0.5]
        saved = tf.train.Saver().save(session, str(tmp_path / "later"))
    assert not tr.diff(record, saved).changed


@pytest.mark.parametrize(
    ("scope", "options", "found"),
    [("old", {}, 5), ("new", {"rename": "old=new"}, 5), ("old", {"exclude": "old"}, 0)],
)
def test_a_mutable_table(tmp_path, caplog, scope, options, found):
    with tf.Graph().as_default(), tf.Session() as first:
        first.run(table("old")[0].insert(tf.constant([7], tf.int64), [5.0]))
        save_graph(first, tmp_path / "m")
        with tf.Graph().as_default(), tf.Session() as session:
            lookup = table(scope)[1]
            tr.restore(session, tmp_path / "m", **options)
            assert session.run(lookup) == [found] and not warnings_in(caplog)
            if found:
                with pytest.raises(tr.Error, match="lookup table"):
                    tr.Restorer(tmp_path / "m", **options).saver  # noqa: B018
                with pytest.raises(tr.PlanError, match="ids-keys"):
                    tr.copy_variables(first, session)


def test_a_list_that_leaves_moving_averages_behind(tmp_path, graph):
    source, average = save(tmp_path / "m", VALUES), tf.train.ExponentialMovingAverage(0.9)
    weights = declare({"body/w": VALUES["body/w"]})
    average.apply(weights)
    with pytest.raises(tr.PlanError, match="leaves out 1 moving average"):
        tr.Restorer(source, variables=weights)
    for said in ({"roles": "weight"}, {"exclude": "ExponentialMovingAverage"}):
        assert not tr.Restorer(source, variables=weights, **said).plan.warnings
    averages = {"body/w/ExponentialMovingAverage": VALUES["body/w"]}
    assert not tr.Restorer(averages, variables=average.variables_to_restore()).plan.warnings


def trainer(rate, mode, trainable):
    """No name says what a variable is for."""
    x = tf.placeholder(tf.float32, [None, 2])
    y = x @ tf.get_variable("w", [2, 2]) / tf.Variable(rate, False, name="heat")
    y = tf.cond(tf.Variable(mode, False, name="a"), lambda: y * 2, lambda: y)
    optimizer = tf.train.MomentumOptimizer(0.5 * tf.Variable(rate, trainable, name="b"), 0.9)
    (weight,) = tf.trainable_variables("w")
    total = tf.Variable(tf.zeros([2, 2]), False, name="c")
    total.assign_add(tf.gradients(tf.reduce_sum(y), weight)[0])
    optimizer.apply_gradients([(tf.clip_by_norm(total / 4, 1.0), weight)])


@pytest.mark.parametrize("trainable", [False, True])
def test_what_only_steers_training_is_training_state(tmp_path, session, either_kind, trainable):
    with tf.Graph().as_default(), tf.Session() as first:
        trainer(1e-7, False, trainable)
        saved = save_graph(first, tmp_path / "m")
    trainer(0.1, True, trainable)
    older = {name: value for name, value in saved.items() if name != "c"}
    assert tr.restore(session, older, initialize_rest=True).restored == ("w", "heat")
    assert (live(session)["a"], live(session)["b"]) == (True, np.float32(0.1))
    assert tr.plan_restore(older, tmp_path / "m.meta").restored == ("w", "heat")
    assert len(tr.restore(session, tmp_path / "m", training_state=True).restored) == len(saved)


def test_a_tally_that_was_left_trainable_is_training_state(graph, either_kind):
    loss = tf.reduce_sum(tf.placeholder(tf.float32, [1, 2]) @ tf.get_variable("w", [2, 2]))
    total, count = tf.Variable(0.0), tf.Variable(0.0)
    total.assign_add(loss), count.assign_add(1.0), total / count
    assert tr.Restorer(floats(w=(2, 2))).plan.restored == ("w",)


def test_names_alone_show_it_before_there_is_an_optimizer(session):
    values = {"w": np.ones(2, "f"), "learning_rate": np.float32(1), "is_training": np.array(True)}
    declare({**values, "inner_lr": np.float32(1)})
    assert tr.Restorer({**values, "inner_lr": np.float32(1)}).plan.restored == ("w", "inner_lr")


def test_a_flag_that_the_model_sets_itself_is_restored(session):
    done = tf.get_variable("done", initializer=False, trainable=False, use_resource=True)
    tf.cond(done, lambda: tf.constant(True), lambda: tf.identity(tf.assign(done, True)))
    assert tr.Restorer({"done": np.array(True)}).plan.restored == ("done",)


@pytest.mark.skipif(TF1, reason="TensorFlow 1 starts in graph mode")
@pytest.mark.parametrize("options", [{}, {"include": "body", "exclude": "head"}])
def test_a_model_that_was_built_eagerly_is_told_so(options):
    tf.get_variable("eager/w", [2])
    with pytest.raises(tr.PlanError, match="eager mode") as raised:
        tr.Restorer(VALUES, **options)
    assert len(raised.value.plan.problems) == 1


def test_a_trained_scalar_is_a_weight_whatever_its_name(graph):
    y = (
        tf.placeholder(tf.float32, [1, 2])
        * tf.get_variable("lr", [])
        @ tf.get_variable("w", [2, 2])
    )
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(y))
    assert tr.Restorer(floats(lr=(), w=(2, 2))).plan.restored == ("lr", "w")


def test_a_momentum_that_is_written_by_hand_is_training_state(graph, either_kind):
    weight, shadow, velocity = (tf.get_variable(n, [2], trainable=n == "w") for n in "wsv")
    new = 0.9 * velocity + tf.gradients(tf.reduce_sum(weight**2), weight)[0]
    velocity.assign(new), weight.assign_sub(0.1 * new)
    shadow.assign(0.9 * shadow + 0.1 * weight), weight.assign(shadow)
    assert tr.Restorer(floats(w=(2,), s=(2,))).plan.restored == ("w", "s")


def test_a_list_that_leaves_a_frozen_layer_behind(graph):
    values = floats(input__mean=(2,), body__w=(2, 2), head__w=(2, 2))
    x = tf.placeholder(tf.float32, [1, 2]) - tf.get_variable("input/mean", [2], trainable=False)
    x @ tf.get_variable("body/w", [2, 2]) @ tf.get_variable("head/w", [2, 2])
    with pytest.raises(tr.PlanError, match="leaves out 1 statistic.*input/mean"):
        tr.Restorer(values, variables=tf.trainable_variables())
    assert not tr.Restorer(
        values, variables=tf.trainable_variables(), exclude="input"
    ).plan.warnings
    assert not tr.Restorer(values, variables=tf.trainable_variables("head")).plan.warnings
