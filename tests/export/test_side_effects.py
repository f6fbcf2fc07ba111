"""Converting a graph never runs what would write, save, enqueue or call Python."""

import pytest

import tf1_restore as tr
from tests.export.small import dense
from tests.support.stock import tf


def saving(path, value, calls):
    return tf.raw_ops.Save(filename=path, tensor_names=["v"], data=[value])


def writing(path, value, calls):
    return tf.write_file(path, "overwritten")


def printing(path, value, calls):
    return tf.print(value, output_stream=f"file://{path}")


def calling(path, value, calls):
    return tf.py_func(lambda each: calls.append(each) or each, [value], tf.float32).op


def enqueueing(path, value, calls):
    """The second would wait for ever."""
    queue = tf.FIFOQueue(1, tf.float32)
    with tf.control_dependencies([queue.enqueue(value)]):
        return queue.enqueue(value)


def directly(step, x):
    return step(x)


def in_a_loop(step, x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, h: (i + 1, step(h)), [0, x])[1]


def in_a_function(step, x):
    return tf.function(step, autograph=False)(x)


@pytest.mark.parametrize(
    ("effect", "place"),
    [
        *((each, directly) for each in (saving, writing, printing, enqueueing)),
        (writing, in_a_loop),
        (saving, in_a_function),
    ],
    ids=lambda each: each.__name__,
)
def test_what_an_output_only_waits_for_is_left_out(
    tmp_path, session, convert, flow_v1, effect, place
):
    precious, calls = tmp_path / "precious", []
    precious.write_text("kept")

    def step(x):
        with tf.control_dependencies([effect(str(precious), x, calls)]):
            return x * 2

    tf.identity(place(step, dense()), name="y")
    session.run(tf.global_variables_initializer())
    result = convert(session).result
    assert (precious.read_text(), calls, result.compared) == ("kept", [], True)
    assert "also runs" in result.notes[0] and not result.warnings


def test_python_that_an_output_waits_for_is_not_called_and_not_written(session, convert):
    x, calls = dense(), []
    with tf.control_dependencies([calling("", x, calls)]):
        tf.identity(x, name="y")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="another process.*outputs that come before it"):
        convert(session)
    assert convert(session, outputs=x).result.compared
    assert tr.freeze(session, outputs="y").compared and not calls


def test_python_whose_result_is_needed_is_not_called(session, convert):
    calls = []
    tf.add(calling("", dense(), calls).outputs[0], 1, name="y")
    session.run(tf.global_variables_initializer())
    result = tr.freeze(session, outputs="y")
    assert (calls, result.compared) == ([], False) and "PyFunc is never run" in result.comparison
    with pytest.raises(tr.Error, match="another process.*--inputs=PyFunc "):
        convert(session)
    assert convert(session, inputs="PyFunc").result.compared and not calls


def test_an_initializer_that_writes_is_refused(tmp_path, session, convert):
    tf.identity(dense(), name="y")
    tf.group(writing(str(tmp_path / "precious"), None, []), name="start")
    session.run(tf.global_variables_initializer())
    with pytest.raises(tr.Error, match="a WriteFile is never run"):
        convert(session, initializer_nodes="start")
    assert not list(tmp_path.iterdir())


def test_a_dataset_writes_no_cache(tmp_path, session, convert):
    rows = tf.data.Dataset.from_tensors(dense()).cache(str(tmp_path / "cache"))
    tf.identity(rows.reduce(0.0, lambda total, row: total + tf.reduce_sum(row)), name="y")
    session.run(tf.global_variables_initializer())
    assert "CacheDataset is never run" in convert(session).result.comparison
    assert not list(tmp_path.glob("cache*"))
