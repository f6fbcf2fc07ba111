import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, declare, floats, live, tf
from tf1_restore.session.restore import transfer

VALUES = floats(**{f"net__layer_{n}__w": (4, 4) for n in range(20)})


@pytest.fixture
def source():
    with tf.Graph().as_default():
        declare(VALUES)
        tf.constant([3.0, 4.0], name="constant")
        session = tf.Session()
    tr.restore(session, VALUES)
    yield session
    session.close()


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(transfer, "_BATCH_BYTES", 200)


def test_repeated_copies_add_no_ops(source, session, either_kind, small_batches):
    declare(VALUES)
    sizes = set()
    for _ in range(3):
        session.run(tf.get_collection("variables")[3].initializer)
        tr.copy_variables(source, session)
        assert_same(live(session), VALUES)
        sizes.add((len(session.graph.get_operations()), len(source.graph.get_operations())))
    assert len(sizes) == 1


def test_a_monitored_session_on_either_side_runs_no_hooks(source, either_kind):
    declare(VALUES)
    calls = []

    class Counting(tf.train.SessionRunHook):
        def before_run(self, context):
            calls.append(context)

    with tf.train.MonitoredSession(hooks=[Counting()]) as monitored:
        tr.copy_variables(source, monitored, exclude="layer_1")
        tr.copy_variables(monitored, source, include="layer_1")
        assert not calls
        assert_same(live(monitored), live(source))
    assert not np.array_equal(live(source)["net/layer_1/w"], VALUES["net/layer_1/w"])


@pytest.mark.parametrize("options", [{}, {"include": "target"}])
def test_online_to_target_within_one_session(session, either_kind, options):
    values = floats(online__w=(2,), target__w=(2,), other=(2,))
    declare(values)
    tr.restore(session, values)
    plan = tr.copy_variables(session, session, rename={"online": "target"}, **options)
    assert plan.restored == ("target/w",)
    assert_same(live(session), {**values, "target/w": values["online/w"]})
    with pytest.raises(tr.PlanError, match="say what is copied where"):
        tr.copy_variables(session, session)


def test_a_swap_within_one_session(session, either_kind, small_batches):
    values = floats(a=(100,), b=(100,))
    declare(values)
    tr.restore(session, values)
    tr.copy_variables(session, session, rename="a=t,b=a,t=b")
    assert_same(live(session), {"a": values["b"], "b": values["a"]})


def test_one_named_tensor_into_one_variable(source, session, either_kind):
    first, second, _ = declare(floats(first=(4, 4), second=(2,), untouched=(1,)))
    tr.copy_variables(source, session, variables={"net/layer_7/w": first, "constant:0": second})
    assert_same(
        session.run({"a": first, "b": second}),
        {"a": VALUES["net/layer_7/w"], "b": np.float32([3, 4])},
    )
    with pytest.raises(tr.PlanError, match="as nowhere"):
        tr.copy_variables(source, session, variables={"nowhere": first})


@pytest.mark.parametrize("fault", ["not initialized", "does not fit"])
def test_a_fault_in_the_last_batch_changes_nothing(
    source, session, either_kind, small_batches, fault
):
    with source.graph.as_default():
        last = tf.Variable([1e9], name="last")
    if fault == "does not fit":
        source.run(last.initializer)
    declare({**VALUES, "last": np.float16([0])})
    session.run(tf.global_variables_initializer())
    before = live(session)
    with pytest.raises(tr.Error, match=fault):
        tr.copy_variables(source, session, cast=True)
    assert_same(live(session), before)


def test_partitions_are_joined_and_cut_again(session, either_kind):
    def embedding(parts, axis):
        partitioner = tf.fixed_size_partitioner(parts, axis)
        return tf.convert_to_tensor(tf.get_variable("e", [6, 4], partitioner=partitioner))

    target = embedding(2, 1)
    with tf.Graph().as_default(), tf.Session() as source:
        original = embedding(3, 0)
        source.run(tf.global_variables_initializer())
        tr.copy_variables(source, session)
        assert np.array_equal(source.run(original), session.run(target))


@pytest.mark.parametrize("options", [{}, {"include": "target"}])
def test_a_destination_that_nothing_reaches_is_missing(session, options):
    declare(floats(online__c=(1,), online__dense=(1,), target__c=(1,), target__dense_1=(1,)))
    with pytest.raises(tr.PlanError, match="target/dense_1 .no rename leads to it"):
        tr.copy_variables(session, session, rename="online=target", **options)
    with pytest.raises(tr.PlanError, match="no moving average"):
        tr.copy_variables(session, session, ema=True)


def test_the_two_sides_of_a_copy_share_no_memory(session, either_kind):
    values = floats(a=(5000,), b=(5000,))
    updates = [variable.assign_add(np.ones(5000, "float32")) for variable in declare(values)]
    for update, other in zip(updates, "ba"):
        tr.restore(session, values)
        tr.copy_variables(session, session, rename="a=b")
        session.run(update.op)
        assert np.array_equal(live(session)[other], values["a"])
