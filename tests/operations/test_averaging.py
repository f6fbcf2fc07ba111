import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, floats, load, save, tf


def test_floats_are_accumulated_in_float64_and_the_rest_is_the_last_inputs(tmp_path):
    for step, big in ((9, 1e8), (10, 1), (100, -1e8), (2, 0)):
        values = {
            "w": np.float32([big]),
            "huge": np.float64([1e308]),
            "n": np.int32(step),
            "s": np.array(b"%d" % step, object),
            **floats(step, e=(4, 4)),
        }
        save(tmp_path / f"m-{step}", values, slices={"e": (step % 2, [1])})
    plan = tr.average(tmp_path, tmp_path / "out/mean", last=3)
    assert plan.sources == tuple(str(tmp_path / f"m-{step}") for step in (9, 10, 100))
    mean = sum(floats(step, e=(4, 4))["e"].astype("float64") for step in (9, 10, 100)) / 3
    expected = {
        "w": np.float32([1 / 3]),
        "huge": np.float64([1e308]),
        "n": np.int32(100),
        "s": b"100",
        "e": mean.astype("float32"),
    }
    assert_same(load(tmp_path / "out/mean"), expected)


def test_a_missing_or_mismatched_input_is_an_error(tmp_path):
    first = save(tmp_path / "m-1", floats(w=(2,)))
    for sources, last, message in [
        ([first, tmp_path / "gone"], None, "No checkpoint"),
        ([first, floats(w=(3,))], None, r"w \(float32 \[2\] against float32 \[3\]\)"),
        ([first, floats(w=(2,), v=(1,))], None, "v .absent"),
        ([first], None, "two or more"),
        (tmp_path, 2, "m-1 has 1 checkpoint, not 2. To average others"),
        (tmp_path / "gone", 2, "no directory"),
    ]:
        with pytest.raises(tr.Error, match=message):
            tr.average(sources, tmp_path / "out/mean", last=last)
    assert not (tmp_path / "out").exists()


def test_an_earlier_average_is_no_part_of_the_run(tmp_path):
    for step in (1, 2):
        save(tmp_path / f"m-{step}", floats(step, w=(1,)))
    first, second = (tr.average(tmp_path, tmp_path / name, last=2) for name in "ab")
    assert first.sources == second.sources and not first.warnings and not second.warnings


def test_a_latest_checkpoint_without_a_step_is_not_left_out(tmp_path):
    prefixes = [save(tmp_path / name, floats(w=(1,))) for name in ("m-1", "m-2", "final")]
    tf.train.update_checkpoint_state(str(tmp_path), prefixes[-1])
    with pytest.raises(tr.CheckpointError, match="final has 1 checkpoint, not 2"):
        tr.average(tmp_path, tmp_path / "out/m", last=2)
    assert list(tr.average(prefixes[1], tmp_path / "out/m", last=2).sources) == prefixes[:2]


def test_a_run_that_numbers_its_checkpoints_by_hand(tmp_path):
    prefixes = [save(tmp_path / f"v2_{n}.ckpt", floats(n, w=(1,))) for n in (8, 9, 10)]
    tf.train.update_checkpoint_state(str(tmp_path), prefixes[-1])
    assert list(tr.average(tmp_path, tmp_path / "out/m", last=2).sources) == prefixes[1:]


@pytest.mark.parametrize(("second_key", "expected"), [(1, [20, 0]), (3, [10, 30])])
def test_a_table_is_averaged_only_where_its_keys_agree(tmp_path, session, second_key, expected):
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.float32, 0.0, -1, -2, 16, "t")
    saver = tf.train.Saver()
    for step, (key, value) in enumerate([(1, 10), (second_key, 30)]):
        session.run(table.insert(np.int64([key]), np.float32([value])))
        saver.save(session, str(tmp_path / "m"), step)
    plan = tr.average(tmp_path, tmp_path / "out/m", last=2)
    saver.restore(session, str(tmp_path / "out/m"))
    assert list(session.run(table.lookup(tf.constant([1, 3], tf.int64)))) == expected
    assert not plan.warnings
    assert ("whole from the last one: t-values." in "".join(plan.notes)) == (second_key != 1)
