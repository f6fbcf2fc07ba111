from pathlib import Path

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.stock import TF1, assert_same, bits, declare, floats, live, save, tf
from tf1_restore.session.compat import internals

MANY = {f"layer_{n}__w": (40, 40) for n in range(20)}
SIZES = pytest.mark.parametrize("shapes", [{"a": (40, 40), "b": (3,)}, MANY], ids=["few", "many"])


def initialized(session):
    session.run(tf.global_variables_initializer())
    return live(session)


@SIZES
@pytest.mark.parametrize("source", ["v2", "v1", "brackets", "dict", "opened"])
def test_each_source_into_a_finalized_graph(tmp_path, session, either_kind, shapes, source):
    values = floats(**shapes)
    declare(values)
    (tmp_path / "r[1]").mkdir()
    path = save(tmp_path / ("r[1]/m" if source == "brackets" else "m"), values, source == "v1")
    session.graph.finalize()
    tr.restore(session, {"dict": values, "opened": tr.open_checkpoint(path)}.get(source, path))
    assert_same(live(session), values)


@pytest.mark.parametrize("copies", [1, 2])
def test_every_dtype(tmp_path, session, either_kind, copies):
    random = np.random.RandomState(0)
    kinds = [
        d for d in stock.DTYPES if d[0] != "q" and d not in ("uint32", "uint64") and "8_" not in d
    ]
    values = {
        f"{d}_{n}": stock.random_array(random, d, (3,) * n) for d in kinds for n in range(copies)
    }
    for name, value in values.items():
        dtype = name.rpartition("_")[0]
        tf.get_variable(name, dtype=dtype, initializer=tf.placeholder(dtype, value.shape))
    restorer = tr.Restorer(save(tmp_path / "m", values))
    restorer.restore(session)
    restorer.verify(session)
    assert_same(live(session), values)


def test_outside_the_graph_with_eager_mode_as_it_is(tmp_path):
    values = floats(a=(2,), b=(2,))
    graph, eager = tf.Graph(), tf.executing_eagerly()
    with graph.as_default():
        tf.Variable([0.0, 0.0], name="a")
        tf.get_variable("b", [2])
    restorer = tr.Restorer(save(tmp_path / "m", values), graph=graph, initialize_rest=True)
    first, second, saver = tf.Session(graph=graph), tf.Session(graph=graph), restorer.saver
    restorer.restore(first)
    restorer.verify(first)
    with graph.as_default():
        saver.restore(second, restorer.save_path)
        assert_same(live(first), values)
        assert_same(live(second), values)
    assert len(tr.select_variables(graph, exclude="a")) == 1
    assert tf.executing_eagerly() == eager and not tf.get_default_graph().get_operations()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("stored", [None, (0, [2, 7]), (1, [3])])
@pytest.mark.parametrize("wanted", [None, (4, 0), (2, 1)])
def test_any_repartitioning(tmp_path, session, either_kind, dtype, stored, wanted):
    value = floats(e=(10, 6))["e"].astype(dtype)
    prefix = save(tmp_path / "m", {"e": value}, slices=stored and {"e": stored})
    partitioner = wanted and tf.fixed_size_partitioner(*wanted)
    joined = tf.convert_to_tensor(
        tf.get_variable("e", [10, 6], tf.as_dtype(dtype), partitioner=partitioner)
    )
    restorer = tr.Restorer(prefix)
    assert restorer.restore(session).restored == ("e",)
    assert bits(session.run(joined)) == bits(value)
    initialized(session)
    try:
        restorer.saver.restore(session, prefix)
    except tr.Error as error:
        assert dtype == "float16" and "cannot repartition" in str(error)
    else:
        assert bits(session.run(joined)) == bits(value)


def test_the_saver_is_real_selective_and_built_on_first_use(tmp_path, session, either_kind):
    values = floats(old__w=(2,), head=(2,))
    declare(floats(new__w=(2,), head=(2,)))
    before, ops = initialized(session), len(session.graph.get_operations())
    restorer = tr.Restorer(save(tmp_path / "m", values), rename="old=new", exclude="head")
    assert len(session.graph.get_operations()) == ops
    assert type(restorer.saver) is tf.train.Saver and restorer.saver is restorer.saver
    restorer.saver.restore(session, restorer.save_path)
    assert_same(live(session), {**before, "new/w": values["old/w"]})


def test_what_a_saver_cannot_do_is_an_error_with_the_way_out(tmp_path, graph):
    values = floats(w=(2,))
    declare(values)
    (tmp_path / "r[1]").mkdir()
    cases = [
        (tr.Restorer(values), "not a TensorFlow checkpoint"),
        (tr.Restorer(save(tmp_path / "r[1]/m", values)), "glob"),
        (tr.Restorer(save(tmp_path / "d", {"w": np.zeros(2)}), cast=True), "cast"),
        (tr.Restorer(save(tmp_path / "m", values)), "finalized"),
    ]
    graph.finalize()
    for restorer, reason in cases:
        with pytest.raises(tr.Error, match=f"{reason}.*restorer.restore"):
            _ = restorer.saver


def test_a_wrong_shape_writes_nothing(tmp_path, session, either_kind):
    declare(floats(a=(2,), head=(5,)))
    before = initialized(session)
    with pytest.raises(tr.PlanError, match=r"\[5\] in the model, \[1001\] in the source") as caught:
        tr.restore(session, save(tmp_path / "m", floats(a=(2,), head=(1001,))))
    assert caught.value.plan.problems[0].names == ("head",)
    assert_same(live(session), before)


@SIZES
def test_a_damaged_last_tensor_writes_nothing(tmp_path, session, either_kind, shapes):
    values = floats(**shapes)
    declare(values)
    before, prefix = initialized(session), save(tmp_path / "m", values)
    data = Path(prefix + ".data-00000-of-00001")
    data.write_bytes(data.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(tr.CheckpointError, match=f"{list(values)[-1]} is damaged"):
        tr.restore(session, prefix)
    assert_same(live(session), before)


def test_a_cast_that_would_not_fit_writes_nothing(session, either_kind):
    declare({"a": np.zeros(1, "float16"), "b": np.zeros(1, "float16")})
    before = initialized(session)
    with pytest.raises(tr.Error, match="b holds 100000.0, which does not fit float16"):
        tr.restore(session, {"a": [1.0], "b": [1e5]}, cast=True)
    assert_same(live(session), before)
    tr.restore(session, {"a": [1.5], "b": [3]}, cast=True)
    assert_same(live(session), {"a": np.float16([1.5]), "b": np.float16([3])})


@SIZES
def test_a_variable_shares_memory_with_nothing(session, either_kind, shapes):
    from tf1_restore.storage.tensors.arrays import owned_copy

    # Aligned arrays are the ones that a resource variable adopts.
    values = {name: owned_copy(value, "float32") for name, value in floats(**shapes).items()}
    variables = declare(values)
    size = session.graph.as_graph_def().ByteSize()
    tr.restore(session, values)
    assert session.graph.as_graph_def().ByteSize() - size < 200 * len(values)  # no constants
    for value in values.values():
        value[...] = 0
    assert_same(live(session), floats(**shapes))
    session.run(variables[0].assign_add(tf.ones_like(variables[0])))
    assert not any(value.any() for value in values.values())


OPTIMIZERS = {
    "adam": lambda: tf.train.AdamOptimizer(),
    "named": lambda: tf.train.AdamOptimizer(name="mine"),
    "momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.9),
    "rmsprop": lambda: tf.train.RMSPropOptimizer(0.1, centered=True),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.1),
    "adagrad_da": lambda: tf.train.AdagradDAOptimizer(0.1, tf.train.get_global_step()),
    "adadelta": lambda: tf.train.AdadeltaOptimizer(),
    "ftrl": lambda: tf.train.FtrlOptimizer(0.1),
    "proximal": lambda: tf.train.ProximalAdagradOptimizer(0.1),
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_slots_and_the_step_stay_fresh(tmp_path, session, either_kind, optimizer):
    w = tf.get_variable("w", [3])
    tf.get_variable("bn/moving_mean", [3], trainable=False)
    step = tf.train.create_global_step()
    with tf.variable_scope("train"):
        OPTIMIZERS[optimizer]().minimize(tf.reduce_sum(w * w), step)
    fresh = initialized(session)
    stored = {name: value + np.array(90000, value.dtype) for name, value in fresh.items()}
    prefix = save(tmp_path / "m", stored)
    assert tr.restore(session, prefix).restored == ("w", "bn/moving_mean")
    assert_same(live(session), {**fresh, **{n: stored[n] for n in ("w", "bn/moving_mean")}})
    tr.restore(session, prefix, training_state=True)
    assert_same(live(session), stored)


@SIZES
@pytest.mark.parametrize("name", ["ExponentialMovingAverage", "avg"])
def test_shadows_start_equal_to_the_restored_weights(session, either_kind, shapes, name):
    values = floats(**shapes)
    weights = declare(values)
    averages = tf.train.ExponentialMovingAverage(0.5, name=name)
    with tf.variable_scope("train"):
        averages.apply(weights)
    tr.restore(session, values)
    session.run([weight.assign_add(tf.ones_like(weight)) for weight in weights])
    assert_same(session.run({w.op.name: averages.average(w) for w in weights}), values)


def test_variables_with_awkward_initializers(tmp_path, session, either_kind):
    shared, unfeedable = tf.zeros([2]), tf.constant([1.0, 2.0])
    tf.get_static_value(unfeedable)
    for name, initial in [("a", shared), ("b", shared), ("c", unfeedable), ("warm", shared)]:
        first = tf.get_variable(name, initializer=initial)
    tf.get_variable("derived", initializer=first * 2)
    tf.Variable(
        tf.zeros([1]),
        name="open",
        shape=tf.TensorShape(None),
        validate_shape=False,
        use_resource=either_kind,
    )
    tf.train.init_from_checkpoint(save(tmp_path / "other", floats(9, warm=(2,))), {"warm": "warm"})
    session.graph.finalize()
    values = floats(a=(2,), b=(2,), c=(2,), warm=(2,), derived=(2,), open=(4, 3))
    tr.restore(session, values)
    assert_same(live(session), values)


def test_a_variable_whose_initializer_cannot_be_fed(session):
    w = tf.Variable([0.0, 0.0], name="w", use_resource=False)
    proto = w.to_proto()
    proto.initializer_name = tf.no_op().name
    session.graph.get_collection_ref("variables")[:] = [tf.Variable.from_proto(proto)]
    restorer = tr.Restorer(floats(w=(2,)))
    session.graph.finalize()
    restorer.restore(session)
    assert_same(live(session), floats(w=(2,)))


def test_imported_variables(tmp_path, session, either_kind):
    declare(floats(a=(2,)))
    tf.get_variable("e", [4], partitioner=tf.fixed_size_partitioner(2))
    stock.save_graph(session, tmp_path / "m")
    expected = {f"copy/{name}": value for name, value in live(session).items()}
    with tf.Graph().as_default(), tf.Session() as other:
        tf.train.import_meta_graph(str(tmp_path / "m.meta"), import_scope="copy")
        tr.restore(other, tmp_path, rename="=copy")
        assert_same(live(other), expected)


def test_a_keras_model_and_its_optimizer(session):
    keras = tf.keras if tf.__version__ < "2.16" else pytest.importorskip("tf_keras")
    model = keras.Sequential([keras.layers.Dense(2, name="d", input_shape=(3,))])
    adam = keras.optimizers.Adam() if stock.TF1 else keras.optimizers.legacy.Adam()
    adam.get_updates(tf.reduce_sum(model.output), model.trainable_weights)
    values, x = floats(d__kernel=(3, 2), d__bias=(2,)), np.ones((1, 3), "float32")
    assert len(tr.restore(session, values, initialize_rest=True).skipped) >= 4
    np.testing.assert_allclose(model.predict(x), x @ values["d/kernel"] + values["d/bias"], 1e-5)


def test_an_object_based_checkpoint_matches_by_variable_name(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        tracked = tf.train.Checkpoint(
            x=tf.Variable([1.0], name="net/w"), y=tf.Variable([2.0], name="b")
        )
        session.run(tf.global_variables_initializer())
        tracked.save(str(tmp_path / "m"))
    with tf.Graph().as_default(), tf.Session() as session:
        declare(floats(model__w=(1,), other=(1,)))
        rename = {"net": "model", "y/.ATTRIBUTES/VARIABLE_VALUE": "other"}
        restorer = tr.Restorer(tmp_path, rename=rename)
        restorer.saver.restore(session, restorer.save_path)
        restorer.verify(session)
        assert_same(live(session), {"model/w": np.float32([1]), "other": np.float32([2])})


def test_verify_names_what_differs(session, either_kind):
    values = {"a": np.float32([np.nan]), "b": np.float32([1])}
    _, b = declare(values)
    restorer = tr.Restorer(values)
    with pytest.raises(tr.Error, match="2 variables are not initialized"):
        restorer.verify(session)
    restorer.restore(session)
    restorer.verify(session)
    session.run(b.initializer)
    with pytest.raises(tr.Error, match=r"1 variable differs from the source: b\."):
        restorer.verify(session)


@pytest.mark.parametrize("finalized", [False, True])
def test_initialize_rest_leaves_set_variables_alone(session, either_kind, finalized):
    w, kept = declare(floats(w=(2,), kept=(2,)))
    head = tf.get_variable("head", [2])
    tf.get_variable("twice", initializer=tf.convert_to_tensor(head) * 2 + w)
    kept.load([7, 7], session)
    if finalized:
        session.graph.finalize()
    tr.restore(session, {"w": np.float32([1, 2])}, include="w", initialize_rest=True)
    values = live(session)
    assert values["kept"].tolist() == [7, 7]
    np.testing.assert_allclose(values["twice"], values["head"] * 2 + [1, 2], 1e-6)


def test_misuse_is_explained(session):
    with pytest.raises(tr.PlanError, match="graph has no variables"):
        tr.restore(session, floats(w=(2,)))
    declare(floats(w=(2,)))
    with pytest.raises(tr.Error, match="latest_checkpoint"):
        tr.restore(session, None)
    with pytest.raises(tr.Error, match="Expected an open Session"):
        tr.restore("model.ckpt", session)
    with pytest.raises(tr.Error, match="graph=session.graph"):
        tr.Restorer(floats(w=(2,))).restore(tf.Session(graph=tf.Graph()))
    with pytest.raises(tr.Error, match="keys must be names"):
        tr.restore(session, {1: 2})


def test_select_variables(graph):
    declare(floats(net__body__w=(2,)))
    tf.get_variable("net/frozen", [1], trainable=False)
    head = tf.get_variable("net/logits/w", [4], partitioner=tf.fixed_size_partitioner(2))
    assert [v.name for v in tr.select_variables(include="logits")] == [v.name for v in head]
    assert len(tr.select_variables(graph, exclude="logits,frozen")) == 1
    assert len(tr.select_variables(exclude="logits", collection="variables")) == 2
    for options in ({"include": "logit5"}, {"exclude": "net"}):
        with pytest.raises(tr.PlanError):
            tr.select_variables(**options)


def test_slots_of_a_custom_named_optimizer_with_sparse_updates(graph, either_kind):
    rows = tf.gather(tf.get_variable("emb", [3, 2]), [0])
    tf.train.AdamOptimizer(name="opt").minimize(tf.reduce_sum(rows))
    assert tr.Restorer(floats(emb=(3, 2))).plan.restored == ("emb",)


def test_an_initializer_that_needs_a_feed_is_explained(session):
    tf.Variable(tf.placeholder(tf.float32, [3]), name="emb")
    declare(floats(w=(1,)))
    for options in ({"overlap": "emb"}, {"exclude": "emb", "initialize_rest": True}):
        with pytest.raises(tr.Error, match="must feed.*initialize that variable yourself"):
            tr.restore(session, floats(emb=(2,), w=(1,)), **options)


def test_a_lookup_table_is_resumed(tmp_path, session):
    from tensorflow.python.ops.lookup_ops import MutableHashTable

    declare(floats(w=(1,)))
    table = MutableHashTable(tf.string, tf.int64, -1, name="ids")
    session.run(table.insert(["a"], np.int64([1])))
    stock.save_graph(session, tmp_path / "m")
    with tf.Session() as other:
        tr.Restorer("gone", train_dir=tmp_path).restore(other)
        assert other.run(table.size()) == 1


@pytest.mark.skipif(TF1, reason="TensorFlow 1 does not check a run's targets before Grappler")
@pytest.mark.parametrize("fed", [False, True])
def test_our_runs_pass_grappler_by(session, fed):
    """Restores owe their speed to this. Grappler gives itself away by making log(1 + x) exact."""
    x = tf.Variable(1e-10)
    session.run(x.initializer)
    feeds = {tf.placeholder(tf.float32): np.array(1, "float32")} if fed else {}
    y = tf.add_n([tf.math.log(1.0 + x) * factor for factor in feeds or [1.0]])
    assert session.run(y, feeds) > 0
    assert internals.runner(session, list(feeds), (), [y])(*feeds.values()) == [0]
