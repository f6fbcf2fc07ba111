"""Constants and inputs, wherever in the graph they are put."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.export.small import X, dense
from tests.support.stock import tf


def branches(nested):
    x, on = dense(), tf.placeholder(tf.bool, [], name="on")

    def arm():
        return tf.multiply(x, 3, name="inner") + 1

    outer = (lambda: tf.cond(x[0, 0] < 1e9, arm, lambda: x)) if nested else arm
    y = tf.identity(tf.cond(on, outer, lambda: -x), name="y")
    return x, y, "cond/cond/inner:0" if nested else "cond/inner:0"


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("as_input", [False, True])
def test_inside_a_branch(session, convert, flow_v1, nested, as_input):
    x, _, inner = branches(nested)
    session.run(tf.global_variables_initializer())
    converted = convert(session, **{"inputs": inner} if as_input else {"constants": {inner: X}})
    feeds = {"x:0": X, **({inner: X} if as_input else {})}
    assert converted.result.compared
    for _ in range(5):  # with both arms alive, a Merge takes whichever comes first
        assert np.array_equal(converted.run(feeds={**feeds, "on:0": True}), X + 1)
        other = converted.run(feeds={**feeds, "on:0": False})
        np.testing.assert_allclose(other, -session.run(x, {"x:0": X}), 1e-5)


def loop():
    x = tf.placeholder(tf.float32, [None, 2], name="x")

    def go_on(count, _):
        return count < tf.constant(3, name="rounds")

    def step(count, state):
        return count + 1, state * tf.constant(2.0, name="factor")

    tf.identity(tf.while_loop(go_on, step, [0, x])[1], name="y")


@pytest.mark.parametrize(("name", "value", "gain"), [("factor", 3, 27), ("rounds", 1, 2)])
def test_a_constant_inside_a_loop(session, convert, flow_v1, name, value, gain):
    loop()
    converted = convert(session, constants={f"while/{name}": value})
    assert converted.result.compared and np.array_equal(converted.run(), X * gain)


def test_what_cannot_be_replaced_in_a_loop(session, convert, flow_v1):
    loop()
    with pytest.raises(tr.UsageError, match="a value for each round"):
        convert(session, inputs="while/factor")
    with pytest.raises(tr.UsageError, match="loop's own workings"):
        convert(session, constants={"while/Enter": 1})


def test_a_switch_that_is_a_variable(session, convert, either_kind, either_flow):
    x, on = dense(), tf.get_variable("training", initializer=True, trainable=False)
    tf.identity(tf.cond(on, lambda: tf.nn.dropout(x, rate=0.5), lambda: x), name="y")
    session.run(tf.global_variables_initializer())
    assert "is pinned to false" in convert(session).result.notes[0]
    pinned = convert(session, constants={"training": False})
    assert pinned.result.compared and not pinned.result.warnings
    np.testing.assert_allclose(pinned.run(), session.run(x, {"x:0": X}), 1e-5)
    on.load(False, session)
    assert not convert(session).result.warnings


@pytest.mark.parametrize("inputs", ["IteratorGetNext", "IteratorGetNext:0,IteratorGetNext:2"])
def test_an_input_op_with_several_outputs(session, convert, inputs):
    rows = tf.data.Dataset.from_tensors((X, "label", np.int32([1, 0])))
    x, _, order = tf.data.make_one_shot_iterator(rows).get_next()
    y = tf.gather(dense(x), order, name="y")
    session.run(tf.global_variables_initializer())
    converted = convert(session, inputs=inputs)
    result = converted.result
    names = list(result.inputs.values() if converted.path.is_dir() else result.inputs)
    assert names == [x.name, order.name if converted.path.is_dir() else "IteratorGetNext_2:0"]
    assert result.compared and not result.warnings
    got = converted.run(feeds=dict(zip(names, (X, [1, 0]))))
    np.testing.assert_allclose(got, session.run(y), 1e-5)


def test_an_output_past_a_missing_op_is_refused_until_it_is_cut_off(tmp_path, session, convert):
    tf.multiply(tf.square(tf.placeholder(tf.float32, [2, 2]), name="x"), tf.constant(2.0), name="y")
    meta = tf.train.export_meta_graph()
    meta.graph_def.node[1].op = "NoSuchOp"
    (tmp_path / "m.meta").write_bytes(meta.SerializeToString())
    with pytest.raises(tr.Error, match="no op NoSuchOp.*--inputs=x "):
        convert(tmp_path / "m.meta")
    assert np.array_equal(convert(tmp_path / "m.meta", inputs="x").run(), X * 2)


def test_a_switch_is_pinned_inside_a_loop(session, convert, flow_v1):
    on, w = tf.placeholder(tf.bool, [], "on"), tf.get_variable("w", [2, 2])

    def step(count, state):
        # The second arm takes nothing that changes, so only the condition stops it.
        return count + 1, tf.cond(on, lambda: tf.nn.dropout(state, rate=0.5), lambda: w * 2)

    tf.identity(tf.while_loop(lambda count, _: count < 2, step, [0, w + 1])[1], name="y")
    session.run(w.initializer)
    converted = convert(session, constants={"on": False})
    assert converted.result.compared and not converted.result.warnings
    assert np.array_equal(converted.run(feeds={}), session.run(w) * 2)
