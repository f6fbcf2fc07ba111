"""Work that once grew faster than its job. Calls and files are counted; the benchmark has times."""

import contextlib
import cProfile
import resource
import tracemalloc

import numpy as np
import pytest

import tf1_restore as tr
from tests.support import planning, stock
from tests.support.growing import DIMENSIONS, in_shards
from tests.support.shapes import many_small
from tests.support.stock import assert_same, floats, live, save, tf
from tf1_restore.cli.main import main


def calls(dimension, size, directory):
    directory.mkdir()
    with tf.Graph().as_default():
        work, profile = dimension.prepare(size, directory), cProfile.Profile()
        profile.runcall(work)
    return sum(each.callcount for each in profile.getstats())


@pytest.mark.parametrize("dimension", [d for d in DIMENSIONS if d.small], ids=lambda d: d.title)
def test_ten_times_the_work_takes_at_most_fifteen_times_the_calls(tmp_path, dimension):
    sizes = (dimension.small, dimension.small, 10 * dimension.small)  # the first run imports
    _, few, many = (calls(dimension, size, tmp_path / str(n)) for n, size in enumerate(sizes))
    assert many <= 15 * few


def test_a_pattern_that_matches_nothing_costs_far_less_than_the_plan():
    def calls_with(count):
        patterns, profile = [f"absent_{n}" for n in range(count)], cProfile.Profile()
        profile.runcall(planning.plan, many_small(500), exclude=patterns, on_unmatched="warn")
        return sum(each.callcount for each in profile.getstats())

    assert calls_with(100) < 1.5 * calls_with(10)


@contextlib.contextmanager
def few_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_more_shards_than_descriptors(tmp_path, scheme):
    value, prefix = in_shards(120, tmp_path)
    with few_descriptors():
        assert np.array_equal(tr.open_checkpoint(scheme + prefix).read("w"), value)
        assert not tr.diff(scheme + prefix, {"w": value})


@pytest.mark.parametrize("extension", ["", ".safetensors"])
def test_more_inputs_than_descriptors(tmp_path, extension):
    paths = [tmp_path / f"m-{n}{extension}" for n in range(120)]
    for n, path in enumerate(paths):
        values = {"w": np.float32([n, 1]), "huge": np.float64([1e308])}
        tr.export(values, path) if extension else tr.write_checkpoint(path, values)
    with few_descriptors():
        tr.average(paths, tmp_path / "mean")
    mean = stock.load(tmp_path / "mean")
    assert mean["w"].tolist() == [59.5, 1] and mean["huge"] == pytest.approx(1e308)


@pytest.mark.parametrize("finalized", [False, True])
def test_variables_that_share_an_initial_value_get_their_own_in_few_runs(
    either_kind, session, finalized
):
    values, shared = floats(**{f"v{n}": (2,) for n in range(30)}), tf.zeros([2])
    for name in values:
        tf.get_variable(name, initializer=shared)
    if finalized:
        tf.train.Saver()
        session.graph.finalize()
    tr.restore(session, values)
    assert_same(live(session), values)
    assert len(session._tf1_restore_runners) < 5


def test_initialize_rest_keeps_each_value_among_many_ref_variables(session):
    variables = [tf.Variable(0.0, name=f"v{n}", use_resource=False) for n in range(30)]
    session.run([each.assign(7) for each in variables[1::3]])
    session.graph.finalize()
    tr.restore(session, {"v0": np.float32(1)}, include="v0", initialize_rest=True)
    assert session.run(variables) == [1, 7, 0] + [0, 7, 0] * 9


def test_an_error_echoes_only_the_ends_of_a_long_name(tmp_path):
    (tmp_path / "map.txt").write_text(f"{'x' * 100_000},b\n")
    with pytest.raises(tr.PlanError, match=r"xxx\.\.\.xxx") as raised:
        tr.rewrite({"a": 1}, tmp_path / "out", rename_file=tmp_path / "map.txt")
    assert len(str(raised.value)) < 2000


SLICES = ["...", "5", "-1, :6", "::-1, 7::300", "2000:1:-7, -2", "3:3", "..., 1", "4, 5"]


@pytest.mark.parametrize("cut", [None, (0, [700, 701]), (1, [3, 900])])
def test_a_slice_is_numpys_however_the_tensor_is_chunked(tmp_path, cut):
    value = floats(w=(2500, 1000))["w"]
    prefix = save(tmp_path / "m", {"w": value}, slices=cut and {"w": cut})
    for text in SLICES:
        assert_same(
            {text: next(tr.summarize(prefix, slice=text)).values},
            {text: np.asarray(eval(f"value[{text}]"))},
        )


def test_show_holds_no_large_tensor_in_memory(tmp_path, capsys):
    value = np.random.RandomState(0).normal(3, 2, (20_000, 1000)).astype("float32")
    value[9_999, 500] = np.nan
    prefix = save(tmp_path / "m", {"w": value})
    tracemalloc.start()
    assert main(["show", prefix, "--slice=::-1"]) == main(["show", prefix, "--slice=1,:6"]) == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    shown = capsys.readouterr().out
    text = np.array2string(value[::-1], 100, precision=4, separator=", ", edgeitems=3)
    assert peak < value.nbytes / 2 and text in shown and "nan 1\t" in shown
    wide = value.astype("float64")
    assert f"mean {np.nanmean(wide):.4g}\tdeviation {np.nanstd(wide):.4g}" in shown
