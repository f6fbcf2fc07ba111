import numpy as np
import pytest

import tf1_restore as tr
from tests.support.stock import assert_same, floats, load, save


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
        (tmp_path, 2, "1 checkpoint, not 2"),
    ]:
        with pytest.raises(tr.Error, match=message):
            tr.average(sources, tmp_path / "out/mean", last=last)
    assert not (tmp_path / "out").exists()


def test_an_earlier_average_is_no_part_of_the_run(tmp_path):
    for step in (1, 2):
        save(tmp_path / f"m-{step}", floats(step, w=(1,)))
    assert (
        tr.average(tmp_path, tmp_path / "a", last=2).sources
        == tr.average(tmp_path, tmp_path / "b", last=2).sources
    )
