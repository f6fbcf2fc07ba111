"""Each way in which a graph can use a variable, wherever it does."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.export.small import X, dense
from tests.support.stock import tf

IDS = np.int32([2, 0])


def uses(table, ids):
    rows = tf.gather(table, ids) + table.gather_nd(ids[:, None]) + table[0]
    return rows * tf.cast(tf.raw_ops.VariableShape(input=table.handle)[0], tf.float32)


def looped(step):
    start = [0, tf.zeros([2, 2])]
    return tf.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, h + step()), start)[1]


def chosen(step):
    return tf.cond(tf.placeholder_with_default(True, [], "on"), step, lambda: -step())


def called(step):
    return tf.function(step, autograph=False)()


PLACES = {
    "loop": looped,
    "branch": chosen,
    "function": called,
    "all three": lambda step: chosen(lambda: looped(lambda: called(step))),
}


@pytest.mark.parametrize("place", PLACES)
def test_reads_of_a_resource_variable(session, convert, either_flow, place):
    table, ids = (
        tf.get_variable("table", [3, 2], use_resource=True),
        tf.placeholder(tf.int32, [2], "x"),
    )
    y = tf.identity(PLACES[place](lambda: uses(table, ids)), name="y")
    session.run(table.initializer)
    converted = convert(session)
    assert converted.result.compared
    np.testing.assert_allclose(converted.run(feeds={"x:0": IDS}), session.run(y, {ids: IDS}), 1e-5)


def test_a_function_is_called_with_a_kept_and_with_a_converted_variable(session):
    function = tf.function(lambda v: tf.raw_ops.ReadVariableOp(resource=v, dtype=tf.float32) * 2)
    a, b = (tf.get_variable(name, [], use_resource=True) for name in "ab")
    tf.subtract(function(a.handle), function(b.handle), name="y")
    session.run(tf.global_variables_initializer())
    frozen = tr.freeze(session, outputs="y", keep_variables="b")
    ops = {node.name: node.op for node in frozen.graph_def.node}
    assert frozen.compared and (ops["a"], ops["b"]) == ("Const", "VarHandleOp")


def test_asking_whether_the_global_step_is_initialized(session, convert, either_kind, either_flow):
    step = tf.train.get_or_create_global_step()
    scale = tf.cond(
        tf.is_variable_initialized(step), step.read_value, lambda: tf.constant(0, tf.int64)
    )
    y = tf.multiply(dense(), tf.cast(scale, tf.float32), name="y")
    session.run(tf.global_variables_initializer())
    step.load(3, session)
    converted = convert(session)
    assert converted.result.compared and not converted.result.notes
    np.testing.assert_allclose(converted.run(), session.run(y, {"x:0": X}), 1e-5)


def test_a_training_step_that_an_output_waits_for_is_removed(session, convert, either_kind):
    x, table = dense(), tf.get_variable("seen", [4, 2])
    loss = tf.reduce_sum(tf.gather(table, [1]))
    with tf.control_dependencies([tf.train.AdamOptimizer().minimize(loss)]):
        tf.identity(x, name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session)
    assert converted.result.compared and "Updates of 5 variables" in converted.result.notes[0]
    np.testing.assert_allclose(converted.run(), session.run(x, {"x:0": X}), 1e-5)


def test_a_use_that_needs_a_variable_names_the_fix(session):
    count = tf.get_variable("count", initializer=0, use_resource=True)
    tf.identity(tf.count_up_to(count, 9), name="y")
    session.run(count.initializer)
    with pytest.raises(tr.Error, match="--keep_variables=count "):
        tr.freeze(session, outputs="y")
    assert tr.freeze(session, outputs="y", keep_variables="count").compared


def test_quantization_takes_its_stored_ranges(session, convert, either_kind):
    x = dense()
    low, high = (tf.get_variable(n, initializer=v) for n, v in (("min", -6.0), ("max", 6.0)))
    moved = tf.assign_sub(low, 0.5 * (low - tf.reduce_min(x))), tf.assign(high, tf.reduce_max(x))
    tf.fake_quant_with_min_max_vars(x, *moved, name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session)
    assert converted.result.compared and len(converted.result.notes) == 1
    assert "Quantization was in training mode" in converted.result.notes[0]
    expected = session.run(tf.fake_quant_with_min_max_vars(x, -6.0, 6.0), {"x:0": X})
    np.testing.assert_allclose(converted.run(), expected, 1e-5)
