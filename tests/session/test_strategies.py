"""Under `tf.distribute`, every replica ends with what a stock Saver gives it."""

import contextlib
import functools

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.stock import assert_same, save, tf
from tests.support.strategies import (
    BACKBONE,
    STORED,
    build,
    central_storage,
    config,
    every_replica,
    mirrored,
    model,
)
from tf1_restore import slim

STRATEGIES = {
    "mirrored": mirrored,
    "three replicas": functools.partial(mirrored, 3),
    "central storage": central_storage,
}


@pytest.fixture
def source(tmp_path):
    return save(tmp_path / "pretrained", STORED)


@pytest.fixture(params=STRATEGIES)
def make_strategy(request):
    return STRATEGIES[request.param]


def backbone():
    return [v for v in tf.global_variables() if v.name.startswith("net/")]


def by_a_saver(make_strategy, prefix):
    with tf.Graph().as_default(), tf.Session(config=config()) as session:
        strategy = make_strategy()
        build(strategy)
        with strategy.scope():
            tf.train.Saver(backbone()).restore(session, prefix)
        return every_replica(session, "net/")


def new_session():
    return tf.Session(config=config())


def one_call(source):
    session = new_session()
    session.graph.finalize()
    tr.restore(session, source, include="net", initialize_rest=True)
    return session


def scaffold(source):
    restorer = tr.Restorer(source, exclude="logits")
    return tf.train.MonitoredTrainingSession(scaffold=restorer.scaffold(), config=config())


def init_fn(source):
    ours = tf.train.Scaffold(init_fn=tr.Restorer(source, exclude="logits").init_fn)
    return tf.train.MonitoredTrainingSession(scaffold=ours, config=config())


def initialized():
    session = new_session()
    session.run(tf.global_variables_initializer())
    return session


def selective_saver(source):
    restorer, session = tr.Restorer(source, include="net"), initialized()
    restorer.saver.restore(session, restorer.save_path)
    return session


def slim_function(source):
    session = initialized()
    slim.assign_from_checkpoint_fn(source, slim.get_variables_to_restore(["net"]))(session)
    return session


def slim_op(source):
    session = initialized()
    session.run(*slim.assign_from_checkpoint(source, backbone()))
    return session


def slim_values(source):
    session = initialized()
    assert slim.get_unique_variable("net/seen").name == "net/seen:0"
    slim.assign_from_values_fn({name: STORED[name] for name in BACKBONE})(session)
    return session


def copied(source):
    session = new_session()
    with tf.Graph().as_default(), tf.Session() as plain:
        tf.train.Saver(stock.declare(STORED)).restore(plain, source)
        tr.copy_variables(plain, session, exclude="logits", initialize_rest=True)
    return session


WAYS = [one_call, scaffold, init_fn, selective_saver, copied, slim_function, slim_op, slim_values]


@pytest.mark.parametrize("inside", [False, True], ids=["outside the scope", "inside"])
def test_every_replica_gets_what_a_saver_gives_it(source, make_strategy, inside):
    expected = by_a_saver(make_strategy, source)
    for way in WAYS:
        with tf.Graph().as_default(), contextlib.ExitStack() as stack:
            strategy = make_strategy()
            train = build(strategy)
            if inside:
                stack.enter_context(strategy.scope())
            session = way(source)
            stack.callback(session.close)
            assert_same(every_replica(session, "net/"), expected)
            restorer = tr.Restorer(source, include="net")
            assert sorted(restorer.plan.restored) == sorted(BACKBONE)
            restorer.verify(session)
            session.run(train)
            heads = [v for n, v in every_replica(session, "logits").items() if "Momentum" not in n]
            assert all(np.array_equal(heads[0], head) for head in heads), way.__name__


@pytest.mark.parametrize("name", BACKBONE)
def test_verify_covers_every_replica(source, graph, name):
    build(mirrored())
    restorer, session = tr.Restorer(source, include="net"), new_session()
    restorer.restore(session)
    session.run(graph.get_operation_by_name(f"{name}/replica_1/Assign"))
    with pytest.raises(tr.Error, match=f"1 variable differs from the source: {name}\\."):
        restorer.verify(session)


def diverged(strategy):
    """A session whose ON_READ replicas differ, as they do in training."""
    build(strategy)
    session = initialized()
    for name in ("net/moving_mean", "net/seen", "net/first"):
        session.run(f"{name}/replica_1/Assign")
    return session


def test_a_distributed_session_as_a_source_gives_what_a_saver_stores(tmp_path, graph):
    strategy = mirrored()
    session = diverged(strategy)
    with strategy.scope():
        stored = stock.load(tf.train.Saver(backbone()).save(session, str(tmp_path / "m")))
    with tf.Graph().as_default(), tf.Session() as plain:
        stock.declare(stored)
        tr.copy_variables(session, plain)
        assert_same(stock.live(plain), stored)


def test_an_overlap_gives_all_replicas_the_same_fresh_values(graph):
    build(mirrored())
    session, source = new_session(), {"net/w": STORED["net/w"][:2]}
    restorer = tr.Restorer(source, include="net/w", overlap="net/w")
    restorer.restore(session)
    restorer.verify(session)
    first, second = every_replica(session, "net/w").values()
    assert np.array_equal(first, second) and np.array_equal(first[:2], source["net/w"])


def test_selected_variables_can_be_trained(graph):
    strategy = mirrored()
    build(strategy)
    (head,) = tr.select_variables(include="logits")
    assert len(strategy.experimental_local_results(head)) == 2


@pytest.fixture
def saved_under_a_strategy(tmp_path):
    """The prefix, and each replica's value after the stock importer's own restore."""
    with tf.Graph().as_default():
        strategy = mirrored()
        session = diverged(strategy)
        with strategy.scope():
            variables = {v.name: v for v in backbone()}
            tf.add_n([variables["net/seen:0"], variables["net/moving_mean:0"]], name="y")
            prefix = tf.train.Saver().save(session, str(tmp_path / "m"))
    with tf.Graph().as_default(), new_session() as session:
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        return prefix, every_replica(session), session.run("y:0")


def test_an_imported_graph_has_one_entry_for_each_variable(saved_under_a_strategy):
    prefix, expected, _ = saved_under_a_strategy
    with tr.import_meta_graph(prefix) as imported:
        assert_same(every_replica(imported.session), expected)
        assert_same({n: imported.value(n) for n in imported.plan.restored}, stock.load(prefix))
    with tr.import_meta_graph(prefix, training_ops=False) as imported:
        without_slots = {name: value for name, value in expected.items() if "Momentum" not in name}
        assert_same(every_replica(imported.session), without_slots)
    with tf.Graph().as_default(), new_session() as session:
        tf.train.import_meta_graph(f"{prefix}.meta")
        tr.restore(session, prefix, training_state=True)
        assert_same(every_replica(session), expected)


def test_a_distributed_graph_is_renamed_with_its_replicas(saved_under_a_strategy, tmp_path):
    prefix, expected, _ = saved_under_a_strategy
    tr.rename(prefix, tmp_path / "new/m", "net/", "body/")
    with tr.import_meta_graph(tmp_path / "new/m") as imported:
        renamed = {name.replace("net/", "body/"): value for name, value in expected.items()}
        assert_same(every_replica(imported.session), renamed)


def test_a_distributed_graph_freezes(saved_under_a_strategy):
    prefix, _, y = saved_under_a_strategy
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tr.freeze(prefix, outputs="y").graph_def, name="")
        assert np.array_equal(session.run("y:0"), y)


def test_a_variable_that_is_only_named_like_a_replica_is_its_own(session):
    values = {"w": np.float32([1]), "w/replica_1": np.float32([2])}
    stock.declare(values, use_resource=True)
    tr.restore(session, values)
    assert_same(stock.live(session), values)


@pytest.mark.parametrize("make", [mirrored, central_storage])
def test_an_estimator_starts_from_the_source_and_resumes(tmp_path, source, graph, make):
    if tf.__version__ >= "2.16":
        pytest.skip("Estimator ends at TensorFlow 2.15")

    def model_fn(features, mode):
        loss, train = model()
        ours = tr.Restorer(source, exclude="logits", train_dir=tmp_path / "run").scaffold()
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train, scaffold=ours)

    for steps in (2, 4):
        settings = tf.estimator.RunConfig(train_distribute=make(), session_config=config())
        estimator = tf.estimator.Estimator(model_fn, str(tmp_path / "run"), settings)
        estimator.train(lambda: tf.data.Dataset.range(99).batch(2), max_steps=steps)
    for step in (0, 4):
        stored = stock.load(tmp_path / f"run/model.ckpt-{step}")
        assert_same({n: stored[n] for n in BACKBONE}, {n: STORED[n] for n in BACKBONE})
