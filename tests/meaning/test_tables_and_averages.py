"""Tables in shards that are read by mod, and savers that swap weights with their averages."""

import numpy as np
import pytest

import tf1_restore as tr
from tests.support.models import save_model
from tests.support.stock import floats, live, tf


def table(shards, strategy="mod", rows=11):
    def build():
        partitioner = tf.fixed_size_partitioner(shards) if shards > 1 else None
        variable = tf.get_variable("emb", [rows, 2], partitioner=partitioner)
        ids = tf.placeholder_with_default(tf.range(rows), [None])
        return [tf.nn.embedding_lookup(variable, ids, partition_strategy=strategy)]

    return build


@pytest.mark.parametrize(
    "old, new",
    [((3,), (2,)), ((3,), (1,)), ((1,), (4,)), ((3, "div"), (3,)), ((3,), (3, "div"))],
    ids=str,
)
def test_each_id_keeps_its_row(ported, old, new):
    ported(table(*old), table(*new))


@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.parametrize("old, new", [((3,), (3,)), ((3, "div"), (2, "div"))], ids=str)
def test_rows_that_are_in_the_right_order_stay(ported, old, new, graph):
    assert ported(table(*old), table(*new), graph).assignments[0].verbatim


@pytest.mark.parametrize("shards", [1, 2, 3])
@pytest.mark.parametrize("by_token", [False, True])
def test_a_grown_vocabulary(tmp_path, session, shards, by_token):
    (expected,) = save_model(tmp_path / "old", table(3))
    (rows,), places = table(shards, rows=14)(), np.arange(11)
    session.run(tf.global_variables_initializer())
    wanted, options = session.run(rows), {"overlap": "emb"}
    if by_token:
        places = 13 - places
        (tmp_path / "a").write_text("\n".join("abcdefghijk"))
        (tmp_path / "b").write_text("\n".join("zyxkjihgfedcba"))
        options = {"vocabulary": f"emb={tmp_path}/a,{tmp_path}/b"}
    restorer = tr.Restorer(tmp_path / "old", **options)
    restorer.restore(session)
    restorer.verify(session)
    wanted[places] = expected
    np.testing.assert_array_equal(session.run(rows), wanted)
    assert restorer.plan.coverage == pytest.approx(11 / 14)


def test_shards_without_their_graph_are_refused(ported):
    with pytest.raises(tr.PlanError, match="by mod or by div"):
        ported(table(3), table(2), graph=False)


def test_an_export_has_the_rows_in_the_order_of_the_ids(tmp_path):
    (expected,) = save_model(tmp_path / "old", table(3))
    tr.export(tmp_path / "old", tmp_path / "w.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "w.npz")["emb"], expected)


RAW, AVERAGE = floats(raw=(2, 2), average=(2, 2)).values()


def averaged():
    weight = tf.get_variable("w", initializer=RAW)
    tf.matmul(tf.placeholder(tf.float32, [None, 2], "x"), weight, name="y")
    average = tf.train.ExponentialMovingAverage(0.9)
    average.apply([weight])
    return weight, average.average(weight)


@pytest.fixture
def swapped(tmp_path):
    """As `MovingAverageOptimizer.swapping_saver` saves."""
    with tf.Graph().as_default(), tf.Session() as session:
        weight, shadow = averaged()
        weight.load(RAW, session), shadow.load(AVERAGE, session)
        saver = tf.train.Saver({shadow.op.name: weight, "w": shadow})
        return saver.save(session, str(tmp_path / "old"))


@pytest.mark.parametrize("pair_by", ["names", "structure"])
def test_a_swapping_savers_values_go_where_they_came_from(swapped, session, pair_by):
    averaged()
    tr.restore(session, swapped, pair_by=pair_by)
    np.testing.assert_array_equal(list(live(session).values()), [RAW, AVERAGE])
    tr.restore(session, swapped, ema=True, pair_by=pair_by)
    np.testing.assert_array_equal(list(live(session).values()), [AVERAGE, AVERAGE])


@pytest.mark.parametrize("ema", [False, True])
def test_the_other_commands_find_a_swapping_savers_averages(swapped, tmp_path, session, ema):
    frozen = tr.freeze(swapped, tmp_path / "m.pb", outputs="y", ema=ema)
    tf.import_graph_def(frozen.graph_def, name="")
    np.testing.assert_allclose(session.run("y:0", {"x:0": np.eye(2)}), AVERAGE if ema else RAW)
    assert tr.compare(swapped, tmp_path / "m.pb", ema=ema).agrees
    tr.rewrite(swapped, tmp_path / "new", ema=True)
    np.testing.assert_array_equal(tf.train.load_variable(str(tmp_path / "new"), "w"), AVERAGE)
