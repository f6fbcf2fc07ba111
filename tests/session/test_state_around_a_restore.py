"""Tables, failures that come late, signals, and what a restore leaves behind."""

import gc
import os
import signal
import weakref

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import stock
from tests.support.stock import assert_same, declare, floats, live, save, save_graph, tf
from tf1_restore.session.restore import transfer
from tf1_restore.session.variables import assigning

VALUES = floats(w=(2,))


def static_table(initializer):
    return tf.identity(tf.lookup.StaticHashTable(initializer, -1).lookup(tf.constant(["b"])), "id")


@pytest.mark.parametrize("scope", [None, "teacher"])
@pytest.mark.parametrize("has_variables", [True, False])
def test_an_imported_static_table_is_filled(tmp_path, session, scope, has_variables):
    static_table(tf.lookup.KeyValueTensorInitializer(["a", "b"], [5, 7]))
    if has_variables:
        declare(VALUES)
        save_graph(session, tmp_path / "m")
    else:
        tf.train.export_meta_graph(str(tmp_path / "m.meta"))
    with tr.import_meta_graph(tmp_path / "m.meta", scope=scope) as model:
        assert model.session.run(model.tensor("id")) == [7]
        model.session.run(model.graph.get_collection("table_initializer"))  # still harmless


@pytest.mark.parametrize("trouble", ["vocabulary.txt", "WriteFile"])
def test_a_table_that_cannot_be_filled_is_logged(tmp_path, session, caplog, trouble):
    caplog.set_level("INFO", "tf1_restore")
    declare(VALUES)
    path = str(tmp_path / "vocabulary.txt")
    effects = [tf.io.write_file(path, "b")] if trouble == "WriteFile" else []
    with tf.control_dependencies(effects):
        name = tf.identity(path)
    static_table(tf.lookup.TextFileInitializer(name, tf.string, -2, tf.int64, -1))
    stored = save_graph(session, tmp_path / "m")
    with tr.import_meta_graph(tmp_path / "m") as model:
        assert np.array_equal(model.value("w"), stored["w"])
    assert "table stays empty" in caplog.text and trouble in caplog.text
    assert not os.path.exists(path)


def mutable_table(value_dtype=tf.int64):
    return tf.lookup.experimental.DenseHashTable(tf.string, value_dtype, -1, "", "$", name="t")


@pytest.fixture
def run_with_a_table(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        declare(VALUES)
        table = mutable_table()
        tf.identity(table.lookup(tf.constant(["a"])), "id")
        session.run(table.insert(["a"], tf.constant([7], tf.int64)))
        save_graph(session, tmp_path / "m-1")
    return tmp_path


@pytest.mark.parametrize("when", ["open", "finalized", "imported", "table comes later"])
def test_a_resume_fills_tables(run_with_a_table, session, when):
    if when == "imported":
        tf.train.import_meta_graph(str(run_with_a_table / "m-1.meta"))
    else:
        declare(VALUES)
        early = tr.Restorer("gone", train_dir=run_with_a_table)
        tf.identity(mutable_table().lookup(tf.constant(["a"])), "id")
    if when == "finalized":
        tf.train.Scaffold().finalize()
    late = when == "table comes later"
    restorer = early if late else tr.Restorer("gone", train_dir=run_with_a_table)
    assert restorer.restore(session).unused == () and session.run("id:0") == [7]


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        ("absent", "missing.*\\s+t-keys"),
        ("dtype", "t-values: float32.*int64"),
        ("no op", "before the graph is"),
    ],
)
def test_a_table_that_cannot_be_resumed_is_a_problem(run_with_a_table, graph, trouble, message):
    declare(VALUES)
    mutable_table(tf.float32 if trouble == "dtype" else tf.int64)
    if trouble == "absent":
        save(run_with_a_table / "m-1", VALUES)
    if trouble == "no op":
        graph.finalize()
    with pytest.raises(tr.PlanError, match=message):
        tr.Restorer("gone", train_dir=run_with_a_table)


def test_a_damaged_table_changes_no_variable(run_with_a_table, session):
    declare(VALUES)
    mutable_table()
    session.run(tf.global_variables_initializer())
    before, data = live(session), run_with_a_table / "m-1.data-00000-of-00001"
    data.write_bytes(b"\x7f" + data.read_bytes()[1:])
    with pytest.raises(tr.CheckpointError, match="t-keys is damaged"):
        tr.Restorer("gone", train_dir=run_with_a_table).restore(session)
    assert_same(live(session), before)


@pytest.mark.parametrize("way", ["initialize_rest", "scaffold"])
@pytest.mark.parametrize("cause", ["placeholder", "absent"])
def test_a_failed_initializer_says_that_the_restore_has_happened(session, way, cause):
    declare(VALUES)
    unfed = tf.placeholder(tf.string, [])
    tf.Variable(unfed if cause == "placeholder" else tf.io.read_file("absent"), name="head")
    restorer = tr.Restorer(VALUES, exclude="head", initialize_rest=True)
    with pytest.raises(tr.Error, match=f"already changed.* no value: head\\. .*{cause}"):
        if way == "scaffold":
            tf.train.MonitoredTrainingSession(scaffold=restorer.scaffold())
        restorer.restore(session)


def test_a_graph_that_was_imported_alone_can_be_restored_later(tmp_path, session):
    declare(VALUES)
    stored = save_graph(session, tmp_path / "m")
    with tr.import_meta_graph(tmp_path / "m", restore=False) as model:
        with pytest.raises(tr.Error, match="not initialized"):
            model.value("w")
        assert model.restore(model.session).restored == ("w",)
        assert np.array_equal(model.value("w"), stored["w"])
    (tmp_path / "m.index").unlink()
    model = tr.import_meta_graph(tmp_path / "m.meta", restore=False)
    with model, pytest.raises(tr.CheckpointError, match="m.index is missing"):
        model.restore(model.session)


@pytest.mark.parametrize("way", ["restore", "verify", "copy", "import"])
def test_a_dropped_session_is_freed_at_once(tmp_path, graph, either_kind, way, capfd):
    declare(VALUES)
    tf.get_variable("rest", [1])
    first, second = tf.Session(), tf.Session()
    stored = save_graph(first, tmp_path / "m")
    gc.disable()
    try:
        if way == "copy":
            tr.copy_variables(first, second)
        elif way == "import":
            second = tr.import_meta_graph(tmp_path / "m").session
        else:
            tr.restore(second, tmp_path / "m", exclude="rest", initialize_rest=True)
        if way == "verify":
            tr.Restorer(stored, exclude="rest").verify(second)
        watched = [weakref.ref(first), weakref.ref(second)]
        del first, second
        assert [each() for each in watched] == [None, None]
    finally:
        gc.enable()
    assert "Exception ignored" not in capfd.readouterr().err


def test_no_variables_is_named_as_the_cause(session):
    declare(VALUES)
    for empty in ([], {}, iter(())):
        with pytest.raises(tr.Error, match="`variables` is empty"):
            tr.restore(session, VALUES, variables=empty)


@pytest.mark.parametrize("source_kind", ["session", "file"])
def test_ctrl_c_waits_until_every_variable_is_set(tmp_path, graph, monkeypatch, source_kind):
    values = floats(**{f"v{n}": (8,) for n in range(6)})
    declare(values, use_resource=False)
    source, target = tf.Session(), tf.Session()
    tr.restore(source, values)
    # Batches of one variable, and a real signal as each is handed to TensorFlow.
    monkeypatch.setattr(transfer, "_BATCH_BYTES", 1)
    monkeypatch.setattr(assigning, "_MIN_BATCH_BYTES", 1)
    feedable = assigning.feedable

    def interrupting(raw, dtype):
        os.kill(os.getpid(), signal.SIGINT)
        return feedable(raw, dtype)

    monkeypatch.setattr(assigning, "feedable", interrupting)
    with pytest.raises(KeyboardInterrupt):
        tr.restore(target, source if source_kind == "session" else save(tmp_path / "m", values))
    assert_same(stock.live(target), values)


def test_a_list_of_the_trainable_variables_is_refused_for_what_it_leaves(session):
    values = floats(bn__gamma=(2,), bn__moving_mean=(2,))
    tf.train.ExponentialMovingAverage(0.9).apply([tf.get_variable("bn/gamma", [2])])
    tf.get_variable("bn/moving_mean", [2], trainable=False)
    with pytest.raises(tr.PlanError) as raised:
        tr.restore(session, values, variables=tf.trainable_variables())
    assert [each.names for each in raised.value.plan.problems] == [
        ("bn/moving_mean",),
        ("bn/gamma/ExponentialMovingAverage",),
    ]


def test_a_scaffold_creates_shared_resources(graph):
    from tensorflow.python.ops import resources

    declare(VALUES)
    shared = tf.Variable(7, collections=[], use_resource=True)
    resources.register_resource(shared.handle, shared.initializer, shared.is_initialized())
    with tf.train.MonitoredTrainingSession(scaffold=tr.Restorer(VALUES).scaffold()) as session:
        assert session.run(shared) == 7


def test_an_array_is_copied_for_feeding_only_if_it_is_not_contiguous():
    raw = np.zeros((2, 3), "float32")
    assert np.shares_memory(assigning.feedable(raw, tf.float32), raw)
    assert assigning.feedable(raw.T, tf.float32).flags.c_contiguous
